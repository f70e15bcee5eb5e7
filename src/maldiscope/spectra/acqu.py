"""Bruker's `acqu` parameter files: the calibration and the facts of an acquisition."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from maldiscope.errors import InputError
from maldiscope.spectra.calibration import Calibration
from maldiscope.spectra.spectrum import MAX_POINTS, Acquisition, Unusable

SIMULATED_INSTRUMENT = "simulated"

_AXIS_KEYS = (
    *("TD", "DELAY", "DW", "ML1", "ML2", "ML3", "NTBCal"),
    *("HPClUse", "HPClBLo", "HPClBHi", "HPClOrd", "HPCStr"),
)
# PATH, OWNER and the comments can identify people, so they are never read.
_PLATE_KEYS = ("BYTORDA", "SPType", "TgIDS", "InstrID", "INSTRUM", "FCVer", "UdetL")
_SPOT_KEYS = ("NoSHOTS", "AQ_DATE", "PATCHNO", "ATTEN", "CalStar")
_PARAMETER = re.compile(rf"##\$({'|'.join(_AXIS_KEYS + _PLATE_KEYS + _SPOT_KEYS)})=(.*+(?:\n(?!##).*+)*+)")
_CALIBRATED_AT = re.compile(r"<cd>([^<]*)")
_DEVIATION = re.compile(r"<deca>([^<]*)")
_PADDING = "".join(map(chr, range(33)))
_CUBIC = "V1.0CTOF2CalibrationConstants"


@dataclass(frozen=True)
class Acqu:
    """What is needed of a parameter file."""

    calibration: Calibration
    acquisition: Acquisition
    spot: str
    big_endian: bool


def parse_acqu(content: bytes) -> Acqu:
    """Read the `##$KEY= value` lines of an `acqu` or `acqus` file."""
    text = content.decode("latin-1")
    # The instrument closes its several hundred parameters with ##END; other programs' short files may not.
    if "##END" not in text[-200:] and "##END" not in text and text.count("##$") > 100:
        raise InputError("has a parameter file that is cut short. Copy it from the instrument again.")
    get = dict(_PARAMETER.findall(text)).get
    record = get("CalStar", "")
    calibrated_at, deviation = _CALIBRATED_AT.search(record), _DEVIATION.search(record)
    facts, big_endian = _plate_facts(
        tuple(map(get, _PLATE_KEYS)), calibrated_at and calibrated_at[1], deviation and deviation[1]
    )
    shots = _optional_number(_unwrapped(get("NoSHOTS", "")))
    if shots == 0:
        raise Unusable("is an empty spot: no laser shots were summed. Measure it again.", "empty")
    acquisition = Acquisition(
        acquired_at=_local_time(_unwrapped(get("AQ_DATE", ""))),
        shots=int(shots) if shots is not None and 0 < shots < 1e9 else None,
        laser_attenuation=_optional_number(_unwrapped(get("ATTEN", ""))),
        **facts,
    )
    return Acqu(
        _calibration(tuple(map(get, _AXIS_KEYS))), acquisition, _unwrapped(get("PATCHNO", "")), big_endian
    )


@lru_cache(maxsize=64)
def _plate_facts(
    texts: tuple[str | None, ...], calibrated_at: str | None, deviation: str | None
) -> tuple[dict[str, Any], bool]:
    """The facts that the spots of a plate share, and whether its counts are big-endian."""
    values = {key: _unwrapped(text or "") for key, text in zip(_PLATE_KEYS, texts, strict=True)}
    if _optional_number(values["SPType"]) == 2:
        raise Unusable("is a LIFT (MS/MS) spectrum, not the profile of an isolate.", "other")
    facts = {
        "instrument": values["InstrID"] or None,
        "target": values["TgIDS"] or None,
        "software": values["FCVer"] or None,
        "detector_kv": _optional_number(values["UdetL"]),
        "calibrated_at": _local_time(calibrated_at),
        "calibration_ppm": _optional_number(deviation),
        "simulated": values["INSTRUM"] == SIMULATED_INSTRUMENT,
    }
    return facts, _number("BYTORDA", values["BYTORDA"] or "0") == 1


@lru_cache(maxsize=64)
def _calibration(texts: tuple[str | None, ...]) -> Calibration:
    values = {key: text and _unwrapped(text) for key, text in zip(_AXIS_KEYS, texts, strict=True)}
    points, *constants = (_number(key, values[key]) for key in _AXIS_KEYS[:6])
    if not (2 <= points <= MAX_POINTS and points.is_integer()):
        raise InputError(
            f"has TD = {points:,.0f} points in its parameter file; the limit is 2 to {MAX_POINTS:,}."
        )
    delay, dwell, ml1, ml2, ml3 = constants
    cubic = offset = 0.0
    if _CUBIC in (record := values["NTBCal"] or ""):
        delay, dwell, ml2, ml1, ml3, cubic, offset = _numbers_after("NTBCal", record, _CUBIC, 7)
    hpc_range: tuple[float, ...] = ()
    hpc: tuple[float, ...] = ()
    if (values["HPClUse"] or "").lower() == "yes":
        low, high, order = (_number(key, values[key]) for key in ("HPClBLo", "HPClBHi", "HPClOrd"))
        if min(low, high, order) > 0:
            record, marker = values["HPCStr"] or "", "V1.0VectorDouble"
            count = int(_numbers_after("HPCStr", record, marker, 1)[0])
            hpc_range, hpc = (low, high), _numbers_after("HPCStr", record, marker, max(count, 1) + 1)[1:]
    return Calibration(int(points), delay, dwell, ml1, ml2, ml3, cubic, offset, hpc_range, hpc)


def _unwrapped(value: str) -> str:
    value = value.strip(_PADDING)
    return value[1 : value.rfind(">")].strip(_PADDING) if value.startswith("<") else value


def _optional_number(text: str | None) -> float | None:
    try:
        number = float((text or "").replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _number(key: str, text: str | None) -> float:
    number = _optional_number(text and text.partition("\n")[0].strip(_PADDING))
    if number is None:
        found = "no" if text is None else f"'{text[:30]}' for"
        raise InputError(f"has {found} {key} in its parameter file. Copy it from the instrument again.")
    return number


def _numbers_after(key: str, record: str, marker: str, count: int) -> tuple[float, ...]:
    words = record.partition(marker)[2].split()[:count]
    if len(words) < count:
        raise InputError(f"has an incomplete {key} in its parameter file. Copy it from the instrument again.")
    return tuple(_number(key, word) for word in words)


def _local_time(text: str | None) -> datetime | None:
    """The clock time as written. The lab's calendar day is the local one, whatever the offset says."""
    try:
        return datetime.fromisoformat(text or "").replace(tzinfo=None, microsecond=0)
    except ValueError:
        return None
