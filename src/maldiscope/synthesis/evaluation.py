"""How close synthetic spectra come to real ones that the generator has never seen."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort, Where, grouped_folds
from maldiscope.compute import Progress, ordered_map, silent
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.learning.metrics import Estimate, areas_with_intervals
from maldiscope.synthesis.conditions import Conditions
from maldiscope.synthesis.generator import Generator
from maldiscope.synthesis.partition import Generators, Partition, named
from maldiscope.synthesis.similarity import embed
from maldiscope.synthesis.tables import HELD_OUT, TRAINING, pike_table

NOT_PRIVACY = (
    "Finding no copies does not make synthetic spectra, or the generator's file, anonymous or private. "
    "Share them under the rules for the spectra that they were learnt from."
)
_DETECTOR_PATIENTS, _DETECTOR_ROWS, _DETECTOR_FOLDS = 30, 1_500, 3
_MAP_POINTS = 400
_NAMES = {"class": "Class", "source": "Source", "spectra": "Spectra"}
_COSTS = {
    "source": "Generator",
    "bottleneck": "Bottleneck",
    "parameters": "Parameters",
    "epochs": "Epochs",
    "train_seconds": "Training (s)",
    "epoch_seconds": "An epoch (s)",
    "trained_on": "Trained on",
    "sample_seconds": "A spectrum (ms)",
}
_FIGURES = {
    "pike_all": ("PIKE-all", 3),
    "pike_pairs": ("PIKE, pairs", 3),
    "mmd2": ("MMD², held out", 5),
    "mmd2_training": ("MMD², training", 5),
    "cd": ("CD", 3),
    "nd": ("ND", 3),
    "auroc": ("AUROC", 2),
    "copies": ("Copies", 0),
}


@dataclass(frozen=True, eq=False)
class Profile:
    """The mean and SD of each bin over one class's spectra from one source."""

    name: str
    source: str
    mean: np.ndarray
    sd: np.ndarray


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The quality of generators.

    Attributes:
        table: a row for each class and source, with the columns of `pike_table`, and `auroc` with its
            interval: how well LightGBM tells that source from real spectra (0.5 is not at all).
        costs: a row a generator, as the paper's Table 3.
        points: for `tsne`, some PIKE vectors of each class and source, which `point_labels` names.
    """

    table: pd.DataFrame
    costs: pd.DataFrame
    recipe: str
    t: float
    mz: np.ndarray
    profiles: list[Profile]
    examples: dict[tuple[str, str], np.ndarray]
    points: np.ndarray
    point_labels: pd.DataFrame
    caveats: tuple[str, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self.readable(self.summary).to_string(index=False), *self.caveats, *self.notes])

    @property
    def summary(self) -> pd.DataFrame:
        """Each source's mean over the classes, and its copies in all."""
        sources = self.table.groupby("source", sort=False)
        means = sources[["pike_all", "mmd2", "mmd2_training", "cd", "nd", "auroc"]].mean()
        return means.assign(copies=sources["copies"].sum(min_count=1)).reset_index()

    @staticmethod
    def readable(rows: pd.DataFrame) -> pd.DataFrame:
        """`table` or `summary` as text, without the columns that nothing was measured for."""
        shown = {title: rows[name] for name, title in _NAMES.items() if name in rows}
        for name, (title, decimals) in _FIGURES.items():
            if name in rows:
                spreads = rows.get(f"{name}_sd", pd.Series(np.nan, rows.index))
                shown[title] = [_figure(*pair, decimals) for pair in zip(rows[name], spreads, strict=True)]
        return pd.DataFrame(shown).dropna(axis="columns", how="all")

    def readable_costs(self) -> pd.DataFrame:
        """`costs` with titles for readers."""
        return self.costs.assign(sample_seconds=1_000 * self.costs["sample_seconds"]).rename(columns=_COSTS)

    def tsne(self, seed: int = 0) -> pd.DataFrame:
        """`point_labels` with each point's `x` and `y` on a t-SNE map of PIKE distances."""
        from sklearn.decomposition import PCA
        from sklearn.manifold import TSNE

        reduced = PCA(min(50, *self.points.shape), random_state=seed).fit_transform(self.points)
        mapping = TSNE(perplexity=min(30, (len(reduced) - 1) / 3), max_iter=500, random_state=seed)
        x, y = mapping.fit_transform(reduced).T
        return self.point_labels.assign(x=x, y=y)

    def to_json(self) -> dict[str, Any]:
        """Everything but the figures' data."""
        frames = {"rows": self.table, "summary": self.summary, "costs": self.costs}
        stated = {name: getattr(self, name) for name in ("recipe", "t", "caveats", "notes")}
        return {name: frame.to_dict("records") for name, frame in frames.items()} | stated


def evaluate(
    cohort: Cohort,
    generators: Generators,
    *,
    train: Where = None,
    test: Where = None,
    n: int = 1_000,
    t: float = 8.0,
    detector: bool = True,
    seed: int = 0,
    device: str | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Set `n` synthetic spectra of each class beside the cohort's real ones.

    Args:
        train: the real spectra that ND and copies are measured against; by default those trained on.
        test: the real spectra to compare with; by default those of all other patients.
        detector: whether to train the classifier that tells real from synthetic, which takes longest.
    """
    models = named(generators)
    if n < 2:
        raise InputError(f"The tables need two synthetic spectra or more, and n is {n}.")
    split, groups = Partition.of(cohort, models, train, [test] if test else [], seed=seed), cohort.groups()
    held, notes = next(iter(split.tests.values()), np.zeros(len(cohort), bool)), list(split.notes)
    conditions = _shared_conditions(models, notes)
    labels, rng = conditions.labels(cohort), np.random.default_rng(seed)
    if other := int(((labels < 0) & (split.train | held)).sum()):
        notes.append(f"{other:,} spectra are left out: they are of no class that is generated.")
    # Copies can be found only among the spectra that a generator was trained on.
    blind = [
        name
        for name, model in models.items()
        if (split.trained[name] & split.train).sum() < len(model.hashes["trained"])
    ]
    tables, profiles, examples, points, seconds = {}, [], {}, {}, dict.fromkeys(models, 0.0)
    for label, name in enumerate(conditions.names):
        training, real = split.train & (labels == label), held & (labels == label)
        if training.sum() < 2:
            notes.append(f"{name} is left out: fewer than two training spectra of it are here.")
            continue
        sets = {TRAINING: cohort.X[training]} | ({HELD_OUT: cohort.X[real]} if real.sum() > 1 else {})
        for source, model in models.items():
            started = time.perf_counter()
            options: dict[str, Any] = {"seed": seed, "device": device, "jobs": jobs, "progress": progress}
            sets[source] = model.sample(n=n, **options, **conditions.facts(label))
            seconds[source] += time.perf_counter() - started
        synthetic = {source: sets[source] for source in models}
        table = tables[name] = pike_table(synthetic, sets[TRAINING], sets.get(HELD_OUT), t, jobs)
        table.loc[blind, "copies"] = pd.NA
        table[["auroc", "auroc_low", "auroc_high"]] = np.nan
        judges = real if HELD_OUT in sets else training
        if detector and len(np.unique(groups[judges])) >= _DETECTOR_PATIENTS and n >= _DETECTOR_PATIENTS:
            for source, X in synthetic.items():
                found = detection_auroc(cohort.X[judges], groups[judges], X, seed, jobs)
                table.loc[source, ["auroc", "auroc_low", "auroc_high"]] = found.value, found.low, found.high
        for source, X in sets.items():
            profiles.append(Profile(name, source, X.mean(axis=0), X.std(axis=0)))
            examples[name, source] = X[rng.integers(len(X))].copy()
            shown = rng.permutation(len(X))[: max(_MAP_POINTS // len(conditions), 20)]
            points[name, source] = embed(X[shown], t)
        progress("Evaluating classes", label + 1, len(conditions))
    if not tables:
        raise NotEnoughDataError(f"There are no real spectra of: {'; '.join(conditions.names)}.")

    table = pd.concat(tables, names=["class"]).reset_index()
    if blind:
        notes.append(f"Copies are not counted for {', '.join(blind)}: not all training spectra are here.")
    if detector and table.loc[table["source"].isin(models), "auroc"].isna().any():
        notes.append(f"Real against synthetic is judged only with {_DETECTOR_PATIENTS} patients or more.")
    return Evaluation(
        table=table,
        costs=pd.DataFrame([_cost(name, models[name], seconds[name] / (n * len(tables))) for name in models]),
        recipe=cohort.recipe.name,
        t=t,
        mz=cohort.mz,
        profiles=profiles,
        examples=examples,
        points=np.concatenate(list(points.values())),
        point_labels=pd.DataFrame([key for key in points for _ in points[key]], columns=["class", "source"]),
        caveats=(*cohort.caveats, *_warnings(tables, models), NOT_PRIVACY),
        notes=(*cohort.notes, *notes),
    )


def detection_auroc(
    real: np.ndarray, groups: np.ndarray, synthetic: np.ndarray, seed: int = 0, jobs: int | None = None
) -> Estimate:
    """How well LightGBM on the bins tells synthetic from real spectra, cross-validated by patient."""
    import lightgbm

    rng, count = np.random.default_rng(seed), min(len(real), len(synthetic), _DETECTOR_ROWS)
    some, others = (rng.permutation(len(X))[:count] for X in (real, synthetic))
    X, y = np.concatenate([real[some], synthetic[others]]), np.repeat([False, True], count)
    groups = np.concatenate([groups[some], -1 - np.arange(count)])
    folds, scores = grouped_folds(y, groups, _DETECTOR_FOLDS, rng), np.empty(len(y))
    settings = {"objective": "binary", "max_bin": 63, "feature_fraction": 0.2, "seed": seed, "verbose": -1}

    def score(fold: int) -> None:
        # One thread a fit: LightGBM's threads and PyTorch's crash in one process on macOS.
        rows = lightgbm.Dataset(X[folds != fold], y[folds != fold])
        booster = lightgbm.train(settings | {"num_threads": 1, "force_col_wise": True}, rows)
        scores[folds == fold] = booster.predict(X[folds == fold], num_threads=1)

    list(ordered_map(score, range(_DETECTOR_FOLDS), jobs))
    return areas_with_intervals(y, scores, groups, seed=seed)[0]


def _shared_conditions(models: dict[str, Generator], notes: list[str]) -> Conditions:
    """The classes that every generator has, so that their means can be compared."""
    first, *others = (model.conditions for model in models.values())
    if any(each.by != first.by for each in others):
        raise InputError("These generators are conditioned on different facts. Evaluate them one at a time.")
    kept = [i for i, key in enumerate(first.classes) if all(key in each.classes for each in others)]
    if not kept:
        raise InputError("These generators have no class in common. Evaluate them one at a time.")
    shared = Conditions(first.by, tuple(first.classes[i] for i in kept), tuple(first.counts[i] for i in kept))
    if lost := {name for each in (first, *others) for name in each.names} - set(shared.names):
        notes.append(f"Classes that not every generator has are left out: {'; '.join(sorted(lost))}.")
    return shared


def _warnings(tables: dict[str, pd.DataFrame], models: dict[str, Generator]) -> list[str]:
    warnings = []
    if alone := [name for name, table in tables.items() if HELD_OUT not in table.index]:
        warnings.append(
            f"No held-out spectra of {'; '.join(alone)} are here, so the comparison is with the training "
            "spectra, which flatters a generator. Train with --hold-out or --train to keep some aside."
        )
    for source in models:
        if copies := sum(table["copies"].fillna(0)[source] for table in tables.values()):
            warnings.append(f"{copies:,} spectra from {source} are near copies of training spectra.")
    return warnings


def _figure(value: float, sd: float, decimals: int) -> str | None:
    if pd.isna(value):
        return None
    return f"{value:.{decimals}f}" + ("" if pd.isna(sd) else f"\u00a0±\u00a0{sd:.{decimals}f}")


def _cost(name: str, model: Generator, sample_seconds: float) -> dict[str, Any]:
    training = model.training
    return {
        "source": name,
        "bottleneck": model.network.bottleneck,
        "parameters": model.parameters,
        "epochs": training.epochs,
        "train_seconds": training.seconds,
        "epoch_seconds": training.network_seconds / training.epochs,
        "trained_on": training.device,
        "sample_seconds": sample_seconds,
    }
