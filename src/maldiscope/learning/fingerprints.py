"""Fingerprints: features that tolerate a mass error, a noise floor and the amount of sample."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from maldiscope.compute import kernel
from maldiscope.learning.alignment import Aligner, cell_ppm, log_cells
from maldiscope.spectra.steps import Grid

SMOOTHING_PPM = 575.0  # a little under the standard deviation of a peak in linear mode
SPACING_PPM = 1_150.0
_FLOOR_BLOCKS = 30
_FLOOR_QUANTILE = 0.4


@dataclass(frozen=True, eq=False)
class Fingerprinter:
    """Aligns each spectrum, smooths it, takes off its noise floor and scales it. Rows never affect each other.

    Without an aligner, as for a matrix of unknown features, rows pass through as they are.
    """

    aligner: Aligner | None = None

    @classmethod
    def fit(cls, X: np.ndarray, grid: Grid | None) -> "Fingerprinter":
        """Learn the reference to align to. Labels play no part."""
        return cls(Aligner.fit(X, grid) if grid else None)

    def transform(self, X: np.ndarray) -> np.ndarray:
        """The fingerprints: two values to a peak's width."""
        if not self.aligner:
            return np.asarray(X, np.float32)
        # In blocks, so that the aligned spectra at full resolution are never all in memory.
        blocks = (self.aligner.transform(X[start : start + 512]) for start in range(0, max(len(X), 1), 512))
        return np.concatenate([smooth_cells(block, self.aligner.grid) for block in blocks])

    def mz(self, given: np.ndarray) -> np.ndarray:
        """The m/z of each value of a fingerprint, from those of the features."""
        return log_cells(self.aligner.grid).centres[:: _stride(self.aligner.grid)] if self.aligner else given

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What a model's file must hold."""
        return {"reference": self.aligner.reference} if self.aligner else {}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], grid: Grid | None) -> "Fingerprinter":
        """The inverse of `to_arrays`."""
        return cls(Aligner(grid, arrays["reference"]) if grid and "reference" in arrays else None)


def smooth_cells(rows: np.ndarray, grid: Grid, smoothing_ppm: float = SMOOTHING_PPM) -> np.ndarray:
    """Rows on the grid's log cells as fingerprints, without aligning them."""
    sigma = smoothing_ppm / cell_ppm(grid)
    taps = np.exp(-0.5 * (np.arange(-int(3 * sigma) - 1, int(3 * sigma) + 2) / sigma) ** 2)
    per_width = 1 / np.diff(log_cells(grid).edges)
    return _smooth(rows, per_width.astype(np.float32), (taps / taps.sum()).astype(np.float32), _stride(grid))


def _stride(grid: Grid) -> int:
    return max(1, round(SPACING_PPM / cell_ppm(grid)))


@kernel
def _smooth(rows: np.ndarray, per_width: np.ndarray, taps: np.ndarray, stride: int) -> np.ndarray:
    count, half = rows.shape[1], len(taps) // 2
    out = np.empty((len(rows), (count - 1) // stride + 1), np.float32)
    padded, smooth = np.zeros(count + 2 * half, np.float32), np.empty(count, np.float32)
    size = max(out.shape[1] // _FLOOR_BLOCKS, 8)
    floors = np.empty(max(out.shape[1] // size, 1), np.float32)
    for r in range(len(rows)):
        row, inside, result = rows[r], padded[half:], out[r]
        for i in range(count):
            inside[i], smooth[i] = row[i] * per_width[i], 0
        for k in range(len(taps)):
            moved, tap = padded[k:], taps[k]
            for i in range(count):
                smooth[i] += tap * moved[i]
        for i in range(len(result)):
            result[i] = smooth[i * stride]
        for b in range(len(floors)):
            block = result[b * size : (b + 1) * size]
            rank = int(_FLOOR_QUANTILE * len(block))
            for value in block:  # counting ranks vectorises, and beats sorting so few values
                below = equal = np.int32(0)
                for other in block:
                    below += other < value
                    equal += other == value
                if below <= rank < below + equal:
                    floors[b] = value
                    break
        total = 1e-30
        for i in range(len(result)):
            place = min(max((i + 0.5) / size - 0.5, 0.0), len(floors) - 1.0)
            b = int(place)
            result[i] -= floors[b] + (place - b) * (floors[min(b + 1, len(floors) - 1)] - floors[b])
            total += abs(result[i])
        result *= np.float32(len(result) / total)
    return out
