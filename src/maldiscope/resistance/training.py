"""Train a model on a cohort: fit, calibrate, set the thresholds, and validate all of that forward in time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort
from maldiscope.compute import Progress, silent, single_threaded
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.learning.metrics import areas_with_intervals
from maldiscope.learning.species import Likeness
from maldiscope.resistance.calls import CallRecord, ProbabilityScale, Promise, Thresholds
from maldiscope.resistance.explanation import explain_rows
from maldiscope.resistance.learners import Cell, Examples, GridName, get_learner
from maldiscope.resistance.learners.own import OwnEstimator
from maldiscope.resistance.model import Model, Training, Validation
from maldiscope.resistance.scorers import Scorer

FEWEST_PATIENTS = 8
"""With fewer in a class, not even a model that gives only probabilities is fitted."""
LEAST_AUROC = 0.6
FORWARD_ORIGINS = (0.5, 0.75)
_OVERVIEW_SPECTRA = 64


@dataclass(frozen=True)
class _Fit:
    scorer: Scorer
    scale: ProbabilityScale
    thresholds: Thresholds
    held_out: np.ndarray
    cell: Cell


def train_model(
    cohort: Cohort,
    *,
    learner: str = "default",
    grid: GridName = "quick",
    promise: Promise | None = None,
    selection: Sequence[str] = (),
    changes: Sequence[date] = (),
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Model:
    """Train and validate a model. Folds are grouped by patient, and each isolate counts once.

    `selection` records the selectors behind the cohort, so that retraining can apply them again. `changes`
    are the days of alarms, after which a model is retrained: no forward test reaches across one.
    """
    chosen, examples, promise = get_learner(learner), Examples.of(cohort), promise or Promise()
    if isinstance(chosen, OwnEstimator):
        raise InputError(
            "Your own estimator can be validated, but not stored in a model: that would take pickle."
        )
    require_patients(examples, cohort.title, FEWEST_PATIENTS)
    splits, task = list(_forward_splits(examples, cohort.facts["date"], changes)), f"Training {cohort.title}"

    def fit(rows: Examples, done: int) -> _Fit:
        progress(task, done, len(splits) + 1)
        scorer, scores, cell = chosen.cross_fit(rows, grid, seed, jobs)
        scale = ProbabilityScale.fit(scores, rows.y, rows.weights)
        held_out = scale.log_odds(scores)
        return _Fit(
            scorer, scale, Thresholds.fit(held_out, rows.y, rows.groups, promise, seed), held_out, cell
        )

    if known := [str(day) for day in changes if splits and cohort.facts["date"].max() > pd.Timestamp(day)]:
        note = f"No test forward in time reaches across an alarm ({', '.join(known)}), since retraining follows one."
        cohort = replace(cohort, notes=(*cohort.notes, note))
    with single_threaded():
        final = fit(examples, 0)
        earlier = [fit(examples.take(before), done) for done, (before, _) in enumerate(splits, 1)]
        odds = [
            f.scale.log_odds(f.scorer.score(examples.X[later]))
            for f, (_, later) in zip(earlier, splits, strict=True)
        ]
        likeness = Likeness.fit(cohort.X, cohort.recipe)
    progress(task, len(splits) + 1, len(splits) + 1)
    grouped, tested = _validation(examples, final.held_out, seed), examples
    forward = None
    if splits:
        tested = examples.take(np.concatenate([later for _, later in splits]))
        forward = _validation(tested, np.concatenate(odds), seed)
    withheld = _why_no_calls(examples, forward or grouped, final.thresholds, promise, cohort)
    thresholds = Thresholds() if withheld else final.thresholds
    prevalence, forward_record = _prevalence(cohort), None
    if splits and not withheld and all(_calls_made(f.thresholds) == _calls_made(thresholds) for f in earlier):
        calls = np.concatenate([f.thresholds.call(each) for f, each in zip(earlier, odds, strict=True)])
        forward_record = CallRecord.of(calls, tested.y, tested.groups, prevalence, seed)
    means = np.stack(
        [
            final.scorer.fingerprinter.transform(_spread(cohort.X[rows], 500)).mean(axis=0)
            for rows in (examples.y, ~examples.y)
        ]
    )
    overview = None
    with suppress(InputError):  # a network or a radial kernel has no exact contributions
        full = explain_rows(
            final.scorer,
            cohort.recipe,
            _spread(cohort.X, _OVERVIEW_SPECTRA),
            final.scale.slope,
            means[0] - means[1],
        )
        overview = replace(full, values=full.values[:0], levels=full.levels[:0])
    return Model(
        species=cohort.species,
        drug=cohort.drug,
        recipe=cohort.recipe,
        scorer=final.scorer,
        likeness=likeness,
        scale=final.scale,
        promise=promise,
        thresholds=thresholds,
        withheld=withheld,
        record=CallRecord.of(thresholds.call(final.held_out), examples.y, examples.groups, prevalence, seed),
        forward_record=forward_record,
        training=_training(cohort, examples, chosen.name, grid, final.cell, seed, selection),
        grouped=grouped,
        forward=forward,
        means=means,
        overview=overview,
    )


def require_patients(examples: Examples, title: str, fewest: int) -> None:
    """Refuse examples with too few patients in a class."""
    resistant, susceptible = examples.patients()
    if min(resistant, susceptible) < fewest:
        lacking = "resistant" if resistant <= susceptible else "susceptible"
        raise NotEnoughDataError(
            f"{title} has too few {lacking} isolates: {resistant:,} patients are resistant and "
            f"{susceptible:,} susceptible, and each class needs at least {fewest}."
        )


def _spread(X: np.ndarray, most: int) -> np.ndarray:
    return X[:: (len(X) - 1) // most + 1]


def _forward_splits(
    examples: Examples, dates: pd.Series, changes: Sequence[date]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows before each origin, and those of new patients from there to the next origin or change.

    The time after the last change gets an origin of its own, halfway. None if the rows are too few.
    """
    if dates.notna().mean() < 0.5:
        return
    origins, ends, splits = (
        list(dates.quantile(FORWARD_ORIGINS, "lower")),
        sorted(map(pd.Timestamp, changes)),
        [],
    )
    if cuts := [day for day in ends if origins[-1] < day < dates.max()]:
        origins.append(dates[dates >= cuts[-1]].quantile(0.5, "lower"))
    for origin in sorted(set(origins)):
        end = min((day for day in (*origins, *ends) if day > origin), default=pd.Timestamp.max)
        before = np.flatnonzero(dates < origin)
        later = np.flatnonzero(
            (dates >= origin) & (dates < end) & ~np.isin(examples.groups, examples.groups[before])
        )
        if len(later) and min(examples.take(before).patients()) >= FEWEST_PATIENTS:
            splits.append((before, later))
    if (
        splits
        and min(examples.take(np.concatenate([later for _, later in splits])).patients()) >= FEWEST_PATIENTS
    ):
        yield from splits


def _validation(rows: Examples, log_odds: np.ndarray, seed: int) -> Validation:
    return Validation(
        *areas_with_intervals(rows.y, log_odds, rows.groups, rows.weights, seed),
        rows.y,
        log_odds,
        rows.weights,
    )


def _calls_made(thresholds: Thresholds) -> tuple[bool, bool]:
    return thresholds.s_below is not None, thresholds.r_above is not None


def _why_no_calls(
    examples: Examples, headline: Validation, thresholds: Thresholds, promise: Promise, cohort: Cohort
) -> str | None:
    resistant, susceptible = examples.patients()
    if not any(_calls_made(thresholds)):
        return (
            f"{cohort.facts['isolate'].nunique():,} isolates are too few to make calls: that takes "
            f"{promise.patients_needed(promise.false_s)} resistant and {promise.patients_needed(promise.false_r)} "
            f"susceptible patients, and there are {resistant:,} and {susceptible:,}"
        )
    if headline.auroc.low < LEAST_AUROC:
        return (
            "the model is too weak to make calls: its AUROC is "
            f"{headline.auroc}, and the lower bound must reach {LEAST_AUROC}"
        )
    return None


def _prevalence(cohort: Cohort) -> float:
    """The resistant share of the last twelve months' isolates; of all, if those are under 200."""
    isolates = cohort.facts.drop_duplicates("isolate")
    recent = isolates[isolates["date"] > isolates["date"].max() - pd.Timedelta(days=365)]
    return float(
        (recent if len(recent) >= 200 and recent["resistant"].nunique() > 1 else isolates)["resistant"].mean()
    )


def _training(
    cohort: Cohort,
    examples: Examples,
    learner: str,
    grid: str,
    cell: Cell,
    seed: int,
    selection: Sequence[str],
) -> Training:
    facts, isolates = cohort.facts, cohort.facts.drop_duplicates("isolate")
    first, last = (
        None if pd.isna(day) else str(day.date()) for day in (facts["date"].min(), facts["date"].max())
    )
    covered = facts.reindex(columns=["mz_from", "mz_to"]).astype(float).median()
    resistant_patients, susceptible_patients = examples.patients()
    return Training(
        trained_on=str(date.today()),
        learner=learner,
        grid=grid,
        settings=cell,
        selection=list(selection),
        seed=seed,
        first_date=first,
        last_date=last,
        spectra=len(cohort),
        isolates=len(isolates),
        resistant=int(isolates["resistant"].sum()),
        resistant_patients=resistant_patients,
        susceptible_patients=susceptible_patients,
        sites=sorted(facts["site"].dropna().unique()),
        instruments=sorted(facts["instrument"].dropna().unique()),
        mz_range=covered.clip(cohort.mz[0], cohort.mz[-1]).tolist() if covered.notna().all() else None,
        meaning_of_i=cohort.meaning_of_i,
        simulated=cohort.simulated,
        caveats=list(cohort.caveats),
        notes=list(cohort.notes),
    )
