"""How well decision scores tell two classes apart: errors, ISO 5725-2 precision and discrimination power."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from maldiscope.learning.metrics import Estimate, areas_with_intervals


@dataclass(frozen=True)
class ClassSpread:
    """The mean and the spread of one class's scores.

    Without replicates, the classification SD cannot be split, and both of its parts are None.
    """

    mean: float
    classification_sd: float
    repeatability_sd: float | None = None
    between_isolates_sd: float | None = None
    isolates: int = 0
    spectra: int = 0


def class_spread(scores: np.ndarray, isolates: np.ndarray) -> ClassSpread:
    """Variance components of two or more isolates by ISO 5725-2, for any numbers of replicates.

    An isolate takes the place of the standard's laboratory. A negative variance between isolates is set to 0.
    """
    scores, isolate = np.asarray(scores, float), pd.factorize(np.asarray(isolates))[0]
    counts = np.bincount(isolate)
    means, mean = np.bincount(isolate, scores) / counts, float(scores.mean())
    spectra, number = len(scores), len(counts)
    among = counts @ (means - mean) ** 2 / (number - 1)
    if spectra == number:
        return ClassSpread(mean, float(np.sqrt(among)), None, None, number, spectra)
    within = np.sum((scores - means[isolate]) ** 2) / (spectra - number)
    typical_count = (spectra - counts @ counts / spectra) / (number - 1)
    between = max((among - within) / typical_count, 0.0)
    classification, repeatability, between_isolates = np.sqrt([within + between, within, between]).tolist()
    return ClassSpread(mean, classification, repeatability, between_isolates, number, spectra)


def discrimination_power(a: ClassSpread, b: ClassSpread) -> float:
    """Distance between the class means over the sum of their SDs; above 2 is good (the paper's Eq. 5)."""
    distance, spread = a.mean - b.mean, a.classification_sd + b.classification_sd
    return distance / spread if spread else float(np.copysign(np.inf, distance)) if distance else 0.0


def power_in_words(power: float) -> str:
    """The paper's verdict on a discrimination power, as it is shown with two decimals."""
    return "good" if round(power, 2) > 2 else "reasonable" if round(power, 2) >= 1 else "poor"


def standardise(logits: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Decision scores: logits moved and scaled so that the class means are +1 and -1.

    The order is never turned round, which would pass off a model that is worse than chance as a better one.
    """
    high, low = logits[positive].mean(), logits[~positive].mean()
    return (logits - (high + low) / 2) / (abs(high - low) / 2 or 1.0)


@dataclass(frozen=True, eq=False)
class Performance:
    """What a set of decision scores achieves.

    Attributes:
        scores: a row a spectrum, with `isolate`, `class`, `period` and `score`.
        spreads: by class, the positive one first.
        confusion: spectra by true class (rows) and by the class on whose side of 0 they score (columns).
    """

    scores: pd.DataFrame
    spreads: dict[str, ClassSpread]
    confusion: pd.DataFrame
    auroc: Estimate

    @classmethod
    def of(cls, rows: pd.DataFrame, scores: np.ndarray, classes: tuple[str, str], seed: int) -> "Performance":
        """Judge the scores of a timeline's rows, among which each class has two isolates or more."""
        positive = (rows["class"] == classes[0]).to_numpy()
        isolates, sides = rows["isolate"].to_numpy(), dict(zip(classes, (positive, ~positive), strict=True))
        counts = [[np.sum(scores[side] > 0), np.sum(scores[side] <= 0)] for side in sides.values()]
        weights = 1 / rows.groupby("isolate")["isolate"].transform("size").to_numpy(float)
        return cls(
            rows[["isolate", "class", "period"]].assign(score=scores),
            {name: class_spread(scores[side], isolates[side]) for name, side in sides.items()},
            pd.DataFrame(counts, index=list(classes), columns=list(classes)),
            areas_with_intervals(positive, scores, rows["group"].to_numpy(), weights, seed)[0],
        )

    @property
    def sensitivity(self) -> float:
        """The share of the positive class's spectra that score above 0."""
        return float(self.confusion.iloc[0, 0] / self.confusion.iloc[0].sum())

    @property
    def specificity(self) -> float:
        """The share of the other class's spectra that do not."""
        return float(self.confusion.iloc[1, 1] / self.confusion.iloc[1].sum())

    @property
    def power(self) -> float:
        """The discrimination power."""
        return discrimination_power(*self.spreads.values())

    @property
    def verdict(self) -> str:
        """`good`, `reasonable` or `poor`."""
        return power_in_words(self.power)
