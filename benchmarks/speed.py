"""Every speed goal as a ratio to its baseline, measured side by side. Run it on an idle machine.

MALDIquant: apt-get install r-cran-maldiquantforeign. MaldiAMRKit: pip install maldiamrkit, in an
environment of its own, whose Python is given with --amrkit. Where a baseline would run for hours, a
stated sample of it is timed and extrapolated.
"""

import os
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import screening
import study
import synthesis
import torch
from common import REAL, WORK, main, show
from lightgbm import LGBMClassifier
from timing import best, command, simulated, timed

import maldiscope
from maldiscope.simulation import Hospital
from maldiscope.spectra import RECIPES, process
from maldiscope.synthesis.generator import GENERATORS
from maldiscope.synthesis.networks import build
from maldiscope.synthesis.networks.diffusion import PAPER_STEPS
from maldiscope.synthesis.settings import Settings

HERE = Path(__file__).parent
ONE_THREAD = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
PAPER_EPOCHS = {"vae": 50, "gan": 48}  # after which the paper's own runs stopped: its Table 3


def row(work, beside, theirs, ours, goal=None):
    """One line of the table, from two times in seconds."""

    def shown(seconds):
        return f"{1e3 * seconds:.3g} ms" if seconds < 1 else f"{seconds:,.{1 if seconds < 100 else 0}f} s"

    ratio = theirs / ours
    verdict = "" if goal is None else f"{goal:,}x, {'met' if ratio >= goal else '**missed**'}"
    figures = (work, shown(ours), beside, shown(theirs), f"{ratio:,.{1 if ratio < 100 else 0}f}x", verdict)
    return dict(zip(("Work", "Ours", "Beside", "Theirs", "Ratio", "Goal"), figures, strict=True))


def hospital():
    return simulated("5000", seed=21, isolates_per_month=30, months=24)


def peer(*arguments):
    """Run a peer's script. Returns the seconds of its work on a spectrum, and those of its whole process."""
    whole, ran = timed(subprocess.run, arguments, capture_output=True, text=True, check=True, env=ONE_THREAD)
    count, seconds = ran.stdout.split()[-2:]
    return float(seconds) / int(count), whole


def maldiquant(folder):
    return peer("Rscript", HERE / "maldiquant.R", folder)


def binning(folder, jobs):
    """Seconds a spectrum from files to bins in memory, which is where the peers' scripts end too."""

    def work():
        return sum(isinstance(each, np.ndarray) for each in process(folder, RECIPES["driams"], jobs=jobs))

    return best(work, 7) / work()


def bins(options):
    runs = simulated(
        "500", seed=22, isolates_per_month=440, months=1, species=("eco",), sites=("A",), bad_spots=0
    )
    if not (WORK / "text").exists():
        maldiscope.convert(next((runs / "spectra" / "A").iterdir()), WORK / "text")
    for copy in range(
        5 if REAL.exists() and not (WORK / "real").exists() else 0
    ):  # so that no start-up counts
        shutil.copytree(REAL / "four-species", WORK / "real" / str(copy), copy_function=shutil.copyfile)
    for acqu in (WORK / "real").rglob("acqu"):  # MaldiAMRKit reads only the instrument's second copy
        shutil.copyfile(acqu, acqu.with_name("acqus"))
    inputs = {
        "Real Bruker": WORK / "real",
        "Simulated Bruker": runs / "spectra",
        "Real text": REAL / "text-exports",
        "Simulated text": WORK / "text",
    }
    rows = []
    for name, folder in ((name, folder) for name, folder in inputs.items() if folder.exists()):
        work, one, is_text = f"{name} spectrum to bins", binning(folder, 1), "text" in name
        if not is_text:
            rows.append(row(f"{work}, one core", "MALDIquant", maldiquant(folder)[0], one, 30))
        if options.amrkit:
            theirs = peer(options.amrkit, HERE / "amrkit.py", folder)[0]
            rows.append(row(f"{work}, one core", "MaldiAMRKit", theirs, one, 10 if is_text else None))
        if name == "Real Bruker":
            rows.append(row(f"{work}, all cores", "one core", one, binning(folder, None)))
    return rows


def fresh_ingest(source):
    shutil.rmtree(WORK / "lab", ignore_errors=True)
    return command("ingest", WORK / "lab", source / "spectra", "--results", source / "results.csv")[0]


def ingest(options):
    source, sample = hospital(), WORK / "fifth"
    for run in sorted(source.glob("spectra/*/*"))[::5] if not sample.exists() else ():
        shutil.copytree(run, sample / run.name)
    for fid in list(sample.rglob("fid")):  # MALDIquant stops at an empty spot
        if not np.fromfile(fid, "<i4").any():
            shutil.rmtree(fid.parent)
    ours, count = (
        min(fresh_ingest(source) for _ in range(3)),
        maldiscope.Lab.open(WORK / "lab").status().spectra,
    )
    work = f"`ingest`, {count:,} simulated spectra and their results"
    return [row(work, "MALDIquant, extrapolated from a fifth", maldiquant(sample)[0] * count, ours, 10)]


def predict(options):
    """A mixed plate, against a lab with three species and four models."""
    lab, plate, calls = WORK / "trained", WORK / "plate", WORK / "calls.csv"
    if not plate.exists():
        maldiscope.ingest(lab, hospital() / "spectra", results=hospital() / "results.csv")
        maldiscope.train(lab)
        day = Hospital(
            seed=21, start="2024-01-01", months=1, isolates_per_month=900, sites=("A",), bad_spots=0
        )
        day.write(plate, "run=240102-simulated-A1")
    theirs, beside = min(maldiquant(plate)[1] for _ in range(3)), "MALDIquant only preprocessing them"
    cold = min(command("predict", lab, plate / "spectra", "-o", calls)[0] for _ in range(5))
    warm = best(lambda: maldiscope.predict(lab, plate / "spectra", output=calls), 8)
    work = "`predict`, 96 simulated spots"
    return [
        row(f"{work}, new process", beside, theirs, cold, 1),
        row(f"{work}, running process", beside, theirs, warm, 10),
    ]


def train(options):
    fresh_ingest(simulated("2000", seed=24, isolates_per_month=73, species=("sau",), sites=("A",)))
    ours = command("train", WORK / "lab")[0]
    cohort = maldiscope.Lab.open(WORK / "lab").cohort("sau", "OXA", recipe="driams")
    theirs = timed(LGBMClassifier(verbose=-1).fit, cohort.X, cohort.y)[0]
    return [
        row(
            f"`train` with its validation, {len(cohort):,} simulated spectra",
            "one LightGBM fit",
            theirs,
            ours,
            1,
        )
    ]


def grid(options):
    total = study.grid(options).iloc[-1]
    work = "`validate --grid paper`, one inner fold of 300 simulated spectra, one core"
    return [row(work, "`GridSearchCV`", total["GridSearchCV, s"], total["ours, s"], 4)]


def screen(options):
    screening.whole_screen(0, None, screening.Network)  # loads the compiled code
    ours, theirs = (
        screening.whole_screen(0, None, each) for each in (screening.Network, screening.PlainNetwork)
    )
    screening.summarise([ours, theirs])
    work = f"`screen`, {ours['spectra']:,} simulated spectra over 8 periods"
    return [row(work, "a plain CNN", theirs["seconds"], ours["seconds"], 5)]


def pike(options):
    real, synthetic = np.random.default_rng(0).random((2, 20_000, 6_000), np.float32)  # values cost nothing
    product, rows = timed(np.matmul, synthetic, real.T)[0], []
    for t in (8, 4):
        tracemalloc.start()
        seconds, peak_mb = (
            timed(maldiscope.pike_table, synthetic, real, t=t)[0],
            tracemalloc.get_traced_memory()[1] / 1e6,
        )
        tracemalloc.stop()
        work = f"PIKE tables, 20,000 against 20,000, t = {t}, in {peak_mb:,.0f} MB"
        rows.append(row(work, "one float32 product", product, seconds, 1))
    return rows


def generators(options):
    cohort, held = synthesis.simulated(synthesis.FIRST_SEED, "generation")
    cohort, rows = cohort.take(~held), []
    maldiscope.VAE.fit(cohort.take(np.arange(40)), epochs=1).sample()  # imports and compiles
    for (model, epochs), goal in zip(PAPER_EPOCHS.items(), (50, 5), strict=True):
        ours, sample = timed(GENERATORS[model].fit, cohort)[0], cohort.take(np.arange(570))
        an_epoch = GENERATORS[model].fit(sample, network="paper", epochs=2).training.network_seconds / 2
        work, beside = (
            f"Training the {model.upper()}, {len(cohort):,} simulated spectra",
            f"`--network paper`, extrapolated to {epochs} epochs",
        )
        rows.append(row(work, beside, an_epoch * epochs * len(cohort) / len(sample), ours, goal))
    ours = timed(maldiscope.Diffusion.fit(cohort).sample, synthesis.LOOK_ALIKES[0], 2_000)[0] / 2_000
    network, labels = build(Settings.of("diffusion", "paper"), 6_000, 2), torch.zeros(16, dtype=torch.long)
    with torch.no_grad():
        step = np.median([timed(network, torch.randn(16, 6_000), labels, labels)[0] for _ in range(20)]) / 16
    beside = "`--network paper`, extrapolated from 20 steps"
    return [*rows, row("Sampling a spectrum by diffusion", beside, step * PAPER_STEPS, ours, 1_000)]


if __name__ == "__main__":
    parts = main(__doc__, bins, ingest, predict, train, grid, screen, pike, generators)
    show("Speed", pd.concat(map(pd.DataFrame, parts)))
