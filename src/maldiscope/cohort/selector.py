"""The one syntax that selects rows everywhere: `site=A,B and date>=2023-07 or site=C`."""

import operator
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from maldiscope.errors import InputError
from maldiscope.results.dates import DateOrder, parse_dates
from maldiscope.results.names import species_name

Where = str | Sequence[str] | None
"""A selector, several that must all hold, or None for every row."""

_START = r"(?=\s*[\w-]+\s*(?:[<>]|!?=))"  # a word joins clauses only if a clause follows it
_OR = re.compile(rf"\s+or\s{_START}", re.IGNORECASE)
_AND = re.compile(rf"(?:\s+and\s|[;,&]){_START}", re.IGNORECASE)
_CLAUSE = re.compile(r"\s*([\w -]+?)\s*(>=|<=|!=|==?|>|<)\s*(.+?)\s*")
_PERIOD = re.compile(r"(\d{4})(?:-?([HQ])([1-4])|-(\d\d)(?:-(\d\d))?)?", re.IGNORECASE)
_ORDER = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def select(facts: pd.DataFrame, where: Where) -> np.ndarray:
    """A mask of the rows that `where` picks. `and` binds tighter than `or`; text ignores letter case."""
    mask = np.ones(len(facts), bool)
    for selector in filter(None, [where]) if isinstance(where, str | None) else where:
        if not isinstance(selector, str):
            raise InputError("A selector is text, such as 'site=A'. For a mask of rows, use `take`.")
        alternatives = [
            np.all([_clause(facts, clause) for clause in _AND.split(part)], axis=0)
            for part in _OR.split(selector)
        ]
        mask &= np.any(alternatives, axis=0)
    return mask


def period_limits(text: str) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first day of `2023`, `2023-H2`, `2023-Q1`, `2023-05` or `2023-05-17`, and the day after its last."""
    try:
        year, unit, number, month, day = _PERIOD.fullmatch(text.strip()).groups()  # type: ignore[union-attr]
        months = {"H": 6, "Q": 3}[unit.upper()] if unit else 1 if month else 12
        first = pd.Timestamp(
            int(year), (int(number) - 1) * months + 1 if unit else int(month or 1), int(day or 1)
        )
    except (AttributeError, ValueError):
        raise InputError(
            f"'{text}' is no date. Write 2023, 2023-H2, 2023-Q1, 2023-05 or 2023-05-17."
        ) from None
    return first, first + (pd.DateOffset(days=1) if day else pd.DateOffset(months=months))


def days_behind(texts: Iterable[str], order: DateOrder | None = None) -> dict[str, datetime | None]:
    """The date behind each text, or None. A year, half, quarter or month stands for its first day."""
    days = parse_dates(texts, order)
    return days | {
        text: period_limits(text)[0] for text in days if not days[text] and _PERIOD.fullmatch(text)
    }


def _clause(facts: pd.DataFrame, clause: str) -> np.ndarray:
    parsed = _CLAUSE.fullmatch(clause)
    if not parsed:
        raise InputError(f"Cannot read the selector '{clause}'. Write it like: site=A,B and date>=2023-07")
    name, sign, value = parsed.groups()
    columns = {str(column).lower(): column for column in facts.columns}
    if (name := name.lower().replace(" ", "_")) not in columns:
        raise InputError(
            f"There is no column '{name}' to select by. Choose from: {', '.join(sorted(columns))}."
        )
    column = facts[columns[name]]
    is_date = pd.api.types.is_datetime64_any_dtype(column)
    if sign in _ORDER:
        return (_compare_dates if is_date else _compare_numbers)(column, sign, value).to_numpy(bool)
    values = [part.strip().strip("'\"") for part in value.split(",")]
    if is_date:
        hit = np.any([_within(column, part) for part in values], axis=0)
    else:
        held = column.astype("str").str.lower()
        wanted = {(species_name(part) if name == "species" else part).lower() for part in values}
        # A misspelt value would silently keep or drop the wrong rows.
        if len(facts) and (absent := wanted - set(held)):
            known = ", ".join(column.dropna().astype("str").value_counts().index[:12]) or "none"
            raise InputError(f"No spectrum has {name} '{min(absent)}'. Its values are: {known}.")
        hit = held.isin(wanted).to_numpy()
    return ~hit if sign == "!=" else hit


def _within(dates: pd.Series, span: str) -> pd.Series:
    first, dots, last = span.partition("..")
    inside = dates.notna()
    if first:
        inside &= dates >= period_limits(first)[0]
    if last or not dots:
        inside &= dates < period_limits(last or first)[1]
    return inside


def _compare_dates(dates: pd.Series, sign: str, value: str) -> pd.Series:
    first, after = period_limits(value)
    return {">=": dates >= first, "<": dates < first, ">": dates >= after, "<=": dates < after}[sign]


def _compare_numbers(column: pd.Series, sign: str, value: str) -> pd.Series:
    try:
        return _ORDER[sign](pd.to_numeric(column), float(value))
    except ValueError:
        raise InputError(f"'{column.name}{sign}{value}' needs numbers or dates on both sides.") from None
