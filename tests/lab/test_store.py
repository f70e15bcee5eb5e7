import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
from builders import good_spectra, text_lines, write, write_sample
from hypothesis import given
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from maldiscope import Lab, ingest, read
from maldiscope.errors import StoreError
from maldiscope.lab.packing import pack, unpack
from maldiscope.simulation import Hospital
from maldiscope.spectra import RECIPES


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    return Hospital(seed=3, months=5, isolates_per_month=20).write(tmp_path_factory.mktemp("hospital"))


@pytest.fixture
def small(tmp_path):
    for number, sample in enumerate(["LAB-1001", "LAB-1002"]):
        write_sample(tmp_path / "run", sample, number)
    text = """
        sample,patient,case,Last name,date,species,CIP
        LAB-1001,PATIENT-77,CASE-88,Surname,2024-03-05,eco,R
        LAB-1002,PATIENT-78,CASE-89,Surname,2024-03-05,eco,S"""
    ingest(tmp_path / "lab", tmp_path / "run", results=write(tmp_path / "t.csv", text))
    return Lab.open(tmp_path / "lab")


def all_bytes(lab):
    return b"".join(path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())


def content(folder):
    """Every row of a lab, apart from the clock, the kept status and what depends on its key."""
    with closing(sqlite3.connect(folder / "lab.sqlite")) as db:
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables = {name: pd.read_sql(f"SELECT * FROM {name}", db) for name in names if name != "snapshots"}
    return {
        n: t.drop(columns=["at", "patient", "case_id"], errors="ignore").to_csv() for n, t in tables.items()
    }


@given(arrays(np.int32, 9) | arrays(np.float32, 9) | arrays(np.float64, 9))
def test_packing_loses_nothing(values):
    assert unpack(pack(values)).tobytes() == values.tobytes()


def test_ingest_again_adds_nothing_and_spectra_come_back_whole(cli, hospital, tmp_path):
    command = ("ingest", tmp_path / "lab", hospital, "--results", hospital / "results.csv", "--json")
    first, before = cli(*command).json, content(tmp_path / "lab")
    again = cli(*command).json
    assert (again["added"], again["known"], again["results_added"]) == (0, first["added"], 0)
    assert content(tmp_path / "lab") == before
    assert {r["kind"] for r in first["rejected"]} == {"empty"}
    state = cli("status", tmp_path / "lab", "--json").json
    assert state["spectra"] == state["matched"] == first["added"]
    stored = next(Lab.open(tmp_path / "lab").spectra())
    (original,) = read(stored.path)
    assert (stored.acquisition, stored.calibration) == (original.acquisition, original.calibration)
    assert_array_equal(stored.intensity, original.intensity)


def test_kill_then_the_same_command_gives_the_same_lab(hospital, tmp_path):
    def command(lab):
        return [
            sys.executable,
            "-m",
            "maldiscope",
            "ingest",
            lab,
            hospital / "spectra",
            "--results",
            hospital / "results.csv",
        ]

    def stored():
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"file:{tmp_path}/broken/lab.sqlite?mode=ro", uri=True)) as db,
        ):
            return db.execute("SELECT count(*) FROM spectra").fetchone()[0]

    running = subprocess.Popen(command(tmp_path / "broken"), stdout=subprocess.DEVNULL)
    while not stored() and running.poll() is None:
        time.sleep(0.002)
    running.kill()
    running.wait()
    assert "has not finished" in " ".join(Lab.open(tmp_path / "broken").status().notes)
    subprocess.run(command(tmp_path / "broken"), check=True, capture_output=True)
    ingest(tmp_path / "whole", hospital / "spectra", results=hospital / "results.csv")
    assert content(tmp_path / "broken") == content(tmp_path / "whole")


def test_folds_do_not_depend_on_the_key_and_cached_features_equal_fresh_ones(hospital, tmp_path):
    for name in "ab":
        ingest(tmp_path / name, hospital / "spectra", results=hospital / "results.csv")
    a, b, cached = (Lab.open(tmp_path / name).cohort("sau", "OXA") for name in "aba")
    assert set(a.facts["patient"]).isdisjoint(b.facts["patient"])
    assert_array_equal(a.groups(), b.groups())
    assert_array_equal(cached.X, b.X)
    truth = Hospital(seed=3, months=5, isolates_per_month=20).cohort("sau", "OXA")
    assert sorted(zip(a.facts["sample"], a.y, a.X.sum(axis=1), strict=True)) == sorted(
        zip(truth.facts["sample"], truth.y, truth.X.sum(axis=1), strict=True)
    )


def test_a_known_spectrum_gains_missing_facts_and_reports_conflicts(tmp_path):
    spot = write_sample(tmp_path / "run", "0057c751-55bf-418d-a13d-dd54c1265918", 0)
    ingest(tmp_path / "lab", spot)
    (spot.parents[2] / "info").write_text(json.dumps({"AnalyteId": "289"}))
    assert not ingest(tmp_path / "lab", spot, site="A").conflicts
    assert "site 'A', not 'B'" in ingest(tmp_path / "lab", spot, site="B").conflicts[0].reason
    assert (
        "lab number '289', not '290'"
        in ingest(tmp_path / "lab", write_sample(tmp_path / "r2", "290", 0)).conflicts[0].reason
    )
    assert Lab.open(tmp_path / "lab").facts()[["sample", "site"]].to_numpy().tolist() == [["289", "A"]]


def test_no_id_or_name_of_a_patient_is_stored(small):
    stored = all_bytes(small)
    assert b"LAB-1001" in stored
    assert not any(word in stored for word in (b"PATIENT-77", b"CASE-88", b"Surname"))


def test_forget_erases_a_patient_down_to_the_bytes_and_for_good(cli, small, tmp_path):
    cli("amend", small.folder, "--sample", "LAB-1001", "--drug", "CIP", "--result", "S")
    small.cohort()
    assert cli("forget", small.folder, "--patient", "PATIENT-77", "--json").json == {
        "spectra": 1,
        "results": 2,
    }
    assert b"LAB-1001" not in all_bytes(small)
    ingest(small, tmp_path / "run", results=tmp_path / "t.csv")
    assert b"LAB-1001" not in all_bytes(small)
    assert small.cohort("eco", "CIP").facts["sample"].tolist() == ["LAB-1002"]
    assert "forget patient" in cli("log", small.folder).out


def test_forgetting_an_import_brings_back_what_it_replaced(cli, small, tmp_path):
    wrong = write(tmp_path / "wrong.csv", (tmp_path / "t.csv").read_text().replace("eco,R", "eco,S"))
    (number,) = ingest(small, results=wrong).imports
    assert not small.cohort("eco", "CIP").y.any()
    cli("forget", small.folder, "--import", number)
    assert small.cohort("eco", "CIP").y.tolist() == [True, False]


def test_exclude_and_undo(cli, small):
    cli("exclude", small.folder, "--sample", "LAB-1001", "--reason", "mixed")
    assert (len(small.cohort()), small.cohort().notes) == (1, ("1 spectra are left out: excluded.",))
    cli("exclude", small.folder, "--where", "date=2024", "--undo")
    assert len(small.cohort()) == 2
    cli("exclude", small.folder, status=2)


def test_backup_of_a_lab_in_use(cli, small, tmp_path):
    with small.store.reading() as db:
        db.execute("SELECT * FROM spectra").fetchone()
        cli("backup", small.folder, tmp_path / "copy")
    ingest(tmp_path / "copy", results=tmp_path / "t.csv")
    assert Lab.open(tmp_path / "copy").status().pairs == small.status().pairs
    cli("backup", small.folder, tmp_path / "copy", status=2)


def test_a_newer_damaged_or_keyless_lab_is_refused(small, tmp_path):
    for name in ("newer", "damaged"):
        shutil.copytree(small.folder, tmp_path / name)
    with closing(sqlite3.connect(tmp_path / "newer" / "lab.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    (tmp_path / "damaged" / "lab.sqlite").write_bytes(b"not a database" * 100)
    for name in ("newer", "damaged"):
        with pytest.raises(StoreError, match=f"{name} maldiscope|is {name}"):
            Lab.open(tmp_path / name)
    (small.folder / "patient.key").unlink()
    with pytest.raises(StoreError, match="Restore it"):
        ingest(small.folder, results=tmp_path / "t.csv")


def test_an_ambiguous_table_or_nothing_usable_exits_with_2(cli, tmp_path):
    table = write(tmp_path / "t.csv", "sample,date,CIP\n1,01/02/2024,R")
    assert (
        "--date-order"
        in cli(
            "ingest", tmp_path / "lab", write_sample(tmp_path / "run", "1", 0), "--results", table, status=2
        ).err
    )
    assert not (tmp_path / "lab").exists()
    assert "empty file" in cli("ingest", tmp_path / "lab", write(tmp_path / "s.txt", []), status=2).err


@pytest.mark.parametrize(("suffix", "load"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_export(cli, small, tmp_path, suffix, load):
    cli("amend", small.folder, "--sample", "LAB-1002", "--set-species", "eco")
    cli("export", small.folder, "-o", tmp_path / f"x.{suffix}", "--drug", "CIP")
    table = load(tmp_path / f"x.{suffix}")
    assert table[["sample", "result"]].to_numpy().tolist() == [["LAB-1001", "R"], ["LAB-1002", "S"]]
    assert_array_equal(table.iloc[:, -6000:].to_numpy("f4"), small.cohort(recipe="driams").X)


def test_driams_miniature(tmp_path):
    site = tmp_path / "DRIAMS" / "DRIAMS-A"
    write(site / "raw/2018/a_MALDI1.txt", ['"mass.myspec..1..." "intensity.myspec..1..."', *text_lines(0)])
    for number, code in enumerate(["a_MALDI1", "b_MALDI2", "c_MALDI1", "d_MALDI1"]):
        bins = RECIPES["driams"](good_spectra()[number])
        write(
            site / f"binned_6000/2018/{code}.txt",
            ["bin_index binned_intensity", *(f"{i} {v}" for i, v in enumerate(bins))],
        )
    clean = [
        "a_MALDI1,Escherichia coli,I,I",
        "b_MALDI2,Escherichia coli,S,-",
        'c_MALDI1,Escherichia coli,"R(1), S(1)",-',
        "d_MALDI1,MIX!Escherichia coli,R,R",
    ]
    write(site / "id/2018/2018_clean.csv", ["code,species,Ceftriaxone,Ceftriaxone.1", *clean])
    more = "patient_no,case_no,order_no,acquisition_date,acquisition_time,workstation"
    write(
        site / "id/2018/2018_strat.csv",
        [f"code,species,Ceftriaxone,Ceftriaxone.1,{more}", f"{clean[0]},p,c,o,2018-02-01,10:00:00,Urine"],
    )
    done = ingest(tmp_path / "lab", tmp_path / "DRIAMS")
    assert (done.added, done.rejected) == (4, [])
    cohort = Lab.open(tmp_path / "lab").cohort("E. coli", "CRO")
    assert (cohort.recipe.name, cohort.y.tolist(), cohort.meaning_of_i) == (
        "driams",
        [True, False],
        "resistant",
    )
    first = cohort.facts.iloc[0]
    assert (first.site, first.instrument, first.workstation, str(first.date.date())) == (
        "DRIAMS-A",
        "MALDI1",
        "Urine",
        "2018-02-01",
    )
    assert first.case and first.patient


def test_real_driams_and_marisma(data, tmp_path):
    site = tmp_path / "DRIAMS-B"
    for stage in ("raw", "preprocessed"):
        shutil.copytree(data / "driams" / stage, site / stage / "2018")
    rows = (data / "driams" / "B-2018_clean.csv").read_text().splitlines()[:6]
    for number, file in enumerate(sorted(site.rglob("*.txt")), 1):
        rows[number] = rows[number].replace(rows[number].split(";")[1], file.stem)
    write(site / "id/2018/2018_clean.csv", rows)
    ingest(tmp_path / "lab", [site, data / "marisma"])
    lab = Lab.open(tmp_path / "lab")
    assert (lab.status().spectra, lab.status().matched, len(lab.cohort(recipe="area"))) == (5, 3, 5)
    assert lab.facts("site=MARISMa and date=2018")["species"].tolist() == ["Escherichia coli"] * 2


def test_marisma_layout_names_species_and_site(tmp_path):
    write_sample(tmp_path / "MARISMa/2020/Eschericia/Coli", "00109d1f", 0)
    write_sample(tmp_path / "MARISMa/2020/Kosakonia/Cowanii", "0018d75a", 1)
    ingest(tmp_path / "lab", tmp_path / "MARISMa")
    facts = Lab.open(tmp_path / "lab").facts("site=MARISMa")
    assert facts["species"].tolist() == ["Escherichia coli", "Kosakonia cowanii"]


def test_real_biotyper_run_gives_lab_numbers_and_lists_the_empty_spot(cli, data, tmp_path):
    done = cli("ingest", tmp_path / "lab", data / "biotyper-run", "--json").json
    assert [(r["spot"], r["kind"]) for r in done["rejected"]] == [("D5", "empty")]
    assert sorted(Lab.open(tmp_path / "lab").facts()["sample"])[:2] == ["KPN289", "KPN290"]
    ingest(tmp_path / "lab", results=write(tmp_path / "t.csv", "sample,species,CIP\n289,kpn,R\nKPN290,kpn,S"))
    assert Lab.open(tmp_path / "lab").status().matched == 2
