"""Correct a lab, set spectra aside, erase from it, and copy it. Each of these is audited."""

import json
import shutil
import sqlite3
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date
from pathlib import Path

from maldiscope.cohort import Where, select
from maldiscope.errors import InputError
from maldiscope.lab.matching import match
from maldiscope.lab.results import drugs_tested, erased_mark
from maldiscope.lab.settings import Settings
from maldiscope.lab.store import DATABASE, IN_LIST, KEY, Store, audit, insert, now, transaction
from maldiscope.results.names import drug_name, fold, is_test, known_drug, species_name
from maldiscope.results.values import Unreadable, parse_value


def amend_imports(db: sqlite3.Connection, number: int | None, **facts: str | None) -> int:
    """Set an import's `site`, `meaning_of_i` or `numbers`; with no number, fill in those that lack the fact."""
    if number is not None:
        _check_import(db, number)
    changed = 0
    for name, value in ((name, value) for name, value in facts.items() if value):
        if number is None and name == "site":
            raise InputError("Say which import came from that site with --import NUMBER; status lists them.")
        which = f"{name} IS NULL AND kind != 'spectra'" if number is None else f"id = {number:d}"
        before = dict(db.execute(f"SELECT id, {name} FROM imports WHERE {which}").fetchall())
        changed += db.execute(f"UPDATE imports SET {name} = ? WHERE {which}", (value,)).rowcount
        for table in ("spectra", "entries") if name == "site" else ():
            db.execute(f"UPDATE {table} SET site = ? WHERE import_id = ?", (value, number))
        audit(db, "amend", fact=name, old_by_import=before, new=value)
    return changed


def amend_spectra(
    db: sqlite3.Connection, sample: str | None, where: Where, facts: Mapping[str, str | None]
) -> int:
    """Set the `sample`, `species` or `excluded` of the selected spectra."""
    if not (sample or where):
        raise InputError("Say which spectra with --sample or --where.")
    settings = Settings.load(db)
    spectra = match(db, settings).spectra
    picked = spectra[select(spectra, where)]
    if sample:
        stored = [i for (i,) in db.execute("SELECT id FROM spectra WHERE ? IN (sample, alias)", (sample,))]
        picked = picked[picked["sample"].eq(sample) | picked["spectrum"].isin(stored)]
        if (
            picked["site"].nunique() > 1
            or (picked["date"].max() - picked["date"].min()).days > settings.window_days
        ):
            raise InputError(
                f"The lab number '{sample}' recurs: {'; '.join(picked['isolate'].unique()[:5])}. "
                "Choose with --where, such as date=2024 or site=A."
            )
    if not (ids := picked["spectrum"].tolist()):
        raise InputError("No spectrum fits that selection, so nothing was changed.")
    if "sample" in facts:
        facts = {**facts, "alias": None}
    for row in db.execute(f"SELECT * FROM spectra WHERE id {IN_LIST}", (json.dumps(ids),)).fetchall():
        db.execute(
            f"UPDATE spectra SET {' = ?, '.join(facts)} = ? WHERE id = ?", (*facts.values(), row["id"])
        )
        action = "exclude" if facts.get("excluded") else "include" if "excluded" in facts else "amend"
        old = {name: row[name] for name in facts}
        audit(db, action, facts.get("sample") or row["sample"], spectrum=row["id"], old=old, new=facts)
    return len(ids)


def amend_result(
    db: sqlite3.Connection, sample: str, drug: str, result: str, where: dict[str, str | None]
) -> None:
    """Replace one isolate's result. `where` narrows a lab number by `species`, `site`, `number` and `date`."""
    drug, settings = drug_name(drug), Settings.load(db)
    if not known_drug(drug) and drug not in (tested := drugs_tested(db)):
        raise InputError(f"The drug '{drug}' is unknown. The lab has results for: {', '.join(tested[:30])}.")
    try:
        value = parse_value(result, is_test(drug))
    except Unreadable:
        value = None
    if not isinstance(value, str):
        raise InputError(f"'{result}' is no result. Give R, S or I.")
    wanted = {
        name: fold(settings.species(text) if name == "species" else text)
        for name, text in where.items()
        if text
    }
    day = wanted.pop("date", "")
    isolates = [
        each
        for each in match(db, settings).isolates
        if each.sample == sample
        and all(fold(getattr(each, name) or "") == text for name, text in wanted.items())
        and (not day or (each.day and f"{date.fromordinal(each.day):%Y%m%d}".startswith(day)))
    ]
    if len(isolates) != 1:
        fitting = f"{'; '.join(map(str, isolates))}. Choose with --species, --site, --isolate or --date"
        raise InputError(
            f"The lab number '{sample}' fits {fitting if isolates else 'no isolate in the results'}."
        )
    entries = json.dumps(isolates[0].entries)
    old = db.execute(
        f"SELECT value FROM results WHERE drug = ? AND entry_id {IN_LIST} ORDER BY id", (drug, entries)
    ).fetchall()
    i_means = settings.meaning_of_i.get(isolates[0].site or "") or settings.meaning_of_i.get("")
    number = insert(
        db, "imports", at=now(), kind="amendment", source="amend", meaning_of_i=i_means, finished=1
    )
    insert(db, "results", entry_id=isolates[0].entries[0], import_id=number, drug=drug, value=value)
    audit(
        db,
        "amend result",
        sample,
        species=isolates[0].species,
        drug=drug,
        old=[row[0] for row in old],
        new=[value],
        by_import=number,
    )


def merged(current: dict[str, str], merges: dict[str, Sequence[str]], is_species: bool) -> dict[str, str]:
    """The map of merged names with more merges. A name merged into itself stands alone again."""
    name_of, result = species_name if is_species else drug_name, dict(current)
    for new, olds in merges.items():
        members = [name_of(old) for old in olds]
        result = {old: name_of(new) if target in members else target for old, target in result.items()}
        result |= dict.fromkeys([*members, name_of(new)], name_of(new))
    return result


def forget_import(store: Store, number: int) -> dict[str, int]:
    """Take back an import. Results that it had replaced count again."""
    with store.connect() as db:
        db.execute("PRAGMA secure_delete = ON")
        with transaction(db):
            _check_import(db, number)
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


def backup(store: Store, target: Path) -> None:
    """Copy a lab, even while it is written to. The copy appears whole or not at all."""
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{target} is not empty. Name a new folder for the backup.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as scratch:
        draft = Path(scratch) / "lab"
        (draft / "models").mkdir(parents=True)
        with store.connect() as db, closing(sqlite3.connect(draft / DATABASE)) as copy:
            db.backup(copy)
            files = [file for (file,) in copy.execute("SELECT file FROM models")]
        for name in (KEY, *(f"models/{file}" for file in files)):
            shutil.copy2(store.folder / name, draft / name)
        if target.exists():
            target.rmdir()
        draft.rename(target)
    with store.writing() as db:
        audit(db, "backup", target=target.resolve())


def _check_import(db: sqlite3.Connection, number: int) -> None:
    if not db.execute("SELECT 1 FROM imports WHERE id = ?", (number,)).fetchone():
        raise InputError(f"There is no import {number}. `maldiscope status` lists them.")


def _drop_unused_axes(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM axes WHERE id NOT IN (SELECT axis_id FROM spectra)")
