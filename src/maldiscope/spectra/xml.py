"""mzML and mzXML files, which may hold several spectra."""

import warnings
import zlib
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import IO, Any

from maldiscope.errors import InputError
from maldiscope.spectra.profiles import PEAK_LIST, from_export, names_from_stem
from maldiscope.spectra.spectrum import MAX_POINTS, Acquisition, Pending, Spectrum, Unusable


def read_xml(file: IO[bytes], kind: str, stem: str, path: str, run: str) -> Iterator[Pending]:
    """For each spectrum: its path, its names, and a function that decodes it or says why it cannot.

    The only spectrum of a file is named by the file. Several are never taken for one sample: each is
    `<file>#<id>`, and its title, spot id or id can match a result too.
    """
    from lxml import etree
    from pyteomics.auxiliary import PyteomicsError

    try:
        acquisition = Acquisition(acquired_at=_start_time(file) if kind == "mzml" else None)
        file.seek(0)
        scans = _scans(file, kind)
        scan, count = next(scans, None), 0
        if scan is None:
            raise Unusable("holds no spectra.", "other")
        while scan is not None:
            following, count = next(scans, None), count + 1
            names, where = names_from_stem(stem)[0], path
            if following is not None or count > 1:
                scan_id = str(scan.get("id", count))
                title = scan.get("spectrum title") or scan.get("spotID") or scan_id
                names = {"sample": f"{stem}#{scan_id}", "alias": str(title) if kind == "mzml" else None}
                where = f"{path}#{scan_id}"
            yield where, names, partial(_decode, scan, path=where, run=run, acquisition=acquisition, **names)
            scan = following
    except (etree.LxmlError, PyteomicsError, KeyError) as error:
        raise InputError(f"is cut short or is not sound XML ({error}). Export it again.") from error


def _scans(file: IO[bytes], kind: str) -> Iterator[dict[str, Any]]:
    from pyteomics import mzml, mzxml

    options = {"use_index": False, "decode_binary": False, "read_schema": False, "huge_tree": True}
    if kind == "mzxml":
        return iter(mzxml.MzXML(file, **options))
    return iter(mzml.MzML(file, cv=_vocabulary(), **options))


@cache
def _vocabulary() -> Any:
    """The PSI-MS vocabulary that ships with psims. Left to itself, pyteomics would download one."""
    from psims.controlled_vocabulary.controlled_vocabulary import OBOCache

    with warnings.catch_warnings(action="ignore"):
        return OBOCache(enabled=False, use_remote=False).load("http://purl.obolibrary.org/obo/ms/psi-ms.obo")


def _start_time(file: IO[bytes]) -> datetime | None:
    from lxml import etree

    for _, run in etree.iterparse(file, ("start",), tag="{*}run", resolve_entities=False, huge_tree=True):
        with suppress(ValueError):
            return datetime.fromisoformat(run.get("startTimeStamp", "")).replace(tzinfo=None, microsecond=0)
        break
    return None


def _decode(scan: dict[str, Any], **fields: Any) -> Spectrum:
    if str(scan.get("ms level", scan.get("msLevel", 1))) not in ("1", "1.0"):
        raise Unusable("is an MS/MS spectrum, not the profile of an isolate.", "other")
    if "centroid spectrum" in scan or scan.get("centroided") in (True, "1"):
        raise InputError(PEAK_LIST)
    if int(scan.get("defaultArrayLength") or scan.get("peaksCount") or 0) > MAX_POINTS:
        raise InputError(f"has more points than the limit of {MAX_POINTS:,}.")
    try:
        records = [scan[name] for name in ("m/z array", "intensity array")]
        for record in records:
            _check_expansion(record)
        mz, intensity = (record.decode() if getattr(record, "data", None) else () for record in records)
    except (KeyError, ValueError, TypeError, zlib.error) as error:
        raise InputError(f"has arrays that cannot be decoded ({error}). Export it again.") from error
    return from_export(mz, intensity, **fields)


def _check_expansion(record: Any) -> None:
    limit = 16 * MAX_POINTS
    packed = "zlib" in str(getattr(record, "compression", "")) and record.data
    if packed and len(zlib.decompressobj().decompress(b64decode(packed), limit)) == limit:
        raise ValueError(f"they unpack to more than {MAX_POINTS:,} points")
