"""The record of the calls that were reported."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any

from maldiscope.lab.store import IN_LIST, insert, now


def known_keys(db: sqlite3.Connection, keys: Iterable[str]) -> set[str]:
    """Those of the spots that have been called."""
    return {
        key for (key,) in db.execute(f"SELECT key FROM calls WHERE key {IN_LIST}", (json.dumps(list(keys)),))
    }


def history(
    db: sqlite3.Connection, source: str, ids: Iterable[int], rejected: Iterable[str]
) -> set[int | str]:
    """Those of the spectra and rejected paths that came from another source, before the last training."""
    earlier = "SELECT id FROM imports WHERE source != ? AND at <= (SELECT max(at) FROM models)"
    return {
        value
        for table, column, values in (("spectra", "id", ids), ("rejections", "path", rejected))
        for (value,) in db.execute(
            f"SELECT {column} FROM {table} WHERE {column} {IN_LIST} AND +import_id IN ({earlier})",
            (json.dumps(list(values)), source),
        )
    }


def record(db: sqlite3.Connection, row: Mapping[str, Any]) -> None:
    """Store a call, in the place of an earlier one with its key and drug."""
    db.execute("DELETE FROM calls WHERE key = ? AND drug = ?", (row["key"], row["drug"]))
    insert(db, "calls", at=now(), **row)


def find(db: sqlite3.Connection, most: int = -1, **equal: object) -> list[dict[str, Any]]:
    """The calls with these values, such as a `run` or a `day`, in the order that they were made."""
    condition = " AND ".join(f"{name} = ?" for name in equal)
    return list(
        map(
            dict,
            db.execute(f"SELECT * FROM calls WHERE {condition} ORDER BY id LIMIT ?", (*equal.values(), most)),
        )
    )


def neighbouring_days(db: sqlite3.Connection, day: str) -> tuple[str | None, str | None]:
    """The nearest days before and after `day` that have calls."""
    before, after = (
        db.execute(f"SELECT {pick}(day) FROM calls WHERE day {sign} ?", (day,)).fetchone()[0]
        for pick, sign in (("max", "<"), ("min", ">"))
    )
    return before, after
