"""Peaks that come or go: values of the fingerprint that lie beyond a bound more often than in the baseline."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from maldiscope.drift.monitoring.alarms import Signal
from maldiscope.drift.monitoring.sequential import likelihood_ratios, spells, threshold, week_numbers

ALPHA = 0.015
FEWEST_IN_BASELINE = 60
_CHANGED_SHARE = 0.2
_PEAK_HALF_WIDTH = 0.003
_TAIL = 0.01
_SHOWN, _RECENT = 8, 60


class _Found(NamedTuple):
    row: int
    column: int
    change: str
    carried: np.ndarray


def peak_signals(
    species: str, mz: np.ndarray, before: np.ndarray, after: np.ndarray, facts: pd.DataFrame, per_year: float
) -> Iterator[Signal]:
    """Test each fingerprint value, one isolate a patient. `facts` has each later row's `sample` and day `counted`."""
    days = facts["counted"]
    middle, told = np.median(before, axis=0), list[int]()

    def order(found: _Found) -> tuple[pd.Timestamp, float]:
        return days.iloc[found.row], -abs(after[found.carried, found.column].mean() - middle[found.column])

    for row, column, change, carried in sorted(_changes(before, after, days, per_year), key=order):
        near = np.flatnonzero(np.abs(mz / mz[column] - 1) < _PEAK_HALF_WIDTH)
        if np.isin(told, near).any():
            continue
        told.append(column)
        last = np.flatnonzero(carried[: row + 1])[-_SHOWN:]
        top = float(mz[near[np.abs(after[last][:, near].mean(axis=0) - middle[near]).argmax()]])
        yield Signal(
            days.iloc[row].date(),
            "population",
            f"A peak at m/z {top:,.0f} has {change} in {len(last)} "
            f"of the last {row + 1 - last[0]} new patients' {species}.",
            species,
            mz=(round(top, 1),),
            firm=change == "appeared",
            gradual=not _stand_apart(after[last, column], after[max(row - _RECENT, 0) : row + 1, column]),
            carriers=frozenset(np.flatnonzero(carried).tolist()),
            samples=tuple(facts["sample"].iloc[last].dropna()),
        )


def _changes(before: np.ndarray, after: np.ndarray, days: pd.Series, per_year: float) -> Iterator[_Found]:
    """The first spell of each column beyond each bound. The second bound sees a rare peak become common."""
    low, middle, upper, high = np.quantile(before, [_TAIL, 0.5, 0.9, 1 - _TAIL], axis=0)
    slack = 0.5 * np.median(high - middle)
    bounds = (
        ("appeared", 1, high + np.maximum(0.25 * (high - middle), slack)),
        ("appeared", 1, middle + 2.3 * (upper - middle) + slack),
        ("gone", -1, low - slack),
    )
    weeks, limit = week_numbers(days), threshold(len(bounds) * len(middle) * per_year, ALPHA)
    for change, sign, bound in bounds:
        hits, counts = sign * after > sign * bound, (sign * before > sign * bound).sum(axis=0)
        usual = np.maximum((counts + 2 * np.sqrt(counts) + 3) / len(before), _TAIL)
        for column in np.flatnonzero(hits.sum(axis=0) >= 4):
            changed = min(usual[column] + _CHANGED_SHARE, 0.9)
            for row, _ in list(
                spells(likelihood_ratios(hits[:, column], usual[column], changed), limit, weeks)
            )[:1]:
                yield _Found(row, int(column), change, hits[:, column])


def _stand_apart(carriers: np.ndarray, recent: np.ndarray) -> bool:
    """Whether the carriers are a group of their own, not the tail of values that have all crept."""
    low, middle = np.quantile(recent, [0.16, 0.5])
    return bool(np.median(carriers) - middle > 4 * (middle - low))
