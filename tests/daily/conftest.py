from dataclasses import replace

import pytest

import maldiscope
from maldiscope.simulation import Hospital, NewClone


@pytest.fixture(scope="session")
def hospital():
    """A steady year, and then seven months with a new clone."""
    steady = Hospital(seed=5, months=19, isolates_per_month=70, species=("sau",), sites=("A",))
    return replace(steady, events=(NewClone("2023-01-01", peak_mz=4_790),))


@pytest.fixture(scope="session")
def trained(hospital, tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    history = hospital.write(root / "history", "date<2023")
    maldiscope.ingest(root / "lab", history / "spectra", results=history / "results.csv")
    maldiscope.train(root / "lab")
    return root / "lab"


@pytest.fixture
def lab(trained, tmp_path):
    """A copy of the lab as it was after its first year, with a model."""
    return maldiscope.backup(trained, tmp_path / "the läb")


@pytest.fixture(scope="session")
def drifted(hospital, trained, tmp_path_factory):
    """The same lab after `watch` has taken in the months with the clone. Copy it before changing it."""
    root = tmp_path_factory.mktemp("drifted")
    lab = maldiscope.backup(trained, root / "lab")
    maldiscope.watch(lab, hospital.write(root / "incoming", "date>=2023"), once=True, settle_s=0)
    return lab
