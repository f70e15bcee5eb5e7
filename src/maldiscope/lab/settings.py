"""What a lab remembers about its files and names, so that it is given once."""

import json
import re
import sqlite3
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from maldiscope.errors import InputError
from maldiscope.files import PathLike, plain
from maldiscope.lab.store import audit
from maldiscope.results.breakpoints import Breakpoint
from maldiscope.results.columns import check_named, find_roles
from maldiscope.results.dates import DateOrder
from maldiscope.results.names import drug_name, fold, species_name
from maldiscope.results.tables import read_grids

_MAP_HEADERS = frozenset({"instrumentid", "instrument", "analyteid", "spectrum", "maldiid"})


@dataclass(frozen=True)
class Settings:
    """A lab's settings. Those about names, ids and breakpoints apply to all its data, old and new.

    Attributes:
        columns: the header of each role, where it is not a usual one.
        keep: headers of further columns to store, for selectors.
        id_pattern: a regular expression that finds the lab number in an instrument's id: the group
            `sample`, else the first group, else the whole match. A group `isolate` gives the isolate number.
        id_map: lab numbers by instrument id, each with its isolate number or None.
        window_days: how far apart the dates of one isolate's spectra and results may be.
        species_merges, drug_merges: the name that each merged name now counts under.
        meaning_of_i: by site, what "I" counts as in tables that are added without saying.
        calls_folder: where the last `watch` was told to write each run's calls, if not in the lab.
    """

    columns: dict[str, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    id_pattern: str | None = None
    id_map: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    window_days: int = 30
    species_merges: dict[str, str] = field(default_factory=dict)
    drug_merges: dict[str, str] = field(default_factory=dict)
    breakpoints: tuple[Breakpoint, ...] = ()
    meaning_of_i: dict[str, str] = field(default_factory=dict)
    calls_folder: str | None = None

    def __post_init__(self) -> None:
        check_named(self.columns, self.keep)
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"There is no date order '{self.date_order}'. Choose dmy, mdy or ymd.")
        if not 0 <= self.window_days <= 36_500:
            raise InputError("The window needs a number of days from 0 to 36,500.")
        try:
            re.compile(self.id_pattern or "")
        except re.error as error:
            raise InputError(
                f"The id pattern '{self.id_pattern}' is no regular expression: {error}."
            ) from None

    @classmethod
    def load(cls, db: sqlite3.Connection) -> "Settings":
        """The lab's settings."""
        stored = {name: json.loads(value) for name, value in db.execute("SELECT name, value FROM settings")}
        stored["keep"] = tuple(stored.get("keep", ()))
        stored["id_map"] = {name: tuple(target) for name, target in stored.get("id_map", {}).items()}
        stored["breakpoints"] = tuple(Breakpoint(**row) for row in stored.get("breakpoints", ()))
        return cls(**stored)

    def updated(self, **changes: Any) -> "Settings":
        """With the changes that are not None. Maps and kept columns add to what is there."""
        changes = {name: value for name, value in changes.items() if value is not None}
        for name, value in changes.items():
            if isinstance(value, dict):
                changes[name] = getattr(self, name) | value
        changes["keep"] = tuple(dict.fromkeys((*self.keep, *changes.get("keep", ()))))
        return replace(self, **changes)

    def save(self, db: sqlite3.Connection, before: "Settings") -> None:
        """Store and audit each setting that differs from `before`."""
        for name in (each.name for each in fields(self)):
            if (value := getattr(self, name)) != getattr(before, name):
                stored = plain(list(map(asdict, value)) if name == "breakpoints" else value)
                db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(stored)))
                audit(db, "setting", name=name, value=f"{len(value)} ids" if name == "id_map" else stored)

    def species(self, name: str) -> str:
        """The name that a species counts under in this lab."""
        name = species_name(name)
        return self._merges[0].get(fold(name), name)

    def drug(self, name: str) -> str:
        """The name that a drug counts under in this lab."""
        name = drug_name(name)
        return self._merges[1].get(fold(name), name)

    def lab_number(self, instrument_id: str) -> tuple[str, str | None]:
        """The lab number and, if it is given, the isolate number behind an instrument's id."""
        if instrument_id in self.id_map:
            return self.id_map[instrument_id]
        found = re.search(self.id_pattern, instrument_id) if self.id_pattern else None
        if not found:
            return instrument_id, None
        groups = found.groupdict()
        number = groups.get("isolate")
        return groups.get("sample") or found[
            min(found.re.groups, 1)
        ] or instrument_id, number and number.lstrip("0")

    @cached_property
    def _merges(self) -> list[dict[str, str]]:
        return [
            {fold(old): new for old, new in each.items()} for each in (self.species_merges, self.drug_merges)
        ]


def read_id_map(path: PathLike) -> dict[str, tuple[str, str | None]]:
    """Read a table with the columns `instrument id`, `sample` and, optionally, `isolate`."""

    def columns(header: list[str]) -> dict[str, int]:
        ids = [i for i, title in enumerate(header) if fold(title) in _MAP_HEADERS]
        roles = find_roles([title * (i not in ids) for i, title in enumerate(header)], {})
        return roles | {"id": ids[-1]} if ids else roles

    mapping: dict[str, tuple[str, str | None]] = {}
    for grid in read_grids(path):
        header, body = grid.below_header(lambda row: {"id", "sample"} <= set(columns(row))) or ([], None)
        places = columns(header)
        for line, row in zip(body.lines, body.rows, strict=True) if body else ():
            cells = {role: row[i] if i < len(row) else "" for role, i in places.items()}
            if sum(map(bool, row)) == 1 and " " in row[0]:
                continue  # a footer
            if not (cells["id"] and cells["sample"]):
                raise InputError(f"{grid.source}, line {line}, needs both an instrument id and a lab number.")
            target = (cells["sample"], cells.get("isolate", "").lstrip("0") or None)
            if mapping.setdefault(cells["id"], target) != target:
                raise InputError(f"{grid.source}, line {line}, gives '{cells['id']}' a second lab number.")
    if not mapping:
        raise InputError(f"{path} maps no ids. It needs the columns 'instrument id' and 'sample'.")
    return mapping
