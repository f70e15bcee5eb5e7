"""Find the spectra under files, folders and zips, and read them. A failure is a row, not an exception."""

import gzip
import io
import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, overload

from maldiscope.compute import batched, ordered_map
from maldiscope.errors import InputError, MaldiscopeError
from maldiscope.files import EXCEL_SUFFIXES, PathLike
from maldiscope.spectra import bruker, matrices, text, xml
from maldiscope.spectra.spectrum import Pending, Rejected, Spectrum, Unusable
from maldiscope.spectra.trees import (
    MAX_COLLECTION_BYTES,
    MAX_FILE_BYTES,
    READ_ERRORS,
    Tree,
    ZipTree,
    too_large,
)

T = TypeVar("T")
Paths = PathLike | Iterable[PathLike]
Task = Callable[[], Iterable[Spectrum | Rejected]]

CALIBRANTS = frozenset({"bts", "bts_validation", "autocalibration", "calibration"})
_NAME = re.compile(r"(.*?)(?:\.(txt|csv|tsv|tab|dat|asc|xy|mzml|mzxml|npz|parquet|zip))?(\.gz)?", re.I | re.S)
_SYSTEM_NAMES = frozenset({"__MACOSX", "Thumbs.db", "desktop.ini"})
_FAILURES = (MaldiscopeError, *READ_ERRORS)


@dataclass(frozen=True)
class Batch(Sequence[Spectrum]):
    """The spectra that were read, as a sequence, and in `rejected` everything that gave none."""

    spectra: tuple[Spectrum, ...]
    rejected: tuple[Rejected, ...] = ()

    @overload
    def __getitem__(self, index: int) -> Spectrum: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Spectrum]: ...
    def __getitem__(self, index: int | slice) -> Spectrum | Sequence[Spectrum]:
        return self.spectra[index]

    def __len__(self) -> int:
        return len(self.spectra)

    def __repr__(self) -> str:
        return f"Batch({len(self.spectra):,} spectra, {len(self.rejected):,} rejected)"


def read(*paths: Paths, jobs: int | None = None) -> Batch:
    """Read every spectrum under the files, folders and zips. Raises if none is usable."""
    items = [item for path in paths for item in process(path, lambda spectrum: spectrum, jobs=jobs)]
    rejected = tuple(item for item in items if isinstance(item, Rejected))
    if len(rejected) == len(items):
        raise nothing_usable(rejected)
    return Batch(tuple(item for item in items if isinstance(item, Spectrum)), rejected)


def nothing_usable(rejected: Sequence[Rejected]) -> InputError:
    """The error for a batch in which everything was rejected."""
    more = [f"... and {len(rejected) - 10:,} more."] if len(rejected) > 10 else []
    return InputError("\n".join(["No usable spectrum was found.", *map(str, rejected[:10]), *more]))


def summarise_notes(notes: Counter[str]) -> list[str]:
    """One line for each note that spectra carried, with their number."""
    return [f"{count:,} {'spectrum' if count == 1 else 'spectra'}: {note}." for note, count in notes.items()]


def process(
    paths: Paths, function: Callable[[Spectrum], T], *, jobs: int | None = None, skip: Iterable[PathLike] = ()
) -> Iterator[T | Rejected]:
    """Apply `function` to each spectrum, on threads and in the order of the paths, in flat memory.

    An error that a user can fix, in reading or in `function`, rejects that spectrum alone.
    `skip` names files and folders to pass over, such as a results table that lies among the spectra.
    """
    named = [os.path.normpath(path) for path in as_paths(paths)]
    for path in named:
        if not Path(path).exists():
            raise InputError(f"There is no file or folder {path}.")
    skipped = {Path(path).resolve() for path in skip}

    def run(tasks: list[Task]) -> list[T | Rejected]:
        items = [item for task in tasks for item in task()]
        return [apply_to(item, function) for item in items]

    tasks = (task for path in named for task in _tasks_at(path, skipped))
    for results in ordered_map(run, batched(tasks, 24), jobs):
        yield from results


def as_paths(paths: Paths) -> list[PathLike]:
    """One path or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def apply_to(item: Spectrum | Rejected, function: Callable[[Spectrum], T]) -> T | Rejected:
    """The function's value for a spectrum, or the reason that there is none."""
    if isinstance(item, Rejected):
        return item
    try:
        return function(item)
    except MaldiscopeError as error:
        return _rejection(item.path, error, item.sample, item.spot, item.run)


def _tasks_at(path: str, skipped: set[Path]) -> Iterator[Task]:
    tree, given = Tree(), Path(path)
    if given.is_dir():
        yield from _walk(tree, path, skipped)
    elif given.name in bruker.SPOT_FILES:
        yield partial(_read_spot, tree, str(given.parent), tree.entries(str(given.parent))[1])
    elif given.resolve() not in skipped:
        yield from _file_tasks(tree, path, named_by_user=True)


def _walk(tree: Tree, top: str, skipped: set[Path]) -> Iterator[Task]:
    skipped_names, stack = {path.name for path in skipped}, [top]

    def wanted(prefix: str, name: str) -> bool:
        is_skipped = name in skipped_names and Path(prefix + name).resolve() in skipped
        return not (is_skipped or is_system_name(name))

    while stack:
        folder = stack.pop()
        try:
            folders, files = tree.entries(folder)
        except OSError as error:
            yield partial(list, [_rejection(folder, error)])
            continue
        begun_spot = (
            not folders and not files and any(map(bruker.SPOT_FOLDER.fullmatch, tree.parts(folder)[-3:]))
        )
        if begun_spot or not bruker.SPOT_FILES.isdisjoint(files):
            # A spot is read here, not in a worker: that holds the GIL, and threads would only fight over it.
            yield partial(list, _read_spot(tree, folder, files))
            continue
        prefix = folder + tree.separator
        for name in sorted(files):
            if wanted(prefix, name) and name not in bruker.SIDE_FILES:
                yield from _file_tasks(tree, prefix + name)
        stack += [prefix + name for name in sorted(folders, reverse=True) if wanted(prefix, name)]


def is_system_name(name: str) -> bool:
    """Whether a file or folder is hidden, or is an operating system's own."""
    return name.startswith(".") or name in _SYSTEM_NAMES


def _file_tasks(tree: Tree, path: str, named_by_user: bool = False) -> Iterator[Task]:
    *folders, name = tree.parts(path)
    stem, suffix, packed = _NAME.fullmatch(name).groups()  # type: ignore[union-attr]
    kind, run = (suffix or "").lower(), Path(folders[-1]).name
    try:
        if kind == "zip":
            # Tasks outlive this generator, so the zip stays open until the last of them is dropped.
            yield from _walk(_open_zip(tree, path), path, set())
        elif kind in ("mzml", "mzxml", "npz", "parquet"):
            with tree.open(path, MAX_COLLECTION_BYTES) as file:
                source = io.BytesIO(_unpack(file.read())) if packed else file
                is_xml = kind.startswith("mz")
                found = (
                    xml.read_xml(source, kind, stem, path, run)
                    if is_xml
                    else matrices.read_matrix(source, kind, path)
                )
                yield from (partial(_decode, pending) for pending in found)
        elif name.lower().endswith(EXCEL_SUFFIXES):
            raise Unusable("is a workbook. If it is a results table, give it with --results.", "other")
        elif kind or named_by_user:
            yield partial(_read_text, tree, path, stem, run, bool(packed))
        else:
            raise Unusable("is not in a format of spectra.", "other")
    except _FAILURES as error:
        yield partial(list, [_rejection(path, error, stem, run=run)])


def _open_zip(tree: Tree, path: str) -> ZipTree:
    if isinstance(tree, ZipTree):
        raise InputError("is a zip inside a zip. Unpack the outer one first.")
    return ZipTree(zipfile.ZipFile(path), path)


def _unpack(content: bytes) -> bytes:
    unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_FILE_BYTES + 1)
    if len(unpacked) > MAX_FILE_BYTES:
        raise too_large(MAX_FILE_BYTES)
    return unpacked


def _read_spot(tree: Tree, folder: str, files: list[str]) -> list[Spectrum | Rejected]:
    label = bruker.Label("")
    try:
        label = bruker.label_spot(tree, folder)
        return [_checked(bruker.read_spot(tree, folder, files, label))]
    except _FAILURES as error:
        return [_rejection(f"{folder}{tree.separator}fid", error, label.sample, label.spot, label.run)]


def _read_text(tree: Tree, path: str, stem: str, run: str, packed: bool) -> list[Spectrum | Rejected]:
    try:
        with tree.open(path, MAX_COLLECTION_BYTES) as file:
            is_matrix = not packed and matrices.is_matrix_csv(file.read(1 << 18))
        content = tree.read(path, MAX_COLLECTION_BYTES if is_matrix else MAX_FILE_BYTES)
        content = _unpack(content) if packed else content
        if is_matrix or (packed and matrices.is_matrix_csv(content)):
            return [
                item
                for row in matrices.read_matrix(io.BytesIO(content), "csv", path)
                for item in _decode(row)
            ]
        return [_checked(text.parse_text(content, stem, path, run))]
    except _FAILURES as error:
        return [_rejection(path, error, stem, run=run)]


def _decode(pending: Pending) -> list[Spectrum | Rejected]:
    path, names, decode = pending
    try:
        return [_checked(decode())]
    except MaldiscopeError as error:
        return [_rejection(path, error, names["sample"], names.get("spot", ""))]


def _checked(spectrum: Spectrum) -> Spectrum:
    if spectrum.sample.lower() in CALIBRANTS:
        raise Unusable("is a calibrant spot, not an isolate.", "calibrant")
    is_given = spectrum.steps and len(spectrum.steps) == 1  # a row of a given matrix may well be all zeros
    if not is_given and not spectrum.intensity.max() > 0:
        raise Unusable("is an empty spot: every intensity is 0. Measure it again.", "empty")
    return spectrum


def _rejection(path: str, error: Exception, sample: str = "", spot: str = "", run: str = "") -> Rejected:
    kind: Any = error.kind if isinstance(error, Unusable) else "broken"
    own = isinstance(error, MaldiscopeError)
    reason = (
        str(error) if own else f"cannot be read ({getattr(error, 'strerror', None) or error}). Copy it again."
    )
    return Rejected(path, reason, kind, sample, spot, run)
