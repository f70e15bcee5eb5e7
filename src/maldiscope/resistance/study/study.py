"""Run a design's splits through nested cross-validation, and gather the study's tables."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort
from maldiscope.errors import NotEnoughDataError
from maldiscope.learning.metrics import Estimate, Ranking, auroc_in_words, bootstrap_weights
from maldiscope.resistance.learners import Examples, GridName, Learner
from maldiscope.resistance.learners.base import FOLDS, best_cell
from maldiscope.resistance.study.designs import Design, Plan
from maldiscope.resistance.study.fits import Fit, Fits

Key = tuple[str, str, str]
"""A learner, what it was trained on, and what it was tested on."""
Scored = list[tuple[np.ndarray, np.ndarray]]
"""The test rows and their scores, for each repeat."""

_KEY = ["learner", "train", "test"]
ENOUGH_WITHIN = 0.02
_TOO_WEAK = 0.65


@dataclass(frozen=True, eq=False)
class Study:
    """The results of one design on one cohort.

    Attributes:
        rows: the mean and SD over repeats of `auroc` and `auprc`, for each `learner`, `train` and `test`.
        splits: the same for each repeat, with the sizes and the winning cell.
        comparisons: the AUROC of one `train` less that of a `reference` on the same `test`: the paper's
            Wilcoxon p, and the interval from a bootstrap over patients, which is the one to conclude from.
        failures: the cells that failed, and in how many inner folds.
        cohort: the counts of the paper's Table 1, by site.
        curves: labels, scores as ranks within each repeat, and weights, pooled over the repeats.
    """

    title: str
    species: str | None
    drug: str | None
    simulated: bool
    design: Design
    grid: str
    group: str
    repeats: int
    rows: pd.DataFrame
    splits: pd.DataFrame
    comparisons: pd.DataFrame
    failures: pd.DataFrame
    cohort: pd.DataFrame
    curves: dict[Key, tuple[np.ndarray, np.ndarray, np.ndarray]]
    caveats: tuple[str, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        table = self.rows.round(3).to_string(index=False)
        return "\n".join([f"Study({self.title}, {self.design} design)", table, *self.caveats, *self.notes])

    @property
    def best_learner(self) -> str:
        """The learner with the highest mean AUROC; over time, within the training window, as in the paper."""
        rows = self.rows[self.rows["train"] == self.rows["test"]] if self.design == "time" else self.rows
        return str(rows.groupby("learner", sort=False)["auroc"].mean().idxmax())

    def isolates_needed(self) -> str:
        """What the learning curve of the `size` design says, in a sentence."""
        curve = self.rows[self.rows["learner"] == self.best_learner]
        final = curve.iloc[-1]
        enough = curve[curve["auroc"][::-1].cummin()[::-1] >= final["auroc"] - ENOUGH_WITHIN].iloc[0]
        reached = f"{self.best_learner} reaches an AUROC of {final['auroc']:.2f} with {final['train']}"
        if final["auroc"] < _TOO_WEAK:
            return f"{reached}, which is too weak to say how many more it would take."
        if enough["train"] == final["train"]:
            return f"{reached}, and is still rising: more isolates should help."
        return f"{reached}. From about {enough['train']} on, it is within {ENOUGH_WITHIN} of that."


def run_study(
    cohort: Cohort,
    data: Mapping[str, Examples],
    learners: Sequence[Learner],
    plan: Plan,
    fits: Fits,
    *,
    design: Design,
    grid: GridName,
    group: str,
    seed: int,
) -> Study:
    """Tune each learner inside each split's training rows, refit the best cell, and score the test rows."""
    labels = data[learners[0].name]
    models = [
        (learner, split, learner.cells(grid), seed + split.repeat)
        for split in plan.splits
        for learner in learners
    ]
    searches = [
        Fit(learner, cells, split.rows, own_seed, fold)
        for learner, split, cells, own_seed in models
        for fold in range(FOLDS if len(cells) > 1 else 0)
    ]
    judged = iter(fits.run(f"Tuning on {cohort.title}", searches, data))
    finals, failed = [], defaultdict[tuple[str, str], int](int)
    for learner, split, cells, own_seed in models:
        aurocs = [next(judged) for _ in range(FOLDS if len(cells) > 1 else 0)]
        for _, cell in np.argwhere(np.isnan(aurocs).reshape(-1, len(cells))):
            failed[learner.name, json.dumps(cells[cell])] += 1
        scored = np.concatenate(list(split.tests.values()))
        finals.append(Fit(learner, [best_cell(cells, aurocs)], split.rows, own_seed, scored=scored))
    scores: dict[Key, Scored] = defaultdict(list)
    records, one_class = [], set()
    for (learner, split, *_), final, values in zip(
        models, finals, fits.run(f"Testing on {cohort.title}", finals, data), strict=True
    ):
        parts = np.split(values, np.cumsum([len(rows) for rows in split.tests.values()]))
        for (test, rows), part in zip(split.tests.items(), parts, strict=False):
            y, weights = labels.y[rows], labels.weights[rows]
            if y.all() or not y.any():
                one_class.add(test)
                continue
            scores[learner.name, split.train, test].append((rows, part))
            sizes = (
                round(labels.weights[split.rows].sum()),
                round(weights.sum()),
                np.average(y, weights=weights),
            )
            areas = map(float, Ranking(y, part).areas(weights))
            records.append(
                (learner.name, split.train, test, split.repeat, *areas, *sizes, json.dumps(final.cells[0]))
            )
    if not records:
        raise NotEnoughDataError(
            f"No test set of {cohort.title} has both classes among patients not trained on."
        )
    columns = [
        *_KEY,
        "repeat",
        "auroc",
        "auprc",
        "train_isolates",
        "test_isolates",
        "resistance_rate",
        "cell",
    ]
    splits = pd.DataFrame(records, columns=columns)
    notes = [
        *cohort.notes,
        *plan.notes,
        *(
            f"Some repeats had one class only in {test}, and give no figure there."
            for test in sorted(one_class)
        ),
    ]
    return Study(
        title=cohort.title,
        species=cohort.species,
        drug=cohort.drug,
        simulated=cohort.simulated,
        design=design,
        grid=grid,
        group=group,
        repeats=int(splits["repeat"].max()) + 1,
        rows=_summary(splits, [learner.name for learner in learners]),
        splits=splits,
        comparisons=_comparisons(scores, plan, learners, labels, seed),
        failures=pd.DataFrame(
            [(*key, count) for key, count in failed.items()], columns=["learner", "cell", "folds"]
        ),
        cohort=cohort_table(cohort),
        curves={key: _pooled(found, labels) for key, found in scores.items()},
        caveats=cohort.caveats
        + (
            ()
            if group == "patient"
            else (f"Splits are grouped by {group}, so a patient can be on both sides.",)
        ),
        notes=tuple(notes),
    )


def joined(studies: Sequence[Study], table: str) -> pd.DataFrame:
    """One of the studies' tables for all of them, each row with its species, its drug and its kind of data."""
    parts = [
        getattr(study, table).assign(
            species=study.species, drug=study.drug, data="simulated" if study.simulated else "measured"
        )
        for study in studies
    ]
    whole = pd.concat(parts, ignore_index=True)
    return whole[["species", "drug", *whole.columns.drop(["species", "drug"])]]


def cohort_table(cohort: Cohort) -> pd.DataFrame:
    """Isolates, cases, patients and resistance for each site."""
    isolates = cohort.facts.drop_duplicates("isolate").fillna({"site": "unnamed"})
    counts = {
        "isolates": ("isolate", "size"),
        "cases": ("case", "nunique"),
        "patients": ("patient", "nunique"),
    }
    more = {
        "resistant": ("resistant", "sum"),
        "resistance_rate": ("resistant", "mean"),
        "first": ("date", "min"),
        "last": ("date", "max"),
    }
    table = isolates.groupby("site", as_index=False).agg(**counts, **more)
    return table.assign(
        first=table["first"].dt.strftime("%Y-%m-%d"), last=table["last"].dt.strftime("%Y-%m-%d")
    )


def _summary(splits: pd.DataFrame, order: list[str]) -> pd.DataFrame:
    figures = {
        name + suffix: (name, how)
        for name in ("auroc", "auprc")
        for suffix, how in (("", "mean"), ("_sd", "std"))
    }
    sizes = {name: (name, "mean") for name in ("train_isolates", "test_isolates", "resistance_rate")}
    rows = splits.groupby(_KEY, sort=False, as_index=False).agg(**figures, **sizes)
    rows = rows.round({"train_isolates": 0, "test_isolates": 0}).astype(
        {"train_isolates": int, "test_isolates": int}
    )
    rows["verdict"] = rows["auroc"].map(auroc_in_words)
    return rows.sort_values(
        "learner", key=lambda names: names.map(order.index), kind="stable", ignore_index=True
    )


def _pooled(found: Scored, labels: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = np.concatenate([rows for rows, _ in found])
    ranks = np.concatenate([pd.Series(scores).rank(pct=True) for _, scores in found])
    return labels.y[rows], ranks, labels.weights[rows]


def _comparisons(
    scores: Mapping[Key, Scored], plan: Plan, learners: Sequence[Learner], labels: Examples, seed: int
) -> pd.DataFrame:
    records = [
        (
            name,
            train,
            test,
            reference,
            *_compare(scores[name, train, test], scores[name, reference, test], labels, seed),
        )
        for name in (learner.name for learner in learners)
        for train, test, reference in plan.comparisons
        if (name, train, test) in scores
    ]
    return pd.DataFrame(
        records, columns=[*_KEY, "reference", "difference", "low", "high", "wilcoxon_p", "verdict"]
    )


def _compare(
    own: Scored, reference: Scored, labels: Examples, seed: int
) -> tuple[float, float, float, float, str]:
    """The mean difference in AUROC and its interval, Wilcoxon's p, and a verdict.

    The repeats share patients, so each draw of patients is applied to all of the repeats at once.
    """
    from scipy.stats import wilcoxon

    tested = np.unique(np.concatenate([rows for rows, _ in own]))
    pairs = [
        (rows, Ranking(labels.y[rows], a), Ranking(labels.y[rows], b))
        for (rows, a), (_, b) in zip(own, reference, strict=True)
    ]

    def differences(drawn: np.ndarray) -> np.ndarray:
        weighted = (
            (a, b, labels.weights[rows] * drawn[..., tested.searchsorted(rows)]) for rows, a, b in pairs
        )
        return np.array([a.areas(weights)[0] - b.areas(weights)[0] for a, b, weights in weighted])

    observed = differences(np.ones(len(tested)))
    draws = np.concatenate(
        list(map(differences, bootstrap_weights(labels.groups[tested], seed=seed))), axis=1
    )
    change = Estimate.from_draws(observed.mean(), pd.DataFrame(draws).mean().to_numpy())
    verdict = "lower" if change.high < 0 else "higher" if change.low > 0 else "no clear difference"
    return (
        change.value,
        change.low,
        change.high,
        float(wilcoxon(observed).pvalue) if observed.any() else 1.0,
        verdict,
    )
