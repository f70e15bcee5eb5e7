"""Readings that grow with the lab, kept so that `status` and the pages answer at once."""

import json
import sqlite3
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from maldiscope.errors import StoreError
from maldiscope.files import plain
from maldiscope.lab.status import Pair, Status, find_status
from maldiscope.lab.store import Store, now

BRIEF_ROWS = 200
_GRACE_S = 300


def revision(db: sqlite3.Connection) -> str:
    """Changes whenever the lab's spectra, results or settings do, since all of that is counted or audited."""
    counts = db.execute("SELECT seq FROM sqlite_sequence WHERE name IN ('spectra', 'imports') ORDER BY name")
    audited = "SELECT id FROM audit WHERE action NOT IN ('train', 'alarm', 'backup') ORDER BY id DESC LIMIT 1"
    return ",".join(str(row[0]) for row in (*counts, *db.execute(audited)))


def keep(db: sqlite3.Connection, name: str, value: Any, of_revision: str = "") -> None:
    """Store a reading."""
    db.execute(
        "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, 0, ?)",
        (name, of_revision, now(), json.dumps(plain(value))),
    )


def kept(db: sqlite3.Connection, name: str) -> Any:
    """A stored reading, or None."""
    row = db.execute("SELECT value FROM snapshots WHERE name = ?", (name,)).fetchone()
    return row and json.loads(row[0])


def tolerate_changes(db: sqlite3.Connection) -> None:
    """Let the stored status stand for a few minutes, for a writer that will refresh it soon."""
    db.execute("UPDATE snapshots SET good_until = ? WHERE name = 'brief status'", (time.time() + _GRACE_S,))


def status(store: Store, brief: bool = False, fresh: bool = False) -> Status:
    """The lab's status: the stored one if it still holds. A `brief` one has the first rows of each list."""
    name = "brief status" if brief else "status"
    with store.reading() as db:
        current = revision(db)
        mark = db.execute(
            "SELECT revision, at, good_until FROM snapshots WHERE name = 'brief status'"
        ).fetchone()
        is_lagging = mark and mark["good_until"] > time.time()
        if mark and (not fresh if is_lagging else mark["revision"] == current):
            stored = kept(db, name)
            behind = (
                [] if mark["revision"] == current else [f"This is as of {mark['at']}; watch is adding more."]
            )
            return Status(
                **stored
                | {"pairs": [Pair(**each) for each in stored["pairs"]], "notes": stored["notes"] + behind}
            )
        whole = find_status(db)
    short = replace(
        whole,
        **{key: getattr(whole, key)[:BRIEF_ROWS] for key in whole.totals},
        imports=whole.imports[-BRIEF_ROWS:],
    )
    with suppress(StoreError), store.writing() as db:  # a lab that is read-only or full still has a status
        if revision(db) == current:  # else a patient may have been erased meanwhile
            keep(db, "status", whole.to_json(), current)
            keep(db, "brief status", short.to_json(), current)
    return short if brief else whole
