"""Take spectra, results and identifications into a lab."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from maldiscope.compute import Progress, silent
from maldiscope.errors import InputError
from maldiscope.files import PathLike
from maldiscope.lab import Lab, snapshots
from maldiscope.lab.ingesting import Ingest, Ingested
from maldiscope.lab.labels import LEFT_OUT
from maldiscope.lab.layouts import DriamsSite, driams_sites
from maldiscope.lab.settings import Settings, read_id_map
from maldiscope.results.breakpoints import read_breakpoints
from maldiscope.results.columns import method_of
from maldiscope.results.dates import DateOrder
from maldiscope.results.identifications import read_identifications
from maldiscope.results.names import fold, species_name
from maldiscope.results.reading import ResultsTable, TableOptions, read_results
from maldiscope.spectra import Batch, Spectrum
from maldiscope.spectra.reading import Paths, as_paths


def ingest(
    lab: Lab | PathLike,
    paths: Paths | Sequence[Spectrum] = (),
    *,
    results: Paths | None = None,
    identifications: PathLike | None = None,
    site: str | None = None,
    species: str | None = None,
    drug: str | None = None,
    i_means: str | None = None,
    numbers: str | None = None,
    columns: Mapping[str, str] | None = None,
    keep: Sequence[str] | None = None,
    date_order: DateOrder | None = None,
    id_pattern: str | None = None,
    id_map: PathLike | None = None,
    breakpoints: PathLike | None = None,
    window_days: int | None = None,
    summarise: bool = True,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Ingested:
    """Add spectra and results to a lab, making it if need be. Running it again adds nothing twice.

    Tables are read first, so one that is ambiguous stops the run before anything is stored.

    Args:
        paths: files, folders or zips, a DRIAMS or MARISMa folder among them; or spectra from `read`.
        species, drug: stand in for a column that the table lacks. Without a table, `species` names the spectra.
        i_means: what "I" counts as, "susceptible" or "resistant". Remembered for the site.
        numbers: whether bare numbers are "mic" or "disk".
        columns, keep, date_order, id_pattern, id_map, breakpoints, window_days: see `Settings`; remembered.
        summarise: work out the lab's status now, so that `status` answers at once. Turn it off in a loop.
    """
    items: list[Any] = as_paths(paths)  # type: ignore[arg-type]
    given, folders = (
        [i for i in items if isinstance(i, Spectrum)],
        [Path(i) for i in items if not isinstance(i, Spectrum)],
    )
    tables = [Path(path) for path in as_paths(results or ())]
    if not (items or tables or identifications):
        raise InputError(
            "There is nothing to ingest. Give spectra, --results TABLE or --identifications REPORT."
        )
    if missing := next((path for path in folders if not path.exists()), None):
        raise InputError(f"There is no file or folder {missing}.")
    exists = Lab.exists(lab)
    for folder in folders:
        check_order(lab, folder)
    before = Lab.open(lab).settings() if exists else Settings()
    meaning, method = meaning_of_i(i_means), number_kind(numbers)
    settings = before.updated(
        columns=columns and dict(columns),
        keep=keep,
        date_order=date_order,
        id_pattern=id_pattern,
        id_map=read_id_map(id_map) if id_map else None,
        breakpoints=tuple(read_breakpoints(breakpoints)) if breakpoints else None,
        window_days=window_days,
        meaning_of_i={site or "": meaning} if meaning else None,
    )
    options = TableOptions(settings.columns, settings.keep, settings.date_order, species, drug, site)
    read = [read_results(path, options) for path in tables]
    _check_headers_exist([*(columns or {}).values(), *(keep or ())], read)
    report = read_identifications(identifications) if identifications else None

    lab = Lab.open(lab, create=True)
    with lab.store.writing() as db:
        settings.save(db, before)
    run = Ingest(lab.store, jobs, progress)
    not_spectra = [
        *tables,
        *(Path(path) for path in (identifications, id_map, breakpoints) if path),
        lab.folder,
    ]
    named = species_name(species) if species and not tables else None
    plain = []
    for folder in folders:
        for found in (sites := driams_sites(folder)):
            _ingest_driams(run, found, site if len(sites) == 1 else None, meaning, settings)
            not_spectra.append(found.folder)
        if not sites or sites[0].folder != folder:
            plain.append(folder)
    if plain:
        source = ", ".join(str(path.resolve()) for path in plain[:3]) + (
            f" and {len(plain) - 3} more" if plain[3:] else ""
        )
        run.add_spectra(source, plain, site, named, not_spectra)
    if given:
        run.add_spectra("Python", given, site, named)
        run.done.rejected += paths.rejected if isinstance(paths, Batch) else ()
    for path, table in zip(tables, read, strict=True):
        run.add_table(path, table, site, settings.meaning_of_i.get(site or ""), method)
    if report:
        run.add_identifications(report)
    run.done.notes += _left_out(read, settings, site, method)
    if summarise:
        run.done.matching = snapshots.status(lab.store, brief=True, fresh=True).matching
    return run.done


def check_order(lab: Lab | PathLike, folder: PathLike) -> None:
    """Refuse swapped arguments, which would make a lab among the spectra."""
    if Lab.exists(folder) and not Lab.exists(lab):
        raise InputError(f"{folder} is a lab, and {lab} is not. The lab's folder comes first.")


def meaning_of_i(text: str | None) -> str | None:
    """`R` or `S` from what a user says that "I" counts as."""
    if text and text.lower() not in ("r", "resistant", "s", "susceptible"):
        raise InputError(
            f"\"I\" cannot count as '{text}'. Give susceptible (EUCAST since 2019) or resistant."
        )
    return text[0].upper() if text else None


def number_kind(text: str | None) -> str | None:
    """`mic` or `disk` from what a user says that bare numbers are."""
    if text and not method_of(text):
        raise InputError(f"Numbers cannot be '{text}'. Give mic or disk.")
    return method_of(text or "")


def _check_headers_exist(titles: list[str], tables: list[ResultsTable]) -> None:
    headers = list(dict.fromkeys(title for table in tables for title in table.headers))
    if tables and (absent := [title for title in titles if fold(title) not in map(fold, headers)]):
        raise InputError(f"The table has no column '{absent[0]}'. Its headers are: {', '.join(headers)}.")


def _ingest_driams(
    run: Ingest, found: DriamsSite, site: str | None, meaning: str | None, settings: Settings
) -> None:
    site = site or found.name
    options = TableOptions({"sample": "code"}, settings.keep, site=site)
    for paths in found.tables:
        seen: set[str] = set()
        for path in paths:
            table = read_results(path, options)
            entries = {
                e: kept | {"year": path.parent.name}
                for e, kept in table.entries.items()
                if e.sample not in seen
            }
            if entries:
                results = [result for result in table.results if result.entry in entries]
                run.add_table(
                    path, replace(table, entries=entries, results=results), site, meaning or "R", None
                )
            seen |= {entry.sample for entry in entries}
    run.add_spectra(str(found.folder.resolve()), found.spectra, site, None)
    counted = "susceptible" if meaning == "S" else "resistant"
    run.done.notes.append(f'{found.name} is read as a site of DRIAMS, with "I" counted as {counted}.')
    if found.duplicates:
        run.done.notes.append(
            f"{found.duplicates:,} of its files are more processed copies of spectra that were read."
        )


def _left_out(
    tables: list[ResultsTable], settings: Settings, site: str | None, method: str | None
) -> list[str]:
    """What the user must still say before some of these results can be trained on."""
    results = [result for table in tables for result in table.results]
    measured = [result for result in results if result.value not in ("R", "S", "I")]
    meaning = settings.meaning_of_i.get(site or "")
    counts = {
        "I": 0 if meaning else sum(result.value == "I" for result in results),
        "number": 0 if method else sum(result.method is None for result in measured),
        "no breakpoint": 0 if settings.breakpoints else len(measured),
    }
    return [
        f"Left out of training for now: {count:,} results {LEFT_OUT[kind]}."
        for kind, count in counts.items()
        if count
    ]
