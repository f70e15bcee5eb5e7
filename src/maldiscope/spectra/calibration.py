"""The mass axis of a time-of-flight instrument, from its calibration constants."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from maldiscope.errors import InputError


@dataclass(frozen=True)
class Calibration:
    """Bruker's constants. With x the square root of m/z + `offset_da`, an ion flies for

        t = ml2 + sqrt(1e12 / ml1) x + ml3 x^2 + cubic x^3

    nanoseconds, and point i is sampled at `delay_ns` + i `dwell_ns`. A high-precision calibration
    (HPC) then subtracts a polynomial in m/z, lowest power first, within `hpc_range`.
    """

    points: int
    delay_ns: float
    dwell_ns: float
    ml1: float
    ml2: float
    ml3: float
    cubic: float = 0.0
    offset_da: float = 0.0
    hpc_range: tuple[float, ...] = ()
    hpc: tuple[float, ...] = ()

    def mz_at(self, flight_ns: np.ndarray) -> np.ndarray:
        """The m/z of ions with these flight times."""
        slope, flight = np.sqrt(np.divide(1e12, self.ml1)), np.asarray(flight_ns) - self.ml2
        # This form of the quadratic formula keeps its precision when ml3 is small or 0.
        x = 2 * flight / (slope + np.sqrt(slope**2 + 4 * self.ml3 * flight))
        for _ in range(6 if self.cubic else 0):  # Newton's method, from the quadratic's root
            excess = ((self.cubic * x + self.ml3) * x + slope) * x - flight
            x = x - excess / ((3 * self.cubic * x + 2 * self.ml3) * x + slope)
        mz = x * x - self.offset_da
        if self.hpc:
            inside = (mz >= self.hpc_range[0]) & (mz <= self.hpc_range[1])
            mz = mz - inside * np.polynomial.polynomial.polyval(mz, self.hpc)
        return mz

    @property
    def mz(self) -> np.ndarray:
        """The m/z of every point. Spots of one plate share this array."""
        return _axis(self)


@lru_cache(maxsize=64)
def _axis(calibration: Calibration) -> np.ndarray:
    with np.errstate(all="ignore"):
        mz = calibration.mz_at(calibration.delay_ns + calibration.dwell_ns * np.arange(calibration.points))
        if calibration.hpc:
            # The correction starts and stops abruptly, which can fold the axis back by a few points.
            mz = np.sort(mz)
        usable = np.isfinite(mz).all() and (np.diff(mz) > 0).all() and mz[0] >= 0 and mz[-1] < 1e7
    if not usable:
        raise InputError("has calibration constants that give no rising mass axis. Export it again.")
    return mz
