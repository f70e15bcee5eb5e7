"""The daily loop: pick up spots and tables, call them, report the calls, and monitor the models."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from maldiscope.compute import batched
from maldiscope.errors import InputError, MaldiscopeError, NotEnoughDataError
from maldiscope.files import EXCEL_SUFFIXES, PathLike
from maldiscope.lab import Lab, snapshots
from maldiscope.lab.settings import Settings
from maldiscope.lab.spectra import is_placeholder
from maldiscope.lab.watched import Lookout, Seen, look_at
from maldiscope.resistance.predicting import is_spot
from maldiscope.results.tables import DamagedWorkbookError
from maldiscope.spectra import Rejected, Spectrum, process
from maldiscope.workflows.calling import report_runs, take_in
from maldiscope.workflows.ingest import check_order, ingest
from maldiscope.workflows.monitor import monitor
from maldiscope.workflows.retrain import retrain

_TEXT_TABLES = (".csv", ".tsv", ".txt")
_MONITOR_EVERY_S = 3_600
_RETRAIN_EVERY_S = 86_400


@dataclass
class Watcher:
    """The state of one watch. All that must outlive a crash is in the lab."""

    lab: Lab
    lookout: Lookout
    site: str | None
    patience_s: float
    retraining: bool
    jobs: int | None
    tell: Callable[[str], object]
    spectra: int = 0
    calls: int = 0
    results: int = 0
    waiting: int = 0
    _due: dict[str, float] = field(default_factory=dict)
    _stale: set[str] = field(default_factory=lambda: {"status", "monitor"})

    def poll(self) -> None:
        """Take in all that is ready, and bring the runs' files up to date."""
        ready, self.waiting = self.lookout.poll()
        for batch in [*batched(ready, 192)] or [[]]:
            self._take(batch)
            for path in report_runs(self.lab):
                self.tell(f"Wrote {path}.")

    def upkeep(self, at_once: bool = False) -> None:
        """The work that grows with the lab, as often as that leaves the loop free for new spots."""
        for name, work, pause in (("status", self._refresh, 0), ("monitor", self._monitor, _MONITOR_EVERY_S)):
            if name in self._stale and (at_once or time.monotonic() >= self._due.get(name, 0)):
                started = time.monotonic()
                work()
                self._stale.discard(name)
                self._due[name] = time.monotonic() + max(pause, 10 * (time.monotonic() - started))

    def _take(self, batch: list[Seen]) -> None:
        items: list[Spectrum | Rejected] = []
        done = []
        for entry in batch:
            found = self._read(entry)
            if found is None:
                self.waiting += 1
            else:
                items += found
                done.append(replace(entry, pending=False))
        if items:
            self._changing()
            items.sort(key=lambda item: isinstance(item, Rejected))
            source = f"watch {self.lookout.root}"
            ingested, called = take_in(
                self.lab,
                items,
                source,
                self.site,
                self.jobs,
                lambda db: self.lookout.save(db, done),
                call_history=False,
            )
            self.spectra, self.calls = self.spectra + ingested.added, self.calls + called
            self.tell(f"{ingested} {called:,} calls were recorded.")
            for problem in (*ingested.rejected, *ingested.conflicts):
                self.tell(str(problem))
        elif done:
            with self.lab.store.writing() as db:
                self.lookout.save(db, done)

    def _read(self, entry: Seen) -> list[Spectrum | Rejected] | None:
        """The spots in a ready entry; None if it may still be on its way. A table is ingested here."""
        path, hopeful = Path(entry.path), time.time() - entry.changed < self.patience_s
        found: list[Spectrum | Rejected] = []
        with suppress(InputError):  # it has just gone, as the second look will show
            found = list(process(path, lambda spectrum: spectrum, jobs=1))
        if look_at(entry) != entry.look:
            return None
        spots = list(filter(is_spot, found))
        if path.suffix.lower() in EXCEL_SUFFIXES + _TEXT_TABLES and not any(
            isinstance(each, Spectrum) for each in spots
        ):
            try:
                return self._table(path, hopeful)
            except InputError as error:
                if hopeful and (spots or isinstance(error, DamagedWorkbookError)):
                    return None
                self.tell(f"Not taken in: {error}")
        unfinished = any(
            each.kind == "broken" if isinstance(each, Rejected) else is_placeholder(each) for each in spots
        )
        if unfinished and hopeful:
            return None
        if found and not spots and path.suffix.lower() not in EXCEL_SUFFIXES + _TEXT_TABLES:
            self.tell(f"Passed over: {found[0]}")
        return spots

    def _table(self, path: Path, hopeful: bool) -> list[Spectrum | Rejected] | None:
        if (
            hopeful
            and path.suffix.lower() in _TEXT_TABLES
            and not path.read_bytes().rstrip(b"\0").endswith((b"\n", b"\r"))
        ):
            return None  # its last line may be cut
        self._changing()
        done = ingest(self.lab, results=path, site=self.site, summarise=False)
        self.results += done.results_added + done.results_corrected
        for line in (f"{path}: {done}", *done.rejected, *done.notes):
            self.tell(str(line))
        return []

    def _changing(self) -> None:
        with self.lab.store.writing() as db:
            snapshots.tolerate_changes(db)
        self._stale |= {"status", "monitor"}

    def _refresh(self) -> None:
        snapshots.status(self.lab.store, brief=True, fresh=True)

    def _monitor(self) -> None:
        before = {alarm.number for alarm in self.lab.alarms()}
        with suppress(NotEnoughDataError):  # there is no model yet, or none with dates
            for alarm in monitor(self.lab, jobs=self.jobs).alarms:
                if alarm.number not in before:
                    self.tell(f"Alarm {alarm.number}, {alarm.cause}. {alarm.findings[0]} {alarm.next_step}")
            if self.retraining and time.monotonic() >= self._due.get("retrain", 0):
                self._due["retrain"] = time.monotonic() + _RETRAIN_EVERY_S
                for outcome in retrain(self.lab, jobs=self.jobs):
                    self.tell(str(outcome))


def watch(
    lab: Lab | PathLike,
    folder: PathLike,
    *,
    output: PathLike | None = None,
    site: str | None = None,
    interval_s: float = 5.0,
    settle_s: float = 3.0,
    patience_s: float = 600.0,
    once: bool = False,
    retraining: bool = False,
    jobs: int | None = None,
    tell: Callable[[str], object] = lambda text: None,
) -> Watcher:
    """Watch a folder until interrupted or, with `once`, until what is there now has been taken in.

    A share that has gone or a full disk is told and tried again; with `once` it is an error.

    Args:
        output: the folder for each run's CSV and JSON; `calls` in the lab by default.
        settle_s: how long a file must stay unchanged before it is read.
        patience_s: how long one that seems cut short may stay so before it is reported as broken.
        retraining: run `retrain` once a day.
    """
    check_order(lab, folder)
    lab, root = Lab.open(lab, create=True), Path(folder).absolute()
    target = Path(output or lab.folder / "calls").absolute()
    if root in (target, lab.folder.absolute()):
        raise InputError("The watched folder cannot be the lab or the folder for the calls.")
    with lab.store.writing() as db:
        before = Settings.load(db)
        replace(before, calls_folder=str(target) if output else None).save(db, before)
    lookout = Lookout(lab.store, root, settle_s, frozenset(map(str, (target, lab.folder.absolute()))))
    watcher, trouble = Watcher(lab, lookout, site, patience_s, retraining, jobs, tell), None
    if once:
        watcher.poll()
        if watcher.waiting:
            time.sleep(settle_s)
            watcher.poll()
        watcher.upkeep(at_once=True)
        return watcher
    while True:
        try:
            watcher.poll()
            watcher.upkeep()
            if trouble:
                tell("Working again.")
            trouble = None
        except (OSError, MaldiscopeError) as error:
            if str(error) != trouble:
                with suppress(OSError):  # the log may be on the full disk too
                    tell(f"Cannot go on for now, and will keep trying: {error}")
            trouble = str(error)
        time.sleep(interval_s)
