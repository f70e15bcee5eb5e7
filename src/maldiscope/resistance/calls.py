"""From scores to probabilities, and to calls whose errors are bounded."""

import math
from dataclasses import dataclass

import numpy as np

from maldiscope.cohort import one_per_group
from maldiscope.errors import InputError
from maldiscope.learning.metrics import Estimate

NO_CALL = "no-call"


def probability(log_odds: np.ndarray) -> np.ndarray:
    """The logistic function."""
    return np.exp(-np.logaddexp(0, -log_odds))


@dataclass(frozen=True)
class ProbabilityScale:
    """Platt's scaling: the log odds of resistance as a rising straight line in the score."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "ProbabilityScale":
        """Fit to held-out scores. If they say nothing, every probability is close to the resistance rate."""
        from scipy.optimize import minimize

        middle, spread = float(scores.mean()), float(scores.std()) or 1.0
        z, totals = (scores - middle) / spread, np.bincount(y, weights, 2)
        target = np.where(y, (totals[1] + 1) / (totals[1] + 2), 1 / (totals[0] + 2))  # never quite certain

        def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            line = theta[0] * z + theta[1]
            error = weights * (probability(line) - target)
            return weights @ (np.logaddexp(0, line) - target * line), np.array([error @ z, error.sum()])

        slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.01, None), (None, None)]).x
        return cls(float(slope / spread), float(intercept - slope * middle / spread))

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """The calibrated log odds."""
        return self.slope * scores + self.intercept


@dataclass(frozen=True)
class Promise:
    """At most `false_s` of R isolates are called S, and `false_r` of S isolates R, each with `confidence`."""

    false_s: float = 0.05
    false_r: float = 0.05
    confidence: float = 0.9

    def __post_init__(self) -> None:
        if not (0 < self.false_s <= 0.5 and 0 < self.false_r <= 0.5 and 0.5 <= self.confidence < 1):
            raise InputError(
                "Error limits are shares above 0 and up to 0.5, such as 0.05; confidence is from 0.5 to under 1."
            )

    def patients_needed(self, limit: float) -> int:
        """The fewest patients of a class that can bound its error at `limit`."""
        return math.ceil(math.log(1 - self.confidence) / math.log(1 - limit))


@dataclass(frozen=True)
class Thresholds:
    """S below one value and R above another, with no call between. None means that the call is never made."""

    s_below: float | None = None
    r_above: float | None = None

    @classmethod
    def fit(
        cls, scores: np.ndarray, y: np.ndarray, groups: np.ndarray, promise: Promise, seed: int = 0
    ) -> "Thresholds":
        """A distribution-free tolerance bound for each class (Wilks), from one held-out score a patient."""
        resistant, susceptible = (scores[rows][one_per_group(groups[rows], seed)] for rows in (y, ~y))
        s_below = _lower_tolerance_bound(resistant, promise.false_s, promise.confidence)
        mirrored = _lower_tolerance_bound(-susceptible, promise.false_r, promise.confidence)
        r_above = None if mirrored is None else -mirrored
        if s_below is not None and r_above is not None and s_below > r_above:
            s_below = r_above = (s_below + r_above) / 2  # crossed: any value between them keeps both limits
        return cls(s_below, r_above)

    def call(self, scores: np.ndarray) -> np.ndarray:
        """`R`, `S` or `no-call` for each score."""
        is_s = scores < (-np.inf if self.s_below is None else self.s_below)
        is_r = scores > (np.inf if self.r_above is None else self.r_above)
        return np.select([is_s, is_r], ["S", "R"], NO_CALL)


def _lower_tolerance_bound(scores: np.ndarray, share: float, confidence: float) -> float | None:
    """The highest of the scores below which, with this confidence, at most `share` of the population lies."""
    from scipy.special import bdtr

    count = len(scores)
    rank = int((bdtr(np.arange(count), count, share) <= 1 - confidence).sum())
    return float(np.sort(scores)[rank - 1]) if rank else None


@dataclass(frozen=True)
class CallRecord:
    """How calls fared on held-out isolates, one a patient and class. Counts are in the order R, S, no-call."""

    resistant: tuple[int, int, int]
    susceptible: tuple[int, int, int]
    prevalence: float

    @classmethod
    def of(
        cls, calls: np.ndarray, y: np.ndarray, groups: np.ndarray, prevalence: float, seed: int = 0
    ) -> "CallRecord":
        """Count the calls."""

        def counts(rows: np.ndarray) -> tuple[int, int, int]:
            drawn = calls[rows][one_per_group(groups[rows], seed)].tolist()
            return drawn.count("R"), drawn.count("S"), drawn.count(NO_CALL)

        return cls(counts(y), counts(~y), prevalence)

    @property
    def false_s(self) -> Estimate:
        """The share of resistant isolates that were called S: very major errors."""
        return Estimate.of_share(self.resistant[1], sum(self.resistant))

    @property
    def false_r(self) -> Estimate:
        """The share of susceptible isolates that were called R: major errors."""
        return Estimate.of_share(self.susceptible[0], sum(self.susceptible))

    @property
    def called(self) -> Estimate:
        """The share of isolates that got a call."""
        total = sum(self.resistant) + sum(self.susceptible)
        return Estimate.of_share(total - self.resistant[2] - self.susceptible[2], total)

    @property
    def wrong_among_calls(self) -> Estimate:
        """The share of calls that were wrong."""
        return Estimate.of_share(
            self.resistant[1] + self.susceptible[0], sum(self.resistant[:2] + self.susceptible[:2])
        )

    def predictive_value(self, call: str) -> float:
        """The chance that this call is right, at the local prevalence. Half a count keeps it short of 0 and 1."""
        index = "RS".index(call)
        resistant, susceptible = (
            (counts[index] + 0.5) / (sum(counts) + 1) for counts in (self.resistant, self.susceptible)
        )
        is_resistant = (
            self.prevalence * resistant / (self.prevalence * resistant + (1 - self.prevalence) * susceptible)
        )
        return is_resistant if call == "R" else 1 - is_resistant
