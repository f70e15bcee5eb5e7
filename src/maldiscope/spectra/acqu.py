"""Bruker's `acqu` parameter files: the calibration and the facts of an acquisition."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from maldiscope.errors import InputError
from maldiscope.spectra.calibration import Calibration
from maldiscope.spectra.spectrum import MAX_POINTS, Acquisition, Unusable

SIMULATED_INSTRUMENT = "simulated"

_AXIS_KEYS = (
    *("TD", "DELAY", "DW", "ML1", "ML2", "ML3", "NTBCal"),
    *("HPClUse", "HPClBLo", "HPClBHi", "HPClOrd", "HPCStr"),
)
# PATH, OWNER and the comments can identify people, so they are never read.
_FACT_KEYS = (
    *("BYTORDA", "SPType", "NoSHOTS", "AQ_DATE", "PATCHNO", "TgIDS"),
    *("InstrID", "INSTRUM", "FCVer", "ATTEN", "UdetL"),
)
_PARAMETER = re.compile(rf"##\$({'|'.join(_AXIS_KEYS + _FACT_KEYS)})=(.*(?:\n(?!##).*)*)")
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
    values = {key: _unwrapped(value) for key, value in _PARAMETER.findall(text)}
    get = values.get
    if _optional_number(get("SPType")) == 2:
        raise Unusable("is a LIFT (MS/MS) spectrum, not the profile of an isolate.", "other")
    shots = _optional_number(get("NoSHOTS"))
    if shots == 0:
        raise Unusable("is an empty spot: no laser shots were summed. Measure it again.", "empty")
    calibrated_at, deviation = _CALIBRATED_AT.search(text), _DEVIATION.search(text)
    acquisition = Acquisition(
        acquired_at=_local_time(get("AQ_DATE")),
        instrument=get("InstrID") or None,
        target=get("TgIDS") or None,
        software=get("FCVer") or None,
        shots=int(shots) if shots is not None and 0 < shots < 1e9 else None,
        laser_attenuation=_optional_number(get("ATTEN")),
        detector_kv=_optional_number(get("UdetL")),
        calibrated_at=_local_time(calibrated_at[1]) if calibrated_at else None,
        calibration_ppm=_optional_number(deviation[1]) if deviation else None,
        simulated=get("INSTRUM") == SIMULATED_INSTRUMENT,
    )
    byte_order = _number("BYTORDA", get("BYTORDA", "0"))
    return Acqu(_calibration(tuple(map(get, _AXIS_KEYS))), acquisition, get("PATCHNO", ""), byte_order == 1)


@lru_cache(maxsize=64)
def _calibration(texts: tuple[str | None, ...]) -> Calibration:
    values = dict(zip(_AXIS_KEYS, texts, strict=True))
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
