"""Take spectra and tables into a lab, in short transactions that a crash cannot leave half done."""

import hashlib
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from maldiscope.compute import Progress, batched, ordered_map
from maldiscope.errors import InputError
from maldiscope.lab import results, spectra
from maldiscope.lab.layouts import marisma_species
from maldiscope.lab.store import Store, audit, insert, now, transaction
from maldiscope.results.identifications import Identification, identify
from maldiscope.results.reading import ResultsTable
from maldiscope.spectra import Rejected, Spectrum, process
from maldiscope.spectra.reading import apply_to, summarise_notes

_SPECTRA_A_TRANSACTION = 256


@dataclass
class Ingested:
    """What an ingest did.

    Attributes:
        added, known: spectra that were new, and that the lab had already.
        rejected: files, spots and table rows that gave nothing, each with its reason.
        flagged: spectra that were stored but fail the quality checks, and so are not trained on.
        conflicts: known spectra that came with other facts than the stored ones.
        corrections: each result that a table has changed.
        matching: how many of the lab's spectra now have a result, in words.
    """

    added: int = 0
    known: int = 0
    results_added: int = 0
    results_known: int = 0
    results_corrected: int = 0
    table_rows: int = 0
    rejected: list[Rejected] = field(default_factory=list)
    flagged: list[Rejected] = field(default_factory=list)
    conflicts: list[Rejected] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    matching: str = ""
    notes: list[str] = field(default_factory=list)
    imports: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = f"Rejected: {len(self.rejected):,}. Failing quality: {len(self.flagged):,}."
        return "\n".join(filter(None, (str(self), counts, self.matching, *self.notes)))

    def __str__(self) -> str:
        spectra = f"Spectra: {self.added:,} added, {self.known:,} already known."
        if not self.table_rows:
            return spectra
        corrected = f", {self.results_corrected:,} corrected" if self.results_corrected else ""
        tested = f"Results: {self.results_added:,} added, {self.results_known:,} already known{corrected}."
        return f"{spectra}\n{tested}" if self.added or self.known else tested


@dataclass(frozen=True)
class Ingest:
    """One run of ingest: where it writes, and what it has done so far."""

    store: Store
    jobs: int | None
    progress: Progress
    done: Ingested = field(default_factory=Ingested)
    spots: dict[int, tuple[str, str, str, str | None]] = field(default_factory=dict)
    ids: dict[str, int] = field(default_factory=dict)
    """The stored spectrum behind each path."""

    def add_spectra(
        self,
        source: str,
        items: Sequence[Path] | Sequence[Spectrum | Rejected],
        site: str | None,
        species: str | None,
        skip: Iterable[Path] = (),
    ) -> None:
        """Store the spectra under the paths, or those given, as one import."""

        def prepare(spectrum: Spectrum) -> spectra.Prepared:
            in_layout = marisma_species(spectrum.path)
            named = species or spectrum.species or in_layout
            at_site = site or ("MARISMa" if in_layout and "marisma" in spectrum.path.lower() else None)
            return spectra.prepare(replace(spectrum, species=named) if named else spectrum, at_site)

        paths = [os.path.abspath(item) for item in items if isinstance(item, Path)]  # noqa: PTH100
        given = [item for item in items if not isinstance(item, Path)]
        prepared: Iterator[spectra.Prepared | Rejected] = (
            process(paths, prepare, jobs=self.jobs, skip=skip)
            if paths
            else ordered_map(lambda spectrum: apply_to(spectrum, prepare), given, self.jobs)
        )
        notes: Counter[str] = Counter()
        with self.store.connect() as db:
            import_id, erased = (
                self._begin(db, source, site),
                {mark for (mark,) in db.execute("SELECT mark FROM erased")},
            )
            for batch in batched(prepared, _SPECTRA_A_TRANSACTION):
                with transaction(db):
                    for item in batch:
                        if isinstance(item, Rejected):
                            self._reject(db, item, import_id)
                        elif erased and self.store.pseudonym("erased", item.digest.hex()) in erased:
                            notes["belong to a patient who was erased, and were left out"] += 1
                        else:
                            self._add(db, item, import_id)
                            notes.update(item.spectrum.notes)
                self.progress("Reading spectra", self.done.added + self.done.known, None)
            with transaction(db):
                self._finish(db, import_id, "SELECT count(*) FROM spectra WHERE import_id = ?")
        self.done.notes += summarise_notes(notes)

    def add_table(
        self, path: Path, table: ResultsTable, site: str | None, meaning_of_i: str | None, numbers: str | None
    ) -> None:
        """Store a table in one transaction. Giving a known table again can say what its "I" and numbers are."""
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        with self.store.writing() as db:
            same = "digest = ? AND site IS ?"
            seen = bool(db.execute(f"SELECT 1 FROM imports WHERE {same}", (digest, site)).fetchone())
            for name, value in (("meaning_of_i", meaning_of_i), ("numbers", numbers)):
                fill = f"UPDATE imports SET {name} = ? WHERE {name} IS NULL AND {same}"
                if value and db.execute(fill, (value, digest, site)).rowcount:
                    audit(db, "amend", source=path.resolve(), **{name: value})
            facts = {"site": site, "digest": digest, "meaning_of_i": meaning_of_i, "numbers": numbers}
            import_id = insert(db, "imports", at=now(), kind="results", source=str(path.resolve()), **facts)
            added = results.add(self.store, db, table, import_id, seen)
            self._finish(db, import_id, "SELECT count(*) FROM results WHERE import_id = ?")
        self.done.results_added += added.new
        self.done.results_known += added.known
        self.done.results_corrected += len(added.corrected)
        self.done.corrections += added.corrected
        self.done.table_rows += len(table.entries)
        self.done.rejected += [Rejected(place, reason, "other") for place, reason in table.rejected]
        self.done.notes += table.notes
        if added.erased_entries:
            self.done.notes.append(
                f"{path}: {added.erased_entries:,} isolates of erased patients were left out."
            )

    def add_identifications(self, report: Sequence[Identification]) -> None:
        """Give species to the spectra of this run or, if it had none, to the lab's."""
        with self.store.writing() as db:
            stored = db.execute("SELECT id, ifnull(run, ''), ifnull(spot, ''), sample, alias FROM spectra")
            spots = self.spots or {row[0]: tuple(row[1:]) for row in stored}
            if not spots:
                raise InputError(
                    "An identification report belongs to one run. Give it with that run's folder."
                )
            ids, (species, notes) = list(spots), identify(report, list(spots.values()))
            changed = 0
            for position, name in species.items():
                known = db.execute(
                    "SELECT path, species FROM spectra WHERE id = ?", (ids[position],)
                ).fetchone()
                if name and known["species"] is None:
                    changed += db.execute(
                        "UPDATE spectra SET species = ? WHERE id = ?", (name, ids[position])
                    ).rowcount
                elif name and known["species"] != name:
                    reason = f"is already stored as {known['species']}, not {name}; that stays."
                    self.done.conflicts.append(Rejected(known["path"], reason))
            if changed:
                audit(db, "identify", spectra=changed)
        unnamed = sum(name is None for name in species.values())
        self.done.notes += [
            f"The report names the species of {len(species) - unnamed:,} spectra, and none for {unnamed:,}.",
            *notes,
        ]

    def _begin(self, db: sqlite3.Connection, source: str, site: str | None) -> int:
        """The import that a run with these arguments left unfinished, else a new one."""
        with transaction(db):
            query = "SELECT id FROM imports WHERE NOT finished AND source = ? AND site IS ?"
            unfinished = db.execute(query, (source, site)).fetchone()
            return (
                unfinished[0]
                if unfinished
                else insert(db, "imports", at=now(), kind="spectra", source=source, site=site)
            )

    def _finish(self, db: sqlite3.Connection, import_id: int, counting: str) -> None:
        """Audit an import, or take it back if it brought nothing."""
        tables = ("spectra", "rejections", "entries", "results")
        if not any(
            db.execute(f"SELECT 1 FROM {name} WHERE import_id = ?", (import_id,)).fetchone()
            for name in tables
        ):
            db.execute("DELETE FROM imports WHERE id = ?", (import_id,))
            db.execute(
                "UPDATE sqlite_sequence SET seq = seq - 1 WHERE name = 'imports' AND seq = ?", (import_id,)
            )
            return
        db.execute("UPDATE imports SET finished = 1 WHERE id = ?", (import_id,))
        audit(db, "ingest", number=import_id, added=db.execute(counting, (import_id,)).fetchone()[0])
        self.done.imports.append(import_id)

    def _add(self, db: sqlite3.Connection, item: spectra.Prepared, import_id: int) -> None:
        spectrum = item.spectrum
        spectrum_id, is_new, conflicts = spectra.add(db, item, import_id)
        self.done.added += is_new
        self.done.known += not is_new
        self.ids[spectrum.path] = spectrum_id
        self.spots[spectrum_id] = (spectrum.run, spectrum.spot, spectrum.sample, spectrum.alias)
        names = {"sample": spectrum.sample, "spot": spectrum.spot, "run": spectrum.run}
        self.done.conflicts += [Rejected(spectrum.path, reason, "broken", **names) for reason in conflicts]
        if is_new and item.row["failure"]:
            self.done.flagged.append(Rejected(spectrum.path, item.row["failure"], "broken", **names))

    def _reject(self, db: sqlite3.Connection, item: Rejected, import_id: int) -> None:
        self.done.rejected.append(item)
        texts = (item.path, item.kind, item.sample, item.run, item.spot, item.reason)
        path, *facts = (text.encode(errors="replace").decode() for text in texts)
        db.execute(
            "INSERT INTO rejections VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET reason = excluded.reason",
            (path, import_id, *facts),
        )
