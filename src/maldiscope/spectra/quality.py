"""Whether one spectrum is good enough to learn from or to call."""

from dataclasses import dataclass

import numpy as np

from maldiscope.errors import RecipeError
from maldiscope.spectra import kernels
from maldiscope.spectra.recipes import CLIPPED, CORRECTED, run_steps
from maldiscope.spectra.spectrum import Spectrum

PEAK_SIGNAL_TO_NOISE = 5.0
MIN_PEAKS = 10
MIN_SIGNAL_TO_NOISE = 7.0
NEEDED_RANGE = (3_000.0, 12_000.0)
MAX_SATURATED_POINTS = 5
MAX_CALIBRATION_PPM = 500.0
STALE_CALIBRATION_DAYS = 60.0


@dataclass(frozen=True)
class Peaks:
    """A spectrum after smoothing and baseline removal, and the places of its peaks on that curve."""

    mz: np.ndarray
    curve: np.ndarray
    index: np.ndarray
    signal_to_noise: np.ndarray


@dataclass(frozen=True)
class Quality:
    """The measures of one spectrum. Those that its processing has erased are None.

    `signal_to_noise` is the mean over the ten tallest peaks, on the square-root scale.
    """

    peaks: int | None = None
    signal_to_noise: float | None = None
    total_intensity: float | None = None
    mz_from: float | None = None
    mz_to: float | None = None
    saturated_points: int | None = None
    calibration_age_days: float | None = None
    calibration_ppm: float | None = None

    @property
    def failure(self) -> str | None:
        """Every reason that the spectrum fails; None if it passes."""
        reasons = []
        if self.mz_from is not None and self.mz_to is not None:
            low, high = NEEDED_RANGE
            if self.mz_from > low or self.mz_to < high:
                reasons.append(
                    f"covers m/z {self.mz_from:,.0f} to {self.mz_to:,.0f}, not {low:,.0f} to {high:,.0f}"
                )
        if self.peaks is not None and self.peaks < MIN_PEAKS:
            reasons.append(f"too few peaks ({self.peaks}, under {MIN_PEAKS})")
        elif self.signal_to_noise is not None and self.signal_to_noise < MIN_SIGNAL_TO_NOISE:
            reasons.append(f"signal to noise {self.signal_to_noise:.1f}, under {MIN_SIGNAL_TO_NOISE:g}")
        if (self.saturated_points or 0) > MAX_SATURATED_POINTS:
            reasons.append(f"saturated at {self.saturated_points} points")
        if (self.calibration_ppm or 0) > MAX_CALIBRATION_PPM:
            reasons.append(
                f"calibration off by {self.calibration_ppm:,.0f} ppm, over {MAX_CALIBRATION_PPM:g}"
            )
        return "; ".join(reasons) or None

    @property
    def caution(self) -> str | None:
        """What deserves a look but says nothing against this spectrum itself."""
        stale = (self.calibration_age_days or 0) > STALE_CALIBRATION_DAYS
        return f"calibration is {self.calibration_age_days:.0f} days old" if stale else None


def find_peaks(spectrum: Spectrum) -> Peaks:
    """The peaks that stand five times above the local noise."""
    mz, curve = run_steps(spectrum, CORRECTED if spectrum.steps == CORRECTED else CLIPPED)
    return Peaks(mz, curve, *kernels.find_peaks(curve, 10, PEAK_SIGNAL_TO_NOISE))


def assess(spectrum: Spectrum) -> Quality:
    """Measure a spectrum. Features that are already binned keep no measures, and pass."""
    if spectrum.steps and spectrum.steps != CORRECTED:
        return Quality()
    try:
        ratios = find_peaks(spectrum).signal_to_noise
    except RecipeError:  # too short to smooth
        ratios = np.empty(0)
    y, facts, raw = spectrum.intensity, spectrum.acquisition, not spectrum.steps
    age = facts.acquired_at - facts.calibrated_at if facts.acquired_at and facts.calibrated_at else None
    total, at_top = kernels.sum_and_ties(y)
    return Quality(
        peaks=len(ratios),
        signal_to_noise=float(np.sort(ratios)[-10:].mean()) if len(ratios) else 0.0,
        total_intensity=total if raw else None,
        mz_from=float(spectrum.mz[0]),
        mz_to=float(spectrum.mz[-1]),
        saturated_points=(at_top if at_top > 1 else 0) if raw else None,
        # The calibration's time is marked UTC but seems to be local, so an age can come out slightly negative.
        calibration_age_days=None if age is None else max(age.total_seconds() / 86_400, 0.0),
        calibration_ppm=facts.calibration_ppm,
    )
