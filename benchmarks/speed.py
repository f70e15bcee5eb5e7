"""Speed, side by side with MALDIquant, MaldiAMRKit and LightGBM. Run it on an idle machine.

MALDIquant: apt-get install r-cran-maldiquantforeign. MaldiAMRKit: pip install maldiamrkit, in an
environment of its own, whose Python is given with --amrkit.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import REAL, WORK, main, show

import maldiscope
from maldiscope.simulation import Hospital
from maldiscope.spectra import RECIPES, process

HERE = Path(__file__).parent
ONE_THREAD = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def simulated(name, **settings):
    """A simulated hospital's folders, written once."""
    if not (WORK / name / "results.csv").exists():
        Hospital(**settings).write(WORK / name)
    return WORK / name


def hospital():
    return simulated("5000", seed=21, isolates_per_month=30, months=24)


def best(work, repeats=3):
    """The shortest of some runs, in seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def command(*arguments):
    """Run the command line in a new process. Returns its seconds and its peak memory in MB."""
    started = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "maldiscope", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"maldiscope {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def peer(*arguments):
    """Run a peer's script. Returns the spectra, the seconds of its work, and those of its whole process."""
    started = time.perf_counter()
    printed = subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, check=True, env=ONE_THREAD
    )
    count, seconds = printed.stdout.split()[-2:]
    return int(count), float(seconds), time.perf_counter() - started


def maldiquant(folder):
    return peer("Rscript", HERE / "maldiquant.R", folder)


def binning(folder, jobs):
    """Milliseconds a spectrum from files to bins in memory, which is where the peers' scripts end too."""

    def work():
        return [
            bins for bins in process(folder, RECIPES["driams"], jobs=jobs) if isinstance(bins, np.ndarray)
        ]

    return 1e3 * best(work, 7) / len(work())


def bins(options):
    """Files to `driams` bins."""
    text = WORK / "text"
    runs = simulated(
        "500", seed=22, isolates_per_month=440, months=1, species=("eco",), sites=("A",), bad_spots=0
    )
    if not text.exists():
        maldiscope.convert(next((runs / "spectra" / "A").iterdir()), text)
    for copy in range(
        5 if REAL.exists() and not (WORK / "real").exists() else 0
    ):  # so that no start-up counts
        shutil.copytree(REAL / "four-species", WORK / "real" / str(copy), copy_function=shutil.copyfile)
    inputs = {
        "simulated Bruker": runs / "spectra",
        "real Bruker": WORK / "real",
        "simulated text": text,
        "real text": REAL / "text-exports",
    }
    rows = []
    for name, folder in ((name, folder) for name, folder in inputs.items() if folder.exists()):
        theirs = {"MALDIquant": maldiquant(folder)} if "Bruker" in name else {}
        if options.amrkit:
            theirs["MaldiAMRKit"] = peer(options.amrkit, HERE / "amrkit.py", folder)
        one, every = binning(folder, 1), binning(folder, None)
        for tool, (count, seconds, _) in theirs.items():
            each = 1e3 * seconds / count
            rows.append(
                {
                    "input": name,
                    "spectra": count,
                    "peer": tool,
                    "its ms": each,
                    "ours, one core": one,
                    "ratio": each / one,
                    "ours, all cores": every,
                }
            )
    show("Milliseconds a spectrum, from files to bins", rows, 2)


def fresh_ingest(source, *more):
    shutil.rmtree(WORK / "lab", ignore_errors=True)
    return command("ingest", WORK / "lab", source / "spectra", "--results", source / "results.csv", *more)


def ingest(options):
    """The whole command, beside MALDIquant on every fifth run of the same folders."""
    source, sample = hospital(), WORK / "fifth"
    for run in sorted(source.glob("spectra/*/*"))[::5] if not sample.exists() else ():
        shutil.copytree(run, sample / run.name)
    for fid in list(sample.rglob("fid")):  # MALDIquant stops at an empty spot
        if not np.fromfile(fid, "<i4").any():
            shutil.rmtree(fid.parent)
    seconds, memory = min(fresh_ingest(source) for _ in range(3))
    spectra, (count, theirs, _) = maldiscope.Lab.open(WORK / "lab").status().spectra, maldiquant(sample)
    row = {
        "spectra": spectra,
        "ingest, s": seconds,
        "MB": memory,
        f"MALDIquant, s (from {count})": theirs / count * spectra,
    }
    show("Ingest of simulated spectra", [row | {"ratio": theirs / count * spectra / seconds}], 1)


def scale(options):
    """Ten times the spectra: time and peak memory of the commands that stream."""
    rows = []
    for source in (hospital(), simulated("50000", seed=23, isolates_per_month=300, months=24)):
        measured = {"ingest": fresh_ingest(source), "status": command("status", WORK / "lab")}
        measured["bin"] = command("bin", source / "spectra", "-o", WORK / "bins.npz")
        measured["export"] = command("export", WORK / "lab", "-o", WORK / "bins.npz")
        spectra = maldiscope.Lab.open(WORK / "lab").status().spectra
        rows += [
            {"command": name, "spectra": spectra, "s": s, "MB": round(mb)}
            for name, (s, mb) in measured.items()
        ]
    show("Simulated spectra, whole commands", sorted(rows, key=lambda row: row["command"]), 1)


def train(options):
    """`train` as a whole command, beside one LightGBM fit with its defaults on the same spectra's bins."""
    from lightgbm import LGBMClassifier

    source = simulated("2000", seed=24, isolates_per_month=73, species=("sau",), sites=("A",))
    fresh_ingest(source)
    seconds, memory = command("train", WORK / "lab")
    cohort = maldiscope.Lab.open(WORK / "lab").cohort("sau", "OXA", recipe="driams")
    theirs = best(lambda: LGBMClassifier(verbose=-1).fit(cohort.X, cohort.y), 1)
    show(
        "Train on simulated spectra",
        [
            {
                "spectra": len(cohort),
                "train, s": seconds,
                "MB": memory,
                "LightGBM, s": theirs,
                "ratio": theirs / seconds,
            }
        ],
        1,
    )


def predict(options):
    """A mixed plate of 96 spots, against a lab with three species and four models."""
    lab, plate = WORK / "trained", WORK / "plate"
    if not plate.exists():
        maldiscope.ingest(lab, hospital() / "spectra", results=hospital() / "results.csv")
        maldiscope.train(lab)
        day = Hospital(
            seed=21, start="2024-01-01", months=1, isolates_per_month=900, sites=("A",), bad_spots=0
        )
        day.write(plate, "run=240102-simulated-A1")
    count, _, theirs = min((maldiquant(plate) for _ in range(3)), key=lambda run: run[2])
    cold = min(command("predict", lab, plate / "spectra", "-o", WORK / "calls.csv")[0] for _ in range(5))
    warm = best(lambda: maldiscope.predict(lab, plate / "spectra", output=WORK / "calls.csv"), 8)
    rows = [
        {"process": n, "spots": count, "ours, s": s, "MALDIquant, s": theirs, "ratio": theirs / s}
        for n, s in (("cold", cold), ("running", warm))
    ]
    show("Predict on a simulated plate, beside MALDIquant only reading and preprocessing it", rows, 2)


if __name__ == "__main__":
    main(__doc__, bins, ingest, scale, train, predict)
