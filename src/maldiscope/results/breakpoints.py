"""Interpret MICs and disk zones with a breakpoint table that the user gives."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from maldiscope.errors import InputError
from maldiscope.files import PathLike
from maldiscope.results.columns import find_roles, method_of
from maldiscope.results.names import drug_name, fold, species_name
from maldiscope.results.tables import read_grids
from maldiscope.results.values import Measurement, Method, Unreadable, as_dilution, is_nothing, parse_value

_LIMITS = {
    "s": ("s", "susceptible", "smax", "sle", "breakpoints", "sbreakpoint"),
    "r": ("r", "resistant", "rabove", "rgt", "breakpointr", "rbreakpoint"),
    "year": ("year", "fromyear", "validfrom", "jahr", "annee", "ano"),
}


@dataclass(frozen=True)
class Breakpoint:
    """EUCAST's form: an MIC is S if <= `s` and R if > `r`; a zone is S if >= `s` and R if < `r`.

    With `r_inclusive`, as CLSI writes them, a value equal to `r` is R too. A breakpoint without a
    species holds for all, and one with a year from that year until the next that is listed.
    """

    species: str | None
    drug: str
    method: Method
    s: float
    r: float
    r_inclusive: bool = False
    year: int | None = None

    def categories(self, found: Measurement) -> set[str]:
        """Every category that the measurement allows. A censored one can span several."""
        value = as_dilution(found.value) if self.method == "mic" else found.value
        low = {"<": 0.0, "<=": 0.0, ">": value * (1 + 1e-9)}.get(found.sign, value)
        high = {">": math.inf, ">=": math.inf, "<": value * (1 - 1e-9)}.get(found.sign, value)
        return {self._category(low), self._category(high)}

    def _category(self, value: float) -> str:
        mic = self.method == "mic"
        s, r = (as_dilution(self.s), as_dilution(self.r)) if mic else (self.s, self.r)
        if value <= s if mic else value >= s:
            return "S"
        return "R" if (value > r if mic else value < r) or (self.r_inclusive and value == r) else "I"


def possible_categories(
    breakpoints: Iterable[Breakpoint], species: str | None, drug: str, year: int | None, found: Measurement
) -> set[str]:
    """The categories that a measurement may have; none if no breakpoint covers it."""
    fitting = [b for b in breakpoints if (fold(b.drug), b.method) == (fold(drug), found.method)]
    fitting = [b for b in fitting if b.species == species] or [b for b in fitting if b.species is None]
    if year is not None:
        in_force = max((b.year or 0 for b in fitting if (b.year or 0) <= year), default=None)
        fitting = [b for b in fitting if (b.year or 0) == in_force]
    return {category for breakpoint_ in fitting for category in breakpoint_.categories(found)}


def read_breakpoints(path: PathLike) -> list[Breakpoint]:
    """Read a table with the columns `drug`, `S`, `R`, and optionally `species`, `method` and `year`."""

    def columns(header: list[str]) -> dict[str, int]:
        limits = {
            role: i
            for role, names in _LIMITS.items()
            for i, title in enumerate(header)
            if fold(title) in names
        }
        return find_roles(header, {}) | limits

    breakpoints: dict[tuple[object, ...], Breakpoint] = {}
    for grid in read_grids(path):
        header, body = grid.below_header(lambda row: {"drug", "s", "r"} <= set(columns(row))) or ([], None)
        for line, row in zip(body.lines, body.rows, strict=True) if body else ():
            cells = {role: row[i] if i < len(row) else "" for role, i in columns(header).items()}
            if sum(map(bool, row)) == 1 or (is_nothing(cells["s"]) and is_nothing(cells["r"])):
                continue  # a footnote, or a drug that the guideline has no breakpoint for
            try:
                if any(row[len(header) :]):
                    raise ValueError("it has more cells than the header")
                new = _breakpoint(cells, header[columns(header)["r"]])
                if breakpoints.setdefault((new.species, new.drug, new.method, new.year), new) != new:
                    raise ValueError("an earlier line gives other limits for the same species, drug and year")
            except ValueError as error:
                raise InputError(f"{grid.source}, line {line}, is no breakpoint: {error}.") from None
    if not breakpoints:
        raise InputError(f"{path} holds no breakpoints. It needs the columns species, drug, method, S and R.")
    return list(breakpoints.values())


def _breakpoint(cells: dict[str, str], r_title: str) -> Breakpoint:
    try:
        s, r = parse_value(cells["s"]), parse_value(cells["r"])
    except Unreadable as error:
        raise ValueError(f"'{error}' is no number") from None
    method = method_of(cells.get("method") or "mic")
    if not (isinstance(s, Measurement) and isinstance(r, Measurement) and method and cells["drug"]):
        raise ValueError("it needs a drug, a number each for S and R, and the method mic or disk")
    if s.value > r.value if method == "mic" else s.value < r.value:
        raise ValueError(
            f"S is {s.value:g} and R is {r.value:g}, the wrong way round for the method {method}"
        )
    if cells.get("species") == "":
        raise ValueError("its species is empty; write * for every species")
    inclusive = any(sign in r_title + r.sign for sign in "=≥≤")
    species = (
        None
        if cells.get("species", "").lower() in ("", "*", "any", "all")
        else species_name(cells["species"])
    )
    year = int(cells["year"].removesuffix(".0")) if cells.get("year") else None
    return Breakpoint(species, drug_name(cells["drug"]), method, s.value, r.value, inclusive, year)
