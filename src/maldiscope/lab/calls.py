"""The record of the calls that were reported."""

import json
import re
import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any

from maldiscope.lab.labels import labels
from maldiscope.lab.matching import match
from maldiscope.lab.settings import Settings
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


def search(db: sqlite3.Connection, text: str, most: int) -> list[dict[str, Any]]:
    """The calls of up to `most` lab numbers that hold the text, in any letter case. The shortest come first."""
    holding = "SELECT DISTINCT sample FROM calls WHERE instr(lower(sample), lower(?)) ORDER BY length(sample) LIMIT ?"
    return list(
        map(dict, db.execute(f"SELECT * FROM calls WHERE sample IN ({holding}) ORDER BY id", (text, most)))
    )


def with_results(db: sqlite3.Connection, found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The calls, each with the `test_result` of its isolate and drug: R, S, or None."""
    ids = json.dumps([call["spectrum_id"] for call in found])
    samples = [name for (name,) in db.execute(f"SELECT sample FROM spectra WHERE id {IN_LIST}", (ids,))]
    results = {}
    if samples:
        matching = match(db, Settings.load(db), samples)
        tested = matching.spectra[["spectrum", "match", "species"]].merge(labels(db, matching))
        results = {
            (row.spectrum, row.species, row.drug): row.label
            for row in tested.itertuples()
            if row.label in ("R", "S")
        }

    def result(call: dict[str, Any]) -> str | None:
        return results.get((call["spectrum_id"], call["species"], call["drug"]))

    return [call | {"test_result": result(call)} for call in found]


def drop_repaired(db: sqlite3.Connection, whole: list[tuple[str, str, str]]) -> None:
    """Remove the rows of broken files of which a whole (run, spot, path) has come, perhaps in another folder."""

    def place(run: str, spot: str, path: str) -> tuple[str, ...]:
        return run, spot, *re.split(r"[/\\]", path)[-4 if spot else -1 :]

    places, runs = {place(*each) for each in whole}, json.dumps([run for run, _, _ in whole])
    broken = f"SELECT id, run, spot, path FROM calls WHERE run {IN_LIST} AND reason LIKE 'the file %'"
    for number, *names in db.execute(broken, (runs,)).fetchall():
        if place(*names) in places:
            db.execute("DELETE FROM calls WHERE id = ?", (number,))


def neighbouring_days(db: sqlite3.Connection, day: str) -> tuple[str | None, str | None]:
    """The nearest days before and after `day` that have calls."""
    before, after = (
        db.execute(f"SELECT {pick}(day) FROM calls WHERE day {sign} ?", (day,)).fetchone()[0]
        for pick, sign in (("max", "<"), ("min", ">"))
    )
    return before, after
