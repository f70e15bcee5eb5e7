"""Turn a cohort or a table of scores into dated rows of two classes, and say what had to be left out."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from maldiscope.cohort import Cohort
from maldiscope.cohort.selector import days_behind
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.results.columns import find_roles
from maldiscope.results.dates import DateOrder
from maldiscope.results.names import fold
from maldiscope.results.tables import Grid
from maldiscope.results.values import is_category_word, is_nothing, parse_value
from maldiscope.spectra.steps import SumBins

SCORE_COLUMNS = ("isolate", "class", "date", "score")
_OTHER_HEADERS = {
    "isolate": ("isolateid",),
    "class": ("class", "label", "ytrue"),
    "score": ("score", "decisionscore", "logit", "probability", "ypred"),
    "run": ("plate", "run"),
}
_ROLES = {"sample": "isolate", "isolate": "isolate", "result": "class", "date": "date", "patient": "patient"}
"""The columns that the roles of a results table stand for here. Of two for one column, the later wins."""
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_REPLICATES_WITHIN = pd.Timedelta(days=31)


@dataclass(frozen=True, eq=False)
class Dated:
    """Facts with a `date` and a `class` in every row, and each row's features or logit."""

    facts: pd.DataFrame
    values: np.ndarray
    classes: tuple[str, str]
    caveats: tuple[str, ...]
    notes: tuple[str, ...]


def from_cohort(cohort: Cohort, column: str | None) -> Dated:
    """The spectra as R and S, or as the two values of a column of their facts."""
    facts, column = cohort.facts, _find_column(cohort, column)
    labels = facts[column].astype("str").replace("", None)
    if column == "resistant":
        labels = labels.map({"True": "R", "False": "S"})
    kept, notes = np.ones(len(facts), bool), list(cohort.notes)
    lacking = {"date": facts["date"].isna().to_numpy(), column: labels.isna().to_numpy()}
    if cohort.recipe.grid is not None:
        lacking["signal"] = cohort.X.max(axis=1, initial=0) <= 0
    for what, lacks in lacking.items():
        if (lacks & kept).any():
            notes.append(f"{(lacks & kept).sum():,} spectra are left out: they have no {what}.")
        kept &= ~lacks
    if not kept.any():
        raise NotEnoughDataError(" ".join(["A screen needs spectra with a date and a class.", *notes]))
    facts = facts[kept].assign(**{"class": labels[kept]})
    if column != "species" and facts["species"].nunique() > 1:
        raise InputError("A screen looks at one species at a time. Name one with --species.")
    classes = _two_classes(
        facts["class"], "The results" if column == "resistant" else f"The column '{column}'"
    )
    caveats = list(cohort.caveats)
    for source in ("site", "instrument"):
        if source != column and (count := facts[source].nunique()) > 1:
            caveats.append(
                f"The spectra come from {count} {source}s, and a change in their mix shows as a break. "
                f"To rule that out, screen each with --where {source}=NAME."
            )
            break
    if not cohort.mz[0]:
        caveats.append(
            "The columns of this matrix have no masses, so each m/z is a column's position, from 0."
        )
    if isinstance(cohort.recipe.grid, SumBins):
        caveats.append(
            "These spectra are summed bins, which record each calibration, so a break may show no more than "
            "that. Screen raw or preprocessed spectra if you have them."
        )
    return Dated(facts, cohort.X[kept], classes, tuple(caveats), tuple(notes))


def from_scores(grids: list[Grid], date_order: DateOrder | None) -> Dated:
    """The rows of a table with the columns isolate, class, date and score, and optionally patient and plate."""
    tables = [table for grid in grids if (table := _cells(grid)) is not None]
    if not tables:
        raise InputError(
            f"{grids[0].source if grids else 'The table'} needs a header with the columns "
            f"{', '.join(SCORE_COLUMNS)}. It may also have patient and plate."
        )
    cells = pd.concat(tables)
    cells = cells.reindex(columns=[*SCORE_COLUMNS, "patient", "run"]).astype("str").fillna("")
    cells = cells.mask(cells.map(is_nothing))
    complete = cells[list(SCORE_COLUMNS)].notna().all(axis=1).to_numpy()
    notes = [f"{source} is not used: it lacks the columns." for source in _unused(grids)]
    if not complete.all():
        notes.append(
            f"{(~complete).sum():,} rows are left out: they lack an isolate, class, date or score. "
            f"The first is {cells.index[~complete][0]}."
        )
    if (cells := cells[complete]).empty:
        raise NotEnoughDataError(" ".join([f"{grids[0].source} has no scores.", *notes]))
    labels = cells["class"].map(lambda text: parse_value(text) if is_category_word(text) else text)
    if labels.str.fullmatch(r"[01](\.0)?").all():
        labels = labels.str[0].map({"1": "R", "0": "S"})
        notes.append("The classes 1 and 0 are read as R and S.")
    facts = cells.assign(date=_dates(cells["date"], date_order), **{"class": labels})
    _check_replicates(facts)
    logits, classes = _logits(cells["score"], notes), _two_classes(labels, "The column 'class'")
    if classes != ("R", "S"):
        if logits[labels == classes[0]].mean() < logits[labels == classes[1]].mean():
            classes = classes[::-1]
        notes.append(f"'{classes[0]}' is taken as the positive class, since its scores are the higher.")
    cohort = Cohort.from_arrays(logits[:, None], **{name: facts[name] for name in facts if name != "score"})
    return Dated(cohort.facts, logits, classes, cohort.caveats, tuple(notes))


def _find_column(cohort: Cohort, column: str | None) -> str:
    facts = cohort.facts
    found = [name for name in facts if fold(name) == fold(column or "resistant")]
    if not found:
        usable = ", ".join(name for name in facts if facts[name].nunique() == 2) or "none"
        problem = f"There is no column '{column}'" if column else "Name a drug with --drug, or a --column"
        raise InputError(f"{problem} to take the two classes from. Columns with two values: {usable}.")
    return found[0]


def _two_classes(labels: pd.Series, source: str) -> tuple[str, str]:
    values = labels.value_counts().index.tolist()
    if len(values) != 2:
        advice = "Keep two of them." if len(values) > 2 else "Add isolates of the other class."
        shown = ", ".join(f"'{value}'" for value in values[:8]) + (", ..." if len(values) > 8 else "")
        raise InputError(f"{source} must hold two classes, not {len(values)} ({shown}). {advice}")
    return min(values), max(values)


def _columns(header: list[str]) -> dict[str, int] | None:
    """Where each column is, if the header has the four that are needed."""
    folded, roles = [fold(title) for title in header], find_roles(header, {})
    columns = {name: roles[role] for role, name in _ROLES.items() if role in roles}
    for name, titles in _OTHER_HEADERS.items():
        if title := next((title for title in titles if title in folded), None):
            columns[name] = folded.index(title)
    return columns if set(SCORE_COLUMNS) <= set(columns) else None


def _unused(grids: list[Grid]) -> list[str]:
    return [
        grid.source for grid in grids if grid.rows and not grid.below_header(lambda row: bool(_columns(row)))
    ]


def _cells(grid: Grid) -> pd.DataFrame | None:
    """A grid's cells by column, indexed by where each row is."""
    if not (found := grid.below_header(lambda row: bool(_columns(row)))):
        return None
    header, body = found
    columns, rows = _columns(header) or {}, {}
    for name, column in columns.items():
        if sum(fold(title) == fold(header[column]) for title in header) > 1:
            raise InputError(f"{grid.source} has two columns for the {name}, '{header[column]}'. Keep one.")
    for line, row in zip(body.lines, body.rows, strict=True):
        if any(row[len(header) :]):
            raise InputError(
                f"{grid.source}, line {line:,}, has {len(row)} cells under {len(header)} headers. "
                "Quote cells that hold a separator, such as a decimal comma."
            )
        if row != header:  # exports that were joined repeat it
            rows[f"{grid.source}, line {line:,}"] = [(row[i:] or [""])[0] for i in columns.values()]
    return pd.DataFrame(list(rows.values()), list(rows), list(columns), dtype="str")


def _dates(texts: pd.Series, order: DateOrder | None) -> pd.Series:
    """Days; a year, half, quarter or month stands for its first."""
    dates = pd.to_datetime(texts.map(days_behind(texts, order)))
    _refuse(texts[dates.isna().to_numpy()], "is no date. Write it like 2024-05-17.")
    return dates


def _logits(texts: pd.Series, notes: list[str]) -> np.ndarray:
    """The scores as logits: those that all lie from 0 to 1 are probabilities."""
    texts = texts.str.replace("−", "-").str.removeprefix("'")
    advice = "is no score. Give a logit or a probability as a plain number."
    _refuse(texts[~texts.str.fullmatch(_NUMBER).to_numpy(bool)], advice)
    scores = texts.str.replace(",", ".").to_numpy(float)
    _refuse(texts[np.abs(scores) > 1e12], advice)
    if scores.min() < 0 or scores.max() > 1:
        return scores
    notes.append("The scores all lie from 0 to 1, so they were read as probabilities and turned into logits.")
    # The logits of 0 and 1 are infinite: these count as a little surer than the surest other score.
    margins = np.minimum(scores, 1 - scores)
    least = max(margins[margins > 0].min(initial=0.5) / 2, 1e-15)
    return logit(np.clip(scores, least, 1 - least))


def _check_replicates(facts: pd.DataFrame) -> None:
    dates = facts.groupby("isolate")["date"]
    late = (facts["date"] - dates.transform("min") > _REPLICATES_WITHIN).to_numpy()
    _refuse(
        facts.loc[late, "isolate"],
        f"was an isolate's id more than {_REPLICATES_WITHIN.days} days earlier, and rows that share an id are "
        "replicates. Give each isolate its own id, and its replicates one date.",
    )


def _refuse(wrong: pd.Series, problem: str) -> None:
    if len(wrong):
        others = f" {len(wrong) - 1:,} more rows are like it." if len(wrong) > 1 else ""
        raise InputError(f"{wrong.index[0]}: '{wrong.iloc[0]}' {problem}{others}")
