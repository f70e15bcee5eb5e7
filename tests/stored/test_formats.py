"""What each release stored opens whole, with the same predictions."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import maldiscope
from maldiscope.files import ARCHIVE_VERSION
from maldiscope.lab import store
from maldiscope.workflows.bench import day_of_calls

HERE = Path(__file__).parent
MAKE = runpy.run_path(str(HERE / "make.py"))


@pytest.fixture(params=sorted(HERE.glob("format-*.zip")), ids=lambda path: path.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path, np.load(tmp_path / "expected.npz")


def test_this_versions_format_has_its_file():
    assert (HERE / f"format-{max(len(store.MIGRATIONS), ARCHIVE_VERSION)}.zip").exists()


def test_the_lab_and_every_learners_model_predict_as_they_did(stored):
    folder, expected = stored
    found = MAKE["outputs"](folder)
    assert len(found) == 19 and {"R", "S"} < set(found["lab calls"][:, 2])
    for name, values in found.items():
        if values.dtype.kind == "f":
            assert_allclose(values, expected[name], atol=2e-4, err_msg=name)
        else:
            assert_array_equal(values, expected[name], name)
    assert day_of_calls(maldiscope.Lab.open(folder / "lab")).day == "2023-01-04"


def test_every_generator_makes_what_it_did(stored):
    pytest.importorskip("torch")
    folder, expected = stored
    found = MAKE["samples"](folder)
    assert len(found) == 3
    for name, mean in found.items():
        assert_allclose(mean, expected[name], rtol=0.05, err_msg=name)


def test_a_later_format_is_reached_by_its_script_or_not_at_all(stored, tmp_path, monkeypatch):
    lab, script = stored[0] / "lab", tmp_path / "next.sql"
    before, version = maldiscope.Lab.open(lab).status().spectra, len(store.MIGRATIONS)
    monkeypatch.setattr(store, "MIGRATIONS", (*store.MIGRATIONS, script))
    script.write_text("ALTER TABLE spectra ADD COLUMN extra;\nnot SQL")
    with pytest.raises(Exception, match="syntax"):
        maldiscope.Lab.open(lab)
    script.write_text(
        "ALTER TABLE spectra ADD COLUMN extra;\n"
    )  # this fails if the first try left its column
    with maldiscope.Lab.open(lab).store.reading() as db:
        assert db.execute("SELECT count(*) FROM spectra WHERE extra IS NULL").fetchone()[0] == before
        assert db.execute("PRAGMA user_version").fetchone()[0] == version + 1
