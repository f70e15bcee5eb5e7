"""Read a results table, long or wide, into entries (who and what was sampled) and their results."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import zip_longest

from maldiscope.errors import InputError
from maldiscope.files import PathLike
from maldiscope.results import columns
from maldiscope.results.dates import DateOrder, parse_dates
from maldiscope.results.names import drug_name, fold, is_test, known_drug, known_species, species_name
from maldiscope.results.tables import Grid, read_grids
from maldiscope.results.values import (
    Measurement,
    Method,
    Unreadable,
    can_only_be_mics,
    is_category_word,
    is_nothing,
    parse_value,
)

NO_SPECIES = frozenset({"nopeaksfound", "notreliableidentification", "noorganismidentificationpossible"})
_FOOTER = re.compile(r"(grand )?(totals?|sum|summe|gesamt|anzahl|count)\b|#", re.IGNORECASE)
_ROUNDED_BY_EXCEL = re.compile(r"\d[.,]\d+E\+\d+")
_MAX_KEPT_LENGTH = 60


@dataclass(frozen=True)
class TableOptions:
    """What a user can say about a table that it does not say itself."""

    columns: Mapping[str, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    species: str | None = None
    drug: str | None = None
    site: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """A sampled organism, as one or more rows of a table describe it."""

    site: str | None
    sample: str
    species: str | None
    number: str
    day: date | None
    patient: str | None
    case: str | None


@dataclass(frozen=True, slots=True)
class Result:
    """One test of an entry. `value` is R, S, I, or a measurement such as `<=0.25`."""

    entry: Entry
    drug: str
    value: str
    method: Method | None = None
    tested_at: datetime | None = None


@dataclass
class ResultsTable:
    """Everything that a table gave: entries with their kept columns, results, and what gave nothing."""

    entries: dict[Entry, dict[str, str]] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    rejected: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    headers: list[str] = field(default_factory=list)


def read_results(path: PathLike, options: TableOptions | None = None) -> ResultsTable:
    """Read every sheet of a table. A row that cannot be read is listed; an ambiguous table is refused."""
    options, table = options or TableOptions(), ResultsTable()
    columns.check_named(options.columns, options.keep)

    def is_header(row: list[str]) -> bool:
        return (
            "sample" in columns.find_roles(row, options.columns)
            and sum(map(bool, row)) > 1
            and not any(cell.endswith(":") for cell in row[:1])
        )

    grids = [grid for grid in read_grids(path) if grid.rows]
    for grid in grids:
        if parts := grid.below_header(is_header):
            parts = _with_subheadings(*parts)
            _Sheet(*parts, options, table).read()
            table.headers += filter(None, parts[0])
        else:
            table.notes.append(f"{grid.source} has no column of lab numbers, and was not read.")
    if not table.headers:
        fullest = max(
            ([*filter(None, row)] for grid in grids for row in grid.rows[:10]), key=len, default=["nothing"]
        )
        top = ", ".join(fullest[:15])
        raise InputError(
            f"{path} has no column of lab numbers; its headers seem to be: {top}. Give --column sample=HEADER."
        )
    if not table.entries:
        reasons = [f"{place} {reason}" for place, reason in table.rejected[:5]]
        raise InputError("\n".join([f"{path} has no usable rows.", *reasons]))
    return table


def _with_subheadings(header: list[str], body: Grid) -> tuple[list[str], Grid]:
    """Join a second row of headings, such as MIC and SIR, to the drug that stands over each group of them."""
    below = body.rows[0] if body.rows else []
    if not all(map(columns.is_subheading, filter(None, below))) or len([*filter(None, below)]) < 2:
        return header, body
    joined, over = [], ""
    for title, part in zip_longest(header, below, fillvalue=""):
        over = title or over
        joined.append(f"{over} {part}" if part else title)
    return joined, Grid(body.source, body.rows[1:], body.lines[1:])


@dataclass(frozen=True, slots=True)
class _Cell:
    line: int
    entry: Entry
    tested_at: datetime | None
    text: str


class _Sheet:
    """One header and its rows, on their way into a `ResultsTable`."""

    def __init__(self, header: list[str], grid: Grid, options: TableOptions, table: ResultsTable) -> None:
        self.header, self.source, self.options, self.table = header, grid.source, options, table
        if {"call", "probability"} <= set(map(fold, header)):
            raise InputError(f"{self.source} holds predictions. Only measured results can go into a lab.")
        self.roles = columns.find_roles(header, options.columns)
        self.rows = list(self._data_rows(grid))
        self.kept = {role: i for role, i in self.roles.items() if role not in columns.ROLES}
        wanted = set(map(fold, options.keep))
        self.kept |= {
            _fact_name(t): i
            for i, t in enumerate(header)
            if fold(t) in wanted and i not in self.roles.values()
        }

    def read(self) -> None:
        if "drug" in self.roles and not self._long_columns() and self._holds_results(self.roles["drug"]):
            self.roles["result"] = self.roles.pop("drug")
        species, site = self._stand_in_species(), self._stand_in_site()
        wide = {} if "drug" in self.roles and self._long_columns() else self._drug_columns()
        if self._long_columns() and "drug" not in self.roles and not self.options.drug and not wide:
            title = self.header[self._long_columns()[0][0]]
            raise InputError(
                f"{self.source} has results under '{title}' but names no drug. Give --drug NAME."
            )
        dates = self._dates()
        self._undo_floats()
        cells: dict[tuple[str, Method | None], list[_Cell]] = defaultdict(list)
        for line, row in self.rows:
            try:
                entry, tested_at = self._entry(row, species, site, dates), self._date(row, "tested_at", dates)
                found = [(*wide[i], row[i]) for i in wide if row[i]] + self._long_cell(row, bool(wide))
            except InputError as error:
                self._reject(line, str(error))
                continue
            kept = {name: row[i] for name, i in self.kept.items() if 0 < len(row[i]) <= _MAX_KEPT_LENGTH}
            self.table.entries.setdefault(entry, {}).update(kept)
            for drug, method, text in found:
                cells[drug, method].append(_Cell(line, entry, tested_at, text))
        self._add_results(cells)
        used = {*self.roles.values(), *self.kept.values(), *wide}
        unused = [
            title or f"column {i + 1}"
            for i, title in enumerate(self.header)
            if i not in used and self._filled(i)
        ]
        for why, is_personal in (
            ("not stored (--keep HEADER keeps one)", False),
            ("personal, and never stored", True),
        ):
            if titles := [title for title in unused if columns.is_personal(title) == is_personal]:
                self._note(f"these columns are {why}: {', '.join(titles)}.")
        losses = {
            "species": "species",
            "patient": "patient ids, so figures may be inflated",
            "date": "dates, so a lab number that recurs cannot be told apart",
        }
        for role, loss in losses.items():
            if role not in self.roles and not (role == "species" and species):
                self._note(f"it has no {loss}. If it has such a column, give --column {role}=HEADER.")

    def _data_rows(self, grid: Grid) -> Iterator[tuple[int, list[str]]]:
        width = max(i for i, title in enumerate(self.header) if title) + 1
        for line, row in zip(grid.lines, grid.rows, strict=True):
            if row[:width] == self.header[:width]:
                continue  # the header again, at the top of a printed page
            if any(row[len(self.header) :]):
                self._reject(
                    line,
                    f"has {len(row)} cells under {len(self.header)} headers. Quote cells that hold a separator.",
                )
            elif sum(map(bool, row)) == 1 and (
                " " in max(row) or row.index(max(row)) != self.roles["sample"]
            ):
                self._reject(line, "is a line of text, not a row of the table.")
            elif _FOOTER.match(next(filter(None, row))) and not re.fullmatch(
                r"#\S+", next(filter(None, row))
            ):
                self._reject(line, "is a total or a comment, not a row of the table.")
            else:
                yield line, row + [""] * (len(self.header) - len(row))

    def _filled(self, column: int) -> Counter[str]:
        found = Counter(row[column] for _, row in self.rows)
        return Counter({text: count for text, count in found.items() if not is_nothing(text)})

    def _holds_results(self, column: int) -> bool:
        """Whether nearly all of a column spells R, S or I, or is a censored MIC or such a letter beside one."""
        filled, results, telling = self._filled(column), 0, False
        for text, count in filled.items():
            with suppress(Unreadable):
                value = parse_value(text)
                if isinstance(value, Measurement):
                    results, telling = (
                        results + count,
                        telling or (bool(value.sign) and can_only_be_mics([value])),
                    )
                elif is_category_word(text) or "(" in text or any(map(str.isdigit, text)):
                    results, telling = results + count, True
        return telling and results >= 0.8 * filled.total()

    def _long_columns(self) -> list[tuple[int, Method | None]]:
        methods: dict[str, Method | None] = {"result": None, "mic": "mic", "zone": "disk"}
        return [(self.roles[role], method) for role, method in methods.items() if role in self.roles]

    def _drug_columns(self) -> dict[int, tuple[str, Method | None]]:
        found, taken = {}, {*self.roles.values(), *self.kept.values()}
        for i, title in enumerate(self.header):
            if i in taken or not title or columns.is_personal(title):
                continue
            drug, method = columns.drug_of(title)
            if drug or self._holds_results(i) or fold(title) == fold(self.options.drug or ""):
                found[i] = (drug or drug_name(title), method)
        return found

    def _long_cell(self, row: list[str], is_wide: bool) -> list[tuple[str, Method | None, str]]:
        """A long row's one result: its category if it has one, else its measurement."""
        filled = [(row[i], method) for i, method in self._long_columns() if row[i]]
        if not filled:
            return []
        text, method = next((cell for cell in filled if not is_nothing(cell[0])), filled[0])
        named = self._text(row, "drug") or self.options.drug
        if not named and is_wide:
            return []
        if not named:
            raise InputError("has a result but no drug.")
        drug, suffix = columns.drug_of(named)
        return [
            (
                drug or drug_name(named),
                method or suffix or columns.method_of(self._text(row, "method") or ""),
                text,
            )
        ]

    def _stand_in_species(self) -> str | None:
        """The species that --species gives to rows without one. It also replaces a single masked name."""
        for role, given, known in (
            ("species", self.options.species, known_species),
            ("drug", self.options.drug, known_drug),
        ):
            names = list(self._filled(self.roles[role])) if given and role in self.roles else []
            if given and len(names) == 1 and not known(names[0]) and fold(names[0]) != fold(given):
                self._note(f"every row has the {role} '{names[0]}', and '{given}' stands in for it.")
                self.header = [title * (i != self.roles[role]) for i, title in enumerate(self.header)]
                del self.roles[role]
            elif (
                names
                and given
                and {fold(known(name) or name) for name in names} != {fold(known(given) or given)}
            ):
                raise InputError(
                    f"{self.source} names its own {role} ({', '.join(names[:3])}). Leave out --{role}."
                )
        return self.options.species and species_name(self.options.species)

    def _stand_in_site(self) -> str | None:
        site = self.options.site
        names = list(self._filled(self.roles["site"])) if site and "site" in self.roles else []
        if names and site not in names:
            title = self.header[self.roles["site"]]
            raise InputError(
                f"{self.source} names its own sites under '{title}' ({', '.join(names[:3])}), and --site is '{site}'. "
                f"If those are body sites, give --column specimen={title}; else leave out --site."
            )
        return site

    def _undo_floats(self) -> None:
        """Ids that all end in .0 are whole numbers which a program wrote as decimals."""
        for column in (self.roles[role] for role in ("sample", "patient", "case") if role in self.roles):
            if all(re.fullmatch(r"\d+[.,]0", text) for text in self._filled(column)):
                for _, row in self.rows:
                    row[column] = re.sub(r"[.,]0$", "", row[column])

    def _dates(self) -> dict[str, datetime | None]:
        held = [self.roles[role] for role in ("date", "tested_at") if role in self.roles]
        try:
            return parse_dates((text for i in held for text in self._filled(i)), self.options.date_order)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None

    def _text(self, row: list[str], role: str) -> str | None:
        text = row[self.roles[role]] if role in self.roles else ""
        if text[:1] in "'=":  # what people put before a number to stop a spreadsheet from changing it
            text = re.sub(r"""^'|^="(.*)"$""", r"\1", text)
        if role in ("sample", "patient", "case") and _ROUNDED_BY_EXCEL.fullmatch(text):
            raise InputError(f"has a {role} id that a spreadsheet has rounded. Export that column as text.")
        return text if (text and role == "sample") or not is_nothing(text) else None

    def _date(self, row: list[str], role: str, dates: dict[str, datetime | None]) -> datetime | None:
        text = row[self.roles[role]] if role in self.roles else ""
        if text in dates and dates[text] is None:
            raise InputError(f"has '{text[:40]}' under '{self.header[self.roles[role]]}', which is no date.")
        return dates.get(text)

    def _entry(
        self, row: list[str], species: str | None, site: str | None, dates: dict[str, datetime | None]
    ) -> Entry:
        sample, named, day = (
            self._text(row, "sample"),
            self._text(row, "species"),
            self._date(row, "date", dates),
        )
        if not sample:
            raise InputError("has no lab number.")
        if named:
            species = None if fold(named) in NO_SPECIES else species_name(named)
        number = re.sub(r"^0*(\d+)(\.0)?$", r"\1", self._text(row, "isolate") or "1")
        patient, case = self._text(row, "patient"), self._text(row, "case")
        return Entry(
            self._text(row, "site") or site, sample, species, number, day and day.date(), patient, case
        )

    def _add_results(self, cells: Mapping[tuple[str, Method | None], list[_Cell]]) -> None:
        """Read each drug's cells together, since what a bare number means depends on its neighbours."""
        values: dict[tuple[str, Method | None], dict[str, str | Measurement | None]] = defaultdict(dict)
        for key, found in cells.items():
            for text in {cell.text for cell in found}:
                with suppress(Unreadable):
                    values[key][text] = parse_value(
                        text, is_test(key[0]) or (text[0] == "+" and not known_drug(key[0]))
                    )
        numbers = {v for column in values.values() for v in column.values() if isinstance(v, Measurement)}
        binary = {Measurement("", 0): "S", Measurement("", 1): "R"}
        missing = 0
        for (drug, method), found in cells.items():
            column = values[drug, method]
            held = set(column.values()) - {None}
            if (
                held
                and not method
                and held <= set(binary)
                and (Measurement("", 0) in held or numbers <= set(binary))
            ):
                column = {
                    text: binary[value] if isinstance(value, Measurement) else None
                    for text, value in column.items()
                }
                self._note(f"{drug} holds only 0 and 1, read as susceptible and resistant.")
            if "+" in column and "-" in column:
                self._note(
                    f"{drug} has '+' and '-', and '-' is read as missing. Write 'neg' for a negative test."
                )
            if not method and can_only_be_mics([v for v in column.values() if isinstance(v, Measurement)]):
                method = "mic"
            for cell in found:
                if cell.text not in column:
                    self._reject(cell.line, f"has '{cell.text[:40]}' for {drug}, which is no result.")
                elif (value := column[cell.text]) is None:
                    missing += 1
                else:
                    how = value.method or method if isinstance(value, Measurement) else None
                    self.table.results.append(Result(cell.entry, drug, str(value), how, cell.tested_at))
        if missing:
            self._note(f"{missing:,} results are marked as missing or mixed, such as '-' or 'R(1), S(1)'.")

    def _reject(self, line: int, reason: str) -> None:
        self.table.rejected.append((f"{self.source}, line {line}", reason))

    def _note(self, text: str) -> None:
        self.table.notes.append(f"{self.source}: {text}")


def _fact_name(title: str) -> str:
    """A header as selectors name it."""
    return re.sub(r"\W+", "_", title.lower()).strip("_")
