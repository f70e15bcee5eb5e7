"""Compare groups of periods by whole weeks or plates, against the same blocks dealt to periods at random."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import false_discovery_control

from maldiscope.compute import kernel

_ANOVA_DEALS = 500


@dataclass(frozen=True, eq=False)
class Evidence:
    """One kind of measurement, with a row an isolate and one or more columns.

    A difference of means counts only as far as it exceeds `tolerance`.
    """

    name: str
    values: np.ndarray
    tolerance: float = 0.0


@dataclass(frozen=True)
class Contrast:
    """The clearest difference between two groups: its kind of evidence, column and t (later minus earlier).

    `strength` puts all kinds on one scale: about -log p, less the log of the number of columns.
    """

    source: str
    column: int
    t: float
    strength: float


class BlockTests:
    """Tests between ranges of periods, in which a block, not an isolate, is what counts as independent.

    `period` numbers each isolate's period from 0, and `block` its block. Each period has 2 blocks or more.
    """

    def __init__(self, evidence: list[Evidence], period: np.ndarray, block: np.ndarray) -> None:
        widths = [each.values.shape[1] for each in evidence]
        values = np.column_stack([each.values for each in evidence]).astype(float)
        scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
        self._names, self._limits = [each.name for each in evidence], np.cumsum([0, *widths])
        self._tolerance = np.repeat([each.tolerance for each in evidence], widths) / scale
        self._sums, self._counts, self._period = _by_block(
            (values - values.mean(axis=0)) / scale, period, block
        )
        self._moments, self._sizes = _gather(self._sums, self._counts, self._period)

    def contrast(self, start: int, middle: int, stop: int) -> Contrast:
        """Compare the periods from `start` up to `middle` with those from `middle` up to `stop`."""
        strength, kind, column, t = _contrast(
            self._moments, self._sizes, start, middle, stop, self._limits, self._tolerance
        )
        return Contrast(self._names[kind], int(column - self._limits[kind]), t, strength)

    def chance(self, deals: int, rng: np.random.Generator) -> np.ndarray:
        """For each random deal, the strongest contrast that is met in merging all periods into one.

        Each merge is checked at every boundary within it. Merging finds a break only if it meets a contrast
        above the threshold, so a quantile of these bounds the chance of any false break in the sequence.
        """
        dealt = rng.permuted(np.tile(self._period, (deals, 1)), axis=1)
        return _strongest_merges(self._sums, self._counts, dealt, self._limits, self._tolerance)


def share_at_least(chance: np.ndarray, observed: np.ndarray | float) -> np.ndarray:
    """Permutation p-values. The observed deal counts as one of the deals, and a tie counts against it."""
    below = np.searchsorted(np.sort(chance, axis=None), observed - 1e-9 * (1 + np.abs(observed)))
    return (1 + chance.size - below) / (1 + chance.size)


def anova(
    values: np.ndarray, period: np.ndarray, block: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One-way ANOVA F of each column by period, and its false-discovery rate (Benjamini and Hochberg).

    The F distribution would take isolates of one week for independent, so p-values come from dealing whole
    blocks. Each column's F is standardised by its own deals, and the deals of all columns are then pooled.
    """
    f, q = np.zeros(values.shape[1]), np.ones(values.shape[1])
    varies, periods = np.ptp(values, axis=0) > 0, period.max() + 1
    if not varies.any():
        return f, q
    centred = values[:, varies] - values[:, varies].mean(axis=0, dtype=float)
    sums, counts, period_of_block = _by_block(centred, period, block)
    total = np.sum(centred**2, axis=0)

    def f_values(dealt: np.ndarray) -> np.ndarray:
        members = _members(dealt)
        between = (1 / (members @ counts)) @ (members @ sums) ** 2
        return (
            between / (periods - 1) / (np.maximum(total - between, 1e-12 * total) / (len(values) - periods))
        )

    deals = [period_of_block, *(rng.permutation(period_of_block) for _ in range(_ANOVA_DEALS))]
    every_f = np.array([f_values(dealt) for dealt in deals])
    # The observed deal is standardised along with the rest, so that all of them stay exchangeable.
    z = (every_f - every_f.mean(axis=0)) / np.maximum(every_f.std(axis=0), 1e-9)
    f[varies], q[varies] = every_f[0], _false_discovery_rates(share_at_least(z[1:], z[0]), local_tops(z[0]))
    return f, q


def local_tops(values: np.ndarray) -> np.ndarray:
    """A mask of the values that neither neighbour exceeds."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    return (values >= padded[:-2]) & (values >= padded[2:])


def _false_discovery_rates(p: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Only `counted` columns are discoveries: else the flanks of each true peak would let false peaks in."""
    ordered = np.sort(np.where(counted, p, 1.0))
    return np.append(false_discovery_control(ordered), 1.0)[np.searchsorted(ordered, p)]


def _members(group: np.ndarray) -> csr_array:
    return csr_array((np.ones(len(group)), (group, np.arange(len(group)))))


def _by_block(
    values: np.ndarray, period: np.ndarray, block: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's sums, its number of isolates, and its period."""
    _, first, number, counts = np.unique(block, return_index=True, return_inverse=True, return_counts=True)
    return (
        np.ascontiguousarray(_members(number) @ values),
        counts.astype(float),
        period[first].astype(np.int64),
    )


@kernel
def _gather(sums: np.ndarray, counts: np.ndarray, period: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a test needs of all the periods before each one, so that a range of periods is a difference.

    Over their blocks of n isolates with the sum S: the totals of S, nS and S², and of 1, n and n².
    """
    moments, sizes = np.zeros((period.max() + 2, 3, sums.shape[1])), np.zeros((period.max() + 2, 3))
    for b in range(len(sums)):
        n, row, size, moment = counts[b], sums[b], sizes[period[b] + 1], moments[period[b] + 1]
        plain, weighted, squared = moment[0], moment[1], moment[2]
        size[0], size[1], size[2] = size[0] + 1, size[1] + n, size[2] + n * n
        for j in range(len(row)):
            plain[j] += row[j]
            weighted[j] += n * row[j]
            squared[j] += row[j] * row[j]
    for p in range(1, len(sizes)):
        moments[p] += moments[p - 1]
        sizes[p] += sizes[p - 1]
    return moments, sizes


@kernel
def _contrast(
    moments: np.ndarray,
    sizes: np.ndarray,
    start: int,
    middle: int,
    stop: int,
    limits: np.ndarray,
    tolerance: np.ndarray,
) -> tuple[float, int, int, float]:
    """The strength, kind, column and t of the clearest difference between two neighbouring ranges.

    The variance comes from how blocks scatter. A pooled variance lets one odd strain in a small group pass
    for a change, and Welch's hides a new peak there; where Welch's is larger, their geometric mean is used.
    """
    blocks_a, n_a, nn_a = sizes[middle] - sizes[start]
    blocks_b, n_b, nn_b = sizes[stop] - sizes[middle]
    freedom, x, y = blocks_a + blocks_b - 2, moments[middle] - moments[start], moments[stop] - moments[middle]
    own_a, own_b = blocks_a / (blocks_a - 1) / n_a**2, blocks_b / (blocks_b - 1) / n_b**2
    shared = (freedom + 2) / freedom / (n_a * n_b)
    squares = np.empty(len(tolerance))
    for j in range(len(squares)):
        mean_a, mean_b = x[0, j] / n_a, y[0, j] / n_b
        scatter_a = x[2, j] - 2 * mean_a * x[1, j] + mean_a * mean_a * nn_a
        scatter_b = y[2, j] - 2 * mean_b * y[1, j] + mean_b * mean_b * nn_b
        pooled = max(shared * (scatter_a + scatter_b), 1e-12)
        variance = np.sqrt(pooled * max(pooled, own_a * scatter_a + own_b * scatter_b))
        squares[j] = max(abs(mean_b - mean_a) - tolerance[j], 0.0) ** 2 / variance
    best, best_kind, best_column = -1e300, 0, 0
    for kind in range(len(limits) - 1):
        column = limits[kind] + np.argmax(squares[limits[kind] : limits[kind + 1]])
        half_z_squared = (freedom - 0.5) / 2 * np.log1p(squares[column] / freedom)
        strength = half_z_squared - np.log(limits[kind + 1] - limits[kind])
        if strength > best:
            best, best_kind, best_column = strength, kind, column
    rise = y[0, best_column] / n_b - x[0, best_column] / n_a
    return best, best_kind, best_column, np.sign(rise) * np.sqrt(squares[best_column])


@kernel
def _strongest_merges(
    sums: np.ndarray, counts: np.ndarray, dealt: np.ndarray, limits: np.ndarray, tolerance: np.ndarray
) -> np.ndarray:
    strongest = np.full(len(dealt), -1e300)
    for deal in range(len(dealt)):
        moments, sizes = _gather(sums, counts, dealt[deal])
        cuts = list(range(len(sizes)))
        strengths = [_contrast(moments, sizes, g, g + 1, g + 2, limits, tolerance)[0] for g in cuts[:-2]]
        while strengths:
            at = strengths.index(min(strengths))
            del strengths[at], cuts[at + 1]
            for middle in range(cuts[at] + 1, cuts[at + 1]):
                within = _contrast(moments, sizes, cuts[at], middle, cuts[at + 1], limits, tolerance)[0]
                strongest[deal] = max(strongest[deal], within)
            for i in range(max(at - 1, 0), min(at + 1, len(strengths))):
                strengths[i] = _contrast(
                    moments, sizes, cuts[i], cuts[i + 1], cuts[i + 2], limits, tolerance
                )[0]
    return strongest
