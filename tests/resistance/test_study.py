import os
import re
import shlex
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import write
from pandas.testing import assert_frame_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from maldiscope import Cohort, validate
from maldiscope.errors import NotEnoughDataError
from maldiscope.resistance.study.designs import Planner
from maldiscope.simulation import Hospital


def made_up(other_site=False, later=False, count=900):
    """Resistance shows in feature 0; at site B or from 2023 on, it can move to feature 1."""
    rng = np.random.default_rng(0)
    patient = rng.integers(0, 600, count)
    y, site = patient % 3 == 0, np.where(rng.random(count) < 0.5, "A", "B")
    date = pd.Timestamp("2022-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 730, count)), "D")
    X = rng.normal(size=(count, 12))
    X[np.arange(count), ((other_site & (site == "B")) | (later & (date.year == 2023))).astype(int)] += 1.8 * y
    return Cohort.from_arrays(
        X, y, species="x", drug="y", patient=patient, case=np.arange(count) // 2, site=site, date=date
    )


@pytest.mark.parametrize("design", ["random", "site", "time", "size"])
def test_no_patient_is_on_both_sides(design):
    cohort = made_up()
    patients = cohort.facts["patient"].to_numpy()
    splits = Planner(cohort, repeats=3).plan(design).splits
    for split in splits:
        for rows in split.tests.values():
            assert len(rows) and set(patients[rows]).isdisjoint(patients[split.rows])
    assert len({split.rows.tobytes() for split in splits}) >= 3


def test_selectors_narrow_the_two_sides_and_time_runs_forward():
    cohort = made_up()
    facts = cohort.facts
    (split,) = Planner(cohort, repeats=1, train="site=A", test="site=B").plan("random").splits
    assert (set(facts["site"][split.rows]), set(facts["site"][split.tests["site=B"]])) == ({"A"}, {"B"})
    for split in Planner(cohort, repeats=1).plan("time").splits:
        for name in set(split.tests) & {"2023-H1", "2023-H2"}:
            assert facts["date"][split.rows].max() < facts["date"][split.tests[name]].min()


@pytest.mark.parametrize("differ", [True, False])
def test_another_site_lowers_the_auroc_only_if_it_differs(differ, tmp_path):
    study = validate(
        made_up(other_site=differ),
        design="site",
        learners="lr",
        repeats=6,
        jobs=1,
        report=tmp_path / "r.html",
    )
    crossed = study.comparisons.query("train != 'pooled'")
    assert set(zip(study.rows["train"], study.rows["test"], strict=True)) == {
        (a, b) for a in ("A", "B", "pooled") for b in "AB"
    }
    assert (
        (crossed["high"] < -0.2).all() and (crossed["wilcoxon_p"] < 0.05).all()
        if differ
        else (crossed["difference"].abs() < 0.05).all()
    )


def test_retraining_recovers_what_time_takes(tmp_path):
    study = validate(
        made_up(later=True), design="time", learners="lr,svm", repeats=2, jobs=1, report=tmp_path / "r.html"
    )
    found = study.rows.query("learner == 'lr'").set_index(["train", "test"])["auroc"]
    window = "2022-01..2022-12"
    assert found[window, window] > 0.8 > 0.65 > found[window, "2023-H2"]
    assert found["retrained", "2023-H2"] > found[window, "2023-H2"] + 0.1


def test_the_learning_curve_and_own_estimators(tmp_path):
    own = {"ridge": make_pipeline(StandardScaler(), RidgeClassifier())}
    study = validate(
        made_up(), design="size", learners=own, repeats=3, jobs=1, report=tmp_path / "r.html", tables=tmp_path
    )
    assert study.rows["auroc"].iloc[0] < study.rows["auroc"].iloc[-1]
    assert np.allclose(study.rows["train_isolates"][:3], [50, 100, 200], rtol=0.25)
    assert "it is within 0.02" in study.isolates_needed()
    assert pd.read_csv(tmp_path / "summary.csv")["learner"].tolist() == ["ridge"] * len(study.rows)


def test_one_or_two_jobs_give_the_same_tables():
    one, two = (validate(made_up(count=150), repeats=1, seed=4, jobs=jobs) for jobs in (1, 2))
    assert_frame_equal(one.splits, two.splits, check_exact=True)
    assert one.rows["learner"].tolist() == ["default", "lr", "svm", "rf", "lgbm", "xgb", "mlp"]


def test_an_interrupted_study_resumes(tmp_path):
    def interrupt(task, done, total):
        if done == 4:
            raise KeyboardInterrupt

    options, started = {"learners": "lr", "repeats": 2, "jobs": 1}, []
    with pytest.raises(KeyboardInterrupt):
        validate(made_up(), keep_fits=tmp_path, progress=interrupt, **options)
    resumed = validate(
        made_up(), keep_fits=tmp_path, progress=lambda task, done, total: started.append(done), **options
    )
    assert started[0] == 4
    assert_frame_equal(resumed.splits, validate(made_up(), **options).splits)
    assert not validate(made_up(later=True), keep_fits=tmp_path, **options).splits.equals(resumed.splits)


def test_the_papers_grid_first_says_how_long_it_will_take():
    events = []
    options = {"announce": events.append, "progress": lambda *step: events.append(step)}
    validate(made_up(count=150), learners="svm", grid="paper", repeats=1, jobs=1, **options)
    assert "will take roughly" in events[0]


@pytest.mark.parametrize(
    ("design", "change", "cause"),
    [
        ("random", {"resistant": np.arange(900) < 6}, "too few resistant isolates: 6"),
        ("site", {"site": "A"}, "needs two sites"),
        ("time", {"date": pd.NaT}, "has no dates"),
        ("time", {"date": pd.Timestamp("2022-03-01")}, "no half year"),
    ],
)
def test_what_is_missing_is_named(design, change, cause):
    cohort = made_up()
    with pytest.raises(NotEnoughDataError, match=cause):
        validate(replace(cohort, facts=cohort.facts.assign(**change)), design=design)


def test_a_cluster_finishes_the_study_when_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    cohort, options = made_up(), {"learners": "lgbm,lr", "repeats": 3}
    with (
        distributed.LocalCluster(2, 1, host="127.0.0.1", dashboard_address=None) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        pids, killed = list(client.run(os.getpid).values()), []

        def kill_one(task, done, total):
            if done >= 5 and not killed:
                killed.append(done / total)
                os.kill(pids[0], getattr(signal, "SIGKILL", signal.SIGTERM))

        study = validate(cohort, scheduler=cluster.scheduler_address, progress=kill_one, **options)
        assert killed[0] < 0.5 and pids[0] not in client.run(os.getpid, on_error="ignore").values()
    assert_frame_equal(study.splits, validate(cohort, jobs=1, **options).splits)


def test_the_manuals_commands_for_table_2_run_on_a_miniature_of_driams(cli, tmp_path, monkeypatch):
    site, rows = tmp_path / "DRIAMS-A", []
    cohort = Hospital(
        seed=4,
        months=5,
        sites=("A",),
        returning=0,
        replicated=0,
        unrelated_results=True,
        isolates_per_month=17,
    ).cohort(recipe="driams")
    for i, (row, bins) in enumerate(zip(cohort.facts.itertuples(), cohort.X, strict=True)):
        write(
            site / f"binned_6000/2018/c{i}.txt",
            ["bin_index binned_intensity", *(f"{k} {v:.3e}" for k, v in enumerate(bins))],
        )
        result, station = "RSI"[i % 3], "HospitalHygiene" if i % 20 == 0 else "Urine"
        rows.append(
            f"c{i},{row.species},{result},{result},{row.patient},{row.case},{row.date:%Y-%m-%d},{station}"
        )
    write(
        site / "id/2018/2018_strat.csv",
        ["code,species,Ceftriaxone,Oxacillin,patient_no,case_no,acquisition_date,workstation", *rows],
    )
    manual = (Path(__file__).parents[2] / "docs" / "driams.md").read_text("utf-8").replace("\\\n", "")
    commands = [shlex.split(line)[1:] for line in re.findall(r"(?m)^maldiscope .*", manual)]
    monkeypatch.chdir(tmp_path)
    for command in commands:
        cli(
            *command,
            *(["--repeats", "1", "--learners", "svm", "--jobs", "1"] if command[0] == "validate" else []),
        )
    tables = pd.concat(map(pd.read_csv, sorted(tmp_path.glob("table2/*/summary.csv"))))
    assert tables["drug"].tolist() == ["ceftriaxone", "ceftriaxone", "oxacillin"]
    assert tables["auroc"].between(0, 1).all() and tables["resistance_rate"].gt(0.5).all()
