"""Networks that try to tell neighbouring periods of one class apart."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from maldiscope.cohort import grouped_folds
from maldiscope.compute import Progress
from maldiscope.drift.screening.merging import PAPER_T, Merging, Rule, welch_t
from maldiscope.drift.screening.permutation import BlockTests, Evidence, share_at_least
from maldiscope.drift.screening.precision import standardise
from maldiscope.drift.screening.timeline import MIN_CLASS_PATIENTS, Group, Timeline, span_name
from maldiscope.learning.metrics import auroc

if TYPE_CHECKING:
    from maldiscope.drift.screening.network import Trainer

COMPARISON_ALPHA = 0.05
_DEALS = 9_999


@dataclass(frozen=True, eq=False)
class Comparison:
    """How a network tells a class's later isolates from its earlier ones, on isolates it has not seen.

    Attributes:
        is_later, scores: for each of those isolates. The later ones' mean score is +1, if it is the higher.
        t: Welch's, of those scores.
        p: from dealing whole blocks, adjusted for all comparisons (Holm). The paper's rule has none.
        attention: how much more each place of the Grad-CAM map speaks for "later" in the later isolates.
    """

    name: str
    earlier: Group
    later: Group
    is_later: np.ndarray
    scores: np.ndarray
    t: float
    auc: float
    p: float | None
    attention: np.ndarray

    @property
    def title(self) -> str:
        """Such as `2022 against 2023 to 2024`."""
        return f"{span_name(self.earlier)} against {span_name(self.later)}"

    @property
    def differ(self) -> bool:
        """Whether the network does better than chance."""
        return self.t > PAPER_T if self.p is None else self.p <= COMPARISON_ALPHA


def compare_periods(
    timeline: Timeline,
    mergings: dict[str, Merging],
    trainer: "Trainer",
    rule: Rule,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[list[Comparison], list[str]]:
    """A comparison at each boundary between periods, and the names of those with too few isolates for one.

    At a break, the whole groups on either side are compared.
    """
    wanted = []
    for name, merging in mergings.items():
        at_break = {step.later[0]: (step.earlier, step.later) for step in merging.breaks}
        neighbours = pairwise(timeline.units(name).testable_groups())
        wanted += [(name, *at_break.get(later[0], (earlier, later))) for earlier, later in neighbours]
    made, skipped = [], []
    for done, (name, earlier, later) in enumerate(wanted):
        progress("Comparing periods", done, len(wanted))
        rows = timeline.rows[(timeline.rows["class"] == name) & timeline.rows["period"].isin(earlier + later)]
        rows = rows.assign(later=rows["period"].isin(later))
        held = _out_of_fold(rows, trainer) if rule == "paper" else _untouched_half(rows, trainer, rng)
        if held is None:
            skipped.append(f"{name} {span_name(earlier)} against {span_name(later)}")
        else:
            made.append(_judge(name, earlier, later, *held, None if rule == "paper" else rng))
    progress("Comparing periods", len(wanted), len(wanted))
    if rule != "paper":
        made = [
            replace(each, p=p)
            for each, p in zip(made, holm(np.array([c.p for c in made])).tolist(), strict=True)
        ]
    return made, skipped


def holm(p: np.ndarray) -> np.ndarray:
    """P-values adjusted so that the chance of any false finding among them is bounded."""
    order = np.argsort(p)
    return np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1.0)[np.argsort(order)]


_Held = tuple[pd.DataFrame, np.ndarray, np.ndarray]


def _out_of_fold(rows: pd.DataFrame, trainer: "Trainer") -> _Held | None:
    if rows.groupby("later")["group"].nunique().min() < MIN_CLASS_PATIENTS:
        return None
    scored = trainer.out_of_fold(rows, rows["later"].to_numpy())
    return rows, scored.logits, scored.maps


def _untouched_half(rows: pd.DataFrame, trainer: "Trainer", rng: np.random.Generator) -> _Held | None:
    """Train on half of the blocks, and score the rest. No patient and no block is in both halves."""
    rows = rows[rows["first"]]
    held = grouped_folds(rows["later"].to_numpy(), rows["block"].to_numpy(), 2, rng) == 0
    blocks = rows.groupby([held, "later"])["block"].nunique()
    if len(blocks) < 4 or blocks.min() < 2:
        return None
    scored = trainer.score(rows[held], trainer.fit(rows[~held], rows.loc[~held, "later"].to_numpy()))
    return rows[held], scored.logits, scored.maps


def _judge(
    name: str,
    earlier: Group,
    later: Group,
    rows: pd.DataFrame,
    logits: np.ndarray,
    maps: np.ndarray,
    rng: np.random.Generator | None,
) -> Comparison:
    isolates = rows.assign(logit=logits).groupby("isolate", sort=False)
    is_later, block = isolates["later"].first().to_numpy(), isolates["block"].first().to_numpy()
    scores = standardise(isolates["logit"].mean().to_numpy(), is_later)
    t, p = float(welch_t(scores[~is_later], scores[is_later])), None
    if rng is not None:
        tests = BlockTests([Evidence("score", scores[:, None])], is_later.astype(int), block)
        p = (
            float(share_at_least(tests.chance(_DEALS, rng), tests.contrast(0, 1, 2).strength))
            if t > 0
            else 1.0
        )
    side = rows["later"].to_numpy()
    attention = maps[side].mean(axis=0) - maps[~side].mean(axis=0)
    return Comparison(name, earlier, later, is_later, scores, t, auroc(is_later, scores), p, attention)
