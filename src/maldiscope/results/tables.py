"""CSV, TSV and Excel files as rows of text. No cell is ever taken for a number or for missing."""

import csv
import io
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from maldiscope.errors import InputError
from maldiscope.files import EXCEL_SUFFIXES, PathLike, decode_text

MAX_TABLE_BYTES = 1 << 30
MAX_TITLE_ROWS = 50


class DamagedWorkbookError(InputError):
    """A workbook that does not open, as one does not while it is being written."""


@dataclass(frozen=True)
class Grid:
    """A file's or a sheet's cells, stripped, with the line on which each row starts."""

    source: str
    rows: list[list[str]]
    lines: list[int]

    def below_header(self, is_header: Callable[[list[str]], bool]) -> tuple[list[str], "Grid"] | None:
        """The first row that is a header, and the rows under it; None if there is no such row."""
        for i, row in enumerate(self.rows[:MAX_TITLE_ROWS]):
            if is_header(row):
                return row, Grid(self.source, self.rows[i + 1 :], self.lines[i + 1 :])
        return None


def read_grids(path: PathLike) -> list[Grid]:
    """The rows that are not empty: one grid for a text file, and one for each sheet of a workbook."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no table at {path}.")
    if _unpacked_size(path) > MAX_TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 GiB. Export it a year at a time.")
    if path.suffix.lower() in EXCEL_SUFFIXES:
        return _read_workbook(path)
    try:
        text = decode_text(path.read_bytes())
    except InputError:
        raise InputError(
            f"{path} is not text. Give CSV, TSV, or a workbook ending in .xlsx or .xls."
        ) from None
    return [_read_delimited(str(path), text)]


def _unpacked_size(path: Path) -> int:
    with suppress(BadZipFile), ZipFile(path) as workbook:
        return sum(member.file_size for member in workbook.infolist())
    return path.stat().st_size


def _read_delimited(source: str, text: str) -> Grid:
    delimiter = max(",;\t|", key=lambda mark: _agreeing_cells(text[:200_000], mark))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows: list[list[str]] = []
    lines, line = [], 1
    try:
        for row in reader:
            # A quote that is never closed would swallow the rows after it without a word.
            if reader.line_num > line and any(_swallows_rows(cell, delimiter, rows) for cell in row):
                raise csv.Error("a quotation mark is not closed")
            if any(cells := _cleaned(row)):
                rows.append(cells)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{source}, line {line:,}, cannot be read: {error}. Mend it or export it again."
        ) from None
    return Grid(source, rows, lines)


def _swallows_rows(cell: str, delimiter: str, above: list[list[str]]) -> bool:
    separators = max(len(above[-1]) - 1, 1) if above else 2
    return any(part.count(delimiter) >= separators for part in cell.splitlines()[1:])


def _agreeing_cells(text: str, delimiter: str) -> int:
    """The separators in the rows of the commonest width. The true delimiter has the most."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        for row in islice(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), 300):
            widths[len(row) - 1] += 1
    return max((width * count for width, count in widths.items()), default=0)


def _cleaned(row: list[str]) -> list[str]:
    return [cell.strip(" \t\r\n\xa0\u200b\ufeff\x1a\0") for cell in row]


def _read_workbook(path: Path) -> list[Grid]:
    import fastexcel

    grids = []
    try:
        workbook = fastexcel.read_excel(path)
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string", eager=True)
            cells = zip(*(column.fill_null("").to_pylist() for column in sheet.columns), strict=True)
            filled = [(line, row) for line, row in enumerate(map(_cleaned, map(list, cells)), 1) if any(row)]
            source = f"{path}, sheet '{name}'" if len(workbook.sheet_names) > 1 else str(path)
            grids.append(Grid(source, [row for _, row in filled], [line for line, _ in filled]))
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise DamagedWorkbookError(
            f"{path} cannot be read as a workbook ({cause}). Save it again, without a password."
        ) from None
    return grids
