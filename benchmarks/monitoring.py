"""The monitor's false alarms and delays, and what retraining recovers, at 80 simulated isolates a month."""

import shutil
from dataclasses import replace
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from common import PAIRS, WORK, kept, main, seeds, show

import maldiscope
from maldiscope import Cohort
from maldiscope.drift.monitoring.replay import History, replay
from maldiscope.files import write_csv
from maldiscope.learning.metrics import auroc
from maldiscope.simulation import CalibrationShift, FadingDetector, Hospital, NewClone
from maldiscope.spectra import RECIPES, assess
from maldiscope.workflows.monitor import arrival_days, score_later
from maldiscope.workflows.panel import Panel

FIRST_SEED, YEARS, EVENTS = 3_000, 25, 5
START = pd.Timestamp("2024-01-01")


def hospital(seed, name, start, months, *events):
    """One stretch of a hospital's life. Each name has its own patients and calibrations, and the same bacteria."""
    species = PAIRS[seed % len(PAIRS)][:1]
    return Hospital(seed, f"{start:%Y-%m-%d}", months, 80, species, (name,), events)


def measured(place):
    """All spots as the lab would hold them: features, measures of quality, and failures."""
    species, drug = PAIRS[place.seed % len(PAIRS)]
    spots, rows, X = place.spots[place.spots["fault"] != "empty"], [], []
    for spectrum in place.spectra("fault!=empty" if len(spots) < len(place.spots) else None):
        quality = assess(spectrum)
        rows.append(
            vars(quality) | {"failure": quality.failure, "detector_kv": spectrum.acquisition.detector_kv}
        )
        X.append(RECIPES["area"](spectrum))
    facts = spots[["isolate", "patient", "date", "tested_at"]].assign(
        resistant=[each[drug] for each in spots["results"]]
    )
    return Cohort(
        np.array(X),
        facts.reset_index(drop=True).join(pd.DataFrame(rows)).assign(instrument="one"),
        "area",
        species,
        drug,
    )


@lru_cache(maxsize=1)
def trained(seed):
    baseline = measured(hospital(seed, "past", START - pd.DateOffset(months=18), 18))
    return baseline, maldiscope.train(baseline.take(baseline.facts["failure"].isna()), seed=seed, jobs=1)


def alarms(seed, stretches, until):
    baseline, model = trained(seed)
    parts = [baseline, *stretches]
    facts = pd.concat([part.facts for part in parts], ignore_index=True).rename_axis("spectrum").reset_index()
    every = replace(baseline, X=np.concatenate([part.X for part in parts]), facts=facts)
    good = every.take(facts["failure"].isna())
    results = good.facts.assign(arrived=arrival_days(good.facts)).set_index("spectrum")[
        ["resistant", "arrived"]
    ]
    scored = score_later(model, good, good.take(good.facts["date"] > model.training.last_date), results)
    history = History(model.species, pd.Timestamp(model.training.last_date).date(), good, [(model, scored)])
    return replay([history], until.date(), facts[facts["failure"].notna()]).alarms


@kept
def steady_year(seed, year):
    found = alarms(seed, [measured(hospital(seed, f"year{year}", START, 12))], START + pd.DateOffset(years=1))
    return [alarm.findings[0] for alarm in found]


def steady(options):
    years = [steady_year(seed, year) for seed in seeds(options, FIRST_SEED, 8) for year in range(YEARS)]
    print(
        f"\nSimulated: a false alarm in {sum(map(bool, years))} of {len(years)} steady years.",
        *chain(*years),
        sep="\n",
    )


@kept
def events_in(seed):
    """Each event soon after training and after two steady years, watched for 45 days."""
    rows, quiet = [], measured(hospital(seed, "quiet", START, 24))
    for run in range(EVENTS):
        rng = np.random.default_rng([seed, run])
        peak_mz = rng.uniform(2_500, 10_000)  # wherever it falls, even under another peak
        for years in (0, 2):
            start = START + pd.DateOffset(years=years)
            day = start + pd.Timedelta(days=int(rng.integers(14)))
            kinds = {
                "calibration": CalibrationShift(str(day.date())),
                "population": NewClone(str(day.date()), None, quiet.species, peak_mz=peak_mz),
            }
            for cause, event in kinds.items():
                stretch = measured(hospital(seed, f"event{run}", start, 2, event))
                found = [
                    a
                    for a in alarms(seed, [quiet, stretch][not years :], day + pd.Timedelta(days=45))
                    if a.date >= day.date()
                ]
                right = [
                    a
                    for a in found
                    if a.cause == cause
                    and (cause == "calibration" or any(abs(mz - peak_mz) < 15 for mz in a.mz))
                ]
                days = (right[0].date - day.date()).days if right else None
                rows.append(
                    {
                        "event": type(event).__name__,
                        "steady years": years,
                        "caught": bool(right),
                        "days": days,
                        "further alarms": len(found) - bool(right),
                    }
                )
    return rows


def events(options):
    runs = pd.DataFrame([row for seed in seeds(options, FIRST_SEED, 8) for row in events_in(seed)]).groupby(
        ["event", "steady years"]
    )
    table = runs.agg(
        runs=("caught", "size"),
        caught=("caught", "sum"),
        median_days=("days", "median"),
        further=("further alarms", "sum"),
    )
    show("Simulated: caught within 45 days, with the right cause and peak", table.reset_index())


@kept
def fading_year(seed):
    fading = measured(hospital(seed, "fading", START, 12, FadingDetector(str(START.date()))))
    found = alarms(seed, [fading], START + pd.DateOffset(years=1))
    return [f"{alarm.cause} after {(alarm.date - START.date()).days} days" for alarm in found]


def fading(options):
    rows = [(seed, ", ".join(fading_year(seed))) for seed in seeds(options, FIRST_SEED, 8)]
    show("Simulated: a year of a fading detector", pd.DataFrame(rows, columns=["seed", "alarms"]))


@kept
def eighteen_months(seed):
    """The mean AUROC, on isolates from after the change, of whichever model each policy has active."""
    pair, lab = PAIRS[seed % len(PAIRS)], WORK / f"retrain-{seed}"
    clone = NewClone(str(START.date()), None, pair[0])
    place = hospital(seed, "A", START - pd.DateOffset(months=18), 36, clone)
    test, afterwards = (
        hospital(seed, name, START, months, clone).cohort(*pair, jobs=1)
        for name, months in (("test", 24), ("after", 18))
    )

    def score(model):
        return auroc(test.y, model.log_odds(test.X), test.weights())

    def receive(first, day):
        results = place.results().query("tested_at < @day").astype(str)
        table = write_csv(WORK / "results.csv", list(results), results.itertuples(index=False))
        spectra = [
            s for s in place.spectra(f"date>={first:%Y-%m-%d} and date<{day:%Y-%m-%d}") if s.intensity.any()
        ]
        maldiscope.ingest(lab, spectra, results=table, summarise=False, jobs=1)

    shutil.rmtree(lab, ignore_errors=True)
    receive(pd.Timestamp(place.start), START)
    once = score(maldiscope.train(lab, species=pair[0], drug=pair[1], jobs=1)[0].model)
    days = [
        *pd.date_range(START, periods=8, freq="SMS"),
        *pd.date_range(START + pd.DateOffset(months=4), periods=15, freq="MS"),
    ]
    active, fixed, promotions = [once], [once], 0
    for before, day in pairwise(days[:-1]):
        receive(before, day)
        promoted = maldiscope.retrain(lab, jobs=1)[0].promoted
        promotions += promoted
        active.append(score(Panel.open(lab).models[0]) if promoted else active[-1])
        is_due = day.day == 1 and day.month in (1, 7)
        fixed.append(
            score(maldiscope.train(maldiscope.Lab.open(lab).cohort(*pair), jobs=1)) if is_due else fixed[-1]
        )
    shutil.rmtree(lab)
    lasting = np.diff(pd.DatetimeIndex(days)).astype(float)
    means = {
        "retrain": np.average(active, weights=lasting),
        "half-yearly": np.average(fixed, weights=lasting),
        "once": once,
    }
    return {
        "trained after the change": score(maldiscope.train(afterwards, jobs=1)),
        **means,
        "promotions": promotions,
    }


def retraining(options):
    runs = pd.DataFrame(map(eighteen_months, seeds(options, FIRST_SEED, 4)))
    losses = runs[["retrain", "half-yearly", "once"]].rsub(runs["trained after the change"], axis=0)
    show(
        f"Simulated: AUROC over 18 months with a new clone, {len(runs)} seeds",
        runs.join(losses.add_suffix(", loss")).agg(["mean", "sem"]).reset_index(),
    )


if __name__ == "__main__":
    main(__doc__, steady, events, fading, retraining)
