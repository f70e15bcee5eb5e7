"""Spectra as text: two columns with any usual separator, and DRIAMS's binned files."""

import io
import json
import re
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

import numpy as np

from maldiscope.errors import InputError
from maldiscope.files import decode_text, plain
from maldiscope.spectra.profiles import from_export, names_from_stem
from maldiscope.spectra.recipes import RECIPES
from maldiscope.spectra.spectrum import Acquisition, Spectrum, Unusable

_NUMBER = rb"[-+]?[.,]?\d+(?:[.,]\d+)*\.?(?:[eE][-+]?\d+)?"
_DATA_LINE = re.compile(rb'[ \t",;|]*+(?>%b)(?:[ \t",;|]++(?>%b))*+[ \t",;|]*+' % (_NUMBER, _NUMBER))
_NOT_DATA = re.compile(rb"(?m)^[ \t]*(?:#|//|%).*|^[ \t,;|\"]*\r?$")
_FOOTER = re.compile(rb'[ \t"]*[A-Za-z\x80-\xff*=\x1a-]{2}|\x1a|\s*$')
_MZ_NAME = re.compile(r"m/?z|m_z|mass", re.IGNORECASE)
_INTENSITY_NAME = re.compile(r"int|abundance|counts|signal", re.IGNORECASE)
_TITLES = re.compile(rb"(?i)^\W*(m/?z|mass)\W.{0,20}?int")
_OWN_HEADER = b"# maldiscope "
_HEAD_BYTES = 64 << 10


def parse_text(content: bytes, stem: str, path: str, run: str) -> Spectrum:
    """The spectrum in a text file whose name, without suffixes, is `stem`."""
    if not content.isascii() or b"\0" in content[:64]:
        content = decode_text(content).replace("\xa0", " ").encode()
    if b"\n" not in content[:_HEAD_BYTES]:
        content = content.replace(b"\r", b"\n")
    header, start = _split_header(content)
    separator, columns = _read_columns(content[start:], len(header))
    names, instrument = names_from_stem(stem)
    fields = {"path": path, "run": run, "acquisition": Acquisition(instrument=instrument), **names}
    fields |= _own_facts(header)
    titles = _titles(header, separator)
    if "binned_intensity" in titles:
        driams = RECIPES["driams"]
        if len(columns) != 2 or not np.array_equal(columns[0], np.arange(len(driams.mz))):
            raise InputError(f"holds {len(columns[0]):,} bins, not DRIAMS's 6,000 in order. Copy it again.")
        note = "recognised as DRIAMS bins, and not processed again"
        return Spectrum(driams.mz, columns[1].astype(np.float32), steps=driams.steps, notes=(note,), **fields)
    return from_export(*_choose(columns, titles), **fields)


def format_text(spectrum: Spectrum) -> bytes:
    """Two tab-separated columns, under a comment that lets `parse_text` restore the spectrum's facts."""
    import pyarrow as pa
    from pyarrow import csv

    facts = {name: getattr(spectrum, name) for name in ("sample", "alias", "spot", "run")}
    facts["acquisition"] = asdict(spectrum.acquisition)
    buffer = io.BytesIO()
    buffer.write(_OWN_HEADER + json.dumps(plain(facts)).encode() + b"\n# m/z\tintensity\n")
    table = pa.table({"mz": spectrum.mz, "intensity": spectrum.intensity})
    csv.write_csv(table, buffer, csv.WriteOptions(include_header=False, delimiter="\t"))
    return buffer.getvalue()


def _split_header(content: bytes) -> tuple[list[bytes], int]:
    """The lines above the first two numbers, and where those start."""
    header: list[bytes] = []
    start = 0
    for line in io.BytesIO(content[:_HEAD_BYTES]):
        if _DATA_LINE.fullmatch(line.rstrip()) and len(re.findall(rb"\d[ \t\",;|]+[-+.\d]", line)):
            return header, start
        if header and _TITLES.search(header[-1]) and re.search(rb"\d\d", line) and not line.startswith(b"#"):
            raise _unlike_its_neighbours(line, len(header) + 1)
        header.append(line.rstrip())
        start += len(line)
        if len(header) > 20 and all(above[:1].isdigit() for above in header[-20:]):
            break  # these are the rows of some other table, not a header
    if not content.strip():
        raise InputError("is an empty file. Export it again.")
    raise Unusable(
        "has no two columns of numbers. If it is a results table, give it with --results.", "other"
    )


def _read_columns(body: bytes, lines_before: int) -> tuple[str, list[np.ndarray]]:
    """The separator and the columns."""
    import pyarrow as pa
    from pyarrow import csv

    first = body[:_HEAD_BYTES].partition(b"\n")[0].strip()
    if b'","' in first or b'",' in first or b',"' in first:  # quotes set decimal commas apart from the others
        body = re.sub(rb'"([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)"', rb"\1.\2", body)
    if b'"' in first:
        body = body.replace(b'"', b"")
        first = body[:_HEAD_BYTES].partition(b"\n")[0].strip()
    separator = next((mark for mark in (b";", b"|", b"\t", b", ", b" ,", b" ") if mark in first), b",")
    separator = b"," if b"," in separator else separator
    if separator != b"," and b"," in body[:_HEAD_BYTES]:
        if re.search(rb"\d\.\d", _NOT_DATA.sub(b"", body[:_HEAD_BYTES])) and re.search(rb"\d,\d", body):
            raise InputError(
                "has both commas and points in its numbers. Export it without thousands separators."
            )
        body = body.replace(b",", b".")
    names = [str(column) for column in range(first.count(separator) + 1)]
    if (width := len(first.replace(separator, b" ").split())) > 8:
        raise Unusable(
            f"has {width:,} columns of numbers. A feature matrix needs a 'sample' column.", "other"
        )
    try:
        table = csv.read_csv(
            pa.py_buffer(body),
            csv.ReadOptions(use_threads=False, column_names=names, block_size=len(body) + 1),
            csv.ParseOptions(delimiter=separator.decode(), quote_char=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), null_values=[]),
        )
        return separator.decode(), [np.from_dlpack(column.chunk(0)) for column in table.columns]
    except pa.ArrowInvalid:
        return separator.decode(), _read_untidy(body, separator, lines_before)


def _read_untidy(body: bytes, separator: bytes, lines_before: int) -> list[np.ndarray]:
    """Columns among padding, comments, empty rows and a footer. Names the first line that is none of those."""
    lines = _NOT_DATA.sub(b"", body).replace(separator, b" ").split(b"\n")
    while lines and _FOOTER.match(lines[-1]):
        lines.pop()
    rows: list[list[float]] = []
    for number, line in enumerate(lines, lines_before + 1):
        cells = line.partition(b"#")[0].split()
        try:
            if cells:
                rows.append([float(cell) for cell in cells])
            if cells and len(cells) != len(rows[0]):
                raise ValueError
        except ValueError:
            raise _unlike_its_neighbours(body.split(b"\n")[number - lines_before - 1], number) from None
    return list(np.array(rows).T.copy())


def _unlike_its_neighbours(line: bytes, number: int) -> InputError:
    shown = line.strip()[:40].decode(errors="replace")
    return InputError(
        f"has '{shown}' on line {number:,}, where numbers are due. If it was still being copied, copy it again."
    )


def _titles(header: list[bytes], separator: str) -> list[str]:
    last = next((line for line in reversed(header) if line.strip(b' \t,;|"')), b"").decode(errors="replace")
    cells = last.lstrip("# ").split(None if separator == " " else separator)
    return [cell.strip(' \t"#') for cell in cells]


def _choose(columns: list[np.ndarray], titles: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The m/z and intensity columns: by their titles, else the only two that are not row numbers."""
    if len(titles) == len(columns):
        masses, intensities = (
            [column for column, title in zip(columns, titles, strict=True) if name.match(title)]
            for name in (_MZ_NAME, _INTENSITY_NAME)
        )
        if len(masses) == len(intensities) == 1:
            return masses[0], intensities[0]
    if len(columns) == 3 and columns[0][0] in (0, 1) and (np.diff(columns[0]) == 1).all():
        columns = columns[1:]
    if len(columns) != 2:
        raise InputError(
            f"has {len(columns)} columns, and nothing says which are m/z and intensity. Add a header line "
            "that names them 'mz' and 'intensity'; with decimal commas, separate the columns by semicolons."
        )
    return columns[0], columns[1]


def _own_facts(header: list[bytes]) -> dict[str, Any]:
    if not (header and header[0].startswith(_OWN_HEADER)):
        return {}
    try:
        facts = json.loads(header[0].removeprefix(_OWN_HEADER))
        acquisition = Acquisition(**facts["acquisition"])
        times = {name: facts["acquisition"][name] for name in ("acquired_at", "calibrated_at")}
        parsed: dict[str, Any] = {name: time and datetime.fromisoformat(time) for name, time in times.items()}
        names = {name: facts[name] for name in ("sample", "alias", "spot", "run")}
        return {**names, "acquisition": replace(acquisition, **parsed)}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            "has a damaged '# maldiscope' line. Convert it again, or delete that line."
        ) from error
