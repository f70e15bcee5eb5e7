"""What the bench asks of a lab: a day's calls, one call in full, and taking in an uploaded run."""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from maldiscope.compute import batched
from maldiscope.errors import InputError
from maldiscope.lab import Lab, calls, snapshots
from maldiscope.lab.spectra import processing_steps, restore, stored_rows
from maldiscope.resistance.explanation import Explained
from maldiscope.resistance.predicting import Spot, is_spot
from maldiscope.spectra import Rejected, Spectrum, process
from maldiscope.spectra.reading import nothing_usable
from maldiscope.workflows.calling import report_runs, take_in
from maldiscope.workflows.explain import explain_call
from maldiscope.workflows.models import describe
from maldiscope.workflows.panel import load_stored_model

MOST_CALLS = 5_000


@dataclass(frozen=True)
class Day:
    """The first 5,000 calls of a day, and the nearest other days that have any."""

    day: str
    calls: list[dict[str, Any]]
    earlier: str | None
    later: str | None


def day_of_calls(lab: Lab, day: date | None = None) -> Day:
    """A day's calls; by default, those of the latest day that has any."""
    with lab.store.reading() as db:
        shown = str(day or calls.neighbouring_days(db, "9999")[0] or date.today())
        return Day(
            shown,
            calls.with_results(db, calls.find(db, MOST_CALLS, day=shown)),
            *calls.neighbouring_days(db, shown),
        )


def calls_of_sample(lab: Lab, sample: str) -> list[dict[str, Any]]:
    """The calls of the first 20 lab numbers that hold this text, oldest first."""
    with lab.store.reading() as db:
        return calls.with_results(db, calls.search(db, sample.strip(), 20))


def active_models(lab: Lab) -> list[dict[str, Any]]:
    """The models that calls are made with now."""
    return [describe(each) for each in lab.models() if each.drug]


@dataclass(frozen=True)
class CallInFull:
    """A call, all the calls of its sample in that run, its spectrum, and why the model scored it so."""

    call: dict[str, Any]
    siblings: list[dict[str, Any]]
    spectrum: Spectrum | None
    explained: Explained | None


def call_in_full(lab: Lab, number: int) -> CallInFull | None:
    """One call, explained by the very model that made it; None if there is no such call."""
    with lab.store.reading() as db:
        call = next(iter(calls.find(db, id=number)), None)
        if not call:
            return None
        siblings = calls.with_results(db, calls.find(db, run=call["run"], sample=call["sample"]))
        call = next(each for each in siblings if each["id"] == number)
        stored = stored_rows(db, [call["spectrum_id"]]) if call["spectrum_id"] else []
        spectrum = next((restore(row, processing_steps(db)) for row in stored), None)
    explained = None
    if spectrum and call["probability"] is not None:
        own = [
            each
            for each in lab.models(active_only=False)
            if (each.species, each.drug) == (call["species"], call["drug"])
        ]
        models = (load_stored_model(each.path) for each in reversed(own))
        if (model := next((each for each in models if each.name == call["model"]), None)) and model.overview:
            explained = explain_call(
                model, Spot.of(replace(spectrum, species=None), [model.recipe]), call["sample"]
            )
    return CallInFull(call, siblings, spectrum, explained)


def upload(lab: Lab, file: Path, site: str | None = None, jobs: int | None = None) -> dict[str, Any]:
    """Ingest and call an uploaded zip or spectrum, and write its runs' files as `watch` does."""
    counts, rejected, runs = {"added": 0, "known": 0, "calls": 0}, list[Rejected](), set()

    def named(item: Any) -> Any:  # its temporary folder means nothing to anybody
        return replace(
            item,
            path=f"upload{item.path.removeprefix(str(file.parent))}",
            run=item.run.replace(file.parent.name, file.stem),
        )

    for batch in batched(map(named, process(file, lambda spectrum: spectrum, jobs=jobs)), 384):
        rejected += [item for item in batch if isinstance(item, Rejected)]
        if any(isinstance(item, Spectrum) for item in batch):
            done, called = take_in(
                lab,
                sorted(filter(is_spot, batch), key=lambda item: isinstance(item, Rejected)),
                f"upload of {file.name}",
                site,
                jobs,
            )
            counts = {
                "added": counts["added"] + done.added,
                "known": counts["known"] + done.known,
                "calls": counts["calls"] + called,
            }
            runs |= {item.run for item in batch}
    if not runs and not any(map(is_spot, rejected)):
        raise InputError(
            f"{file.name} holds no spectrum. Upload a zip of a run's folder; results tables go to the watched folder."
        )
    if not runs:
        raise nothing_usable(rejected)
    report_runs(lab)
    snapshots.status(lab.store, brief=True, fresh=True)
    with lab.store.reading() as db:
        days = [call["day"] for run in runs for call in calls.find(db, 1, run=run)]
    receipt = [
        "{added:,} spectra are new and {known:,} already known; {calls:,} calls were made.".format(**counts)
    ]
    receipt += [f"Unusable: {each.sample} {each.spot} {each.reason}" for each in rejected if is_spot(each)][
        :20
    ]
    if others := [Path(each.path).name for each in rejected if not is_spot(each)]:
        receipt.append(f"Not used, since only spectra are taken here: {', '.join(others[:10])}.")
    return counts | {
        "rejected": list(map(vars, rejected)),
        "day": max(days, default=None),
        "detail": "\n".join(receipt),
    }
