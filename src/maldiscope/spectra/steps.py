"""The steps that recipes are made of. Each is a frozen value that maps (m/z, intensity) to a new pair."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from maldiscope.errors import RecipeError
from maldiscope.spectra import kernels

Curve = tuple[np.ndarray, np.ndarray]

NO_SIGNAL = "has no signal above its baseline. Measure it again."

# A Biotyper samples every 2 ns, which is this far apart in the square root of m/z.
BIOTYPER_ROOT_STEP = 0.00465


@dataclass(frozen=True)
class Step:
    """One stateless operation on one spectrum."""

    version: ClassVar[int] = 1
    """Raise this when a step's output changes, so that cached features are computed again."""

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        raise NotImplementedError


@dataclass(frozen=True)
class Densify(Step):
    """Interpolate an axis that is coarser than the bins onto a Biotyper's spacing; leave any other alone.

    Without it, half of the bins would be empty and windows counted in points would span whole peaks.
    """

    max_spacing_da: float = 3.0

    def applies_to(self, mz: np.ndarray) -> bool:
        """Whether the points are too far apart where they are widest, at the top of the binned range."""
        top = min(int(mz.searchsorted(20_000.0)), len(mz) - 1)
        return top > 0 and bool(mz[top] - mz[top - 1] > self.max_spacing_da)

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        if not self.applies_to(mz):
            return mz, y
        dense = np.arange(np.sqrt(mz[0]), np.sqrt(mz[-1]), BIOTYPER_ROOT_STEP) ** 2
        return dense, np.interp(dense, mz, y).astype(np.float32)


@dataclass(frozen=True)
class SquareRoot(Step):
    """Stabilise the variance of ion counts."""

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        return mz, kernels.square_root(y)


@dataclass(frozen=True)
class _Windowed(Step):
    half_window: int

    def __post_init__(self) -> None:
        if self.half_window < 1:
            raise RecipeError(f"{type(self).__name__} needs a half window of 1 point or more.")

    def _check_fits(self, y: np.ndarray) -> None:
        if len(y) <= 2 * self.half_window:
            raise RecipeError(f"{self} is wider than the spectrum's {len(y)} points.")


@dataclass(frozen=True)
class Smooth(_Windowed):
    """Savitzky-Golay smoothing. The ends are fitted by the polynomial, and negatives become 0."""

    half_window: int = 10
    order: int = 3

    @cached_property
    def weights(self) -> np.ndarray:
        """Row r gives the fitted value at point r of a window."""
        powers = np.vander(np.linspace(-1, 1, 2 * self.half_window + 1), self.order + 1)
        return (powers @ np.linalg.pinv(powers)).astype(np.float32)

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        self._check_fits(y)
        return mz, kernels.savitzky_golay(y, self.weights)


@dataclass(frozen=True)
class SubtractSnip(_Windowed):
    """Subtract the SNIP baseline. Windows count points and run from `half_window` down to 1."""

    half_window: int = 20

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        return mz, kernels.subtract_snip(y, self.half_window)


@dataclass(frozen=True)
class SubtractMedian(_Windowed):
    """Subtract a rolling median. Noise is left centred on 0, so values can be negative."""

    half_window: int = 100

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        self._check_fits(y)
        return mz, y - kernels.rolling_median(y, self.half_window)


@dataclass(frozen=True)
class ZeroNoise(Step):
    """Set to 0 all that lies below a multiple of the spectrum's standard deviation."""

    deviations: float = 1.0

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        return mz, y * (y >= self.deviations * y.std())


@dataclass(frozen=True)
class NormaliseArea(Step):
    """Divide by the trapezoid area over the whole axis: the total ion current."""

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        y = kernels.normalise_area(mz, y)
        if not len(y):
            raise RecipeError(NO_SIGNAL)
        return mz, y


@dataclass(frozen=True)
class ScaleToUnit(Step):
    """Scale so that the smallest value is 0 and the largest 1."""

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        low, high = y.min(), y.max()
        if low == high:
            raise RecipeError(NO_SIGNAL)
        return mz, (y - low) / (high - low)


@dataclass(frozen=True)
class Grid(Step):
    """A step that puts every spectrum on the same cells."""

    mz_from: float = 2_000.0
    mz_to: float = 20_000.0
    count: int = 6_000

    def __post_init__(self) -> None:
        if not (0 < self.mz_from < self.mz_to and self.count > 0):
            raise RecipeError(f"{self} needs 0 < mz_from < mz_to and at least one cell.")

    @property
    def edges(self) -> np.ndarray:
        """The limits of the cells, one more than there are cells."""
        raise NotImplementedError

    @cached_property
    def centres(self) -> np.ndarray:
        """The middle m/z of each cell."""
        return (self.edges[:-1] + self.edges[1:]) / 2

    def _check_overlaps(self, mz: np.ndarray) -> None:
        if mz[-1] <= self.mz_from or mz[0] >= self.mz_to:
            raise RecipeError(
                f"spans m/z {mz[0]:,.0f} to {mz[-1]:,.0f}, outside the recipe's "
                f"{self.mz_from:,.0f} to {self.mz_to:,.0f}."
            )


@dataclass(frozen=True)
class SumBins(Grid):
    """Sum the points into bins of equal width, as DRIAMS does. The sums record the calibration."""

    @cached_property
    def edges(self) -> np.ndarray:
        return np.linspace(self.mz_from, self.mz_to, self.count + 1)

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        self._check_overlaps(mz)
        width_da = (self.mz_to - self.mz_from) / self.count
        return self.centres, kernels.sum_bins(mz, y, float(self.mz_from), width_da, self.count)


@dataclass(frozen=True)
class IntegrateCells(Grid):
    """Integrate the curve over cells that are even in log m/z, so that a mass error is a plain shift."""

    @cached_property
    def edges(self) -> np.ndarray:
        return np.geomspace(self.mz_from, self.mz_to, self.count + 1)

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        self._check_overlaps(mz)
        return self.centres, kernels.integrate_cells(mz, y, self.edges)


@dataclass(frozen=True)
class Given(Step):
    """Stands for unknown processing that made a feature matrix with these columns. It cannot be run."""

    columns: tuple[str, ...]

    @property
    def centres(self) -> np.ndarray:
        """The m/z in the columns' names if each has one, in rising order; else their positions."""
        return _masses_in(self.columns)

    def __call__(self, mz: np.ndarray, y: np.ndarray) -> Curve:
        raise RecipeError("is a raw spectrum, and a matrix's features are needed. Give it as such a matrix.")


@cache
def _masses_in(columns: tuple[str, ...]) -> np.ndarray:
    numbers = [re.findall(r"\d+(?:\.\d+)?", name) for name in columns]
    if all(len(found) == 1 for found in numbers):
        masses = np.array([float(found[0]) for found in numbers])
        if (np.diff(masses) > 0).all():
            return masses
    return np.arange(len(columns), dtype=np.float64)
