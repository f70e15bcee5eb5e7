"""Correct a lab's imports, spectra, results and names. Each change is audited."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from datetime import date

from maldiscope.cohort import Where, select
from maldiscope.errors import InputError
from maldiscope.lab.matching import match
from maldiscope.lab.results import drugs_tested
from maldiscope.lab.settings import Settings
from maldiscope.lab.store import IN_LIST, audit, insert, now
from maldiscope.results.names import drug_name, fold, is_test, known_drug, species_name
from maldiscope.results.values import Unreadable, parse_value


def amend_imports(db: sqlite3.Connection, number: int | None, **facts: str | None) -> int:
    """Set an import's `site`, `meaning_of_i` or `numbers`; with no number, fill in those that lack the fact."""
    if number is not None:
        check_import(db, number)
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


def check_import(db: sqlite3.Connection, number: int) -> None:
    """Refuse the number of an import that is not there."""
    if not db.execute("SELECT 1 FROM imports WHERE id = ?", (number,)).fetchone():
        raise InputError(f"There is no import {number}. `maldiscope status` lists them.")
