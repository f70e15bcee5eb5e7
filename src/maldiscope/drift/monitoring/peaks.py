"""Peaks that come or go: values of the fingerprint that lie outside all but 1% of the baseline."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from maldiscope.drift.monitoring.alarms import Signal
from maldiscope.drift.monitoring.sequential import likelihood_ratios, spells, threshold, week_numbers

ALPHA = 0.015
FEWEST_IN_BASELINE = 60
_CHANGED_SHARE = 0.2
_PEAK_HALF_WIDTH = 0.003
_TAIL = 0.01


def peak_signals(
    species: str, mz: np.ndarray, before: np.ndarray, after: np.ndarray, days: pd.Series, per_year: float
) -> Iterator[Signal]:
    """Test each fingerprint value, one isolate a patient. `days` says when each row of `after` could be counted."""
    low, middle, high = np.quantile(before, [_TAIL, 0.5, 1 - _TAIL], axis=0)
    noise, limit = np.median(high - middle), threshold(2 * len(mz) * per_year, ALPHA)
    bounds = {
        "appeared": (1, high + np.maximum(0.25 * (high - middle), 0.5 * noise)),
        "gone": (-1, low - 0.5 * noise),
    }
    weeks, found = week_numbers(days), []
    for change, (sign, bound) in bounds.items():
        hits = sign * after > sign * bound
        usual = np.maximum(((sign * before > sign * bound).sum(axis=0) + 3) / len(before), _TAIL)
        for column in np.flatnonzero(hits.sum(axis=0) >= 4):
            evidence = likelihood_ratios(
                hits[:, column], usual[column], max(_CHANGED_SHARE, min(3 * usual[column], 0.9))
            )
            for row, _ in list(spells(evidence, limit, weeks))[:1]:
                found.append(
                    (
                        row,
                        -abs(after[hits[:, column], column].mean() - middle[column]),
                        column,
                        change,
                        hits[:, column],
                    )
                )
    told: list[int] = []
    for row, _, column, change, carried in sorted(found, key=lambda each: (days.iloc[each[0]], each[1])):
        if any(abs(mz[column] / mz[other] - 1) < _PEAK_HALF_WIDTH for other in told):
            continue
        told.append(int(column))
        recent = np.flatnonzero(carried[: row + 1])[-8:]
        near = np.flatnonzero(np.abs(mz / mz[column] - 1) < _PEAK_HALF_WIDTH)
        top = float(mz[near[np.abs(after[recent][:, near].mean(axis=0) - middle[near]).argmax()]])
        finding = (
            f"A peak at m/z {top:,.0f} has {change} in {len(recent)} "
            f"of the last {row + 1 - recent[0]} new patients' {species}."
        )
        carriers = frozenset(np.flatnonzero(carried).tolist())
        yield Signal(
            days.iloc[row].date(),
            "population",
            finding,
            species,
            mz=(round(top, 1),),
            firm=change == "appeared",
            carriers=carriers,
        )
