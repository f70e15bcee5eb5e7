"""The whole workflow on a simulated hospital, told chapter by chapter."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maldiscope.compute import Progress, silent
from maldiscope.errors import InputError, MissingExtraError
from maldiscope.files import PathLike, write_text
from maldiscope.lab import Lab
from maldiscope.reports.story import Chapter, story_page
from maldiscope.resistance.predicting import count_calls
from maldiscope.simulation import CalibrationShift, Hospital, NewClone
from maldiscope.workflows.explain import explain
from maldiscope.workflows.ingest import ingest
from maldiscope.workflows.monitor import monitor
from maldiscope.workflows.predict import predict
from maldiscope.workflows.qc import qc
from maldiscope.workflows.retrain import retrain
from maldiscope.workflows.screen import screen
from maldiscope.workflows.synthesis import evaluate_generators, train_generator
from maldiscope.workflows.train import train
from maldiscope.workflows.watch import watch

_CLONE, _SHIFT = NewClone("2025-01-01"), CalibrationShift("2025-05-05")
_PAIR = (_CLONE.species, "oxacillin")
_NAMED = '--species "S. aureus" --drug oxacillin'
_MARK = "SIMULATED.txt"
_ABOUT = "Everything in this folder is simulated. It shows that maldiscope works, never clinical accuracy.\n"


@dataclass(frozen=True)
class Demo:
    """What the demo did, and the page that tells it."""

    chapters: list[Chapter]
    report: Path


def demo(
    folder: PathLike,
    *,
    isolates_per_month: float = 40,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
    announce: Callable[[str], object] = lambda text: None,
) -> Demo:
    """Simulate a hospital in `folder`; then train, predict, meet a drift, raise its alarm, and retrain.

    With PyTorch it also screens and generates spectra. An earlier demo in the folder is replaced.
    """
    root = Path(folder)
    _clear(root)
    hospital = Hospital(seed, "2023-01-01", 30, isolates_per_month, sites=("A",), events=(_CLONE, _SHIFT))
    run: dict[str, Any] = {"jobs": jobs, "progress": progress}
    chapters = []
    for part in (_first_models, _drift, _networks):
        for chapter in part(root, hospital, run):
            chapters.append(chapter)
            announce(f"{chapter}\n")
    return Demo(chapters, story_page(chapters).write(root / "index.html"))


def _clear(root: Path) -> None:
    """Make the folder ready. Only a lab that holds nothing but simulated spectra is ever deleted."""
    if root.exists() and not (root / _MARK).is_file() and (root.is_file() or any(root.iterdir())):
        raise InputError(f"{root} is not empty. Name a new folder for the demo.")
    if Lab.exists(root / "lab") and not Lab.open(root / "lab").facts()["simulated"].all():
        raise InputError(f"{root / 'lab'} now holds real spectra. Name a new folder for the demo.")
    for name in ("lab", "history", "incoming"):
        shutil.rmtree(root / name, ignore_errors=True)
    write_text(root / _MARK, _ABOUT)


def _first_models(root: Path, hospital: Hospital, run: dict[str, Any]) -> Iterator[Chapter]:
    lab, history = root / "lab", hospital.write(root / "history", "date<2025", run["progress"])
    done = ingest(lab, history / "spectra", results=history / "results.csv", **run)
    yield Chapter(
        "Two years of runs and results",
        ["ingest lab history/spectra --results history/results.csv"],
        [*str(done).splitlines(), f"{len(done.rejected) + len(done.flagged):,} bad spots are set aside."],
    )
    trained = train(lab, report=root / "model.html", seed=hospital.seed, **run)
    if _PAIR not in [
        (each.model.species, each.model.drug) for each in trained
    ]:  # a small demo's is not eligible
        trained += train(lab, species=_PAIR[0], drug=_PAIR[1], seed=hospital.seed, **run)
    explain(lab, report=root / "explanation.html", **run)
    yield Chapter(
        "A model for each species and drug",
        ["train lab --report model.html", "explain lab --report explanation.html"],
        [
            f"{model.title}: AUROC {model.auroc}, with a call for {model.record.called.value:.0%} of isolates."
            for model in (each.model for each in trained)
        ],
        {"model.html": "How well the models do", "explanation.html": "The peaks behind them"},
    )
    runs = hospital.write(root / "incoming", "date=2025-01-01..2025-01-10") / "spectra"
    counts = count_calls(predict(lab, runs, output=root / "calls.csv", **run))
    qc(runs, report=root / "qc.html", **run)
    yield Chapter(
        "The next days' plates",
        ["predict lab incoming/spectra -o calls.csv", "qc incoming/spectra --report qc.html"],
        ["Simulated calls: {R:,} R, {S:,} S and {no-call:,} no-call.".format_map(counts)],
        {"calls.csv": "The calls", "qc.html": "The plates and their spectra"},
    )


def _drift(root: Path, hospital: Hospital, run: dict[str, Any]) -> Iterator[Chapter]:
    lab, incoming = root / "lab", hospital.write(root / "incoming", "date>=2025", run["progress"])
    watched = watch(lab, incoming, once=True, settle_s=0, jobs=run["jobs"])
    alarms = monitor(lab, report=root / "monitor.html", **run).alarms
    yield Chapter(
        "Six months in which things change",
        ["watch lab incoming --once", "monitor lab --report monitor.html"],
        [
            f"Planted: a resistant clone of {_CLONE.species} with a peak at m/z {_CLONE.peak_mz:,.0f} from "
            f"{_CLONE.date}, and a mass shift of {_SHIFT.shift_ppm:,.0f} ppm from {_SHIFT.date}.",
            f"{watched.spectra:,} spectra come in, and {watched.calls:,} calls are recorded.",
            *(
                [f"Alarm ({alarm.cause}) on {alarm.findings[0]}" for alarm in alarms]
                or ["No alarm is raised."]
            ),
        ],
        {"monitor.html": "The alarms, and each model's health"},
    )
    outcomes = retrain(lab, species=_PAIR[0], force=not alarms, report=root / "retrain.html", **run)
    yield Chapter(
        "A challenger for the model that the clone has aged",
        ['retrain lab --species "S. aureus" --report retrain.html'],
        [*map(str, outcomes), "`maldiscope serve lab` shows all of this as the bench would see it."],
        {"retrain.html": "The challenger"} if any(each.contest for each in outcomes) else {},
    )


def _networks(root: Path, hospital: Hospital, run: dict[str, Any]) -> Iterator[Chapter]:
    lab, seed = root / "lab", hospital.seed
    try:
        found = screen(lab, *_PAIR, period="half", report=root / "screen.html", seed=seed, **run)
    except MissingExtraError as error:
        yield Chapter("Screening and synthetic spectra are left out", [], [str(error)])
        return
    yield Chapter(
        "When and where the spectra changed",
        [f"screen lab {_NAMED} --period half --report screen.html"],
        str(found).splitlines(),
        {"screen.html": "The breaks and the changed peaks"},
    )
    generator = train_generator(lab, root / "vae.model", where="date=2024", seed=seed, **run)
    judged = evaluate_generators(
        lab, root / "vae.model", where="date=2024", detector=False, report=root / "synthetic.html", **run
    )
    figures = judged.summary.iloc[-1]
    yield Chapter(
        "Synthetic spectra",
        [
            "synth train lab --where date=2024 -o vae.model",
            "synth evaluate lab vae.model --where date=2024 --no-detector --report synthetic.html",
        ],
        [f"{generator}. Against held-out simulated spectra, its MMD² is {figures['mmd2']:.4f}."],
        {"synthetic.html": "Synthetic beside simulated spectra"},
    )
