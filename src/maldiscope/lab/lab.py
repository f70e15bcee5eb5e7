"""A lab's folder, as Python sees it."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort, Where, select
from maldiscope.compute import Progress, batched, silent
from maldiscope.drift.monitoring.alarms import Alarm
from maldiscope.errors import InputError
from maldiscope.files import PathLike
from maldiscope.lab import alarms, snapshots, spectra
from maldiscope.lab.cohorts import Reading, Recipes, Selection
from maldiscope.lab.matching import match
from maldiscope.lab.registry import Registry, StoredModel
from maldiscope.lab.settings import Settings
from maldiscope.lab.status import Pair, Status, find_pairs
from maldiscope.lab.store import DATABASE, Store
from maldiscope.spectra import Rejected, Spectrum


@dataclass(frozen=True)
class Lab:
    """A folder with a lab's spectra, results, models and audit log. It holds nothing open between calls."""

    store: Store

    def __post_init__(self) -> None:
        if not isinstance(self.store, Store):
            raise InputError(f"Open a lab with Lab.open({str(self.store)!r}).")

    @staticmethod
    def exists(lab: "Lab | PathLike") -> bool:
        """Whether this is a lab, or a lab's folder."""
        return isinstance(lab, Lab) or (Path(lab) / DATABASE).is_file()

    @classmethod
    def open(cls, lab: "Lab | PathLike", *, create: bool = False) -> "Lab":
        """Open a lab's folder; with `create`, make the lab if it is not there."""
        if isinstance(lab, Lab):
            return lab
        if not isinstance(lab, str | os.PathLike):
            raise InputError(f"A lab or its folder is needed here, not a {type(lab).__name__}.")
        store = Store(Path(lab))
        store.prepare(create)
        return cls(store)

    def __repr__(self) -> str:
        return f"Lab({str(self.folder)!r})"

    @property
    def folder(self) -> Path:
        """Where the lab is."""
        return self.store.folder

    @property
    def registry(self) -> Registry:
        """Adds, promotes and suspends the lab's models."""
        return Registry(self.store)

    def settings(self) -> Settings:
        """What the lab remembers about its files and names."""
        with self.store.reading() as db:
            return Settings.load(db)

    def status(self, brief: bool = False) -> Status:
        """What is matched and what is not, and which pairs can be trained. `brief` cuts each list at 200."""
        return snapshots.status(self.store, brief)

    def pairs(self, where: Where = None) -> list[Pair]:
        """Every species and drug with results, the eligible ones first."""
        with self.store.reading() as db:
            return find_pairs(db, where)

    def cohort(
        self,
        species: str | None = None,
        drug: str | None = None,
        *,
        recipe: Recipes = None,
        where: Where = None,
        jobs: int | None = None,
        progress: Progress = silent,
    ) -> Cohort:
        """The usable spectra of a species and, if a drug is named, their results for it.

        `recipe` is one that must be used, or several in order of preference. By default it is `area`,
        or whatever data that came in processed allows. `Cohort.notes` says what was left out.
        """
        return self.cohort_of(Reading.of(self.store).choose(species, drug, recipe, where), jobs, progress)

    def cohort_of(self, chosen: Selection, jobs: int | None = None, progress: Progress = silent) -> Cohort:
        """The cohort of spectra that have been chosen already."""
        ids = chosen.facts["spectrum"].tolist()
        X = np.empty((len(ids), len(chosen.recipe.mz)), np.float32)
        for row, features in enumerate(spectra.features(self.store, ids, chosen.recipe, jobs, keep=True)):
            X[row] = features
            if row % 256 == 255 or row == len(ids) - 1:
                progress("Computing features", row + 1, len(ids))
        return Cohort(
            X, chosen.facts, chosen.recipe, chosen.species, chosen.drug, chosen.meaning_of_i, chosen.notes
        )

    def facts(self, where: Where = None) -> pd.DataFrame:
        """A row for every stored spectrum, with its isolate's facts and its `state`."""
        with self.store.reading() as db:
            table = match(db, Settings.load(db)).spectra
        return table[select(table, where)].drop(columns=["match", "candidates", "processing_id"])

    def spectra(self, where: Where = None) -> Iterator[Spectrum]:
        """The stored spectra as they came in, bad ones included."""
        ids = self.facts(where)["spectrum"].tolist()
        with self.store.connect() as db:
            steps = spectra.processing_steps(db)
            for batch in batched(ids, 64):
                yield from (spectra.restore(row, steps) for row in spectra.stored_rows(db, batch))

    def rejected(self, where: Where = None) -> list[Rejected]:
        """The files and spots that gave no spectrum; with a selector, those of the runs that it picks."""
        runs = set(self.facts(where)["run"]) if where else None
        with self.store.reading() as db:
            rows = db.execute("SELECT path, reason, kind, sample, spot, run FROM rejections").fetchall()
        return [Rejected(*row) for row in rows if runs is None or row["run"] in runs]

    def audit_log(self) -> pd.DataFrame:
        """Everything that has been done to the lab, oldest first."""
        with self.store.reading() as db:
            rows = [
                (*row[:3], json.loads(row[3]))
                for row in db.execute("SELECT at, action, sample, detail FROM audit")
            ]
        return pd.DataFrame(rows, columns=["at", "action", "sample", "detail"])

    def models(self, active_only: bool = True) -> list[StoredModel]:
        """The lab's models, oldest first."""
        return self.registry.models(active_only)

    def alarms(self) -> list[Alarm]:
        """Every alarm that `monitor` has raised, oldest first."""
        with self.store.reading() as db:
            return alarms.stored(db)
