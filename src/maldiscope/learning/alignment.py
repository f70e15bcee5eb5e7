"""Align each spectrum to a reference on a log-mass axis, where a mass error is a plain shift."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from maldiscope.compute import kernel
from maldiscope.errors import InputError
from maldiscope.spectra.steps import Grid, IntegrateCells

MAX_SHIFT_PPM = 3_000.0
PIVOT_MZ = 6_000.0
_SEGMENTS = 12
_SLOPE_DAMPING = 0.01


@dataclass(frozen=True, eq=False)
class Aligner:
    """A reference spectrum on log cells, for features on `grid`. Each row is aligned on its own.

    A mass error is `shift_ppm` + `slope_ppm` ln(m/z / 6,000), and is positive when masses read high.
    """

    grid: Grid
    reference: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, grid: Grid) -> "Aligner":
        """Take the mean of up to 500 rows as the reference, and sharpen it by aligning them to it twice."""
        rows = X[:: len(X) // 500 + 1]
        aligner = cls(grid, resample(rows, grid, log_cells(grid)).mean(axis=0))
        for _ in range(2):
            aligner = cls(grid, aligner.transform(rows).mean(axis=0))
        return aligner

    def errors(self, X: np.ndarray) -> np.ndarray:
        """The columns `shift_ppm` and `slope_ppm`, a row a spectrum."""
        cells = log_cells(self.grid)
        rows = np.ascontiguousarray(X, np.float32) if cells == self.grid else resample(X, self.grid, cells)
        width_ppm = cell_ppm(cells)
        place = np.log(cells.centres / PIVOT_MZ)
        return width_ppm * _best_lines(rows, self.reference, place, int(np.ceil(MAX_SHIFT_PPM / width_ppm)))

    def transform(self, X: np.ndarray) -> np.ndarray:
        """The rows on the log cells, with their mass errors taken out."""
        return resample(X, self.grid, log_cells(self.grid), self.errors(X))


@cache
def log_cells(grid: Grid) -> IntegrateCells:
    """As many cells over the same range, even in log m/z."""
    return IntegrateCells(grid.mz_from, grid.mz_to, grid.count)


def cell_ppm(grid: Grid) -> float:
    """The width of each of the grid's log cells."""
    return float(1e6 * np.log(grid.mz_to / grid.mz_from) / grid.count)


def resample(X: np.ndarray, source: Grid, target: Grid, errors_ppm: np.ndarray | None = None) -> np.ndarray:
    """Share each cell's content among other cells, taking out each row's (shift, slope) if given."""
    errors = np.zeros((len(X), 2)) if errors_ppm is None else 1e-6 * np.asarray(errors_ppm, float)
    rows = np.ascontiguousarray(X, np.float32)
    if rows.shape[1] != source.count:  # the kernel checks no index
        raise InputError(
            f"These rows have {rows.shape[1]:,} features, and their recipe gives {source.count:,}."
        )
    return _rebin(rows, source.edges, target.edges, np.log(target.edges / PIVOT_MZ), errors)


@kernel
def _rebin(
    X: np.ndarray, edges: np.ndarray, wanted: np.ndarray, place: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    out = np.empty((len(X), len(wanted) - 1), np.float32)
    per_width = 1 / (edges[1:] - edges[:-1])
    for r in range(len(X)):
        row, i, whole, before = X[r], 0, 0.0, 0.0
        for e in range(len(wanted)):
            edge = min(max(wanted[e] * (1 + errors[r, 0] + errors[r, 1] * place[e]), edges[0]), edges[-1])
            while edges[i + 1] < edge:
                whole += row[i]
                i += 1
            part = row[i] * (edge - edges[i]) * per_width[i]
            if e:
                out[r, e - 1] = whole + (part - before)
            whole, before = 0.0, part
    return out


@kernel
def _best_lines(X: np.ndarray, reference: np.ndarray, place: np.ndarray, reach: int) -> np.ndarray:
    """For each row, the shift and slope in cells that best correlate it with the reference.

    The best whole lag comes first. Around it, each segment's correlation is a parabola, and the line
    through the segments that maximises their sum has a closed form.
    """
    out = np.zeros((len(X), 2))
    size = (len(reference) - 2 * reach - 2) // _SEGMENTS
    scores = np.empty((_SEGMENTS, 2 * reach + 3))
    for r in range(len(X) if size > 0 else 0):
        for s in range(_SEGMENTS):
            fixed = reference[reach + 1 + s * size :]
            for lag in range(2 * reach + 3):
                moved, total = X[r, s * size + lag :], np.float32(0)
                for i in range(size):
                    total += fixed[i] * moved[i]
                scores[s, lag] = total
        best = 1 + np.argmax(scores[:, 1:-1].sum(axis=0))
        w = wx = wxx = g = gx = 0.0
        for s in range(_SEGMENTS):
            x = place[reach + 1 + s * size + size // 2]
            bend = max(2 * scores[s, best] - scores[s, best - 1] - scores[s, best + 1], 0.0)
            rise = (scores[s, best + 1] - scores[s, best - 1]) / 2
            w, wx, wxx, g, gx = w + bend, wx + bend * x, wxx + bend * x * x, g + rise, gx + rise * x
        if w > 0:
            wxx += _SLOPE_DAMPING * w
            slope = min(max((w * gx - wx * g) / (w * wxx - wx * wx), -3.0), 3.0)
            out[r, 0], out[r, 1] = best - reach - 1 + min(max((g - wx * slope) / w, -2.0), 2.0), slope
    return out
