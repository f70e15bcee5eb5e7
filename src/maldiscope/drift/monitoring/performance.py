"""Checks of one model: its scores at once, and its results as they arrive."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from maldiscope.drift.monitoring.alarms import Cause, Signal
from maldiscope.drift.monitoring.sequential import (
    likelihood_ratios,
    rate_evidence,
    spells,
    threshold,
    times_odds,
    week_numbers,
)
from maldiscope.resistance.calls import NO_CALL, probability
from maldiscope.resistance.model import Model

ALPHA = 0.0015
"""The share of steady years in which each of a model's eleven checks may raise a false alarm."""
_SCORE_SLACK = (
    0.04  # the final model's scores are a little better than the held-out ones that it is compared with
)


def score_signals(model: Model, isolates: pd.DataFrame, per_year: float) -> Iterator[Signal]:
    """Test the `log_odds` and `call` of one isolate a patient, in the order in which they were `counted`."""
    usual, odds, count = model.grouped.log_odds, isolates["log_odds"].to_numpy(), model.training.isolates
    low, high = np.quantile(usual, [0.2, 0.8])
    checks = {
        "scores more isolates as likely resistant": (odds > high, 0.2),
        "scores more isolates as likely susceptible": (odds < low, 0.2),
        "makes fewer calls": (isolates["call"] == NO_CALL, np.mean(model.thresholds.call(usual) == NO_CALL)),
    }
    for finding, (hits, share) in checks.items():
        evidence = rate_evidence(np.asarray(hits), float(share), count, _SCORE_SLACK)
        for row, _ in spells(evidence, threshold(per_year, ALPHA), week_numbers(isolates["counted"])):
            yield _signal(model, isolates["counted"].iloc[row], "population", f"{finding} than in training")


def result_signals(model: Model, tested: pd.DataFrame, per_year: float) -> Iterator[Signal]:
    """Test the results (`resistant`) of one isolate a patient, in the order in which they `arrived`."""
    y, odds, held_out = tested["resistant"].to_numpy(bool), tested["log_odds"].to_numpy(), model.grouped
    rate, count, chance = (
        model.record.prevalence,
        min(model.training.isolates, round(per_year) + 200),
        probability(odds),
    )
    # An isolate's place among the other class's held-out scores has the AUROC as its mean.
    others = [np.sort(held_out.log_odds[held_out.y == each]) for each in (False, True)]
    place = np.where(
        y, others[0].searchsorted(odds) / len(others[0]), 1 - others[1].searchsorted(odds) / len(others[1])
    )
    shortfall = np.log1p(0.9 * (held_out.auroc.low - 0.01 - place))  # a bet against that mean
    checks: list[tuple[Cause, str, np.ndarray]] = [
        (
            "prevalence",
            f"meets more resistance than the {rate:.0%} of training",
            rate_evidence(y, rate, count),
        ),
        (
            "prevalence",
            f"meets less resistance than the {rate:.0%} of training",
            rate_evidence(~y, 1 - rate, count),
        ),
        ("performance", "has a lower AUROC: resistant isolates score lower", np.where(y, shortfall, 0)),
        ("performance", "has a lower AUROC: susceptible isolates score higher", np.where(y, 0, shortfall)),
    ]
    for finding, tolerated, changed in (("too low", 1.4, 3.5), ("too high", 1 / 1.4, 1 / 3.5)):
        chance = chance.clip(1e-3, 1 - 1e-3)
        evidence = likelihood_ratios(y, times_odds(chance, tolerated), times_odds(chance, changed))
        checks.append(("performance", f"gives probabilities that are {finding}", evidence))
    for cause, finding, evidence in checks:
        for row, _ in spells(evidence, threshold(per_year, ALPHA)):
            yield _signal(model, tested["arrived"].iloc[row], cause, finding)
    for finding, first, _ in error_spells(model, tested, per_year):
        yield _signal(model, first, "performance", f"{finding}, so its calls are withheld")


def error_spells(
    model: Model, tested: pd.DataFrame, per_year: float
) -> Iterator[tuple[str, pd.Timestamp, date | None]]:
    """Each time that an error rate is shown to be over twice its limit: the finding, its first day and its last."""
    rate, promise = model.record.prevalence, model.promise
    classes = (
        ("resistant", "S", True, promise.false_s, rate),
        ("susceptible", "R", False, promise.false_r, 1 - rate),
    )
    for name, wrong, resistant, limit, share in classes:
        rows, doubled = tested[tested["resistant"] == resistant], min(2 * limit, 0.99)
        evidence = likelihood_ratios((rows["call"] == wrong).to_numpy(), doubled, times_odds(doubled, 3.0))
        for first, last in spells(evidence, threshold(per_year * share, ALPHA)):
            finding = f"calls over {doubled:.0%} of {name} isolates {wrong}, twice its limit"
            yield (
                finding,
                rows["arrived"].iloc[first],
                None if last is None else rows["arrived"].iloc[last].date(),
            )


def _signal(model: Model, day: pd.Timestamp, cause: Cause, finding: str) -> Signal:
    return Signal(
        day.date(),
        cause,
        f"The model for {model.species}, {model.drug} {finding}.",
        model.species,
        firm=cause == "prevalence",
    )
