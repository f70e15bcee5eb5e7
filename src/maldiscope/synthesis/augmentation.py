"""Do synthetic spectra help? The paper's two experiments on species, and one on resistance."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort, Where, grouped_folds
from maldiscope.compute import Progress, silent
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.learning.metrics import Estimate, Ranking, bootstrap_weights
from maldiscope.synthesis.conditions import MIN_SPECTRA
from maldiscope.synthesis.generator import GENERATORS, Generator
from maldiscope.synthesis.partition import VALIDATION_SHARE, Generators, Partition, named, set_aside
from maldiscope.synthesis.settings import Settings
from maldiscope.synthesis.utility import REAL, WEIGHTED, Score, Utility

_FOLDS = 5


def augment_species(
    cohort: Cohort,
    generators: Generators,
    *,
    top_up: int | None = None,
    synthetic_only: bool = False,
    train: Where = None,
    validate: Where = None,
    test: str | Sequence[str] = (),
    repeats: int = 3,
    seed: int = 0,
    device: str | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Utility:
    """Train the paper's species classifier with and without synthetic spectra, and test it on real ones.

    Args:
        top_up: fill each species, absent ones too, up to this many; by default as many as the commonest has.
        synthetic_only: train on synthetic spectra alone, as many of each species as there are real ones.
        train, validate, test: selectors. Each of several tests is scored apart. For defaults see `Partition`.
        repeats: how often to draw spectra and train, each time with another seed.
    """
    from maldiscope.synthesis.classifier import fit_classifier

    _check(top_up, synthetic_only, repeats)
    models, groups, species = named(generators), cohort.groups(), cohort.facts["species"]
    split = Partition.of(cohort, models, train, [test] if isinstance(test, str) else test, validate, seed)
    if not split.tests:
        raise NotEnoughDataError(
            "The generators have seen every patient here, so none is left to test on. "
            "Train them with --hold-out or --train."
        )
    notes, checks = list(split.notes), split.validation
    if checks is None:
        checks = np.zeros(len(cohort), bool)
        checks[split.train] = set_aside(species[split.train], groups[split.train], VALIDATION_SHARE, seed)
    fitted, tested = split.train & ~checks, np.any(list(split.tests.values()), axis=0)
    counts = _counts(species[fitted], species[tested], models, top_up, synthetic_only, notes)
    y = counts.index.get_indexer(species)
    if other := int(((y < 0) & (fitted | tested)).sum()):
        notes.append(f"{other:,} spectra are left out: their species is unknown, or cannot be learnt here.")
    fitted, tests = fitted & (y >= 0), {name: rows & (y >= 0) for name, rows in split.tests.items()}
    if empty := [name for name, rows in tests.items() if not rows.any()]:
        raise NotEnoughDataError(f"The test '{empty[0]}' has none of the species that are learnt.")
    for name, rows in tests.items():
        if absent := [each for label, each in enumerate(counts.index) if label not in y[rows]]:
            notes.append(f"The test '{name}' says nothing of {', '.join(absent)}: it has no such spectra.")
    checks = checks & np.isin(y, y[fitted])  # a species that is never taught would stop training at once
    validation = (cohort.X[checks], y[checks]) if checks.any() else None

    arms, options = [REAL, WEIGHTED, *models], dict[str, Any](device=device, jobs=jobs)
    named_as = {arm: np.full((repeats, len(cohort)), -1) for arm in arms}
    for done, (repeat, arm) in enumerate(((repeat, arm) for repeat in range(repeats) for arm in arms), 1):
        parts = [] if synthetic_only and arm in models else [(cohort.X[fitted], y[fitted])]
        for label, (name, count) in enumerate(counts[arm].items() if arm in models else ()):
            if count:
                drawn = models[arm].sample(str(name), count, seed=seed + repeat, progress=progress, **options)
                parts.append((drawn, np.full(count, label)))
        X, labels = map(np.concatenate, zip(*parts, strict=True))
        predict = fit_classifier(
            (X, labels), validation, len(counts), arm == WEIGHTED, seed + repeat, **options
        )
        named_as[arm][repeat, tested] = predict(cohort.X[tested])
        progress("Training classifiers", done, repeats * len(arms))

    scores, confusions = [], dict[tuple[str, str], pd.DataFrame]()
    for name, rows in tests.items():
        answers = {arm: each[:, rows] for arm, each in named_as.items()}
        scores += _detection_scores(name, y[rows], groups[rows], answers, seed)
        confusions |= {(name, arm): _confusion(y[rows], answers[arm], counts.index) for arm in arms}
    experiment = "synthetic only" if synthetic_only else f"top up to {top_up or counts[REAL].max():,}"
    caveats, notes = cohort.caveats, [*cohort.notes, *notes]
    return Utility(
        experiment, "mean detection rate (%)", 2, scores, counts, caveats, tuple(notes), confusions
    )


def augment_resistance(
    cohort: Cohort,
    settings: Mapping[str, Settings] | None = None,
    *,
    top_up: int | None = None,
    synthetic_only: bool = False,
    seed: int = 0,
    device: str | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Utility:
    """Cross-validate the default resistance learner, which weighs its classes, with and without synthetic spectra.

    A generator with each of the named `settings` (by default a fast VAE) is fitted inside each of five
    folds by patient. `top_up` and `synthetic_only` are those of `augment_species`, for R and S.
    """
    from maldiscope.resistance.estimator import ResistanceClassifier

    _check(top_up, synthetic_only, 1)
    kinds = settings or {str(default := Settings.of("vae")): default}
    y, groups, weights = cohort.y, cohort.groups(), cohort.weights()
    if (patients := min(len(np.unique(groups[y == value])) for value in (True, False))) < 2 * MIN_SPECTRA:
        raise NotEnoughDataError(
            f"{cohort.title} has {patients} patients in its smaller class, and this needs {2 * MIN_SPECTRA}."
        )
    folds, options = grouped_folds(y, groups, _FOLDS, seed), dict[str, Any](device=device, jobs=jobs)
    odds, counts = {arm: np.empty(len(y)) for arm in (WEIGHTED, *kinds)}, []
    for fold in range(_FOLDS):
        rows = folds != fold
        real = pd.Series({"R": y[rows].sum(), "S": (~y[rows]).sum()})
        extra = real if synthetic_only else ((top_up or real.max()) - real).clip(0)
        _require_some(extra, real)
        counts.append(pd.DataFrame({REAL: real} | dict.fromkeys(kinds, extra)))
        for arm in odds:
            parts = (
                []
                if synthetic_only and arm in kinds
                else [(cohort.X[rows], y[rows], weights[rows], groups[rows])]
            )
            if arm in kinds:
                chosen: dict[str, Any] = asdict(kinds[arm]) | {"seed": seed} | options
                generator = GENERATORS[chosen.pop("model")].fit(cohort.take(rows), by="result", **chosen)
                for sign, (result, count) in enumerate(extra[extra > 0].items()):
                    X = generator.sample(n=count, result=result, seed=seed + fold, **options)
                    own_groups = -1 - sign - 2 * np.arange(count)
                    parts.append((X, np.full(count, result == "R"), np.ones(count), own_groups))
            classifier = ResistanceClassifier(cohort.recipe, seed, jobs)
            classifier.fit(*map(np.concatenate, zip(*parts, strict=True)))
            # Synthetic rows change the share of R, and with it the level of the odds, so each fold is ranked.
            odds[arm][~rows] = pd.Series(classifier.decision_function(cohort.X[~rows])).rank(pct=True)
        progress("Cross-validating", fold + 1, _FOLDS)

    rankings = {arm: Ranking(y, scores) for arm, scores in odds.items()}
    values = {arm: float(ranking.areas(weights)[0]) for arm, ranking in rankings.items()}
    draws = {
        arm: np.concatenate(
            [ranking.areas(weights * drawn)[0] for drawn in bootstrap_weights(groups, seed=seed)]
        )
        for arm, ranking in rankings.items()
    }
    scores = [Score("five folds by patient", arm, len(y), *_estimates(arm, values, draws)) for arm in odds]
    mean_counts = pd.concat(counts).groupby(level=0).mean().round().astype(int)
    experiment = f"{cohort.title}, {'synthetic only' if synthetic_only else 'top up'}"
    return Utility(experiment, "AUROC", 3, scores, mean_counts, cohort.caveats, cohort.notes)


def _check(top_up: int | None, synthetic_only: bool, repeats: int) -> None:
    if synthetic_only and top_up is not None:
        raise InputError("--top-up and --synthetic-only are two experiments. Choose one.")
    if repeats < 1 or (top_up is not None and top_up < 1):
        raise InputError("--top-up and --repeats must be 1 or more.")


def _require_some(extra: pd.Series, real: pd.Series) -> None:
    if not extra.any():
        raise InputError(
            f"There is nothing to top up: each class that can be generated has {real.min():,} real spectra "
            "or more. Give a larger --top-up."
        )


def _counts(
    trained: pd.Series,
    tested: pd.Series,
    models: dict[str, Generator],
    top_up: int | None,
    synthetic_only: bool,
    notes: list[str],
) -> pd.DataFrame:
    """A row for each species to tell apart: its real spectra, and how many each generator adds."""
    real = trained.value_counts().sort_index()
    known = set.intersection(*(set(model.species) for model in models.values()))
    if synthetic_only:
        real = real[real.index.isin(known)]
        extra = real
    else:
        real = real.reindex(sorted({*real.index, *(known & set(tested.dropna()))}), fill_value=0)
        extra = ((top_up or real.max()) - real).clip(0)
        if unknown := [name for name in extra.index[extra > 0] if name not in known]:
            notes.append(f"Not topped up, since not every generator has learnt them: {', '.join(unknown)}.")
        extra[~extra.index.isin(known)] = 0
    if len(real) < 2 or not real.any() or not real.index.isin(known).any():
        raise NotEnoughDataError(
            f"A species classifier needs two species. The generators share {', '.join(sorted(known)) or 'none'}, "
            f"and the real training spectra are of {', '.join(sorted(trained.dropna().unique())) or 'none'}."
        )
    _require_some(extra, real[real.index.isin(known)])
    return pd.DataFrame({REAL: real} | dict.fromkeys(models, extra))


def _detection_scores(
    test: str, y: np.ndarray, groups: np.ndarray, answers: dict[str, np.ndarray], seed: int
) -> list[Score]:
    """Each draw takes patients and repeats with replacement, so that training's own luck is in the interval."""
    rng, species = np.random.default_rng(seed), (y[:, None] == np.unique(y)).astype(float)

    def rate(right: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = weights @ species
        return 100 * ((weights * right) @ species / np.maximum(totals, 1)).sum(-1) / (totals > 0).sum(-1)

    values, draws = {}, {}
    for arm, named_as in answers.items():
        right, repeats, blocks = named_as == y, len(named_as), []
        for weights in bootstrap_weights(groups, seed=seed):
            picked = rng.multinomial(repeats, np.full(repeats, 1 / repeats), len(weights)) / repeats
            blocks.append(rate(picked @ right, weights))
        values[arm], draws[arm] = float(rate(right.mean(axis=0), np.ones(len(y)))), np.concatenate(blocks)
    return [
        Score(test, arm, len(y), *_estimates(arm, values, draws), 100 * float((answers[arm] == y).mean()))
        for arm in answers
    ]


def _estimates(
    arm: str, values: dict[str, float], draws: dict[str, np.ndarray]
) -> tuple[Estimate, Estimate | None]:
    gain = Estimate.from_draws(values[arm] - values[WEIGHTED], draws[arm] - draws[WEIGHTED])
    return Estimate.from_draws(values[arm], draws[arm]), None if arm in (REAL, WEIGHTED) else gain


def _confusion(y: np.ndarray, named_as: np.ndarray, names: pd.Index) -> pd.DataFrame:
    cells = np.bincount((y * len(names) + named_as).ravel(), minlength=len(names) ** 2) / len(named_as)
    return pd.DataFrame(cells.reshape(len(names), -1), list(names), list(names)).iloc[np.unique(y)]
