"""The daily loop, through everything that goes wrong on a lab's computer."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from builders import wait_until, write, write_sample

import maldiscope
from maldiscope.lab import watched

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it forks, or limits another process")
COMPARED = ["sample", "spot", "drug", "probability", "call", "predictive_value", "model"]


def once(lab, folder, **options):
    return maldiscope.watch(lab, folder, once=True, settle_s=0, **options)


def reported(folder):
    tables = [pd.read_csv(path) for path in sorted(folder.glob("*.csv"))]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COMPARED)


def in_order(calls):
    return calls[COMPARED].astype(str).fillna("").sort_values(COMPARED).to_numpy().tolist()


def predicted(lab, folder):
    maldiscope.predict(lab, folder, output=lab.folder.parent / "predicted.csv")
    return in_order(pd.read_csv(lab.folder.parent / "predicted.csv"))


@contextmanager
def running(lab, folder):
    """A watch in another process, and the lines that it has logged."""
    command = [
        sys.executable,
        "-m",
        "maldiscope",
        "watch",
        lab.folder,
        folder,
        "--interval",
        "0.05",
        "--settle",
        "0.1",
    ]
    process, log = subprocess.Popen(command, stderr=subprocess.PIPE, text=True), []
    threading.Thread(target=log.extend, args=[process.stderr], daemon=True).start()
    try:
        yield process, log
        assert process.poll() is None, "".join(log)
    finally:
        process.kill()
        process.wait()


def test_each_run_gets_the_calls_of_predict_once_and_tables_are_taken_in(cli, hospital, lab, tmp_path):
    folder, before = hospital.write(tmp_path / "in", "date=2023-01"), lab.status().matched
    command = ("watch", lab.folder, folder, "--once", "--settle", "0", "-o", tmp_path / "out", "--json")
    done = cli(*command).json
    calls = reported(tmp_path / "out")
    assert in_order(calls) == predicted(lab, folder / "spectra")
    assert lab.status().matched == before + done["spectra"] > before
    run = calls["run"][0]
    listed = json.loads((tmp_path / "out" / f"{run}.json").read_text())["calls"]
    assert [call["id"] for call in listed] == calls.loc[calls["run"] == run, "id"].tolist()
    shutil.rmtree(tmp_path / "out")  # as a lab system does with files that it has read
    shutil.copytree(folder / "spectra", folder / "a copy")
    assert cli(*command).json["calls"] == 0 and not (tmp_path / "out").exists()


def test_the_runs_that_the_model_learnt_from_are_not_reported(lab, trained):
    done = once(lab, trained.parent / "history")
    assert (done.spectra, done.calls, (lab.folder / "calls").exists()) == (0, 0, False)


def test_half_written_files_are_waited_for_and_in_the_end_reported(hospital, lab, tmp_path):
    folder = hospital.write(tmp_path / "in", "date=2023-01-02..2023-01-04")
    expected = predicted(lab, folder / "spectra")
    first, second, *_ = sorted(folder.rglob("fid"))
    whole = {path: path.read_bytes() for path in (first, second, folder / "results.csv")}
    for path, content in whole.items():
        path.write_bytes(content[:1000])
    done = once(lab, folder)
    assert (done.waiting, done.results) == (3, 0) and str(first) not in set(
        reported(lab.folder / "calls")["path"]
    )
    for path in (first, folder / "results.csv"):
        path.write_bytes(whole[path])
    assert (done := once(lab, folder)).waiting == 1 and done.results > 0
    once(lab, folder, patience_s=0)
    assert "holds 250 of" in reported(lab.folder / "calls").set_index("path").loc[str(second), "reason"]
    second.write_bytes(whole[second])
    once(lab, folder)
    assert all(row in in_order(reported(lab.folder / "calls")) for row in expected)


def test_a_late_replicate_joins_the_combined_call_and_names_stay_text(hospital, lab, tmp_path):
    spectra = hospital.spectra("date=2023-01 and fault!=empty,weak,saturated")
    for spot in ("A1", "A2", "A3"):
        write_sample(tmp_path / "in" / "=run", "=1+1", 0, spot, values=next(spectra).intensity)
        once(lab, tmp_path / "in")
    calls = reported(lab.folder / "calls")
    assert calls["spot"].tolist() == ["A1", "A2", "A3", "combined"]
    assert set(calls["sample"]) == {"'=1+1"} and "Combines 3" in calls["note"].iloc[-1]


def test_an_erased_patient_leaves_the_runs_files(hospital, lab, tmp_path):
    once(lab, hospital.write(tmp_path / "in", "date=2023-01"), output=tmp_path / "out")
    isolate, before = hospital.isolates.query("date >= '2023'").iloc[0], reported(tmp_path / "out")
    maldiscope.forget(maldiscope.backup(lab, tmp_path / "copy"), patient=isolate["patient"])
    assert reported(tmp_path / "out").equals(before)
    maldiscope.forget(lab, patient=isolate["patient"])
    left = set(reported(tmp_path / "out")["sample"])
    assert isolate["sample"] in set(before["sample"]) - left and len(left) > 50
    shutil.rmtree(tmp_path / "out")
    maldiscope.forget(lab, patient=hospital.isolates.query("date < '2023-02'")["patient"].iloc[-1])
    assert not (tmp_path / "out").exists()


def test_a_table_that_cannot_be_read_is_told_and_the_rest_go_in(hospital, lab, tmp_path):
    folder, told = hospital.write(tmp_path / "in", "date=2023-01-02"), []
    write(folder / "odd.csv", "sample,date,species,CIP\nX1,03/04/2023,eco,R")
    assert once(lab, folder, tell=told.append).results > 0
    assert any("odd.csv" in line and "--date-order" in line for line in told)


@linux_only
def test_fifty_kills_lose_nothing_and_report_nothing_twice(hospital, lab, tmp_path):
    runs, folder = (
        hospital.write(tmp_path / "all", "date=2023-01..2023-05") / "spectra" / "A",
        tmp_path / "in",
    )
    folder.mkdir()
    subprocess.run(
        [sys.executable, Path(__file__).with_name("killing.py"), lab.folder, runs, folder],
        check=True,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
    )
    meanwhile = reported(lab.folder / "calls").query("spot != 'combined'")
    once(lab, folder)
    calls = reported(lab.folder / "calls")
    assert in_order(calls) == predicted(lab, folder) and calls["id"].is_unique
    assert len(meanwhile) and len(meanwhile.merge(calls[["id", "path"]])) == len(meanwhile)
    assert not any("has not finished" in note for note in lab.status().notes)


@linux_only
def test_a_full_disk_and_a_share_that_goes_away_only_delay_the_calls(hospital, lab, tmp_path):
    import resource

    def arrive(day):
        for run in (hospital.write(tmp_path / day, f"date={day}") / "spectra" / "A").iterdir():
            run.rename(share / run.name)

    def is_up_to_date():
        return in_order(reported(lab.folder / "calls")) == predicted(lab, share)

    (share := tmp_path / "share").mkdir()
    arrive("2023-01-03")
    with running(lab, share) as (process, log):
        wait_until(is_up_to_date)
        unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(
            process.pid, resource.RLIMIT_FSIZE, (40_000, unlimited[1])
        )  # no file can grow past this
        arrive("2023-01-04")
        wait_until(lambda: "will keep trying" in "".join(log))
        assert not is_up_to_date()
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
        wait_until(is_up_to_date)

        share = share.rename(tmp_path / "away")
        wait_until(lambda: "There is no folder" in "".join(log))
        (tmp_path / "share").mkdir()  # an unmounted share is an empty folder
        time.sleep(0.5)
        arrive("2023-01-05")
        share = share.replace(tmp_path / "share")
        wait_until(is_up_to_date)


def test_an_idle_poll_lists_no_folder_and_still_notices_an_old_one(tmp_path, monkeypatch):
    for number in range(3_000):
        (tmp_path / "in" / f"run {number // 30}" / str(number)).mkdir(parents=True)
    lookout = watched.Lookout(maldiscope.Lab.open(tmp_path / "lab", create=True).store, tmp_path / "in", 0)
    while lookout.poll()[1]:
        pass
    counts = {"stat": 0, "scandir": 0}

    def counting(name, function):
        def counted(path, **options):
            counts[name] += 1
            return function(path, **options)

        return counted

    for name in counts:
        monkeypatch.setattr(os, name, counting(name, getattr(os, name)))
    assert lookout.poll() == ([], 0) and counts["scandir"] == 0 and counts["stat"] < 1_000
    late = write(tmp_path / "in" / "run 50" / "1500" / "late.txt", "1 2")
    assert str(late) in {each.path for _ in range(20) for each in lookout.poll()[0]}
