"""Notice what is new under a folder, at a cost that does not grow with what is old.

Every folder and file is remembered as it last looked. A poll looks again at those that are pending, those
that changed last, those nearest the top, and a slice of the rest in turn. A folder is listed only if it changed.
"""

import os
import random
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from maldiscope.errors import InputError
from maldiscope.lab.store import Store
from maldiscope.spectra.bruker import SIDE_FILES, SPOT_FILES
from maldiscope.spectra.reading import is_system_name
from maldiscope.spectra.trees import Tree

RECENT, SHALLOW, IN_TURN = 600, 100, 200
_COLUMNS = "path, kind, depth, look, changed, pending"
_GONE = "gone"


@dataclass(frozen=True)
class Seen:
    """A folder, a spot or a file. `look` is its times and sizes, and `changed` when they were first seen so."""

    path: str
    kind: str
    depth: int
    look: str
    changed: float
    pending: bool


@dataclass
class Lookout:
    """Watches one folder. Something is ready once it has looked the same for `settle_s` seconds."""

    store: Store
    root: Path
    settle_s: float
    skip: frozenset[str] = frozenset()
    _turn: int | None = field(default=None, init=False)

    def poll(self) -> tuple[list[Seen], int]:
        """The spots and files that are ready, and how many things are still settling."""
        root, ready, updates = str(self.root), list[Seen](), dict[str, Seen]()
        if not self.root.is_dir():
            raise InputError(f"There is no folder {root}.")
        with self.store.reading() as db:
            known = {row["path"]: Seen(*row) for row in self._due(db, root)}
            stack = list(known.values()) or [Seen(root, "folder", 0, "", 0, True)]
            while stack:
                before, moment = stack.pop(), time.time()
                entry = replace(before, look=look_at(before))
                if entry.look != before.look:
                    entry = replace(entry, changed=moment, pending=entry.look != _GONE)
                if entry.pending and entry.kind == "folder":
                    entry, children = self._list(entry)
                    has = "SELECT 1 FROM watched WHERE root = ? AND path = ?"
                    stack += [
                        child for child in children if not db.execute(has, (root, child.path)).fetchone()
                    ]
                if entry.pending and entry == before and moment - entry.changed >= self.settle_s:
                    if entry.kind == "folder":
                        entry = replace(entry, pending=False)
                    else:
                        ready.append(entry)
                if entry != before:
                    updates[entry.path] = entry
        if updates:
            with self.store.writing() as db:
                self.save(db, updates.values())
        return sorted(ready, key=lambda each: each.path), sum(
            each.pending for each in (known | updates).values()
        ) - len(ready)

    def save(self, db: sqlite3.Connection, entries: Iterable[Seen]) -> None:
        """Remember how things look, and whether they are done with."""
        db.executemany(
            f"""INSERT INTO watched (root, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            kind = excluded.kind, look = excluded.look, changed = excluded.changed, pending = excluded.pending""",
            ((str(self.root), *vars(each).values()) for each in entries),
        )

    def _due(self, db: sqlite3.Connection, root: str) -> Iterator[sqlite3.Row]:
        last = db.execute("SELECT ifnull(max(id), 0) FROM watched").fetchone()[0]
        self._turn = (
            random.randint(0, last)
            if self._turn is None
            else (self._turn + IN_TURN) * (self._turn + IN_TURN <= last)
        )
        for condition in (
            "AND pending",
            f"ORDER BY changed DESC LIMIT {RECENT}",
            f"ORDER BY depth, changed DESC LIMIT {SHALLOW}",
        ):
            yield from db.execute(f"SELECT {_COLUMNS} FROM watched WHERE root = ? {condition}", (root,))
        yield from db.execute(
            f"SELECT {_COLUMNS} FROM watched WHERE +root = ? AND id BETWEEN ? AND ?",
            (root, self._turn, self._turn + IN_TURN),
        )

    def _list(self, entry: Seen) -> tuple[Seen, list[Seen]]:
        try:
            folders, files = Tree().entries(entry.path)
        except OSError:
            return replace(entry, look=_GONE, pending=False), []
        if not SPOT_FILES.isdisjoint(files):
            spot = replace(entry, kind="spot")
            return replace(spot, look=look_at(spot), changed=time.time()), []
        children = [
            Seen(f"{entry.path}{os.sep}{name}", kind, entry.depth + 1, "", 0, True)
            for kind, names in (("folder", folders), ("file", files))
            for name in names
            if not (is_system_name(name) or name in SIDE_FILES or name.startswith("~$"))
        ]
        return entry, [
            child for child in children if child.path not in self.skip and child.path.isprintable()
        ]


def look_at(entry: Seen) -> str:
    """The times and sizes that change while something is being written."""
    looks = []
    for name in sorted(SPOT_FILES) if entry.kind == "spot" else [""]:
        with suppress(OSError):
            found = os.stat(f"{entry.path}{os.sep}{name}" if name else entry.path)  # noqa: PTH116
            looks.append(f"{name}{found.st_mtime_ns}:{found.st_size}")
    return " ".join(looks) or _GONE
