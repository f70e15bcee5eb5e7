"""When a model is due to be replaced, and whether a challenger may replace it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort
from maldiscope.learning.metrics import Estimate, Ranking, bootstrap_weights
from maldiscope.resistance.model import Model
from maldiscope.resistance.predicting import STALE_DAYS

MARGIN = 0.02
FEWEST_NEW_PATIENTS = 10
FOLLOW_UP_DAYS, FOLLOW_UP_EVERY = 120, 28


def why_due(model: Model, latest: date, alarms: Iterable[date]) -> str | None:
    """Why a model is due, given the day of the latest isolate and of the alarms that touch it; None if it is not.

    The first retraining after an alarm has seen little of the change, so it is repeated monthly for a while.
    """
    end = date.fromisoformat(model.training.last_date or model.training.trained_on)
    for day in sorted(alarms, reverse=True):
        if day > end and latest > end:
            return f"an alarm on {day}"
        if (end - day).days < FOLLOW_UP_DAYS and (latest - end).days >= FOLLOW_UP_EVERY:
            return f"a month's more isolates since the alarm on {day}"
    return "six months of newer isolates" if (latest - end).days >= STALE_DAYS else None


def new_rows(champion: Model, cohort: Cohort) -> np.ndarray:
    """A mask of the last six months' rows whose patients the champion has never seen."""
    dates, groups = cohort.facts["date"], cohort.groups()
    later = (dates > pd.Timestamp(champion.training.last_date or champion.training.trained_on)).to_numpy()
    recent = (dates > dates.max() - pd.Timedelta(days=STALE_DAYS)).to_numpy()
    return later & recent & ~np.isin(groups, groups[~later])


@dataclass(frozen=True)
class Contest:
    """A challenger against the champion, on recent patients whom neither's scoring fit had seen."""

    isolates: int
    champion: float
    challenger: float
    difference: Estimate
    promoted: bool
    verdict: str


def contest(
    champion: Model, challenger: Model, cohort: Cohort, margin: float = MARGIN, suspended: bool = False
) -> Contest:
    """Compare the champion's scores with the held-out ones of a challenger that was trained on `cohort`.

    A month's difference in AUROC has an SD of about 0.04, so proof of a gain would rarely come. The
    challenger has more and newer isolates, and wins unless it is worse by more than `margin`.
    """
    rows = new_rows(champion, cohort)
    y, weights = cohort.y[rows], cohort.weights()[rows]
    old, new = Ranking(y, champion.log_odds(cohort.X[rows])), Ranking(y, challenger.grouped.log_odds[rows])
    before, after = (float(each.areas(weights)[0]) for each in (old, new))
    draws = [
        new.areas(weights * w)[0] - old.areas(weights * w)[0]
        for w in bootstrap_weights(cohort.groups()[rows])
    ]
    difference = Estimate.from_draws(after - before, np.concatenate(draws))
    if after < before - margin:
        promoted, verdict = False, f"its AUROC is lower by more than the margin of {margin:g}"
    elif challenger.withheld and not (champion.withheld or suspended or difference.low > 0):
        promoted, verdict = False, f"it would make no calls, because {challenger.withheld}"
    else:
        promoted = True
        verdict = "its AUROC is higher" if after > before else f"its AUROC is within the margin of {margin:g}"
    return Contest(round(weights.sum()), before, after, difference, promoted, verdict)
