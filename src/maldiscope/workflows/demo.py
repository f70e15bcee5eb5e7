"""The whole workflow on a simulated hospital."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from maldiscope.compute import Progress, silent
from maldiscope.errors import InputError
from maldiscope.files import PathLike, write_text
from maldiscope.simulation import Hospital
from maldiscope.workflows.ingest import ingest
from maldiscope.workflows.predict import predict
from maldiscope.workflows.qc import qc
from maldiscope.workflows.train import Trained, train

_MARK = "SIMULATED.txt"
_ABOUT = """Everything in this folder is simulated. It shows that maldiscope works, never clinical accuracy.

history/    three years of Bruker runs from two sites, and their results table
new/        the following week's runs, with the results that the calls can be checked against
lab/        the lab made from history/, with its models
model.html  how well the models do
calls.csv   the calls for new/
qc.html     the quality of new/
"""


@dataclass(frozen=True)
class Demo:
    """What the demo made."""

    trained: list[Trained]
    calls: pd.DataFrame
    report: Path


def demo(
    folder: PathLike,
    *,
    isolates_per_month: float = 20,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
    announce: Callable[[str], object] = lambda text: None,
) -> Demo:
    """Simulate a hospital's Bruker folders and results in `folder`, then ingest, train and predict."""
    root, about = (
        Path(folder),
        f"{_ABOUT}\nSeed {seed}, {isolates_per_month:g} isolates a month of each species at each site.\n",
    )
    is_own = (root / _MARK).is_file() and (root / _MARK).read_text("utf-8") == about
    if root.exists() and not is_own and (root.is_file() or any(root.iterdir())):
        raise InputError(f"{root} is not empty. Name a new folder for the demo.")
    write_text(root / _MARK, about)
    hospital = Hospital(seed=seed, months=37, isolates_per_month=isolates_per_month)
    history = hospital.write(root / "history", "date<2025", progress)
    new = hospital.write(root / "new", "date=2025-01-01..2025-01-10", progress) / "spectra"
    announce(f"Simulated {len(hospital.spots):,} spots of {len(hospital.species)} species at two sites.")
    for site in hospital.sites:
        announce(
            f"$ maldiscope ingest {root / 'lab'} {history / 'spectra' / site} "
            f"--site {site} --results {history / 'results.csv'}"
        )
        done = ingest(
            root / "lab",
            history / "spectra" / site,
            site=site,
            results=history / "results.csv",
            jobs=jobs,
            progress=progress,
        )
        announce(f"{done} {len(done.rejected) + len(done.flagged):,} bad spots were set aside.")
    announce(f"$ maldiscope train {root / 'lab'} --report {root / 'model.html'}")
    trained = train(root / "lab", report=root / "model.html", seed=seed, jobs=jobs, progress=progress)
    announce(f"$ maldiscope predict {root / 'lab'} {new} -o {root / 'calls.csv'}")
    calls = predict(root / "lab", new, output=root / "calls.csv", jobs=jobs, progress=progress)
    announce(f"$ maldiscope qc {new} --report {root / 'qc.html'}")
    qc(new, report=root / "qc.html", jobs=jobs)
    return Demo(trained, calls, root / "model.html")
