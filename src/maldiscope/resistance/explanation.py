"""Which m/z regions a model leans on: each feature's share of the score, joined into peaks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from maldiscope.resistance.scorers import Scorer
from maldiscope.spectra import Recipe

PEAK_HALF_WIDTH_PPM = 2_000.0
MAX_REGIONS = 40


@dataclass(frozen=True, eq=False)
class Explanation:
    """Contributions to a model's log odds of resistance, over some spectra.

    Attributes:
        mz, importance: each feature's m/z and its mean absolute contribution.
        regions: `mz`, `mz_from`, `mz_to`, `importance`, `contribution` (the signed mean) and `effect`,
            the most important first.
        values, levels: for each spectrum and region, the contribution and the intensity.
    """

    mz: np.ndarray
    importance: np.ndarray
    regions: pd.DataFrame
    values: np.ndarray
    levels: np.ndarray

    def __repr__(self) -> str:
        return self.regions.head(10).round(3).to_string(index=False)


@dataclass(frozen=True, eq=False)
class Explained:
    """A model's explanation, or one call's. A spot that could not be scored has a reason and no explanation."""

    title: str
    species: str | None = None
    drug: str | None = None
    explanation: Explanation | None = None
    means: np.ndarray | None = None
    spectrum: np.ndarray | None = None
    call: str | None = None
    probability: float | None = None
    reason: str = ""
    caveats: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"Explained({self.title})\n{self.explanation or self.reason}"

    @property
    def regions(self) -> pd.DataFrame:
        """The regions, the most important first."""
        return self.explanation.regions if self.explanation else pd.DataFrame()

    @property
    def verdict(self) -> str:
        """The call in words."""
        chance = (
            ""
            if self.probability is None
            else f", with a probability of resistance of {self.probability:.2f}"
        )
        return f"{self.call}{chance}" + (f" ({self.reason.rstrip('.')})." if self.reason else ".")


def explain_rows(
    scorer: Scorer, recipe: Recipe, X: np.ndarray, slope: float, difference: np.ndarray
) -> Explanation:
    """Explain rows of features. `slope` turns scores into log odds; `difference` is mean R less mean S."""
    features, shares = scorer.contributions(X)
    shares, mz = shares * slope, scorer.fingerprinter.mz(recipe.mz)
    importance = np.abs(shares).mean(axis=0)
    spans = _peaks(mz, importance, PEAK_HALF_WIDTH_PPM if recipe.grid else 0.0)
    values, levels = (
        np.column_stack([table[:, low:high].sum(axis=1) for low, _, high in spans])
        for table in (shares, features)
    )
    regions = pd.DataFrame(
        {
            "mz": [mz[top] for _, top, _ in spans],
            "mz_from": [mz[low] for low, _, _ in spans],
            "mz_to": [mz[high - 1] for _, _, high in spans],
            "importance": np.abs(values).mean(axis=0),
            "contribution": values.mean(axis=0),
            "effect": ["higher in R" if difference[top] > 0 else "lower in R" for _, top, _ in spans],
        }
    )
    order = np.argsort(-regions["importance"].to_numpy(), kind="stable")
    return Explanation(
        mz, importance, regions.iloc[order].reset_index(drop=True), values[:, order], levels[:, order]
    )


def _peaks(mz: np.ndarray, importance: np.ndarray, half_width_ppm: float) -> list[tuple[int, int, int]]:
    """(first, top, past the last) of each region: the strongest free feature with its free neighbours."""
    free, spans = np.ones(len(mz), bool), list[tuple[int, int, int]]()
    for top in map(int, np.argsort(-importance, kind="stable")):
        if len(spans) == MAX_REGIONS or (spans and importance[top] == 0):
            break
        if free[top]:
            reach, low, high = mz[top] * half_width_ppm * 1e-6, top, top + 1
            while low > 0 and free[low - 1] and mz[top] - mz[low - 1] <= reach:
                low -= 1
            while high < len(mz) and free[high] and mz[high] - mz[top] <= reach:
                high += 1
            free[low:high] = False
            spans.append((low, top, high))
    return spans
