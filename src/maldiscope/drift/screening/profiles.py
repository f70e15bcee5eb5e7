"""Spectra made comparable over time, and their mass axis cut into regions about a peak wide."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.signal import find_peaks, peak_widths

from maldiscope.learning.alignment import MAX_SHIFT_PPM, Aligner, log_cells, resample
from maldiscope.spectra import Recipe
from maldiscope.spectra.steps import Grid, SquareRoot

_REGION_IN_PEAK_WIDTHS = 1.3
_FEWEST_PROFILE_CELLS = 1_000
_ROOT_OFFSET = np.float32(0.1)  # of a usual peak; a bare square root would magnify the noise


@dataclass(frozen=True, eq=False)
class Profiles:
    """Spectra without what every measurement varies in: the amount of sample, and the mass error.

    Nothing here has seen a class or a date.

    Attributes:
        heights: float32 on a square-root scale, a row a spectrum.
        shift_ppm: the mass error that was taken out of each; None for a matrix that was made elsewhere.
        peak_cells: the width of a typical peak at half its height.
    """

    heights: np.ndarray
    mz: np.ndarray
    shift_ppm: np.ndarray | None
    peak_cells: float

    @classmethod
    def of(cls, X: np.ndarray, recipe: Recipe) -> "Profiles":
        """Prepare a cohort's features. Those of an unknown recipe are taken as they are."""
        if (grid := recipe.grid) is None:
            is_profile = X.shape[1] >= _FEWEST_PROFILE_CELLS
            return cls(X, recipe.mz, None, _peak_cells(X.mean(axis=0)) if is_profile else 0.0)
        cells = log_cells(grid)
        heights = (X if cells == grid else resample(X, grid, cells)) / np.diff(cells.edges).astype(np.float32)
        heights = _level(heights)
        if SquareRoot() not in recipe.steps:
            # What lies under a rolling median is noise, or the shadow of a neighbouring peak.
            heights = np.sqrt(np.maximum(heights, 0) + _ROOT_OFFSET) - np.sqrt(_ROOT_OFFSET)
        errors = _mass_errors(heights, cells)
        heights = _level(resample(heights, cells, cells, errors))
        # Aligning pushes some spectra off each end of the axis, which would pass for a change there.
        margin = 1 + 1e-6 * MAX_SHIFT_PPM
        heights[:, (cells.centres < cells.mz_from * margin) | (cells.centres > cells.mz_to / margin)] = 0
        return cls(heights, cells.centres, errors[:, 0], _peak_cells(heights.mean(axis=0)))

    @cached_property
    def limits(self) -> np.ndarray:
        """The first cell of each region, and the number of cells. Regions centre where spectra vary most."""
        count, width = len(self.mz), round(_REGION_IN_PEAK_WIDTHS * self.peak_cells)
        if width < 2:
            return np.arange(count + 1)
        spread = gaussian_filter1d(self.heights.std(axis=0), self.peak_cells / 4)
        tops = [0, *find_peaks(spread, distance=width)[0], count]
        # The stretches between such places are tiled evenly, so that no cell goes untested.
        centres = np.concatenate(
            [np.linspace(a, b, max(round((b - a) / width), 1), endpoint=False) for a, b in pairwise(tops)]
        )
        return np.unique([0, *np.ceil((centres[:-1] + centres[1:]) / 2).astype(int), count])

    @cached_property
    def usual_height(self) -> float:
        """The mean height where the mean spectrum is tall; 0 for a peak table, whose columns share no scale."""
        mean = self.heights.mean(axis=0)
        return float(mean[_tall(mean)].mean()) if self.peak_cells and mean.max() > 0 else 0.0

    @cached_property
    def intensities(self) -> np.ndarray:
        """Each spectrum's mean height in each region."""
        return self.means_between(self.limits)

    def means_between(self, limits: np.ndarray) -> np.ndarray:
        """Each spectrum's mean height from each of these cells up to the next."""
        return np.add.reduceat(self.heights, limits[:-1], axis=1) / np.diff(limits).astype(np.float32)

    def mz_between(self, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest m/z of the same stretches. A column of a peak table has no width."""
        half_cell = np.gradient(self.mz) / 2 if self.peak_cells else 0.0
        return (self.mz - half_cell)[limits[:-1]], (self.mz + half_cell)[limits[1:] - 1]


def _mass_errors(heights: np.ndarray, cells: Grid) -> np.ndarray:
    """Align by the steady peaks. One that moves would pull the axis along, and all others would seem to move."""
    aligned = _level(Aligner.fit(heights, cells).transform(heights))
    mean, width = aligned.mean(axis=0), 3 * round(_peak_cells(aligned.mean(axis=0))) + 1
    unrest = maximum_filter1d(aligned.std(axis=0), width) / (maximum_filter1d(mean, width) + _ROOT_OFFSET)
    usual = np.median(unrest[_tall(mean)]) or 1.0
    return Aligner(cells, mean / (1 + (unrest / (1.5 * usual)) ** 8)).errors(heights)


def _tall(mean: np.ndarray) -> np.ndarray:
    return mean >= np.quantile(mean[mean > 0], 0.9)


def _level(heights: np.ndarray) -> np.ndarray:
    """Scale each spectrum so that the usual peaks are about 1.

    The scale is a median over those peaks. Dividing by the total would let one new peak lower all others.
    """
    heights = heights / np.abs(heights).mean(axis=1, keepdims=True)
    reference = heights.mean(axis=0)
    tall = _tall(reference)
    # The floor keeps a spectrum that shares few peaks with the rest from being blown up.
    scale = np.maximum(np.median(heights[:, tall] / reference[tall], axis=1, keepdims=True), 0.3)
    return heights / (scale * reference[tall].mean())


def _peak_cells(mean: np.ndarray) -> float:
    tops, found = find_peaks(mean, prominence=0)
    tallest = tops[np.argsort(found["prominences"])[-30:]]
    return float(np.median(peak_widths(mean, tallest)[0])) if len(tallest) else 0.0
