"""Bend each column of a set of draws until it is distributed as the real column was."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from maldiscope.compute import kernel

_KNOTS = 33
_FAR_BELOW = -1e30  # a kernel takes finite values only
_OUTERMOST, _LOWEST = 0.01, 0.002


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Quantiles at `levels`, a row a column of the data.

    The tails are left out, so that a peak which only one patient has is neither stored nor replayed.
    """

    levels: np.ndarray
    values: np.ndarray
    tail_slope: np.ndarray | float = 1.0

    @classmethod
    def fit(cls, X: np.ndarray, groups: np.ndarray, floor: float = -np.inf) -> "Quantiles":
        """Quantiles as far into the tails as the number of patients supports.

        A tail that ends at a `floor` holds no peaks, and is followed further: it says how often a bin is 0.
        """
        sizes = np.unique(groups, return_counts=True)[1]
        outermost = np.clip(1.5 * sizes.max() / len(X), _OUTERMOST, 0.25)
        lowest = min(max(1 / len(X), _LOWEST), outermost) if np.isfinite(floor) else outermost
        levels = ndtr(np.linspace(ndtri(lowest), -ndtri(outermost), min(_KNOTS, max(4, len(sizes)))))
        return cls(levels, _quantiles(X, levels))

    def widened(self, mean: np.ndarray, factor: float) -> "Quantiles":
        """The same distribution, stretched about its mean."""
        return Quantiles(self.levels, mean[:, None] + factor * (self.values - mean[:, None]), factor)

    def match(self, draws: np.ndarray, floor: float = -np.inf) -> np.ndarray:
        """The draws, moved without a change of order. Beyond the outermost quantiles they keep their shape."""
        columns, drawn = np.ascontiguousarray(draws.T, np.float32), _quantiles(draws, self.levels)
        return _bend(columns, drawn, self.values, max(floor, _FAR_BELOW), float(self.tail_slope)).T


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
                drop, room = slope * (source[0] - x), max(target[0] - floor, 1e-30)
                out[c, i] = target[0] - drop / (1 + drop / room)  # nears the floor, and never lands on it
            elif k == len(source):
                out[c, i] = target[-1] + slope * max(x - max(source[-1], floor), 0)
            else:
                share = (x - source[k - 1]) / (source[k] - source[k - 1])
                out[c, i] = target[k - 1] + share * (target[k] - target[k - 1])
    return out
