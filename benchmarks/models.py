"""The default model beside the study's learners, and whether its calls keep their promise.

The seeds here played no part in designing the model.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from common import PAIRS, REAL, kept, main, seeds, show
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import RepeatedStratifiedKFold

import maldiscope
from maldiscope.compute import single_threaded
from maldiscope.learning.alignment import Aligner
from maldiscope.learning.metrics import auroc
from maldiscope.learning.species import Likeness, unit_rows
from maldiscope.resistance.calls import Promise, Thresholds
from maldiscope.resistance.learners import LEARNERS, Examples
from maldiscope.resistance.learners.base import best_cell
from maldiscope.simulation import CalibrationShift, Hospital, NewClone
from maldiscope.spectra import RECIPES, Spectrum

FIRST_SEED = 1_000
TRAIN, LATER = "site=A and date<2024", "site=B and date>=2024"


def hospital(seed, **changes):
    """Site A trains, with 2,000 spectra in two years. Site B is its twin, and gives later patients."""
    species, _ = PAIRS[seed % len(PAIRS)]
    settings = {
        "months": 48,
        "isolates_per_month": 73,
        "instruments_differ": False,
        "populations_differ": False,
    }
    return Hospital(seed=seed, species=(species,), **settings | changes)


def cohort(place, recipe, where):
    return place.cohort(*PAIRS[place.seed % len(PAIRS)], recipe=recipe, where=where, jobs=1)


def scored(score, test):
    return auroc(test.y, score(test.X), test.weights())


@kept
def one_hospital(seed):
    """Every learner's AUROC on the same later isolates, as measured, shifted, and on another instrument."""
    places = {
        "steady": hospital(seed),
        "shift": hospital(seed, events=(CalibrationShift("2024-01-01"),)),
        "instrument": hospital(seed, instruments_differ=True),
    }
    rows = []
    for recipe in ("area", "driams"):
        examples = Examples.of(cohort(places["steady"], recipe, TRAIN))
        tests = {name: cohort(place, recipe, LATER) for name, place in places.items()}
        scorers = {}
        for name, learner in LEARNERS.items():
            if recipe == "driams" or name == "default":
                cells = learner.cells("quick")
                judged = [
                    learner.judge(examples, fold, cells, seed) for fold in examples.folds(seed) if cells[1:]
                ]
                label = "default, on bins" if (name, recipe) == ("default", "driams") else name
                scorers[label] = learner.fit(examples, best_cell(cells, judged), seed).score
        if recipe == "driams":
            plain = LGBMClassifier(verbose=-1, n_jobs=1, force_col_wise=True).fit(examples.X, examples.y)
            scorers["LightGBM, untuned"] = lambda X, plain=plain: plain.booster_.predict(X, num_threads=1)
        rows += [
            {"learner": n} | {k: scored(score, test) for k, test in tests.items()}
            for n, score in scorers.items()
        ]
    return rows


def learners(options):
    with single_threaded():
        rows = pd.DataFrame([row for seed in seeds(options, FIRST_SEED, 10) for row in one_hospital(seed)])
    behind = (
        rows["steady"]
        - np.repeat(rows.loc[rows["learner"] == "default", "steady"], rows["learner"].nunique()).to_numpy()
    )
    rows = rows.assign(
        behind=behind, shift=rows["steady"] - rows["shift"], instrument=rows["steady"] - rows["instrument"]
    )
    by_learner = rows.groupby("learner", sort=False)
    table = by_learner.mean().join(by_learner[["behind", "shift", "instrument"]].sem().add_suffix(" SE"))
    show(
        "Simulated: AUROC when steady, its difference from the default's, and the losses", table.reset_index()
    )


@kept
def one_weighting(seed):
    """Whether recent isolates should weigh more, and whether a second site's should be pooled."""
    default, found = LEARNERS["default"], {}
    clone = NewClone("2023-07-01", species=PAIRS[seed % len(PAIRS)][0])
    for name, place in (("steady", hospital(seed)), ("new clone", hospital(seed, events=(clone,)))):
        train, test = cohort(place, "area", TRAIN), cohort(place, "area", LATER)
        examples, age = (
            Examples.of(train),
            (train.facts["date"].max() - train.facts["date"]).dt.days.to_numpy(),
        )
        recent = 0.5 ** (age / 365)
        weighted = replace(examples, weights=examples.weights * recent / recent.mean())
        found[f"half-life of a year, {name}"] = scored(default.fit(weighted, {}, seed).score, test) - scored(
            default.fit(examples, {}, seed).score, test
        )
    both = cohort(
        hospital(seed, instruments_differ=True, populations_differ=True), "area", "date<2024 or site=B"
    )
    own, pooled, test = map(
        both.where, ("site=B and date=2023-H2", "site=B and date=2023-H2 or site=A", LATER)
    )
    test = test.take(~test.facts["patient"].isin(own.facts["patient"]))
    gain = scored(default.fit(Examples.of(pooled), {}, seed).score, test) - scored(
        default.fit(Examples.of(own), {}, seed).score, test
    )
    return found | {"a small site pooled with a large, different one": gain}


def weighting(options):
    with single_threaded():
        gains = pd.DataFrame([one_weighting(seed) for seed in seeds(options, FIRST_SEED, 5)])
    show("Simulated: gain in AUROC", gains.agg(["mean", "sem"]).T.reset_index())


@kept
def one_promise(seed):
    """A model's errors on 5,000 later isolates of new patients."""
    model = maldiscope.train(cohort(hospital(seed), "area", TRAIN), seed=seed, jobs=1)
    test = cohort(hospital(seed, months=93, returning=0, replicated=0), "area", LATER)
    odds = model.log_odds(test.X)
    alike = model.likeness.correlation(test.X) >= model.likeness.limit
    calls = np.where(alike, model.thresholds.call(odds), "no-call")
    return {
        "auroc": auroc(test.y, odds),
        "reported": model.auroc.value,
        "called": np.mean(calls != "no-call"),
        "false_s": np.mean(calls[test.y] == "S"),
        "false_r": np.mean(calls[~test.y] == "R"),
        "r_right": np.mean(test.y[calls == "R"]),
        "r_stated": model.record.predictive_value("R"),
        "s_right": np.mean(~test.y[calls == "S"]),
        "s_stated": model.record.predictive_value("S"),
        "unlike": np.mean(~alike),
    }


def promise(options):
    runs = pd.DataFrame([one_promise(seed) for seed in seeds(options, FIRST_SEED, 30)])
    show(f"Simulated: {len(runs)} models on later isolates", runs.agg(["mean", "min", "max"]).reset_index())
    near = runs[runs["auroc"].between(0.78, 0.82)]
    print(
        f"\nOver 5%: {(runs['false_s'] > 0.05).sum()} models' S "
        f"calls, {(runs['false_r'] > 0.05).sum()} models' R calls."
    )
    print(
        f"The {len(near)} models with an AUROC of 0.78 to 0.82 (mean "
        f"{near['auroc'].mean():.3f}) call {near['called'].mean():.1%}."
    )


def scores(options):
    """Thresholds from real scores: random splits within each year, and one year's in the others."""
    years = {
        path.stem: pd.read_csv(path).to_numpy().T for path in sorted((REAL / "mrsa-scores").glob("*.csv"))
    }

    def errors(thresholds, y, score):
        calls = thresholds.call(score)
        return np.mean(calls[y == 1] == "S"), np.mean(calls[y == 0] == "R"), np.mean(calls != "no-call")

    def fit(y, score):
        return Thresholds.fit(score, y == 1, np.arange(len(y)), Promise())

    rng, within, across = np.random.default_rng(0), [], []
    for year, (y, score) in years.items():
        # Drawn with replacement, the year is the population, so each error is known exactly.
        drawn = np.array(
            [errors(fit(y[i], score[i]), y, score) for i in rng.integers(len(y), size=(2_000, 1_000))]
        )
        cuts = (np.split(rng.permutation(len(y)), [1_000]) for _ in range(2_000))
        split = np.array([errors(fit(y[a], score[a]), y[b], score[b]) for a, b in cuts])
        over = (*(drawn[:, :2] > 0.05).mean(axis=0), *(split[:, :2] > 0.05).mean(axis=0))
        within.append((year, auroc(y == 1, score), *split.mean(axis=0), *over))
        across += [(year, other, *errors(fit(y, score), *years[other])) for other in years if other != year]
    rates = ["R called S", "S called R", "called"]
    over = [f"{rate} over 5%, {how}" for how in ("whole year", "rest of the split") for rate in rates[:2]]
    show(
        "Real scores: 2,000 sets of 1,000 isolates",
        pd.DataFrame(within, columns=["year", "AUROC", *rates, *over]),
    )
    show(
        "Real scores: one year's thresholds in another", pd.DataFrame(across, columns=["from", "in", *rates])
    )


@kept
def one_peaks_fold(number):
    table = pd.read_csv(REAL / "mrsa-peaks" / "train.csv")
    X, y = table.drop(columns="Label").to_numpy(), (table["Label"] == "R").to_numpy()
    train, test = list(RepeatedStratifiedKFold(n_repeats=3, random_state=FIRST_SEED).split(X, y))[number]
    models = {
        "default": maldiscope.ResistanceClassifier(jobs=1),
        "forest": RandomForestClassifier(500, random_state=0),
    }
    return {
        n: auroc(y[test], m.fit(X[train], y[train]).predict_proba(X[test])[:, 1]) for n, m in models.items()
    }


def peaks(options):
    folds = pd.DataFrame(map(one_peaks_fold, range(15)))
    folds["difference"] = folds["default"] - folds["forest"]
    show("Real peak table: AUROC in 3 x 5 folds", folds.agg(["mean", "std"]).reset_index())


def plates(options):
    """Alignment and the check of likeness on the real spectra."""
    area, stored = RECIPES["area"], np.load(REAL / "replicates" / "spectra.npz")
    folders = {path.name: path for path in sorted((REAL / "four-species").iterdir())}
    folders |= {name: REAL / name for name in ("biotyper-run", "marisma", "text-exports")}
    sets = {name: np.array([area(s) for s in maldiscope.read(path)]) for name, path in folders.items()}
    sets["replicates"] = np.array(
        [area(Spectrum(*row)) for row in zip(*stored.values(), strict=True) if row[1].any()]
    )
    species, rows = list(sets)[:4], []
    for name, X in sets.items():
        aligner, likeness = Aligner.fit(X, area.grid), Likeness.fit(X, area)
        before, after, pairs = unit_rows(X), unit_rows(aligner.transform(X)), np.triu_indices(len(X), 1)
        row = {"set": name, "spectra": len(X), "shift SD, ppm": round(aligner.errors(X)[:, 0].std())}
        row |= {
            "own, before": 1 - (before @ before.T)[pairs].mean(),
            "own, after": 1 - (after @ after.T)[pairs].mean(),
        }
        row["own refused"] = int((likeness.correlation(X) < likeness.limit).sum())
        if name in species:
            others = [sets[other] for other in species if other != name]
            row["nearest other, before"] = min(1 - (before @ unit_rows(o).T).mean() for o in others)
            row["nearest other, after"] = min(
                1 - (after @ unit_rows(aligner.transform(o)).T).mean() for o in others
            )
            row["others refused, of 72"] = sum(
                int((likeness.correlation(o) < likeness.limit).sum()) for o in others
            )
        rows.append(row)
    show("Real spectra: mean distance (1 - correlation) before and after alignment", rows)


if __name__ == "__main__":
    main(__doc__, learners, weighting, promise, scores, peaks, plates)
