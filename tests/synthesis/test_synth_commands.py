import os

import numpy as np
import pytest

from maldiscope.simulation import Hospital
from maldiscope.synthesis import Generator
from maldiscope.workflows.ingest import ingest
from maldiscope.workflows.synthesis import train_generator

SPECIES = ("Escherichia coli", "Staphylococcus aureus")


@pytest.fixture(scope="module")
def lab(deep, tmp_path_factory):
    folder = tmp_path_factory.mktemp("synth")
    Hospital(months=1, isolates_per_month=44, species=SPECIES, sites=("A",), returning=0).write(folder)
    ingest(folder / "lab", [folder / "spectra"], results=[folder / "results.csv"], jobs=1)
    return folder / "lab"


@pytest.fixture(scope="module")
def model(lab):
    train_generator(lab, lab.parent / "vae.model", epochs=3, jobs=1)
    return lab.parent / "vae.model"


def test_samples_are_marked_and_never_taken_for_measurements(cli, model, tmp_path):
    cli("synth", "sample", model, "--species", "E. coli", "-n", 7, "-o", tmp_path / "s.npz", "-j", 1)
    with np.load(tmp_path / "s.npz") as written:
        assert written["X"].shape == (7, 6_000) and (written["X"].max(axis=1) == 1).all()
        assert written["synthetic"] and written["recipe"] == "generation"
        assert set(written["species"]) == {"Escherichia coli"}
    assert "synthetic" in cli("ingest", tmp_path / "lab", tmp_path / "s.npz", status=2).err


def test_an_unknown_species_writes_nothing(cli, model, tmp_path):
    ran = cli("synth", "sample", model, "--species", "K. oxytoca", "-o", tmp_path / "s.csv", status=2)
    assert "It has: Escherichia coli, Staphylococcus aureus" in ran.err
    assert not list(tmp_path.iterdir())


def test_evaluate_finds_the_held_out_patients_by_itself(cli, lab, model, tmp_path):
    named = tmp_path / ("mine.model" if os.name == "nt" else "<i>mine.model")
    named.write_bytes(model.read_bytes())
    ran = cli("synth", "evaluate", lab, named, "-n", 20, "-j", 1, "--json", "--report", tmp_path / "r.html")
    rows = [row for row in ran.json["rows"] if row["class"] == SPECIES[0]]
    assert [row["source"] for row in rows] == ["real, training", "real, held out", named.stem]
    assert 0 < rows[1]["spectra"] < rows[0]["spectra"] / 2 and rows[2]["mmd2"] < 0.03
    assert ran.json["costs"][0]["epochs"] == 3
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "t-SNE" in page and "Simulated data" in page and "<i>mine" not in page


def test_augment_compares_with_class_weights(cli, lab, model, tmp_path):
    options = "--synthetic-only", "--repeats", 1, "-j", 1, "--json", "--report", tmp_path / "r.html"
    found = cli("synth", "augment", lab, model, *options).json
    assert [row["training"] for row in found["rows"]] == ["real", "real, class weights", "vae"]
    assert found["rows"][2]["detection_rates"] == dict.fromkeys(SPECIES, 100)
    assert "did not help" in (tmp_path / "r.html").read_text("utf-8")


def test_an_interrupted_run_resumes_and_other_recipes_do_not_mix(cli, lab, model, tmp_path):
    def interrupt(task, done, total):
        if task.startswith("Training") and done == 2:
            raise KeyboardInterrupt

    output = tmp_path / "other.model"
    settings = {"species": "E. coli", "drug": "ciprofloxacin", "recipe": "driams", "epochs": 2, "jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        train_generator(lab, output, "gan", progress=interrupt, **settings)
    words = [word for name, value in settings.items() for word in (f"--{name}", value)]
    command = "synth", "train", lab, "-o", output, "--model", "gan", *words
    assert "Add --resume" in cli(*command, status=2).err
    assert cli(*command, "--resume", "--json").json["epochs"] == 2
    assert list(tmp_path.iterdir()) == [output] and Generator.load(output).conditions.by == (
        "species",
        "result",
    )
    assert "other makes driams features" in cli("synth", "evaluate", lab, model, output, status=2).err


def test_a_diverged_run_leaves_no_file(cli, lab, tmp_path):
    options = "--species", "E. coli", "--learning-rate", 1e20, "-j", 1
    assert "diverged" in cli("synth", "train", lab, "-o", tmp_path / "m", *options, status=2).err
    assert not list(tmp_path.iterdir())
