"""Correct a lab, set spectra aside, erase from it, and copy it. All of it enters the audit log."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from maldiscope.cohort import Where
from maldiscope.errors import InputError
from maldiscope.files import PathLike
from maldiscope.lab import Lab, amending, copying, erasing
from maldiscope.lab.settings import Settings, read_id_map
from maldiscope.lab.store import audit
from maldiscope.results.breakpoints import read_breakpoints
from maldiscope.results.names import drug_name, species_name
from maldiscope.workflows.calling import report_runs
from maldiscope.workflows.ingest import meaning_of_i, number_kind


def amend(
    lab: Lab | PathLike,
    *,
    sample: str | None = None,
    drug: str | None = None,
    result: str | None = None,
    species: str | None = None,
    isolate: str | None = None,
    date: str | None = None,
    where: Where = None,
    set_sample: str | None = None,
    set_species: str | None = None,
    import_number: int | None = None,
    site: str | None = None,
    i_means: str | None = None,
    numbers: str | None = None,
    merge_species: Mapping[str, Sequence[str]] | None = None,
    merge_drugs: Mapping[str, Sequence[str]] | None = None,
    id_pattern: str | None = None,
    id_map: PathLike | None = None,
    breakpoints: PathLike | None = None,
    window_days: int | None = None,
    drop_features: bool = False,
) -> list[str]:
    """Correct a lab in one transaction, and say what changed.

    Args:
        sample, drug, result: replace one result; `species`, `site`, `isolate` and `date` choose the isolate.
        set_sample, set_species: give the spectra of `sample` or `where` another lab number or species.
        import_number, site, i_means, numbers: correct what an import was. Without a number, `i_means` and
            `numbers` go to every import that lacks them.
        merge_species, merge_drugs: for each new name, the names that count under it.
        drop_features: empty the cache of features.
    """
    lab, done = Lab.open(lab), []
    meaning, method = meaning_of_i(i_means), number_kind(numbers)
    ids = read_id_map(id_map) if id_map else None
    limits = tuple(read_breakpoints(breakpoints)) if breakpoints else None
    with lab.store.writing() as db:
        before = Settings.load(db)
        settings = replace(
            before.updated(id_pattern=id_pattern, id_map=ids, breakpoints=limits, window_days=window_days),
            species_merges=amending.merged(before.species_merges, dict(merge_species or {}), is_species=True),
            drug_merges=amending.merged(before.drug_merges, dict(merge_drugs or {}), is_species=False),
        )
        if meaning and import_number is None:  # so that later tables are read the same way
            sites = [row[0] or "" for row in db.execute("SELECT DISTINCT site FROM imports")]
            settings = replace(
                settings, meaning_of_i=dict.fromkeys(["", *sites], meaning) | before.meaning_of_i
            )
        settings.save(db, before)
        if any(
            each is not None for each in (id_pattern, ids, limits, window_days, merge_species, merge_drugs)
        ):
            done.append("The setting now applies to all of the lab's data, old and new.")
        if result:
            if not (sample and drug):
                raise InputError("A result needs --sample and --drug.")
            amending.amend_result(
                db, sample, drug, result, {"species": species, "site": site, "number": isolate, "date": date}
            )
            done.append(f"{sample} is now {result.upper()} to {drug_name(drug)}.")
        elif site or meaning or method:
            count = amending.amend_imports(db, import_number, site=site, meaning_of_i=meaning, numbers=method)
            done.append(
                f"Imports changed: {count:,}." if count else "Every import says that already; use --import."
            )
        if facts := {
            k: v
            for k, v in (("sample", set_sample), ("species", set_species and species_name(set_species)))
            if v
        }:
            done.append(f"{amending.amend_spectra(db, sample, where, facts):,} spectra were changed.")
        if drop_features:
            audit(db, "drop features", rows=db.execute("DELETE FROM features").rowcount)
            done.append("The cached features were dropped.")
        if not done:
            raise InputError("Nothing was given to amend. See: maldiscope amend --help")
    return [*done, lab.status(brief=True).matching]


def exclude(
    lab: Lab | PathLike,
    *,
    sample: str | None = None,
    where: Where = None,
    reason: str = "set aside",
    undo: bool = False,
) -> int:
    """Keep the selected spectra out of every cohort, or with `undo` let them back in. Returns their number."""
    with Lab.open(lab).store.writing() as db:
        return amending.amend_spectra(
            db, sample, where, {"excluded": None if undo else reason or "set aside"}
        )


def forget(
    lab: Lab | PathLike,
    *,
    patient: str | None = None,
    site: str | None = None,
    import_number: int | None = None,
) -> dict[str, int]:
    """Erase a patient for good, or take back an import. Returns how many `spectra` and `results` went."""
    lab = Lab.open(lab)
    if patient and import_number is None:
        gone = erasing.forget_patient(lab.store, patient, site)
    elif import_number is not None and not patient:
        gone = erasing.forget_import(lab.store, import_number)
    else:
        raise InputError("Give either --patient ID or --import NUMBER.")
    report_runs(lab)  # the runs' files lose those calls too
    return gone


def backup(lab: Lab | PathLike, target: PathLike) -> Lab:
    """Copy a lab with its key and models to a new folder, even while it is in use."""
    copying.backup(Lab.open(lab).store, Path(target))
    return Lab.open(target)
