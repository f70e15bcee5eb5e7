"""Results into the store. Nothing is overwritten: a correction is a later row, and the log keeps both."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from maldiscope.lab.store import Store, audit, insert
from maldiscope.results.reading import Entry, ResultsTable

_SAME_ENTRY = """SELECT id, kept FROM entries WHERE site IS ? AND sample = ? AND species IS ? AND number = ?
    AND day IS ? AND patient IS ? AND case_id IS ?"""
_ENTRY_COLUMNS = ("site", "sample", "species", "number", "day", "patient", "case_id")


@dataclass
class Added:
    """How a table's results compared with the lab's."""

    new: int = 0
    known: int = 0
    corrected: list[str] = field(default_factory=list)
    erased_entries: int = 0


def add(
    store: Store, db: sqlite3.Connection, table: ResultsTable, import_id: int, seen_before: bool
) -> Added:
    """Store what is new in a table. One that was `seen_before` cannot undo a correction made since."""
    added, erased = Added(), {mark for (mark,) in db.execute("SELECT mark FROM erased")}
    tests: dict[Entry, dict[tuple[str, str | None], set[Any]]] = defaultdict(lambda: defaultdict(set))
    for result in table.results:
        tested_at = result.tested_at.isoformat() if result.tested_at else None
        tests[result.entry][result.drug, tested_at].add((result.value, result.method))
    for entry, kept in table.entries.items():
        patient = entry.patient and store.pseudonym("patient", entry.patient)
        if patient and erased and erased_mark(store, patient, entry.site) in erased:
            added.erased_entries += 1
            continue
        case = entry.case and store.pseudonym("case", entry.case)
        key = (
            entry.site,
            entry.sample,
            entry.species,
            entry.number,
            entry.day and str(entry.day),
            patient,
            case,
        )
        if known := db.execute(_SAME_ENTRY, key).fetchone():
            entry_id, before = known["id"], json.loads(known["kept"])
            if (merged := kept | before if seen_before else before | kept) != before:
                db.execute("UPDATE entries SET kept = ? WHERE id = ?", (json.dumps(merged), entry_id))
        else:
            columns = dict(zip(_ENTRY_COLUMNS, key, strict=True))
            entry_id = insert(db, "entries", import_id=import_id, kept=json.dumps(kept), **columns)
        current, rows = _current(db, entry_id) if known else {}, []
        for (drug, tested_at), values in tests[entry].items():
            old = current.get((drug, tested_at))
            if old == values or (old and seen_before):
                added.known += len(values)
                continue
            if old:
                was, becomes = (sorted(value for value, _ in each) for each in (old, values))
                added.corrected.append(
                    f"{entry.sample}, {drug}: {' and '.join(was)} is now {' and '.join(becomes)}"
                )
                audit(
                    db,
                    "correct",
                    entry.sample,
                    species=entry.species,
                    drug=drug,
                    old=was,
                    new=becomes,
                    by_import=import_id,
                )
            else:
                added.new += len(values)
            rows += [(entry_id, import_id, drug, *value, tested_at) for value in sorted(values, key=str)]
        db.executemany("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
    return added


def drugs_tested(db: sqlite3.Connection) -> list[str]:
    """The drugs that have results, the commonest first."""
    return [drug for (drug,) in db.execute("SELECT drug FROM results GROUP BY drug ORDER BY count(*) DESC")]


def erased_mark(store: Store, patient: str, site: str | None) -> str:
    """What is left of an erased patient: enough to recognise the id again, given the key."""
    return store.pseudonym("erased", f"{patient}\0{site or ''}")


def _current(db: sqlite3.Connection, entry_id: int) -> dict[tuple[str, str | None], set[Any]]:
    """The values of each of an entry's tests, as the latest table that has the test gave them.

    Amendments are left out, so that the next export's repeat of a value does not undo one.
    """
    by_import: dict[tuple[str, str | None, int], set[Any]] = defaultdict(set)
    query = """SELECT results.* FROM results JOIN imports ON imports.id = import_id
        WHERE entry_id = ? AND kind = 'results' ORDER BY import_id"""
    for row in db.execute(query, (entry_id,)):
        by_import[row["drug"], row["tested_at"], row["import_id"]].add((row["value"], row["method"]))
    return {(drug, tested_at): values for (drug, tested_at, _), values in by_import.items()}
