"""From instrument folders and a results table to calls."""

import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from builders import write, write_sample

import maldiscope
from maldiscope import Lab, Model
from maldiscope.errors import StoreError
from maldiscope.files import Archive
from maldiscope.learning.metrics import auroc
from maldiscope.learning.species import SpeciesClassifier
from maldiscope.resistance.calls import Thresholds
from maldiscope.resistance.predicting import Row, Spot, as_table
from maldiscope.simulation import CalibrationShift, Hospital

SETTINGS = {"seed": 5, "months": 13, "isolates_per_month": 65, "species": ("sau", "eco"), "sites": ("A",)}
HOSPITAL = Hospital(**SETTINGS)
COLUMNS = "sample,spot,path,species,drug,probability,call,predictive_value,reason,model,note"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("main job é")
    history = HOSPITAL.write(root / "history", "date<2023")
    HOSPITAL.write(root / "new", "date=2023-01")
    maldiscope.ingest(root / "lab", history / "spectra", results=history / "results.csv")
    maldiscope.train(root / "lab", species="S. aureus", report=root / "model.html", output=root / "sau.model")
    maldiscope.train(root / "lab", drug="CIP")
    return root


@pytest.fixture(scope="module")
def model(folder):
    return Model.load(folder / "sau.model")


def test_a_mixed_plate_gets_each_species_models_and_every_spot_a_row(cli, folder):
    cli("predict", folder / "lab", folder / "new" / "spectra", "-o", folder / "calls.csv")
    calls = pd.read_csv(folder / "calls.csv")
    truth = HOSPITAL.spots.query("date >= '2023'")
    spots = calls[calls["spot"] != "combined"].merge(
        truth.drop_duplicates("sample")[["sample", "species", "results"]], on="sample"
    )
    scored = spots.dropna(subset="probability")
    assert ",".join(calls) == COLUMNS
    assert (len(spots), len(scored)) == (len(truth), (truth["fault"] == "").sum())
    assert (scored["species_x"] == scored["species_y"]).all()
    assert auroc([row.results[row.drug] for row in scored.itertuples()], scored["probability"]) > 0.65
    assert set(calls["call"]) == {"R", "S", "no-call"}
    assert (calls["reason"].notna() == (calls["call"] == "no-call")).all()
    assert (calls["predictive_value"].notna() == (calls["call"] != "no-call")).all()
    assert calls["note"].str.contains("research use").all() and scored["note"].str.contains("Simulated").all()
    assert (calls["spot"] == "combined").sum() == (scored.groupby("sample").size() > 1).sum() > 0


def test_the_headline_is_forward_in_time_and_the_report_is_self_contained(folder, model):
    assert model.auroc == model.forward.auroc != model.grouped.auroc
    assert model.forward.weights.sum() < 0.5 * model.training.isolates
    page = (folder / "model.html").read_text("utf-8")
    assert all(
        text in page for text in ("Simulated data", "R calls that are right", f"{model.auroc.value:.2f}")
    )
    assert "<script src" not in page and "<link" not in page.partition("<footer>")[0]


def test_one_spots_result_does_not_depend_on_its_batch(folder):
    together = maldiscope.predict(folder / "lab", folder / "new" / "spectra").query("spot != 'combined'")
    for _, row in together.iloc[::25].iterrows():
        alone = maldiscope.predict(folder / "lab", row["path"], jobs=1).iloc[0]
        assert alone.drop("note").equals(row.drop("note"))


def test_a_calibration_shift_hardly_moves_the_probabilities(model):
    hospitals = (HOSPITAL, Hospital(**SETTINGS, events=(CalibrationShift("2023"),)))
    before, after = (
        model.predict(each.spectra("date=2023 and species=sau"))["probability"] for each in hospitals
    )
    assert abs((before - after).mean()) < 0.01 and before.corr(after) > 0.97


def test_a_model_takes_a_cohort_or_a_path_and_refuses_other_features(folder, model):
    cohort = Lab.open(folder / "lab").cohort("sau", "OXA", where="date=2022-12")
    calls = model.predict(cohort).query("spot != 'combined'")
    assert calls["probability"].iloc[0] == model.predict(calls["path"].iloc[0])["probability"][0]
    assert model.predict(cohort.X)["call"].tolist() == calls["call"].tolist()
    for wrong in (cohort.X[:, :3_000], replace(cohort, recipe="driams")):
        for method in (model.predict, model.explain):
            with pytest.raises(maldiscope.MaldiscopeError, match="The model needs"):
                method(wrong)
    for asked in ({"drug": "CIP"}, {"recipe": "driams"}, {"species": "eco"}):
        with pytest.raises(maldiscope.MaldiscopeError):
            maldiscope.train(cohort, **asked)


def test_calls_carry_the_labs_number(folder, tmp_path):
    lab, run = (
        maldiscope.backup(folder / "lab", tmp_path / "lab"),
        min((folder / "new" / "spectra" / "A").iterdir()),
    )
    maldiscope.amend(lab, id_pattern=r"(\d+)$")
    assert maldiscope.predict(lab, run)["sample"].str.fullmatch(r"\d{6}").all()


def test_no_calls_name_their_reason(model):
    sau = next(HOSPITAL.spectra("date=2023 and species=sau"))
    cases = {
        "unlike any Staphylococcus aureus": next(HOSPITAL.spectra("species=eco")),
        "another species": replace(sau, species="Escherichia coli"),
        "failed quality": replace(sau, intensity=sau.intensity % 3),
        "the model was trained on": replace(sau, mz=sau.mz[:15000], intensity=sau.intensity[:15000]),
    }
    for cause, spectrum in cases.items():
        (row,) = model.predict(spectrum).itertuples()
        assert (row.call, cause in row.reason, np.isnan(row.probability)) == ("no-call", True, True)


@pytest.mark.parametrize(
    ("odds", "call", "cause"),
    [
        ([-3, -2], "S", ""),
        ([-5, 2], "no-call", "contradict"),
        ([-5, 0], "no-call", "latest"),
        ([0, 1.5], "no-call", "uncertain"),
    ],
)
def test_replicates_give_one_call_that_the_latest_spot_backs(model, odds, call, cause):
    model = replace(model, thresholds=Thresholds(-1, 1))
    rows = [
        Row(Spot("s", f"A{i}", "run", f"p{i}"), model, x, model.thresholds.call(np.array(x)).item())
        for i, x in enumerate(odds)
    ]
    combined = as_table(rows).iloc[-1]
    assert (combined["spot"], combined["call"], cause in combined["reason"]) == ("combined", call, True)


def test_a_report_names_species_and_an_unknown_one_gets_no_call(cli, folder, tmp_path):
    other = next(Hospital(species=("pae",), months=1, bad_spots=0).spectra())
    write_sample(tmp_path / "run", "=1+1", 0, "A1", values=other.intensity)
    (row,) = maldiscope.predict(folder / "lab", tmp_path / "run").itertuples()
    assert (row.species, row.call) == ("unknown", "no-call")
    report = write(tmp_path / "ids.csv", "A1;;+++;Pseudomonas aeruginosa;287;u;2.3")
    cli("predict", folder / "lab", tmp_path / "run", "--identifications", report, "-o", tmp_path / "c.csv")
    row = pd.read_csv(tmp_path / "c.csv").iloc[0]
    assert (row["sample"], row["reason"]) == ("'=1+1", "the lab has no model for Pseudomonas aeruginosa")


def test_an_old_model_says_so(model):
    later = Hospital(**SETTINGS | {"months": 20})
    notes = [
        model.predict(next(later.spectra(f"date={month} and species=sau")))["note"][0]
        for month in ("2023-05", "2023-08")
    ]
    assert ["older than six months" in note for note in notes] == [False, True]


def test_look_alike_species_are_told_apart_or_left_unknown():
    cohort = Hospital(seed=2, months=8, sites=("A",), species=("kpn", "K. variicola", "eco")).cohort()
    train, test = cohort.where("date<2022-07"), cohort.where("date>=2022-07")
    named = np.array(SpeciesClassifier.fit(train).predict(test.X))
    assert (named == test.facts["species"]).mean() > 0.9
    assert ((named != test.facts["species"]) & (named != "unknown")).mean() < 0.01


def test_results_unrelated_to_the_spectra_give_chance_and_no_calls():
    settings = {"species": ("sau",), "sites": ("A",), "returning": 0, "replicated": 1, "replicates": 4}
    cohort = Hospital(seed=1, isolates_per_month=20, unrelated_results=True, **settings).cohort("sau", "OXA")
    # Only the patient ties the four measurements of a strain together.
    cohort = replace(cohort, facts=cohort.facts[["patient", "date", "resistant", "simulated"]])
    model = maldiscope.train(cohort)
    assert abs(model.auroc.value - 0.5) < 0.09 and abs(model.grouped.auroc.value - 0.5) < 0.09
    assert "too weak" in model.withheld and model.thresholds == Thresholds()
    leaky = maldiscope.train(replace(cohort, facts=cohort.facts.drop(columns=["patient", "date"])))
    assert leaky.auroc.value > 0.75 and "possibly inflated" in leaky.training.caveats[1]


def test_the_same_seed_gives_the_same_file_on_any_number_of_cores(folder, tmp_path):
    cohort = Lab.open(folder / "lab").cohort("sau", "OXA", where="date<2022-05", recipe="driams")
    for jobs in (1, 2):
        maldiscope.train(cohort, seed=3, jobs=jobs, output=tmp_path / str(jobs))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_a_models_file_holds_no_pickle_and_a_bad_one_is_refused(folder, tmp_path):
    with zipfile.ZipFile(folder / "sau.model") as archive:
        for name in set(archive.namelist()) - {"manifest.json"}:
            assert all(
                array.dtype != object for array in np.load(archive.open(name), allow_pickle=False).values()
            )
    stored = Archive.read(folder / "sau.model", "resistance")
    replace(stored, manifest=stored.manifest | {"format_version": 99}).write(tmp_path / "newer")
    (tmp_path / "damaged").write_bytes((folder / "sau.model").read_bytes()[:-99])
    for name, cause in (("newer", "newer maldiscope"), ("damaged", "is damaged")):
        with pytest.raises(StoreError, match=cause):
            Model.load(tmp_path / name)


def test_predict_imports_no_learners_library(folder):
    code = (
        "import sys, maldiscope; maldiscope.predict(*sys.argv[1:]); "
        "print({'sklearn', 'lightgbm', 'torch'} & set(sys.modules))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", code, folder / "lab", folder / "new"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert ran.stdout.strip() == "set()"


def test_the_planted_peaks_lead_the_explanation(cli, folder, model, tmp_path):
    species = HOSPITAL.biology["Staphylococcus aureus"]
    for source in (folder / "lab", folder / "sau.model"):
        regions = cli("explain", source, "--species", "sau", "--json", "--report", tmp_path / "e.html").json[
            "regions"
        ]
        assert np.abs(species.marker_mz["oxacillin"] - regions[0]["mz"]).min() < 8
        assert regions[0]["effect"] == "higher in R"
    spot = (
        maldiscope.predict(folder / "sau.model", folder / "new" / "spectra")
        .nlargest(1, "probability")
        .iloc[0]
    )
    (call,) = maldiscope.explain(folder / "lab", spot["path"], report=tmp_path / "call.html")
    assert (call.call, round(call.probability, 4)) == (spot["call"], spot["probability"])
    assert call.regions["contribution"].sum() > 0


def test_qc_of_a_lab_lists_bad_spots_and_escapes_names(cli, folder, tmp_path):
    truth = HOSPITAL.spots.query("date < '2023'")["fault"].value_counts()
    counts = cli("qc", folder / "lab", "--json").json["counts"]
    assert counts == {"pass": truth[""], "fail": truth["weak"] + truth["saturated"], "empty": truth["empty"]}
    (write_sample(tmp_path / "run", "uid", 0).parents[2] / "info").write_text(
        '{"AnalyteId": "</script><img src=x>"}'
    )
    cli("qc", tmp_path / "run", "--report", tmp_path / "qc.html", "-o", tmp_path / "qc.csv")
    assert "<img src=x>" not in (tmp_path / "qc.html").read_text("utf-8")
    assert pd.read_csv(tmp_path / "qc.csv")["verdict"].tolist() == ["pass"]


def test_a_backup_predicts_as_its_lab_does(folder, tmp_path):
    run = next((folder / "new" / "spectra" / "A").iterdir())
    copy = maldiscope.backup(folder / "lab", tmp_path / "copy")
    assert maldiscope.predict(copy, run).equals(maldiscope.predict(folder / "lab", run))


def test_real_spectra_of_other_species_get_no_call(data, folder):
    for source in (folder / "lab", folder / "sau.model"):
        calls = maldiscope.predict(source, [data / "four-species", data / "biotyper-run", data / "marisma"])
        assert (len(calls), set(calls["call"]), calls["probability"].count()) == (111, {"no-call"}, 0)


def test_29_real_isolates_give_probabilities_and_say_that_they_are_too_few(cli, data, tmp_path):
    spectra, lab = shutil.copytree(data / "text-exports", tmp_path / "spectra"), tmp_path / "lab"
    done = cli(
        "ingest",
        lab,
        spectra,
        "--results",
        spectra / "metadata.csv",
        "--species",
        "kpn",
        "--drug",
        "CRO",
        "--json",
    ).json
    assert (done["added"], done["results_added"], done["rejected"]) == (29, 29, [])
    assert "29 isolates are too few to make calls" in cli("train", lab, "--report", tmp_path / "m.html").out
    assert (
        "29 isolates are too few to make calls" in cli("predict", lab, spectra, "-o", tmp_path / "c.csv").out
    )
    calls = pd.read_csv(tmp_path / "c.csv")
    assert (len(calls), set(calls["call"])) == (29, {"no-call"}) and calls["probability"].count() >= 27
