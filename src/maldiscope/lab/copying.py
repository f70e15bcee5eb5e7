"""Back up a lab."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from maldiscope.errors import InputError
from maldiscope.lab.store import DATABASE, KEY, Store, audit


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
            with copy:  # work on the copy must not write to the lab system's folder
                copy.execute("DELETE FROM settings WHERE name = 'calls_folder'")
            files = [file for (file,) in copy.execute("SELECT file FROM models")]
        for name in (KEY, *(f"models/{file}" for file in files)):
            shutil.copy2(store.folder / name, draft / name)
        if target.exists():
            target.rmdir()
        draft.rename(target)
    with store.writing() as db:
        audit(db, "backup", target=target.resolve())
