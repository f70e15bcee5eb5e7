"""Bend each column of a set of draws until it is distributed as the real column was."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from maldiscope.compute import kernel

_KNOTS = 33
_OUTERMOST = 0.01


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Quantiles at `levels`, a row a column of the data.

    The tails are left out, so that a peak which only one patient has is neither stored nor replayed.
    """

    levels: np.ndarray
    values: np.ndarray
    tail_slope: np.ndarray | float = 1.0

    @classmethod
    def fit(cls, X: np.ndarray, groups: np.ndarray) -> "Quantiles":
        """Quantiles as far into the tails as the number of patients supports."""
        sizes = np.unique(groups, return_counts=True)[1]
        outermost = np.clip(1.5 * sizes.max() / len(X), _OUTERMOST, 0.25)
        levels = ndtr(np.linspace(1, -1, min(_KNOTS, max(3, len(sizes)))) * ndtri(outermost))
        return cls(levels, _quantiles(X, levels))

    def widened(self, mean: np.ndarray, patients: int) -> "Quantiles":
        """The quantiles of a new patient, who differs from the mean of a few by more than they do."""
        factor = ((patients + 1) / (patients - 1)) ** 0.5 if patients > 2 else 1.0
        return Quantiles(self.levels, mean[:, None] + factor * (self.values - mean[:, None]), factor)

    def match(self, draws: np.ndarray, floor: float = -np.inf) -> np.ndarray:
        """The draws, moved without a change of order. Beyond the outermost quantiles they keep their shape."""
        columns, drawn = np.ascontiguousarray(draws.T, np.float32), _quantiles(draws, self.levels)
        return _bend(columns, drawn, self.values, max(floor, float(draws.min())), float(self.tail_slope)).T


def _quantiles(X: np.ndarray, levels: np.ndarray) -> np.ndarray:
    columns = np.array(X.T, np.float32, order="C")
    columns.sort()
    place = np.clip(levels * len(X) - 0.5, 0, len(X) - 1)
    below, above = columns[:, np.floor(place).astype(int)], columns[:, np.ceil(place).astype(int)]
    return np.ascontiguousarray(below + (place % 1) * (above - below), np.float32)


@kernel
def _bend(
    columns: np.ndarray, drawn: np.ndarray, wanted: np.ndarray, floor: float, slope: float
) -> np.ndarray:
    out = np.empty_like(columns)
    for c in range(len(columns)):
        source, target = drawn[c], wanted[c]
        for i in range(columns.shape[1]):
            x, k = columns[c, i], 0
            for knot in source:
                k += knot <= x
            if k == 0:
                out[c, i] = target[0] + slope * (x - source[0])
            elif k == len(source):
                out[c, i] = target[-1] + slope * max(x - max(source[-1], floor), 0)
            else:
                share = (x - source[k - 1]) / (source[k] - source[k - 1])
                out[c, i] = target[k - 1] + share * (target[k] - target[k - 1])
    return out
