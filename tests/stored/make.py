"""Write this version's stored formats to format-N.zip: a simulated lab, a model of each kind, and what they give.

Run it once for each new format. A released file is never made again.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import maldiscope
from maldiscope.files import ARCHIVE_VERSION
from maldiscope.lab.store import MIGRATIONS
from maldiscope.learning.species import SpeciesClassifier
from maldiscope.resistance.learners import LEARNERS
from maldiscope.spectra.recipes import CORRECTED
from maldiscope.spectra.steps import SumBins

# Few cells keep the networks' files small.
NARROW = maldiscope.Recipe("narrow", (*CORRECTED, SumBins(4_000, 7_000, 96)))
HOSPITAL = maldiscope.Hospital(seed=5, months=13, isolates_per_month=50, species=("sau",), sites=("A",))


def outputs(folder):
    """Everything that the stored files give, by name."""
    lab = maldiscope.Lab.open(folder / "lab")
    spectra, cohort = list(lab.spectra()), lab.cohort("sau", "OXA")
    found = {
        "intensities": [each.intensity.sum() for each in spectra],
        "masses": [each.mz[::5_000] for each in spectra],
        "labels": cohort.y,
        "patients": cohort.groups(),
        "log": lab.audit_log()["action"].to_numpy(str),
    }
    for path in [folder / "lab", *sorted(folder.glob("*.model"))]:
        calls = maldiscope.predict(path, spectra)
        found[f"{path.name} probabilities"] = calls["probability"]
        found[f"{path.name} calls"] = calls[["sample", "species", "call", "model"]].to_numpy(str)
    return {name: np.asarray(values) for name, values in found.items()}


def samples(folder):
    """What each stored generator makes: its mean, since random numbers may differ between libraries' versions."""
    paths = sorted(folder.glob("*.generator"))
    return {path.name: maldiscope.Generator.load(path).sample(n=256, jobs=1).mean(axis=0) for path in paths}


def make(folder):
    history = HOSPITAL.write(Path("history"), "date=2022-12-19..2022-12-30")
    maldiscope.ingest("lab", history / "spectra", results=history / "results.csv", site="A")
    cohort, lab = HOSPITAL.cohort("sau", "OXA", where="date<2023"), maldiscope.Lab.open("lab")
    model = maldiscope.train(cohort)
    lab.registry.add(None, None, SpeciesClassifier.fit(cohort).save)
    lab.registry.add(model.species, model.drug, model.save)
    maldiscope.watch(lab, HOSPITAL.write("incoming", "date=2023-01-02..2023-01-04"), once=True, settle_s=0)
    maldiscope.amend(lab, merge_drugs={"ceftriaxone": ["cefotaxime"]}, drop_features=True)
    narrow = HOSPITAL.cohort("sau", "OXA", recipe=NARROW, where="date<2022-05")
    for learner in list(LEARNERS)[1:]:
        maldiscope.train(narrow, learner=learner, output=f"{learner}.model")
    for kind in (maldiscope.VAE, maldiscope.GAN, maldiscope.Diffusion):
        kind.fit(narrow, by="species", epochs=5).save(f"{kind.model}.generator")
    np.savez_compressed("expected.npz", **outputs(folder), **samples(folder))
    with lab.store.connect() as db:
        db.execute("DELETE FROM features")
        db.execute("VACUUM")
    for name in ("history", "incoming"):
        shutil.rmtree(name)


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(f"format-{max(len(MIGRATIONS), ARCHIVE_VERSION)}")
    if target.with_suffix(".zip").exists():
        sys.exit(f"{target}.zip is there already.")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make(Path(scratch))
        shutil.make_archive(str(target), "zip")
