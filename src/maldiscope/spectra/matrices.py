"""Feature matrices as npz, CSV or Parquet: a row a spectrum, with its id. Both directions stream."""

import csv
import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from maldiscope.compute import batched
from maldiscope.errors import InputError
from maldiscope.files import PathLike, as_cell, atomic_write, decode_text
from maldiscope.spectra.recipes import RECIPES, Recipe
from maldiscope.spectra.spectrum import Acquisition, Pending, Spectrum, Unusable
from maldiscope.spectra.steps import Given
from maldiscope.spectra.trees import MAX_COLLECTION_BYTES, too_large

Row = tuple[Mapping[str, Any], np.ndarray]
"""A spectrum's facts and its features."""

MIN_FEATURES = 8
_ID_NAMES = ("sample", "sample_id", "samples", "code", "id", "ids", "isolate_id", "lab_number")
_ROWS_AT_ONCE = 512


def write_matrix(path: PathLike, recipe: Recipe, rows: Iterable[Row], synthetic: bool = False) -> int:
    """Write rows, which all have the same facts, in the format that the suffix names. Returns their count."""
    writers = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}
    suffix = Path(path).suffix.lower()
    if suffix not in writers:
        raise InputError(f"Cannot tell the format of {path}. End its name with .npz, .csv or .parquet.")
    count = 0

    def counted() -> Iterator[Row]:
        nonlocal count
        for count, row in enumerate(rows, 1):  # noqa: B007
            yield row
        if not count:
            raise InputError(f"No spectrum is usable, so {path} was not written.")

    writers[suffix](
        path, recipe, counted(), {"recipe": recipe.name} | ({"synthetic": True} if synthetic else {})
    )
    return count


def _feature_names(recipe: Recipe) -> Sequence[str]:
    given = recipe.steps[0]
    return given.columns if isinstance(given, Given) else [f"{mz:.7g}" for mz in recipe.mz]


def _write_npz(path: PathLike, recipe: Recipe, rows: Iterator[Row], marks: dict[str, Any]) -> None:
    facts: dict[str, list[Any]] = {}
    count = 0
    # The header of X states its length, so the rows wait in a file until that is known.
    with atomic_write(path) as file, tempfile.TemporaryFile(dir=Path(path).parent) as spool:
        for row_facts, features in rows:
            spool.write(features.astype("<f4", copy=False).data)
            count += 1
            for name, value in row_facts.items():
                facts.setdefault(name, []).append("" if value is None else value)
        spool.seek(0)
        with zipfile.ZipFile(file, "w") as archive:
            with archive.open("X.npy", "w", force_zip64=True) as member:
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, len(recipe.mz))}
                np.lib.format.write_array_header_1_0(member, header)
                shutil.copyfileobj(spool, member, 1 << 20)
            extra = {} if recipe.grid else {"columns": _feature_names(recipe)}
            for name, values in {"mz": recipe.mz, **facts, **marks, **extra}.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)


def _write_csv(path: PathLike, recipe: Recipe, rows: Iterator[Row], marks: dict[str, Any]) -> None:
    import pyarrow as pa
    from pyarrow import compute

    def line(cells: Iterable[object]) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerow(map(as_cell, cells))
        return text.getvalue().removesuffix("\r\n").encode()

    with atomic_write(path) as file:
        for index, (facts, features) in enumerate(rows):
            if not index:
                file.write(line([*facts, *marks, *_feature_names(recipe)]) + b"\n")
            numbers = pa.ListArray.from_arrays([0, len(features)], pa.array(features).cast(pa.string()))
            joined = compute.binary_join(numbers, ",")[0].as_py().encode()
            file.write(line([*facts.values(), *marks.values()]) + b"," + joined + b"\n")


def _write_parquet(path: PathLike, recipe: Recipe, rows: Iterator[Row], marks: dict[str, Any]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    names, writer = _feature_names(recipe), None
    with atomic_write(path) as file:
        # Each group of rows adds megabytes to a footer that is held in memory, so the groups are large.
        for batch in batched(rows, 8 * _ROWS_AT_ONCE):
            facts = {
                name: ["" if (v := row[0][name]) is None else v for row in batch] for name in batch[0][0]
            }
            facts |= {name: [value] * len(batch) for name, value in marks.items()}
            features = np.stack([row[1] for row in batch], axis=1)
            table = pa.table(facts | dict(zip(names, features, strict=True)))
            writer = writer or parquet.ParquetWriter(
                file, table.schema, use_dictionary=False, write_statistics=False, compression="none"
            )
            writer.write_table(table)
        if writer:
            writer.close()


def is_matrix_csv(content: bytes) -> bool:
    """Whether the first line names an id column and, after it, features."""
    titles = re.split(rb"[,;\t]", content[: 1 << 20].partition(b"\n")[0].replace(b"\0", b""))
    names = [title.decode("ascii", "ignore").strip('"\r ') for title in titles]
    return _id_column(names) is not None and len(_feature_columns(names)) >= MIN_FEATURES


def read_matrix(file: IO[bytes], kind: str, path: str) -> Iterator[Pending]:
    """A spectrum for each row, marked as processed so that no recipe runs on it again."""
    readers: dict[str, Callable[[IO[bytes]], Iterator[tuple[Sequence[str], Iterable[Row]]]]] = {
        "npz": _read_npz,
        "parquet": _read_parquet,
        "csv": _read_csv,
    }
    recipe, number = None, 0
    try:
        for columns, rows in readers[kind](file):
            for facts, features in rows:
                if _is_true(facts.get("synthetic")):
                    raise Unusable(
                        "holds synthetic spectra, which are never taken for measurements.", "other"
                    )
                recipe, number = recipe or _recipe_of(columns, facts.get("recipe")), number + 1
                names = {"sample": str(facts["sample"] if facts["sample"] is not None else "").strip()}
                names["spot"] = str(facts.get("spot") or "")
                where = f"{path}#{number}"
                yield where, names, partial(_as_spectrum, recipe, features, facts, path=where, **names)
    except InputError:
        raise
    except (ValueError, TypeError, zipfile.BadZipFile, csv.Error) as error:
        raise InputError(f"cannot be read as a matrix of numbers ({error}).") from error


def _as_spectrum(recipe: Recipe, features: Any, facts: Mapping[str, Any], **fields: Any) -> Spectrum:
    if not fields["sample"]:
        raise InputError("has no id.")
    try:
        values = np.array(features, np.float32)
    except ValueError as error:
        raise InputError(f"has a cell that is not a number ({error}).") from error
    note = f"recognised as {recipe.name} features, and not processed again"
    acquisition = Acquisition(simulated=_is_true(facts.get("simulated")))
    return Spectrum(recipe.mz, values, steps=recipe.steps, acquisition=acquisition, notes=(note,), **fields)


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "1")


def _recipe_of(columns: Sequence[str], name: object) -> Recipe:
    """The recipe that the file names. Like bins can come from unlike recipes, so none is inferred."""
    named = RECIPES.get(str(name))
    if named and list(columns) != _feature_names(named):
        raise InputError(f"says that it holds {name} features, but its columns are not that recipe's.")
    return named or Recipe("given", (Given(tuple(columns)),))


def _id_column(names: Sequence[str]) -> int | None:
    lowered = [name.lower().replace(" ", "_") for name in names]
    known = next((lowered.index(name) for name in _ID_NAMES if name in lowered), None)
    return 0 if known is None and lowered[0] in ("", "__index_level_0__") else known


def _feature_columns(names: Sequence[str]) -> list[int]:
    """The columns that are named by a number, in its order."""
    named = {i: re.fullmatch(r"[A-Za-z/_ ]{0,10}(\d+(?:\.\d+)?)", name) for i, name in enumerate(names)}
    numbers = {i: float(found[1]) for i, found in named.items() if found}
    return sorted(numbers, key=numbers.__getitem__)


def _layout(names: Sequence[str]) -> tuple[dict[str, int], list[int]]:
    """The places of the facts that are read, and of the features."""
    sample, features = _id_column(names), _feature_columns(names)
    if sample is None or len(features) < MIN_FEATURES:
        raise Unusable(
            "is no feature matrix: that needs a 'sample' column and numbered feature columns.", "other"
        )
    facts = {name: i for i, name in enumerate(names) if name in ("spot", "recipe", "simulated", "synthetic")}
    return facts | {"sample": sample}, features


def _read_npz(file: IO[bytes]) -> Iterator[tuple[Sequence[str], Iterable[Row]]]:
    with np.load(file, allow_pickle=False) as arrays:
        if sum(member.file_size for member in arrays.zip.infolist()) > MAX_COLLECTION_BYTES:
            raise too_large(MAX_COLLECTION_BYTES)
        ids = next((name for name in _ID_NAMES if name in arrays), None)
        if "synthetic" in arrays and arrays["synthetic"].any():
            yield (), [({"synthetic": True}, np.empty(0))]
        if "X" not in arrays or ids is None:
            raise Unusable("is no feature matrix: that needs the arrays 'X' and 'sample'.", "other")
        X = arrays["X"]
        if X.ndim != 2 or arrays[ids].shape != X.shape[:1]:
            raise InputError("needs one id in 'sample' for each row of 'X'.")
        named = next((arrays[name] for name in ("columns", "mz") if name in arrays), np.arange(X.shape[1]))
        columns = [name if isinstance(name, str) else f"{name:.7g}" for name in named.tolist()]
        facts = {name: arrays[name] for name in ("spot", "recipe", "simulated") if name in arrays}
        facts["sample"] = arrays[ids].astype(str)
        facts = {name: np.broadcast_to(values, len(X)) for name, values in facts.items()}
        yield columns, (({name: values[i] for name, values in facts.items()}, X[i]) for i in range(len(X)))


def _read_parquet(file: IO[bytes]) -> Iterator[tuple[Sequence[str], Iterable[Row]]]:
    from pyarrow import parquet

    table = parquet.ParquetFile(file)
    names = table.schema_arrow.names
    facts, features = _layout(names)
    for batch in table.iter_batches(8 * _ROWS_AT_ONCE):
        X = np.stack([batch.column(i).to_numpy(zero_copy_only=False) for i in features], axis=1)
        rows = batch.select(list(facts.values())).rename_columns(list(facts)).to_pylist()
        yield [names[i] for i in features], zip(rows, X, strict=True)


def _read_csv(file: IO[bytes]) -> Iterator[tuple[Sequence[str], Iterable[Row]]]:
    text = io.StringIO(decode_text(file.read()), newline="")
    separator = max(",;\t", key=text.readline().count)
    text.seek(0)
    lines = csv.reader(text, delimiter=separator)
    names = [name.strip() for name in next(lines)]
    facts, features = _layout([re.sub(r"(?<=\d),(?=\d)", ".", name) for name in names])

    def row(cells: list[str]) -> Any:
        cells += [""] * (len(names) - len(cells))
        values = [cells[i] for i in features]
        numbers = values if separator == "," else [value.replace(",", ".") for value in values]
        return {name: cells[i] for name, i in facts.items()}, numbers

    yield (
        [names[i].replace(",", ".") for i in features],
        (row(cells) for cells in lines if "".join(cells).strip()),
    )
