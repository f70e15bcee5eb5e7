"""The lab's alarms. A replay finds an alarm again each time, and it keeps its number and acknowledgement."""

import json
import sqlite3
from dataclasses import replace
from datetime import date

from maldiscope.drift.monitoring.alarms import Alarm
from maldiscope.errors import InputError
from maldiscope.lab.store import audit, insert, now

_SAME_WITHIN_DAYS = 30


def stored(db: sqlite3.Connection) -> list[Alarm]:
    """Every alarm, oldest first."""
    return [
        Alarm(
            date.fromisoformat(r["date"]),
            r["cause"],
            r["species"],
            r["instrument"],
            json.loads(r["mz"]),
            json.loads(r["findings"]),
            r["id"],
            r["acknowledged"],
            json.loads(r["samples"]),
        )
        for r in db.execute("SELECT * FROM alarms ORDER BY date, id")
    ]


def update(db: sqlite3.Connection, found: list[Alarm]) -> list[Alarm]:
    """Store the alarms of a replay, and return them with their numbers."""
    earlier, numbered = stored(db), []
    for alarm in found:
        same = next((each for each in earlier if _is_same(each, alarm)), None)
        values = {
            "date": str(alarm.date),
            "cause": alarm.cause,
            "mz": json.dumps(alarm.mz),
            "findings": json.dumps(alarm.findings),
            "samples": json.dumps(alarm.samples),
        }
        if same:
            earlier.remove(same)
            db.execute(
                f"UPDATE alarms SET {' = ?, '.join(values)} = ? WHERE id = ?", (*values.values(), same.number)
            )
            numbered.append(replace(alarm, number=same.number, acknowledged=same.acknowledged))
        else:
            number = insert(db, "alarms", species=alarm.species, instrument=alarm.instrument, **values)
            audit(db, "alarm", number=number, date=alarm.date, cause=alarm.cause, species=alarm.species)
            numbered.append(replace(alarm, number=number))
    return numbered


def acknowledge(db: sqlite3.Connection, number: int) -> None:
    """Mark an alarm as seen. That does not bring back calls that are withheld."""
    if not db.execute(
        "UPDATE alarms SET acknowledged = ifnull(acknowledged, ?) WHERE id = ?", (now(), number)
    ).rowcount:
        raise InputError(f"There is no alarm {number}. `maldiscope monitor` lists them.")
    audit(db, "alarm", number=number, acknowledged=True)


def _is_same(old: Alarm, new: Alarm) -> bool:
    is_near = abs((old.date - new.date).days) <= _SAME_WITHIN_DAYS
    has_other_peaks = old.mz and new.mz and not any(abs(a / b - 1) < 0.003 for a in old.mz for b in new.mz)
    return is_near and (old.species, old.instrument) == (new.species, new.instrument) and not has_other_peaks
