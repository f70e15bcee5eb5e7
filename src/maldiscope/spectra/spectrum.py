"""One spectrum with what is known of it, and the record of one that could not be read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import numpy as np

from maldiscope.errors import InputError
from maldiscope.spectra.calibration import Calibration
from maldiscope.spectra.steps import Step

MAX_POINTS = 5_000_000
MAX_INTENSITY = 1e30


@dataclass(frozen=True)
class Acquisition:
    """What the instrument recorded about a measurement. Times are the lab's local ones."""

    acquired_at: datetime | None = None
    instrument: str | None = None
    target: str | None = None
    software: str | None = None
    shots: int | None = None
    laser_attenuation: float | None = None
    detector_kv: float | None = None
    calibrated_at: datetime | None = None
    calibration_ppm: float | None = None
    simulated: bool = False


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Intensities over a rising m/z axis. Nothing changes a spectrum in place.

    Attributes:
        sample: the lab number.
        alias: another lab number that the instrument's files give for the same sample.
        steps: the processing that it has had already; empty for a raw spectrum.
        notes: what reading it involved that a user should know, in words shared by like spectra.
    """

    mz: np.ndarray
    intensity: np.ndarray
    sample: str = ""
    spot: str = ""
    run: str = ""
    path: str = ""
    alias: str | None = None
    species: str | None = None
    acquisition: Acquisition = field(default_factory=Acquisition)
    calibration: Calibration | None = None
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        mz, intensity = np.ascontiguousarray(self.mz, np.float64), np.ascontiguousarray(self.intensity)
        object.__setattr__(self, "mz", mz)
        object.__setattr__(self, "intensity", intensity)
        if mz.ndim != 1 or mz.shape != intensity.shape or len(mz) < 2:
            raise InputError("needs one intensity for each m/z, and at least two of them.")
        if intensity.dtype.kind == "f" and not np.abs(intensity).max() < MAX_INTENSITY:
            raise InputError("holds intensities that are missing, infinite or absurdly large.")
        if self.calibration is None:  # an axis from constants has been checked once for its whole plate
            check_axis(mz)

    def __repr__(self) -> str:
        span = f"{len(self.mz):,} points, m/z {self.mz[0]:,.0f} to {self.mz[-1]:,.0f}"
        return f"Spectrum(sample={self.sample!r}, spot={self.spot!r}, {span})"


Pending = tuple[str, dict[str, Any], Callable[[], Spectrum]]
"""One spectrum of a file that holds many: its path, its names, and the function that decodes it."""


def check_axis(mz: np.ndarray) -> None:
    """Refuse masses that are not finite and strictly rising."""
    rises = mz[1:] > mz[:-1]
    if not (rises.all() and np.isfinite(mz[0]) and np.isfinite(mz[-1])):
        point = int(np.argmin(rises)) + 2
        raise InputError(
            f"has m/z values that do not rise at point {point:,}. "
            "Export one spectrum a file, with m/z first and enough decimals."
        )


@dataclass(frozen=True)
class Rejected:
    """A file or spot that gave no spectrum, and why.

    `kind` tells an `empty` spot, a `calibrant` and a `broken` spectrum from an `other` file, which
    was never meant as a spectrum.
    """

    path: str
    reason: str
    kind: Literal["broken", "empty", "calibrant", "other"] = "broken"
    sample: str = ""
    spot: str = ""
    run: str = ""

    def __str__(self) -> str:
        return f"{self.path} {self.reason}"


class Unusable(InputError):
    """Raised by a reader for a file that is sound but holds no isolate's spectrum."""

    def __init__(self, reason: str, kind: Literal["empty", "calibrant", "other"]) -> None:
        super().__init__(reason)
        self.kind = kind
