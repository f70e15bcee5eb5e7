"""A lab's models: which there are, which one is active for each pair, and whose calls are withheld."""

import sqlite3
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from maldiscope.errors import InputError
from maldiscope.lab.store import Store, audit, insert, now


@dataclass(frozen=True)
class StoredModel:
    """A model in a lab. The species classifier has neither species nor drug."""

    number: int
    trained_at: str
    species: str | None
    drug: str | None
    path: Path
    active: bool
    suspended: str | None


@dataclass(frozen=True)
class Registry:
    """Each change is one audited transaction."""

    store: Store

    def models(self, active_only: bool = True) -> list[StoredModel]:
        """The models, oldest first."""
        with self.store.reading() as db:
            rows = db.execute(
                "SELECT * FROM models WHERE active OR NOT ? ORDER BY id", (active_only,)
            ).fetchall()
        folder = self.store.folder / "models"
        return [
            StoredModel(
                r["id"],
                r["at"],
                r["species"],
                r["drug"],
                folder / r["file"],
                bool(r["active"]),
                r["suspended"],
            )
            for r in rows
        ]

    def add(
        self,
        species: str | None,
        drug: str | None,
        save: Callable[[Path], object],
        active: bool = True,
        **detail: object,
    ) -> Path:
        """Have `save` write a model's file, and only then enter it."""
        path = self.store.folder / "models" / f"{detail.get('name', 'species')}-{uuid.uuid4().hex[:6]}.model"
        save(path)
        with self.store.writing() as db:
            number = insert(db, "models", at=now(), species=species, drug=drug, file=path.name, active=0)
            if active:
                _activate(db, number)
            audit(db, "train", model=number, species=species, drug=drug, active=active, **detail)
        return path

    def promote(self, number: int) -> None:
        """Make a model the active one of its pair."""
        with self.store.writing() as db:
            if not db.execute("SELECT 1 FROM models WHERE id = ? AND drug IS NOT NULL", (number,)).fetchone():
                raise InputError(f"There is no model {number}. `maldiscope models` lists them.")
            _activate(db, number)
            audit(db, "promote", model=number)

    def roll_back(self, number: int) -> None:
        """Replace an active model with the one that was active before it."""
        with self.store.writing() as db:
            db.execute("UPDATE models SET promotion = NULL WHERE id = ?", (number,))
            earlier = db.execute(
                f"SELECT id FROM models WHERE {_SAME_PAIR} AND promotion ORDER BY promotion DESC", (number,)
            ).fetchone()
            if not earlier:
                raise InputError(f"Model {number} is the first of its pair, so there is none to go back to.")
            _activate(db, earlier[0])
            audit(db, "roll back", model=earlier[0], replaced=number)

    def suspend(self, number: int, reason: str | None) -> None:
        """Withhold a model's calls for a reason or, with None, allow them again."""
        with self.store.writing() as db:
            if db.execute(
                "UPDATE models SET suspended = ?1 WHERE id = ?2 AND suspended IS NOT ?1", (reason, number)
            ).rowcount:
                audit(db, "suspend" if reason else "resume", model=number, reason=reason)


_SAME_PAIR = "(species, drug) IS (SELECT species, drug FROM models WHERE id = ?)"


def _activate(db: sqlite3.Connection, number: int) -> None:
    db.execute(f"UPDATE models SET active = 0 WHERE {_SAME_PAIR}", (number,))
    db.execute(
        "UPDATE models SET active = 1, promotion = (SELECT ifnull(max(promotion), 0) + 1 FROM models) WHERE id = ?",
        (number,),
    )
