"""Run the validation study on a cohort, or on a lab's pairs."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, overload

import numpy as np

from maldiscope.cohort import Cohort, Where
from maldiscope.compute import Progress, silent, worker_count
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.files import PathLike, atomic_write, write_csv
from maldiscope.lab import Lab
from maldiscope.lab.cohorts import Reading
from maldiscope.resistance.learners import LEARNERS, Examples, GridName, Learner, get_learner
from maldiscope.resistance.study import Design, Fits, Study, estimate_seconds, joined, run_study
from maldiscope.resistance.study.designs import Plan, Planner
from maldiscope.spectra import Recipe
from maldiscope.workflows.pairs import choose_pairs, narrowed, with_window


@overload
def validate(source: Cohort, **options: Any) -> Study: ...
@overload
def validate(source: Lab | PathLike, **options: Any) -> list[Study]: ...
def validate(  # type: ignore[misc]
    source: Cohort | Lab | PathLike,
    *,
    species: str | None = None,
    drug: str | None = None,
    design: Design = "random",
    learners: Any = tuple(LEARNERS),
    grid: GridName = "quick",
    repeats: int = 10,
    group: str = "patient",
    where: Where = None,
    since: str | None = None,
    until: str | None = None,
    train: Where = None,
    test: Where = None,
    train_months: int = 12,
    min_resistance: float = 0.0,
    recipe: str | Recipe | None = None,
    report: PathLike | None = None,
    tables: PathLike | None = None,
    keep_fits: PathLike | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
    announce: Callable[[str], object] | None = None,
) -> Study | list[Study]:
    """Compare learners by nested cross-validation: one study for a cohort, or one for each of a lab's pairs.

    Args:
        learners: names, your own scikit-learn estimators, or (name, estimator) pairs; or a dict of those.
        group: what stays on one side of every split: "patient", or "case" as in the paper.
        train, test: selectors that narrow the two sides. In the time design, `train` is the window.
        min_resistance: leave out pairs with a lower share of resistant isolates; the paper's is 0.1.
        recipe: one recipe for all. By default a lab gives `area` to the default learner and `driams` to the rest.
        tables: a folder for the tables as CSV.
        keep_fits: a folder for finished fits, so that the study can resume. A lab has its own.
        announce: is told how long the paper's grid will take before it starts, and of pairs that are passed over.
    """
    chosen, where = _learners(learners), with_window(where, since, until)
    for learner in chosen:
        learner.cells(grid)
    lab = None if isinstance(source, Cohort) else Lab.open(source)
    folder = keep_fits or (lab and lab.folder / "fits")
    fits = Fits(_KeptFits(Path(folder)) if folder else {}, jobs, scheduler, progress)

    def planned(cohort: Cohort) -> Plan:
        return Planner(cohort, group, repeats, seed, train, test, train_months).plan(design)

    def study(cohort: Cohort, features: Callable[[Learner], Cohort], position: str = "") -> Study:
        plan, shared = planned(cohort), dict[Recipe, Examples]()
        data = {
            each.name: shared.setdefault((own := features(each)).recipe, Examples.of(own, group))
            for each in chosen
        }
        if grid == "paper" and announce:
            announce(_duration(cohort.title + position, chosen, data, plan, fits))
        return run_study(cohort, data, chosen, plan, fits, design=design, grid=grid, group=group, seed=seed)

    if isinstance(source, Cohort):
        cohort = narrowed(source, species, drug, where, recipe)
        studies = [study(cohort, lambda _: cohort)]
    else:
        studies, passed_over, lab = [], [], Lab.open(source)
        pairs = choose_pairs(lab, species, drug, where, min_resistance)
        for number, pair in enumerate(pairs, 1):
            try:
                cohorts = _cohorts(lab, pair, chosen, recipe, where, jobs, progress)
                position = f", pair {number} of {len(pairs)}," if pairs[1:] else ""
                studies.append(study(cohorts[chosen[0].recipe], lambda each: cohorts[each.recipe], position))  # noqa: B023
            except NotEnoughDataError as error:
                passed_over.append(
                    str(error) if not pairs[1:] else f"{', '.join(pair)} is passed over. {error}"
                )
        if not studies:
            raise NotEnoughDataError("\n".join(passed_over))
        studies[0] = replace(studies[0], notes=(*studies[0].notes, *passed_over))
    if tables:
        for name in ("rows", "splits", "cohort", "comparisons", "failures"):
            table = joined(studies, name)
            write_csv(
                Path(tables) / f"{'summary' if name == 'rows' else name}.csv",
                list(table.columns),
                table.itertuples(index=False),
            )
    if report:
        from maldiscope.reports.study import study_page

        study_page(studies).write(report)
    return studies[0] if isinstance(source, Cohort) else studies


def _learners(given: Any) -> list[Learner]:
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    elif isinstance(given, dict):
        given = given.items()
    learners = list(map(get_learner, [given] if hasattr(given, "fit") else given))
    if not learners or len({learner.name for learner in learners}) < len(learners):
        raise InputError("Give each learner once. Name your own estimators as (name, estimator).")
    return learners


def _cohorts(
    lab: Lab,
    pair: tuple[str, str],
    learners: Sequence[Learner],
    recipe: str | Recipe | None,
    where: Where,
    jobs: int | None,
    progress: Progress,
) -> dict[str, Cohort]:
    """A cohort for each recipe that a learner prefers. They hold the same spectra, so the splits are shared."""
    reading = Reading.of(lab.store)
    selections = {
        name: reading.choose(*pair, recipe or (name,), where)
        for name in sorted({each.recipe for each in learners})
    }
    widest = max(selections.values(), key=lambda each: len(each.facts))
    cohorts: dict[Recipe, Cohort] = {}
    for name, selection in selections.items():
        if not selection.facts["spectrum"].equals(widest.facts["spectrum"]):
            selections[name] = selection = widest
        if selection.recipe not in cohorts:
            cohorts[selection.recipe] = lab.cohort_of(selection, jobs, progress)
    return {name: cohorts[selection.recipe] for name, selection in selections.items()}


def _duration(
    title: str, learners: Sequence[Learner], data: dict[str, Examples], plan: Plan, fits: Fits
) -> str:
    rows = max((split.rows for split in plan.splits), key=len)
    models = sum(len(split.rows) for split in plan.splits) / len(rows)
    seconds = models * sum(estimate_seconds(learner, data[learner.name], rows) for learner in learners)
    cores = 1 if fits.scheduler else worker_count(fits.jobs)
    return (
        f"The paper's grid on {title} will take roughly "
        f"{timedelta(minutes=max(round(seconds / cores / 60), 1))} (h:mm:ss) "
        f"on {cores} of this computer's cores, less any fits that are already kept. It can be interrupted and resumed."
    )


class _KeptFits(MutableMapping[str, np.ndarray]):
    """Finished fits as small files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __getitem__(self, key: str) -> np.ndarray:
        try:
            return np.load(self._folder / f"{key}.npy", allow_pickle=False)
        except (OSError, ValueError, EOFError):  # one that is damaged is fitted again
            raise KeyError(key) from None

    def __setitem__(self, key: str, value: np.ndarray) -> None:
        with atomic_write(self._folder / f"{key}.npy") as file:
            np.save(file, value, allow_pickle=False)

    def __delitem__(self, key: str) -> None:
        (self._folder / f"{key}.npy").unlink()

    def __iter__(self) -> Iterator[str]:
        return (path.stem for path in self._folder.glob("*.npy"))

    def __len__(self) -> int:
        return sum(1 for _ in self)
