"""Splits that keep each patient on one side, and calendar periods."""

from typing import Literal

import numpy as np
import pandas as pd

from maldiscope.errors import InputError

Period = Literal["year", "half", "quarter", "month"]
Seed = int | np.random.Generator


def grouped_folds(strata: np.ndarray, groups: np.ndarray, folds: int, seed: Seed) -> np.ndarray:
    """The fold of each row. A group stays whole, and each stratum is spread evenly over the folds.

    A group counts towards the rarest stratum that it has a row in. Within a stratum, groups are dealt
    like cards from the largest down, each round in a new random order.
    """
    rng = np.random.default_rng(seed)
    group, stratum = pd.factorize(np.asarray(groups))[0], pd.factorize(np.asarray(strata))[0]
    rarity = np.argsort(np.argsort(-np.bincount(stratum), kind="stable"))[stratum]
    sizes = np.bincount(group)
    rarest = np.zeros(len(sizes), int)
    np.maximum.at(rarest, group, rarity)
    order = np.lexsort((rng.random(len(sizes)), -sizes, -rarest))
    rounds = rng.permuted(np.tile(np.arange(folds), (len(sizes) // folds + 1, 1)), axis=1)
    fold = np.empty(len(sizes), int)
    fold[order] = rounds.ravel()[: len(sizes)]
    return fold[group]


def one_per_group(groups: np.ndarray, seed: Seed) -> np.ndarray:
    """The position of one row of each group, drawn at random."""
    order = np.random.default_rng(seed).permutation(len(groups))
    return np.sort(order[np.unique(np.asarray(groups)[order], return_index=True)[1]])


def period_labels(dates: pd.Series, period: Period) -> pd.Series:
    """`2023`, `2023-H1`, `2023-Q1` or `2023-01` for each date. They sort in time, and selectors take them."""
    year, month = dates.dt.strftime("%Y"), dates.dt.month.astype("Int64")
    if period in ("half", "quarter"):
        return (
            year + f"-{period[0].upper()}" + ((month - 1) // (6 if period == "half" else 3) + 1).astype("str")
        )
    if period in ("year", "month"):
        return dates.dt.strftime("%Y" if period == "year" else "%Y-%m")
    raise InputError(f"There is no period '{period}'. Choose year, half, quarter or month.")
