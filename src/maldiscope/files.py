"""Atomic writes, text and CSV, and the model archive."""

import csv
import io
import json
import math
import os
import re
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from maldiscope.errors import InputError, StoreError

PathLike = str | os.PathLike[str]

ARCHIVE_VERSION = 1
MAX_ARCHIVE_BYTES = 4 << 30
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_MANIFEST = "manifest.json"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that appears under `path` whole, or not at all."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> Path:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as file:
        file.write(text.encode())
    return Path(path)


def decode_text(data: bytes) -> str:
    """Text from bytes in whatever encoding a lab's computer saved them."""
    if data.isascii() and b"\0" not in data:
        return data.decode()
    import chardet

    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    if encoding is None:
        raise InputError("is not text.")
    return data.decode(encoding, errors="replace").removeprefix("\ufeff")


def as_cell(value: object) -> object:
    """A value as a CSV cell: empty if missing, and text that a spreadsheet would run gets a leading '."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if isinstance(value, float) and math.isnan(value):
        return None
    return value


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Iterable[object]]) -> Path:
    """Write a table atomically, a row at a time."""
    if Path(path).suffix.lower() in (*EXCEL_SUFFIXES, ".json", ".npz", ".parquet", ".html"):
        raise InputError(f"{path} would hold CSV. Name a file that ends in .csv; Excel opens it.")
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(as_cell, header))
        writer.writerows(map(as_cell, row) for row in rows)
        text.detach()
    return Path(path)


def plain(value: Any) -> Any:
    """`value` as strict JSON can hold it: NumPy scalars unwrapped, NaN as null, dates and paths as text."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Named arrays as one payload, without pickle."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(payload: bytes) -> dict[str, np.ndarray]:
    """The inverse of `pack_arrays`."""
    with np.load(io.BytesIO(payload), allow_pickle=False) as arrays:
        return dict(arrays)


@dataclass(frozen=True)
class Archive:
    """A model file: one zip with a JSON manifest and native payloads. No pickle is written or read."""

    kind: str
    manifest: Mapping[str, Any]
    payloads: Mapping[str, bytes]

    def write(self, path: PathLike) -> Path:
        """Write the archive atomically. The same model gives the same bytes."""
        manifest = {"format_version": ARCHIVE_VERSION, "kind": self.kind, **plain(self.manifest)}
        members = {_MANIFEST: json.dumps(manifest, indent=1).encode(), **self.payloads}
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
        return Path(path)

    @classmethod
    def read(cls, path: PathLike, kind: str) -> "Archive":
        """Open a model file, refusing a damaged one, a newer one, or a model of another kind."""
        if not Path(path).is_file():
            raise StoreError(f"There is no model file at {path}.")
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                    raise StoreError(f"{path} unpacks to more than 4 GiB, which no model does.")
                payloads = {name: archive.read(name) for name in archive.namelist()}
            manifest = json.loads(payloads.pop(_MANIFEST))
            version, found = int(manifest.pop("format_version")), manifest.pop("kind")
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError) as error:
            raise StoreError(
                f"{path} is damaged or is not a maldiscope model ({error}). Copy or train it again."
            ) from error
        if version > ARCHIVE_VERSION:
            raise StoreError(
                f"{path} was written by a newer maldiscope (format {version}). Upgrade to open it."
            )
        if found != kind:
            raise StoreError(f"{path} holds a {found} model, and a {kind} model is needed here.")
        return cls(kind, manifest, payloads)
