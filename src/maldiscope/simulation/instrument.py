"""A simulated linear time-of-flight instrument: weekly calibrations, peak shapes, baseline and noise."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from maldiscope.compute import kernel
from maldiscope.simulation.biology import stream
from maldiscope.spectra import Calibration

CALIBRANTS_MZ = np.array([3637.8, 5096.8, 5381.4, 6255.4, 7274.5, 10300.1, 13683.2, 16952.3])
WEEKLY_SD_PPM, SPOT_SD_PPM, SLOPE_SD_PPM = 110.0, 200.0, 80.0


@dataclass(frozen=True)
class Week:
    """One weekly calibration: its constants, the error that it leaves, and what it records."""

    calibration: Calibration
    calibrated_at: pd.Timestamp
    error_ppm: float
    slope_ppm: float
    calibrant_errors_ppm: np.ndarray

    @property
    def deviation_ppm(self) -> float:
        """The deviation that the calibration record states."""
        return round(float(np.sqrt(np.mean(self.calibrant_errors_ppm**2))), 3)


@dataclass(frozen=True)
class Instrument:
    """What differs between two instruments of one make. `tilt` favours high masses when positive."""

    serial: str
    seed: int
    offset_ppm: float = 0.0
    resolution: float = 650.0
    tilt: float = 0.0
    background: float = 1.0

    def week(self, day: pd.Timestamp) -> Week:
        """The calibration in force on a day, made on the Monday before it."""
        return _week(self, day.normalize() - pd.Timedelta(days=day.weekday()))

    def measure(
        self,
        week: Week,
        mz: np.ndarray,
        height: np.ndarray,
        rng: np.random.Generator,
        shift_ppm: float = 0.0,
        gain: float = 1.0,
    ) -> np.ndarray:
        """The counts that one spot of these proteins gives on the week's axis."""
        axis, heavy = week.calibration.mz, mz > 4_300
        mz = np.concatenate([mz, (mz[heavy] + 1) / 2])
        height = np.concatenate([height, 0.3 * height[heavy]])  # doubly charged ions
        place = np.log(mz / 6_000)
        tilt = self.tilt + rng.normal(0, 0.25) + 0.6 * np.log(gain)
        height = (
            height * gain * rng.lognormal(0, 0.35) * rng.lognormal(0, 0.1, len(mz)) * np.exp(tilt * place)
        )
        error_ppm = self.offset_ppm + shift_ppm + week.error_ppm + rng.normal(0, SPOT_SD_PPM)
        mz = mz * (1 + 1e-6 * (error_ppm + (week.slope_ppm + rng.normal(0, SLOPE_SD_PPM)) * place))
        width = mz / (self.resolution * rng.lognormal(0, 0.1)) * (0.8 + 0.25 * place**2)
        level, decay = 900 * self.background * gain * rng.lognormal(0, 0.5), rng.uniform(2_200, 4_200)
        signal = (
            level * np.exp((2_000 - axis.astype(np.float32)) / np.float32(decay)) + 0.015 * level
        ).astype("f4")
        _add_peaks(signal, axis, mz, height, width)
        return _count(signal, rng.standard_normal(len(axis) + 2, np.float32))


@lru_cache(maxsize=256)
def _week(instrument: Instrument, monday: pd.Timestamp) -> Week:
    rng = stream(instrument.seed, "week", instrument.serial, monday.date())
    ml1, ml2, ml3 = 5.4e6 * (1 + rng.normal(0, 6e-4)), 420 + rng.normal(0, 6), -0.014 + rng.normal(0, 0.001)
    first, last = (ml2 + np.sqrt(1e12 / ml1 * mz) + ml3 * mz for mz in (1_960, 20_140))
    ml1, ml2, ml3 = (round(float(value), 8) for value in (ml1, ml2, ml3))
    calibration = Calibration(int(last - first) // 2, float(first // 2 * 2), 2.0, ml1, ml2, ml3)
    errors = rng.normal(0, WEEKLY_SD_PPM), rng.normal(0, SLOPE_SD_PPM), rng.normal(0, 105, len(CALIBRANTS_MZ))
    return Week(calibration, monday + pd.Timedelta(hours=7), *errors)


@kernel
def _add_peaks(
    signal: np.ndarray, axis: np.ndarray, mz: np.ndarray, height: np.ndarray, width: np.ndarray
) -> None:
    """Add each peak; a tall one also gets the adducts and the broad foot that real ones have."""
    for p in range(len(mz)):
        shapes = ((0.0, 1.0, 1.0), (17.0, 0.07, 1.3), (39.0, 0.06, 1.3), (22.0, 0.1, 13.0))
        for s in range(4 if height[p] > 700 else 1):
            offset, share, stretch = shapes[s]
            centre, full_width = mz[p] + offset, width[p] * stretch
            low, high = (
                np.searchsorted(axis, centre - 3 * full_width),
                np.searchsorted(axis, centre + 3 * full_width),
            )
            part, masses, top = signal[low:high], axis[low:high], np.float32(height[p] * share)
            for i in range(len(part)):
                u = np.float32((masses[i] - centre) / full_width)
                base = np.float32(1) + np.float32(0.757) * u * u  # its fourth power is 2 at half the width
                part[i] += top / (base * base * base * base)


@kernel
def _count(signal: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Counts whose noise grows as the root of the signal and is shared by neighbours, as in real spectra."""
    counts, second, third = np.empty(len(signal), np.int32), noise[1:], noise[2:]
    for i in range(len(signal)):
        shared = np.float32(2.0) * noise[i] + np.float32(1.1) * second[i] + np.float32(0.4) * third[i]
        counts[i] = max(signal[i] + np.sqrt(signal[i]) * shared + np.float32(0.5), 0)
    return counts
