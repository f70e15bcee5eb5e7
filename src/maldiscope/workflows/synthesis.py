"""Train a generator on a lab's spectra, write synthetic ones, and find out what they are worth."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from maldiscope.cohort import Where
from maldiscope.compute import Progress, silent
from maldiscope.errors import InputError, RecipeError
from maldiscope.files import PathLike
from maldiscope.lab import Lab
from maldiscope.spectra import Recipe
from maldiscope.spectra.matrices import Row, write_matrix
from maldiscope.synthesis import augmentation, evaluation
from maldiscope.synthesis.conditions import Conditions
from maldiscope.synthesis.generator import GENERATORS, Generator
from maldiscope.synthesis.partition import apart, distinct, selected, set_aside
from maldiscope.synthesis.settings import Settings
from maldiscope.synthesis.utility import Utility

HOLD_OUT, HOLD_OUT_PATIENTS = 0.2, 25
Model = Generator | PathLike


def train_generator(
    lab: Lab | PathLike,
    output: PathLike,
    model: str = "vae",
    *,
    network: str = "fast",
    recipe: str | Recipe | None = None,
    species: str | None = None,
    drug: str | None = None,
    by: str | Sequence[str] | None = None,
    where: Where = None,
    train: Where = None,
    validate: Where = None,
    hold_out: float | None = None,
    resume: bool = False,
    seed: int = 0,
    device: str | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Generator:
    """Train a generator and write it to `output`. The other options are those of `Generator.fit`.

    Args:
        recipe: by default `generation`, or else what already processed spectra allow.
        train, validate: selectors for the spectra to learn from and to stop early by.
        hold_out: the share of patients kept for `evaluate` and `augment`. By default, unless `train` says
            what to learn from, a fifth of each class that has 25 patients.
        resume: go on from `output` + `.checkpoint`, which an interrupted run leaves behind.
    """
    from maldiscope.learning.training import DivergedError, choose_device

    Settings.of(model, network, seed, **settings)  # what will be refused is refused before the long work
    choose_device(device)
    checkpoint = Path(f"{output}.checkpoint")
    _check_output(Path(output), checkpoint, resume)
    if hold_out is not None and not 0 <= hold_out < 1:
        raise InputError(f"--hold-out is {hold_out}. Give a share from 0 to under 1, such as 0.2.")
    recipes = recipe or ("generation", "driams")
    cohort = Lab.open(lab).cohort(species, drug, recipe=recipes, where=where, jobs=jobs, progress=progress)
    groups, notes, validation = cohort.groups(), [*cohort.caveats, *cohort.notes], None
    rows = selected(cohort, train, "--train") if train else np.ones(len(cohort), bool)
    if validate:
        checks = selected(cohort, validate, "--validate")
        rows = rows if train else ~checks
        validation = cohort.take(apart(checks, rows, groups, "--validate", notes))
    if hold_out or (hold_out is None and not train):
        labels = Conditions.of(cohort.take(rows), by)[0].labels(cohort)
        learnt, aside = rows & (labels >= 0), np.zeros(len(cohort), bool)
        fewest = 2 if hold_out else HOLD_OUT_PATIENTS
        aside[learnt] = set_aside(labels[learnt], groups[learnt], hold_out or HOLD_OUT, seed, fewest)
        rows &= ~aside
        if aside.any():
            notes.append(
                f"{aside.sum():,} spectra are held out to judge it by. To use all, give --hold-out 0."
            )
    try:
        generator = GENERATORS[model].fit(
            cohort if rows.all() else cohort.take(rows),
            network=network,
            by=by,
            validation=validation,
            seed=seed,
            device=device,
            jobs=jobs,
            checkpoint=checkpoint,
            progress=progress,
            **settings,
        )
    except DivergedError:
        checkpoint.unlink(missing_ok=True)  # resuming would only diverge again
        raise
    generator = replace(
        generator, training=replace(generator.training, notes=notes + generator.training.notes)
    )
    generator.save(output)
    checkpoint.unlink(missing_ok=True)
    return generator


def write_samples(
    model: Model, output: PathLike, species: str | None, n: int, **options: Any
) -> dict[str, int]:
    """Write synthetic spectra, marked as such, as npz, CSV or Parquet. Returns the count of each class.

    The options are those of `Generator.stream`.
    """
    generator, counts = Generator.load(model), dict[str, int]()

    def rows() -> Iterator[Row]:
        number = 0
        for facts, block in generator.stream(species, n, **options):
            name = generator.conditions.names[generator.conditions.classes.index(tuple(facts.values()))]
            counts[name] = counts.get(name, 0) + len(block)
            for row in block:
                number += 1
                yield (
                    {"sample": f"synthetic-{number}", **facts, "simulated": generator.training.simulated},
                    row,
                )

    write_matrix(output, generator.recipe, rows(), synthetic=True)
    return counts


def evaluate_generators(
    lab: Lab | PathLike,
    models: Model | Sequence[Model],
    *,
    recipe: str | None = None,
    where: Where = None,
    seed: int = 0,
    jobs: int | None = None,
    report: PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> evaluation.Evaluation:
    """Judge generators by a lab's spectra. The other options are those of `synthesis.evaluate`."""
    generators = _load(models, recipe)
    first = next(iter(generators.values()))
    drug = first.training.drug if "result" in first.conditions.by else None
    if drug and any(each.training.drug != drug for each in generators.values()):
        raise InputError("These generators are conditioned on different drugs. Evaluate them one at a time.")
    species = first.species[0] if drug and first.species else None
    cohort = Lab.open(lab).cohort(
        species, drug, recipe=first.recipe, where=where, jobs=jobs, progress=progress
    )
    found = evaluation.evaluate(cohort, generators, seed=seed, jobs=jobs, progress=progress, **options)
    if report is not None:
        from maldiscope.reports.synthesis import evaluation_page

        evaluation_page(found, found.tsne(seed)).write(report)
    return found


def augment(
    lab: Lab | PathLike,
    models: Model | Sequence[Model] = (),
    *,
    species: str | None = None,
    drug: str | None = None,
    recipe: str | None = None,
    where: Where = None,
    jobs: int | None = None,
    report: PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Utility:
    """Find out whether synthetic spectra help to name species or, with `drug`, to predict resistance.

    With a drug, `models` only lend their settings and recipe: a generator is fitted anew inside each fold.
    The other options are those of `synthesis.augment_species` or `synthesis.augment_resistance`.
    """
    if species and not drug:
        raise InputError("--species goes with --drug. To choose among species, give --where 'species=A,B'.")
    if drug and (misplaced := {"train", "validate", "test", "repeats"} & set(options)):
        raise InputError(f"With --drug, folds by patient are used. Leave out --{min(misplaced)}.")
    generators = _load(models, recipe) if models or not drug else {}
    wanted = next((each.recipe for each in generators.values()), recipe)
    cohort = Lab.open(lab).cohort(species, drug, recipe=wanted, where=where, jobs=jobs, progress=progress)
    if drug:
        settings = {name: each.settings for name, each in generators.items()}
        found = augmentation.augment_resistance(cohort, settings, jobs=jobs, progress=progress, **options)
    else:
        found = augmentation.augment_species(cohort, generators, jobs=jobs, progress=progress, **options)
    if report is not None:
        from maldiscope.reports.synthesis import utility_page

        utility_page(found).write(report)
    return found


def _check_output(output: Path, checkpoint: Path, resume: bool) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file for the generator.")
    if resume and not checkpoint.exists():
        raise InputError(f"There is no {checkpoint} to resume from. Leave out --resume to start afresh.")
    if checkpoint.exists() and not resume:
        raise InputError(f"An unfinished run left {checkpoint}. Add --resume, or delete it to start afresh.")


def _load(models: Model | Sequence[Model], recipe: str | None) -> dict[str, Generator]:
    """The generators by their files' names. They must share one recipe, and it must be `recipe` if given."""
    sources = list(models) if isinstance(models, Sequence) and not isinstance(models, str) else [models]
    if not sources:
        raise InputError("Name at least one generator. Make one with: maldiscope synth train")
    names = distinct(
        [str(each.settings) if isinstance(each, Generator) else Path(each).stem for each in sources]
    )
    generators = dict(zip(names, map(Generator.load, sources), strict=True))
    first = generators[names[0]].recipe
    for name, each in generators.items():
        if each.recipe.steps != first.steps or each.recipe.name != (recipe or each.recipe.name):
            raise RecipeError(
                f"{name} makes {each.recipe.name} features, and {recipe or first.name} features are being "
                "compared. Use one recipe at a time, or train it again with --recipe."
            )
    return generators
