"""Store spots, call those that have no call yet, and write each run's calls for the lab's own system."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

from maldiscope.compute import ordered_map, silent
from maldiscope.files import write_csv, write_text
from maldiscope.lab import Lab, calls
from maldiscope.lab.ingesting import Ingest, Ingested
from maldiscope.resistance.predicting import COLUMNS, COMBINED, Row, Spot, cells, with_combined
from maldiscope.spectra import Rejected, Spectrum
from maldiscope.workflows.panel import Panel

REPORTED = ("id", "run", *COLUMNS)


def take_in(
    lab: Lab,
    items: Sequence[Spectrum | Rejected],
    source: str,
    site: str | None,
    jobs: int | None,
    also: Callable[[sqlite3.Connection], object] = lambda db: None,
    call_history: bool = True,
) -> tuple[Ingested, int]:
    """Ingest and call spots. Returns what was ingested and how many calls are new.

    Doing it again after a crash adds nothing twice. `also` runs in the transaction that records the calls.
    Without `call_history`, what the models may have been trained on gets no call.
    """
    run = Ingest(lab.store, jobs, silent)
    run.add_spectra(source, items, site, None)
    keyed: dict[str, Spectrum | Rejected] = {}
    for item in items:
        if isinstance(item, Rejected):
            keyed[json.dumps([item.run, item.sample, item.spot, item.reason])] = item
        elif item.path in run.ids:  # else it belongs to an erased patient
            keyed[f"spectrum {run.ids[item.path]}"] = item
    with lab.store.reading() as db:
        new = keyed.keys() - calls.known_keys(db, keyed) if any(each.drug for each in lab.models()) else set()
        if not call_history:
            old = calls.history(db, source, run.ids.values(), (item.path for item in run.done.rejected))
            new = {key for key in new if run.ids.get(keyed[key].path, keyed[key].path) not in old}
    rows: list[Row] = []
    if new:
        panel, key_of = Panel.open(lab), {item.path: key for key, item in keyed.items() if key in new}
        recipes = panel.recipes
        rows = panel.call(list(ordered_map(lambda key: Spot.of(keyed[key], recipes), key_of.values(), jobs)))
    with lab.store.writing() as db:
        taken = calls.known_keys(db, new)  # by another process, meanwhile
        rows = [row for row in rows if key_of[row.spot.path] not in taken]
        calls.drop_repaired(db, [(s.run, s.spot, s.path) for s in items if s.path in run.ids])
        earlier = _earlier_replicates(db, rows)
        # A combined row is shown with the spectrum of one of its spots.
        latest = {
            (r.spot.run, r.spot.sample, r.spot.species): run.ids[r.spot.path]
            for r in rows
            if r.log_odds is not None
        }
        for row in with_combined([*earlier, *rows]):
            spot = row.spot
            if spot.spot == COMBINED:
                key = json.dumps([spot.run, spot.sample, spot.species, _day(spot), COMBINED])
                _record(db, row, key, latest[spot.run, spot.sample, spot.species])
            elif spot.path in key_of:  # else it is an earlier replicate
                _record(db, row, key_of[spot.path], run.ids.get(spot.path))
        also(db)
    return run.done, len(rows)


def _day(spot: Spot) -> str:
    return str(spot.acquired_at.date() if spot.acquired_at else date.today())


def _record(db: sqlite3.Connection, row: Row, key: str, spectrum_id: int | None) -> None:
    spot = row.spot
    # An empty spot has no date of its own, and belongs to the day of its run.
    sibling = None if spot.acquired_at else next(iter(calls.find(db, 1, run=spot.run)), None)
    facts = {"key": key, "spectrum_id": spectrum_id, "run": spot.run, "log_odds": row.log_odds}
    times = {
        "day": sibling["day"] if sibling and sibling["acquired_at"] else _day(spot),
        "acquired_at": spot.acquired_at and spot.acquired_at.isoformat(),
    }
    calls.record(db, facts | times | dict(zip(COLUMNS, cells(row), strict=True)))


def _earlier_replicates(db: sqlite3.Connection, rows: Sequence[Row]) -> list[Row]:
    """Recorded spots of the same samples, so that a replicate that comes later joins their combined call."""
    found = []
    for row in {
        (r.spot.run, r.spot.sample, id(r.model)): r for r in rows if r.model and r.log_odds is not None
    }.values():
        for call in calls.find(
            db, run=row.spot.run, sample=row.spot.sample, model=row.model and row.model.name
        ):
            if call["log_odds"] is not None and call["spot"] != COMBINED:
                at = call["acquired_at"] and datetime.fromisoformat(call["acquired_at"])
                spot = replace(row.spot, spot=call["spot"], path=f"call {call['id']}", acquired_at=at)
                found.append(Row(spot, row.model, call["log_odds"], call["call"]))
    return found


def as_reported(call: dict[str, Any]) -> dict[str, Any]:
    """A recorded call as files and the API give it."""
    return {name: call[name] for name in (*REPORTED, "test_result") if name in call}


def calls_folder(lab: Lab) -> Path:
    """Where each run's files go, whether its calls come from `watch` or from an upload."""
    return Path(lab.settings().calls_folder or lab.folder / "calls").absolute()


def report_runs(lab: Lab) -> list[Path]:
    """Write a CSV and a JSON file for each run whose calls have changed. Each holds all of its run's calls."""
    written, failure = [], None
    with lab.store.reading() as db:
        runs = db.execute("SELECT run, version, is_new FROM unreported").fetchall()
    for run, version, is_new in runs:
        try:
            written += _write_run(lab, run, is_new)
        except PermissionError as error:
            # On Windows, a file that is open in Excel must not hold up other runs.
            failure = error
            continue
        with lab.store.writing() as db:
            db.execute("DELETE FROM unreported WHERE run = ? AND version = ?", (run, version))
    if failure:
        raise failure
    return written


def _write_run(lab: Lab, run: str, is_new: bool) -> list[Path]:
    """Without new calls, a file that the lab system has already taken away is not brought back."""
    with lab.store.reading() as db:
        rows = list(map(as_reported, calls.find(db, run=run)))
    name = re.sub(r"[^\w-]", "_", run)[:80]
    name += "" if name == run and run else f"-{hashlib.sha256(run.encode()).hexdigest()[:8]}"
    table = calls_folder(lab) / f"{name}.csv"
    if is_new or table.with_suffix(".json").exists():
        write_text(table.with_suffix(".json"), json.dumps({"run": run, "calls": rows}, indent=1))
    return [write_csv(table, REPORTED, (row.values() for row in rows))] if is_new or table.exists() else []
