"""Take back an import, or erase a patient. Both are audited."""

import json
import sqlite3
from dataclasses import replace

from maldiscope.errors import InputError
from maldiscope.lab.amending import check_import
from maldiscope.lab.matching import match
from maldiscope.lab.results import erased_mark
from maldiscope.lab.settings import Settings
from maldiscope.lab.store import IN_LIST, Store, audit, transaction


def forget_import(store: Store, number: int) -> dict[str, int]:
    """Take back an import. Results that it had replaced count again."""
    with store.connect() as db:
        db.execute("PRAGMA secure_delete = ON")
        with transaction(db):
            check_import(db, number)
            gone = {
                name: db.execute(f"DELETE FROM {name} WHERE import_id = ?", (number,)).rowcount
                for name in ("results", "spectra", "rejections")
            }
            db.execute(
                """UPDATE entries SET import_id = (SELECT min(import_id) FROM results WHERE entry_id = entries.id)
                WHERE import_id = ? AND id IN (SELECT entry_id FROM results)""",
                (number,),
            )
            db.execute("DELETE FROM entries WHERE import_id = ?", (number,))
            source = db.execute("DELETE FROM imports WHERE id = ? RETURNING source", (number,)).fetchone()[0]
            audit(db, "forget import", number=number, source=source, **gone)
            _drop_unused_axes(db)
    return {"spectra": gone["spectra"], "results": gone["results"]}


def forget_patient(store: Store, patient: str, site: str | None) -> dict[str, int]:
    """Erase a patient's results, spectra and log entries, down to the bytes in the database's files."""
    pseudonym = store.pseudonym("patient", patient.strip())
    with store.connect() as db:
        with transaction(db):
            settings = Settings.load(db)
            matching = match(db, settings)
            theirs = {
                i: each
                for i, each in enumerate(matching.isolates)
                if each.patient == pseudonym and site in (None, each.site)
            }
            sites = {each.site for each in theirs.values()}
            if len(sites) != 1:
                several = f"is used at the sites {', '.join(sorted(map(str, sites)))}. Choose one with --site"
                raise InputError(f"That patient id {several if sites else 'is not in this lab'}.")
            spectra, samples = matching.spectra, {each.sample for each in theirs.values()}
            # A spectrum that may be theirs goes too, or it would be left to match somebody else's result.
            maybe = spectra["candidates"].map(lambda found: not theirs.keys().isdisjoint(found))
            ids = json.dumps(spectra.loc[maybe.astype(bool), "spectrum"].tolist())
            entries = json.dumps([entry for each in theirs.values() for entry in each.entries])
            rows = db.execute(
                f"DELETE FROM spectra WHERE id {IN_LIST} RETURNING digest, sample, alias, path", (ids,)
            ).fetchall()
            gone = {
                "spectra": len(rows),
                "results": db.execute(f"DELETE FROM results WHERE entry_id {IN_LIST}", (entries,)).rowcount,
            }
            db.execute(f"DELETE FROM entries WHERE id {IN_LIST}", (entries,))
            marks = [
                erased_mark(store, pseudonym, *sites),
                *(store.pseudonym("erased", row["digest"].hex()) for row in rows),
            ]
            db.executemany("INSERT OR IGNORE INTO erased VALUES (?)", zip(marks))
            names = samples | {row["sample"] for row in rows}
            names |= {f"{each.sample}/{each.number}" for each in theirs.values()}  # as calls name an isolate
            for table in ("audit", "rejections", "calls"):
                db.execute(f"DELETE FROM {table} WHERE sample {IN_LIST}", (json.dumps(list(names)),))
            others = f"SELECT json_group_array(value) FROM json_each(samples) WHERE value NOT {IN_LIST}"
            db.execute(f"UPDATE alarms SET samples = ({others})", (json.dumps(list(names)),))
            for name in names:  # a folder that is named after the sample can be in a stored path
                within = "instr(replace({}, char(92), '/') || '/', '/' || ? || '/')"
                db.execute(f"UPDATE imports SET source = 'erased' WHERE {within.format('source')}", (name,))
                db.execute(f"DELETE FROM watched WHERE {within.format('path')}", (name,))
            replace(settings, id_map={k: v for k, v in settings.id_map.items() if k not in names}).save(
                db, settings
            )
            db.execute("DELETE FROM snapshots")
            audit(db, "forget patient", **gone)
            _drop_unused_axes(db)
        db.execute("VACUUM")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return gone


def _drop_unused_axes(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM axes WHERE id NOT IN (SELECT axis_id FROM spectra)")
