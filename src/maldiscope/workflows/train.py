"""Train models on a cohort, or on a lab, where they become the active ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import pandas as pd

from maldiscope.cohort import Cohort, Where
from maldiscope.compute import Progress, silent, single_threaded
from maldiscope.drift.monitoring.alarms import Alarm, days_of_change
from maldiscope.errors import InputError
from maldiscope.files import PathLike
from maldiscope.lab import Lab
from maldiscope.lab.cohorts import Reading
from maldiscope.learning.species import SpeciesClassifier
from maldiscope.resistance.calls import Promise
from maldiscope.resistance.learners import GridName, get_learner
from maldiscope.resistance.model import Model
from maldiscope.resistance.training import FEWEST_PATIENTS, train_model
from maldiscope.spectra import Recipe
from maldiscope.workflows.pairs import choose_pairs, narrowed, with_window

_SPECIES_SPECTRA = 300
_MOST_SPECIES = 40


@dataclass(frozen=True)
class Trained:
    """A model of a lab, and its file."""

    model: Model
    path: Path


@overload
def train(source: Cohort, **options: Any) -> Model: ...
@overload
def train(source: Lab | PathLike, **options: Any) -> list[Trained]: ...
def train(  # type: ignore[misc]
    source: Cohort | Lab | PathLike,
    *,
    species: str | None = None,
    drug: str | None = None,
    where: Where = None,
    since: str | None = None,
    until: str | None = None,
    learner: str = "default",
    grid: GridName = "quick",
    recipe: str | Recipe | None = None,
    max_false_s: float = 0.05,
    max_false_r: float = 0.05,
    confidence: float = 0.9,
    output: PathLike | None = None,
    report: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Model | list[Trained]:
    """Train, validate and calibrate: one model for a cohort, or one for each of a lab's eligible pairs.

    A lab's new models become its active ones. If no pair is eligible, the small ones are trained, and
    their models give probabilities but say that they cannot make calls.

    Args:
        since, until: the first and the last day, month or year to train on.
        max_false_s: the share of resistant isolates that may be called S, held with `confidence`.
        max_false_r: likewise, the share of susceptible isolates that may be called R.
        output: a file for a copy of the one model.
    """
    lasting, where, chosen = (
        with_window(where, since, None),
        with_window(where, since, until),
        get_learner(learner),
    )
    promise = Promise(max_false_s, max_false_r, confidence)

    def fit(cohort: Cohort, alarms: Sequence[Alarm] = ()) -> Model:
        return train_model(
            cohort,
            learner=learner,
            grid=grid,
            promise=promise,
            selection=lasting,
            changes=days_of_change(alarms, cohort.species),
            seed=seed,
            jobs=jobs,
            progress=progress,
        )

    result: Model | list[Trained]
    if isinstance(source, Cohort):
        models = [result := fit(narrowed(source, species, drug, where, recipe))]
    else:
        lab = Lab.open(source)
        pairs = choose_pairs(lab, species, drug, where, fall_back_to=FEWEST_PATIENTS)
        if output and len(pairs) > 1:
            raise InputError(
                f"-o takes one model, and {len(pairs)} pairs would be trained. Name one with --species and --drug."
            )
        reading = Reading.of(lab.store)
        models = [
            fit(
                lab.cohort_of(reading.choose(*pair, recipe or (chosen.recipe,), where), jobs, progress),
                lab.alarms(),
            )
            for pair in pairs
        ]
        # The classifier goes in first: a model must never be active while its species cannot be recognised.
        add_species_classifier(lab, reading, models, jobs)
        result = [
            Trained(
                each,
                lab.registry.add(
                    each.species, each.drug, each.save, name=each.name, auroc=each.auroc.value, where=where
                ),
            )
            for each in models
        ]
    if output:
        models[0].save(output)
        result = [replace(result[0], path=Path(output))] if isinstance(result, list) else result
    if report:
        from maldiscope.reports.model import model_page

        model_page(models).write(report)
    return result


def add_species_classifier(lab: Lab, reading: Reading, models: list[Model], jobs: int | None) -> None:
    """Learn the lab's commonest species and all that have a model, from an even sample of each."""
    needed = {model.species for model in models} | {stored.species for stored in lab.models()}

    def sample(facts: pd.DataFrame) -> pd.DataFrame:
        names = facts["species"].value_counts().index
        facts = facts[facts["species"].isin([*names[:_MOST_SPECIES], *needed - {None}])]
        by_species = facts.groupby("species")["species"]
        return facts[by_species.cumcount() % (by_species.transform("size") // _SPECIES_SPECTRA + 1) == 0]

    selection = reading.choose(None, None, models[0].recipe, None)
    with single_threaded():
        classifier = SpeciesClassifier.fit(
            lab.cohort_of(replace(selection, facts=sample(selection.facts)), jobs)
        )
    lab.registry.add(None, None, classifier.save, names=classifier.names)
