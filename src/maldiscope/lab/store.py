"""The lab's SQLite database: its format version, its transactions, its key and its audit log."""

import hmac
import json
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

from maldiscope.errors import StoreError
from maldiscope.files import plain

DATABASE = "lab.sqlite"
KEY = "patient.key"
MIGRATIONS = ("schema.sql",)
"""The scripts that lead from an empty database to each format in turn. Released ones never change."""

IN_LIST = "IN (SELECT value FROM json_each(?))"
"""SQL for a test against a list of any length, which is passed as JSON."""

_APPLICATION_ID = 0x4D4C4453  # "MLDS"
_BUSY_TIMEOUT_S = 60


@dataclass(frozen=True)
class Store:
    """The database in a lab's folder. Each piece of work opens a connection of its own."""

    folder: Path

    def prepare(self, create: bool) -> None:
        """Check that this is a lab that this version can open, bringing an older one up to date."""
        if not (self.folder / DATABASE).is_file():
            if not create:
                raise StoreError(
                    f"{self.folder} is not a lab. The lab's folder comes first, and `maldiscope ingest` makes one."
                )
            if self.folder.is_file():
                raise StoreError(
                    f"{self.folder} is a file, and a lab is a folder. The lab's name comes first."
                )
            self.folder.mkdir(parents=True, exist_ok=True)
            self._make_key()
        with self.connect() as db:
            if self._version(db) == len(MIGRATIONS):
                return
            db.execute("PRAGMA page_size = 8192")
            db.execute("PRAGMA journal_mode = WAL")
            with transaction(db):
                for script in MIGRATIONS[self._version(db) :]:
                    text = resources.files("maldiscope.lab").joinpath(script).read_text("utf-8")
                    for statement in text.split(";\n"):
                        db.execute(statement)
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        """A connection outside any transaction. A damaged, locked or full database is the user's to fix."""
        path = self.folder / DATABASE
        try:
            with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, isolation_level=None)) as db:
                db.row_factory = sqlite3.Row
                db.execute("PRAGMA foreign_keys = ON")
                yield db
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise StoreError(f"{path} is damaged ({error}). Restore the lab from a backup.") from error
            if name.startswith(
                ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
            ):
                raise StoreError(f"{path} cannot be used now: {error}. Nothing stored is lost.") from error
            raise

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees one state of the lab, whatever is written meanwhile."""
        with self.connect() as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A connection in a transaction, which is kept whole or not at all."""
        with self.connect() as db, transaction(db):
            yield db

    def pseudonym(self, kind: str, text: str) -> str:
        """A keyed hash of an id. Without the lab's key, it cannot be checked against a guess."""
        return hmac.digest(self._key, f"{kind}\0{text}".encode(), "sha256")[:12].hex()

    @cached_property
    def _key(self) -> bytes:
        with suppress(FileNotFoundError, ValueError):
            if len(key := bytes.fromhex((self.folder / KEY).read_text("ascii"))) == 32:
                return key
        raise StoreError(
            f"{self.folder / KEY} is missing or damaged. Restore it from a backup: "
            "with another key, returning patients would count as new ones."
        )

    def _make_key(self) -> None:
        path = self.folder / KEY
        if path.exists() and not path.stat().st_size:  # a start that was cut off
            path.unlink()
        with (
            suppress(FileExistsError),
            os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file,
        ):
            file.write(secrets.token_hex(32))
            file.flush()
            os.fsync(file.fileno())

    def _version(self, db: sqlite3.Connection) -> int:
        version, application = (
            db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("user_version", "application_id")
        )
        if application != _APPLICATION_ID and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StoreError(f"{self.folder / DATABASE} is another program's database.")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.folder} was written by a newer maldiscope (format {version}). Upgrade to open it."
            )
        return int(version)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Take the write lock at once, so that a reader never has to be promoted."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def now() -> str:
    """The time of an action, in UTC."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def insert(db: sqlite3.Connection, table: str, **values: Any) -> int:
    """Insert a row and return its id. Names come from the code, never from a user."""
    statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
    return db.execute(statement, tuple(values.values())).lastrowid or 0


def audit(db: sqlite3.Connection, action: str, sample: str | None = None, /, **detail: Any) -> None:
    """Record an action, in the transaction that does it. Give `sample` so that erasing can find it."""
    insert(db, "audit", at=now(), action=action, sample=sample, detail=json.dumps(plain(detail)))
