"""The validation study: its speed beside GridSearchCV, and whether it finds what a simulation plants."""

import time
import warnings

import numpy as np
import pandas as pd
from common import PAIRS, kept, main, seeds, show
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

import maldiscope
from maldiscope.compute import single_threaded
from maldiscope.resistance.explanation import explain_rows
from maldiscope.resistance.learners import LEARNERS, Examples
from maldiscope.resistance.learners.boosting import FOREST_BAGGING
from maldiscope.resistance.study.designs import Planner
from maldiscope.resistance.study.fits import estimate_seconds
from maldiscope.simulation import Hospital, NewClone

PLAIN = {
    "lr": LogisticRegression(solver="liblinear", random_state=0),
    "svm": SVC(),
    "rf": RandomForestClassifier(random_state=0),
    "mlp": MLPClassifier(random_state=0),
    "lgbm": LGBMClassifier(verbose=-1, n_jobs=1, random_state=0),
    "xgb": XGBClassifier(n_jobs=1, random_state=0),
}
_RENAMED = {"trees": "n_estimators", "boosting": "boosting_type", "penalty": "l1_ratio"}


def as_parameters(name, cell):
    """A cell of our grid as GridSearchCV takes it."""
    settings = {_RENAMED.get(key, key): {"l1": 1, "l2": 0}.get(value, value) for key, value in cell.items()}
    scaler = StandardScaler() if settings.pop("scaled", name == "mlp") else "passthrough"
    settings |= FOREST_BAGGING if cell.get("boosting") == "rf" else {}
    return {"scale": [scaler]} | {f"model__{key}": [value] for key, value in settings.items()}


def one_fold():
    """The training rows of one outer split of 300 spectra, and the first of its five inner folds."""
    cohort = Hospital(seed=31, species=("sau",), sites=("A",), isolates_per_month=11).cohort(
        "sau", "OXA", recipe="driams", jobs=1
    )
    examples = Examples.of(cohort).take(Planner(cohort, repeats=1).plan("random").splits[0].rows)
    examples = Examples(examples.X, examples.y, np.ones(len(examples.y)), examples.groups)
    return examples, examples.folds(0)[0]


@kept
def ours(name):
    (examples, fold), learner = one_fold(), LEARNERS[name]
    estimate = estimate_seconds(learner, examples, np.arange(len(fold))) / 5
    started = time.process_time()
    aurocs = learner.judge(examples, fold, learner.cells("paper"), 0)
    return {"seconds": time.process_time() - started, "estimate": estimate, "aurocs": aurocs}


@kept
def theirs(name, part):
    """Half of the cells, so that each piece of the benchmark stays short."""
    examples, fold = one_fold()
    cells = np.array_split(LEARNERS[name].cells("paper"), 2)[part]
    weights = np.ones(len(fold))
    weights[~fold] = examples.take(~fold).balanced()
    pipeline = Pipeline([("scale", "passthrough"), ("model", PLAIN[name])])
    split = [(np.flatnonzero(~fold), np.flatnonzero(fold))]
    search = GridSearchCV(
        pipeline, [as_parameters(name, cell) for cell in cells], scoring="roc_auc", cv=split, refit=False
    )
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        search.fit(examples.X, examples.y, model__sample_weight=weights)
    return {"seconds": time.process_time() - started, "aurocs": search.cv_results_["mean_test_score"]}


def grid(options):
    """Seconds of one core for every cell of the paper's grid on one inner fold. A study runs five such folds."""
    rows = []
    for name in PLAIN:
        with single_threaded():
            own, halves = ours(name), [theirs(name, part) for part in (0, 1)]
        gap = np.abs(
            np.array(own["aurocs"], float) - np.array(halves[0]["aurocs"] + halves[1]["aurocs"], float)
        )
        sane = [cell.get("learning_rate", 0) < 1 for cell in LEARNERS[name].cells("paper")]
        rows.append(
            (
                name,
                len(gap),
                sum(half["seconds"] for half in halves),
                own["seconds"],
                own["estimate"],
                np.nanmedian(gap),
                np.nanmax(gap[sane]),
            )
        )
    table = pd.DataFrame(
        rows,
        columns=[
            "learner",
            "cells",
            "GridSearchCV, s",
            "ours, s",
            "foretold, s",
            "median AUROC gap",
            "largest, rates under 1",
        ],
    )
    table.loc[len(table)] = {"learner": "all", **table.iloc[:, 1:5].sum()}
    show(
        "The paper's grid on simulated spectra",
        table.assign(ratio=table["GridSearchCV, s"] / table["ours, s"]),
    )
    return table


@kept
def one_truth(seed):
    """What `explain` and `validate` find where the truth is known."""
    pair = PAIRS[seed % len(PAIRS)]
    settings = {"seed": seed, "species": pair[:1], "isolates_per_month": 75, "replicated": 0}
    twins = {"instruments_differ": False, "populations_differ": False}
    study = {"learners": "lr", "repeats": 3, "jobs": 1}

    def cohort(**changes):
        return Hospital(**settings | changes).cohort(*pair, recipe="driams", jobs=1)

    def site_change(**changes):
        found = maldiscope.validate(cohort(months=12, **changes), design="site", **study).comparisons
        return found.query("train != 'pooled'")["difference"].mean()

    def time_change(*events):
        found = maldiscope.validate(cohort(sites=("A",), events=events), design="time", **study).rows.query(
            "train != 'retrained'"
        )
        return found["auroc"].iloc[1:].mean() - found["auroc"].iloc[0]

    steady, species = cohort(sites=("A",)), Hospital(**settings).biology[pair[0]]
    examples, learner = Examples.of(steady), LEARNERS["lgbm"]
    scorer = learner.fit(examples, learner.cells("quick")[1], seed)
    regions = explain_rows(
        scorer, steady.recipe, steady.X[::6], 1.0, steady.X[steady.y].mean(0) - steady.X[~steady.y].mean(0)
    ).regions
    markers = species.marker_mz[pair[1]]
    found = (
        np.abs(regions["mz"].to_numpy()[:, None] - np.concatenate([markers, (markers + 1) / 2])).min(axis=1)
        < 8
    )
    return {
        "first region is a marker": found[0],
        "markers among the first five regions": (np.abs(regions["mz"].to_numpy()[:5, None] - markers) < 8)
        .any(axis=0)
        .sum(),
        "another site": site_change(),
        "a twin site": site_change(**twins),
        "later, with a new clone": time_change(NewClone("2023-01-01", species=pair[0])),
        "later, steady": time_change(),
    }


def truth(options):
    runs = pd.DataFrame([one_truth(seed) for seed in seeds(options, 2_000, 6)]).astype(float)
    show(
        "Simulated: planted markers (of three), and changes in AUROC",
        runs.agg(["mean", "sem", "min", "max"]).T.reset_index(),
    )


def quick(options):
    """All learners on the quick grid, on 2,000 spectra and every core."""
    cohort = Hospital(seed=32, species=("sau",), sites=("A",), isolates_per_month=73).cohort(
        "sau", "OXA", recipe="driams"
    )
    repeats, started = options.seeds or 10, time.perf_counter()
    study = maldiscope.validate(cohort, repeats=repeats)
    show(
        f"Simulated: {len(cohort):,} spectra, {repeats} repeats in {time.perf_counter() - started:.0f} s",
        study.rows,
    )


if __name__ == "__main__":
    main(__doc__, grid, truth, quick)
