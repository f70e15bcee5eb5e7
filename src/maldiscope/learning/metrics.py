"""AUROC and AUPRC with intervals from a bootstrap over patients, and intervals for shares."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maldiscope.errors import NotEnoughDataError


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".2f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)

    @classmethod
    def from_draws(cls, value: float, draws: np.ndarray) -> "Estimate":
        """The value with the percentile interval of its bootstrap draws."""
        low, high = np.nanquantile(draws, [0.025, 0.975])
        return cls(float(value), float(low), float(high))

    @classmethod
    def of_share(cls, count: int, total: int) -> "Estimate":
        """A share with its exact (Clopper-Pearson) interval."""
        from scipy.special import betaincinv

        low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
        high = betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
        return cls(count / total if total else float("nan"), float(low), float(high))


class Ranking:
    """Labels in order of score, sorted once so that many sets of weights can be evaluated."""

    def __init__(self, y: np.ndarray, scores: np.ndarray) -> None:
        y, scores = np.asarray(y, bool), np.asarray(scores, float)
        if y.all() or not y.any():
            raise NotEnoughDataError(
                "A ranking cannot be judged without both resistant and susceptible isolates."
            )
        self._order = np.argsort(-scores, kind="stable")
        self._y = y[self._order]
        self._last_of_tie = np.append(np.flatnonzero(np.diff(scores[self._order])), len(y) - 1)

    def curves(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """False-positive rate, sensitivity and precision as the threshold falls, for each row of weights."""
        weights = np.ones(len(self._y)) if weights is None else np.asarray(weights, float)[..., self._order]
        hits = np.cumsum(weights * self._y, axis=-1)[..., self._last_of_tie]
        called = np.cumsum(weights, axis=-1)[..., self._last_of_tie]
        with np.errstate(invalid="ignore"):  # a bootstrap draw can lack a class, and then counts for nothing
            misses = called - hits
            return misses / misses[..., -1:], hits / hits[..., -1:], hits / np.maximum(called, 1e-300)

    def areas(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """AUROC, with ties counted half, and AUPRC as average precision."""
        false_rate, sensitivity, precision = self.curves(weights)
        gained = np.diff(sensitivity, prepend=0)
        roc = (np.diff(false_rate, prepend=0) * (sensitivity - gained / 2)).sum(axis=-1)
        return roc, (gained * precision).sum(axis=-1)


def auroc(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The chance that a resistant isolate scores above a susceptible one."""
    return float(Ranking(y, scores).areas(weights)[0])


def bootstrap_weights(groups: np.ndarray, draws: int = 1_000, seed: int = 0) -> Iterator[np.ndarray]:
    """Blocks of draws of whole groups with replacement, as how often each row is drawn."""
    rng, group = np.random.default_rng(seed), np.unique(groups, return_inverse=True)[1]
    count, block = group.max() + 1, max(1, min(draws, 500_000 // len(group)))
    for start in range(0, draws, block):
        picked = rng.integers(count, size=(min(block, draws - start), count))
        yield np.stack([np.bincount(row, minlength=count) for row in picked])[:, group]


def areas_with_intervals(
    y: np.ndarray, scores: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None, seed: int = 0
) -> tuple[Estimate, Estimate]:
    """AUROC and AUPRC, each with an interval from 1,000 draws of whole groups."""
    ranking, base = Ranking(y, scores), np.ones(len(y)) if weights is None else weights
    draws = np.concatenate(
        [ranking.areas(base * drawn) for drawn in bootstrap_weights(groups, seed=seed)], axis=1
    )
    roc, precision = ranking.areas(base)
    return Estimate.from_draws(float(roc), draws[0]), Estimate.from_draws(float(precision), draws[1])


def auroc_in_words(value: float) -> str:
    """The validation paper's word for an AUROC, as it is shown with two decimals."""
    words = ((0.9, "excellent"), (0.8, "good"), (0.7, "moderate"), (0.6, "poor"))
    return next((word for least, word in words if round(value, 2) >= least), "random")
