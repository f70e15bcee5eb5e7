"""How each command's time and peak memory grow with its input. All spectra are simulated."""

import shlex
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import chdir, suppress

import numpy as np
import pandas as pd
from common import WORK, main, show
from timing import command, simulated, timed

import maldiscope as m
from maldiscope.simulation import Hospital

SAU = {"species": "sau", "drug": "OXA"}
# Each command runs on the lab `a`, and its Python call on a twin, `b`.
COMMANDS = {
    "ingest a spectra --results results.csv": lambda: m.ingest("b", "spectra", results="results.csv"),
    "status a": lambda: m.Lab.open("b").status(brief=True),
    "bin spectra -o out/x.npz": lambda: m.bin_spectra("spectra", "out/x.npz"),
    "convert later/spectra -o out/a": lambda: m.convert("later/spectra", "out/b"),
    "export a -o out/x.npz": lambda: m.export("b", "out/x.npz"),
    "qc spectra --report out/x.html": lambda: m.qc("spectra", report="out/x.html"),
    "train a --species sau --drug OXA --report out/x.html": lambda: m.train("b", **SAU, report="out/x.html"),
    "predict a spectra -o out/x.csv": lambda: m.predict("b", "spectra", output="out/x.csv"),
    "explain a": lambda: m.explain("b"),
    "validate a --species sau --drug OXA --learners default --repeats 2": lambda: m.validate(
        "b", **SAU, learners="default", repeats=2
    ),
    "screen a --species sau --drug OXA": lambda: m.screen("b", **SAU),
    "synth train a -o out/g": lambda: m.train_generator("b", "out/g"),
    "synth sample out/g -n 1000 -o out/x.npz": lambda: m.write_samples("out/g", "out/x.npz", None, 1_000),
    "synth evaluate a out/g --no-detector": lambda: m.evaluate_generators("b", "out/g", detector=False),
    "synth augment a out/g --synthetic-only --repeats 1": lambda: m.augment(
        "b", "out/g", synthetic_only=True, repeats=1
    ),
    "watch a later --once --settle 0": lambda: m.watch("b", "later", once=True, settle_s=0),
    "monitor a": lambda: m.monitor("b"),
    "retrain a --force": lambda: m.retrain("b", force=True),
    "models a": lambda: m.models("b"),
    "exclude a --where date=2022-01": lambda: m.exclude("b", where="date=2022-01"),
    "amend a --merge-drugs CRO=CTX": lambda: m.amend("b", merge_drugs={"CRO": ["CTX"]}),
    "backup a out/copy-a": lambda: m.backup("b", "out/copy-b"),
    "forget a --patient simulated-A-0-0": lambda: m.forget("b", patient="simulated-A-0-0"),
    "log a": lambda: m.Lab.open("b").audit_log(),
}


def every(options):
    """Two species, on about 500 and 5,000 spectra; a third as many again come `later`."""
    columns = {}
    for per_month in (9, 90):
        hospital = Hospital(
            seed=41, months=32, isolates_per_month=per_month, species=("sau", "kpn"), sites=("A",)
        )
        shutil.rmtree(WORK / "every", ignore_errors=True)
        with chdir(hospital.write(WORK / "every", "date<2024")):
            hospital.write("later", "date>=2024")
            measured = [(*command(*shlex.split(line)), timed(call)[0]) for line, call in COMMANDS.items()]
        size = f"{(hospital.spots['date'] < '2024').sum():,}"
        names = (f"{size}: command, s", f"{size}: MB", f"{size}: Python, s")
        columns |= dict(zip(names, zip(*measured, strict=True), strict=True))
    table = pd.DataFrame({"Command": [f"`{line}`" for line in COMMANDS], **columns})
    show("Seconds and peak memory", table.astype({name: int for name in columns if name.endswith("MB")}), 2)
    print(f"\n--help: {min(command('--help')[0] for _ in range(5)):.2f} s")


def streaming(options):
    """The commands that must stream, on 5,000 and 50,000 spectra."""
    rows = []
    for per_month in (30, 300):
        with chdir(simulated(f"streaming-{per_month}", seed=23, isolates_per_month=per_month)):
            shutil.rmtree("a", ignore_errors=True)
            lines = [line for line in COMMANDS if line.startswith(("ingest", "bin", "export"))]
            measured = {line.split()[0]: command(*line.split()) for line in lines}
            spectra = m.Lab.open("a").status().spectra
        rows += [
            {"Command": name, "Spectra": spectra, "s": s, "MB": round(mb)}
            for name, (s, mb) in measured.items()
        ]
    show("Whole commands", sorted(rows, key=lambda row: row["Command"]), 1)


def lab_of(per_month):
    """Two years at this pace, and a model from one more year at a fixed one."""
    lab = WORK / f"bench-{per_month}"
    if not lab.exists():
        shared = {"seed": 42, "species": ("sau",)}
        past = Hospital(isolates_per_month=per_month, sites=("B",), **shared)
        for place in (past, Hospital(start="2024-01-01", months=12, sites=("A",), **shared)):
            for month in place.isolates["date"].dt.strftime("%Y-%m").unique():
                spectra = [each for each in place.spectra(f"date={month}") if each.intensity.any()]
                m.ingest(lab, spectra, summarise=False)
            place.results().to_csv(WORK / "results.csv", index=False)
            m.ingest(lab, results=WORK / "results.csv")
        m.train(lab, since="2024")
    return lab


def pages(options):
    """The median of 15 requests, on a small and a large lab, while `watch` takes in a new plate before each."""
    plates, columns = (
        simulated(
            "plates",
            seed=42,
            start="2025-01-01",
            months=1,
            isolates_per_month=400,
            species=("sau",),
            sites=("A",),
        ),
        {},
    )

    def get(path):
        with urllib.request.urlopen(f"http://127.0.0.1:8765{path}") as answer:
            return answer.read()

    for per_month in (16, 3_600):
        shutil.rmtree(WORK / "pages", ignore_errors=True)
        lab, incoming = m.backup(lab_of(per_month), WORK / "pages" / "lab"), WORK / "pages" / "incoming"
        first, *runs = sorted(plates.glob("spectra/A/*"))[:16]
        shutil.copytree(first, incoming / first.name)
        m.watch(lab, incoming, once=True, settle_s=0)
        size, times = lab.status().spectra, []
        lines = (
            ["serve", lab.folder, "--port", "8765"],
            ["watch", lab.folder, incoming, "--interval", "0.1", "--settle", "0"],
        )
        processes = [
            subprocess.Popen([sys.executable, "-m", "maldiscope", *line], stderr=subprocess.DEVNULL)
            for line in lines
        ]
        try:
            for _ in range(50):
                time.sleep(0.2)
                with suppress(OSError):
                    get("/calls/1")
            for run in runs:
                shutil.copytree(run, incoming / run.name)
                paths = ("/?day=2025-01-01", "/calls/1", "/models", "/alarms", "/unmatched")
                times.append(
                    {path: timed(get, path)[0] for path in paths}
                    | {"status": command("status", lab.folder)[0]}
                )
        finally:
            for process in processes:
                process.kill()
                process.wait()
        print(f"watch added {len(lab.facts()) - size:,} spectra meanwhile")
        columns[f"{size:,} spectra, ms"] = np.rint(1e3 * pd.DataFrame(times).median())
    show("Pages and status", pd.DataFrame(columns).reset_index(names="Request"), 0)


if __name__ == "__main__":
    main(__doc__, every, streaming, pages)
