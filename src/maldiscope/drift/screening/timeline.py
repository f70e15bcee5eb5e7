"""Lay spectra out in time: their periods, the blocks that are permuted whole, and who enters a test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from maldiscope.cohort import Period, patient_groups, period_labels
from maldiscope.errors import InputError, NotEnoughDataError

Blocks = Literal["week", "plate", "isolate"]
Group = tuple[str, ...]
"""Neighbouring periods, in order."""

MIN_BLOCKS = 3
"""A period with fewer weeks (or plates) of a class has no spread to test against, and joins a neighbour."""
MIN_CLASS_PATIENTS = 5


def span_name(group: Sequence[str]) -> str:
    """`2022` or `2022 to 2024`."""
    return group[0] if len(group) == 1 else f"{group[0]} to {group[-1]}"


@dataclass(frozen=True, eq=False)
class Units:
    """The isolates of one class that enter a test, in order of period.

    Attributes:
        period: each isolate's position in `periods`.
        block: its week or plate, numbered from 0. No block is in two periods.
        averaging: the matrix that takes a row a spectrum to a row an isolate.
    """

    periods: Group
    period: np.ndarray
    block: np.ndarray
    averaging: csr_array

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each isolate's mean over its replicates."""
        return self.averaging @ values

    def within(self, group: Sequence[str]) -> np.ndarray:
        """A mask of the isolates in these periods."""
        return np.isin(self.periods, group)[self.period]

    def testable_groups(self) -> list[Group]:
        """The periods, with each that has too few blocks joined to its smaller neighbour."""
        groups: list[Group] = [(name,) for name in self.periods]
        sizes = np.bincount(self.period[np.unique(self.block, return_index=True)[1]]).tolist()
        while len(groups) > 1 and min(sizes) < MIN_BLOCKS:
            at = sizes.index(min(sizes))
            at = min(
                (i for i in (at - 1, at) if 0 <= i < len(groups) - 1), key=lambda i: sum(sizes[i : i + 2])
            )
            groups[at : at + 2], sizes[at : at + 2] = [groups[at] + groups[at + 1]], [sum(sizes[at : at + 2])]
        return groups

    def position_in(self, groups: Sequence[Group]) -> np.ndarray:
        """Which of `groups`, which hold every period in order, each isolate is in."""
        return np.repeat(np.arange(len(groups)), [len(group) for group in groups])[self.period]


@dataclass(frozen=True, eq=False)
class Timeline:
    """Spectra of two classes over two or more periods.

    Attributes:
        rows: a row a spectrum, with `isolate`, `class`, `date`, `period`, `group` (the patient), `block`, and
            `first`: whether its isolate is the patient's first in that class.
        classes: the positive class, then the other.
    """

    rows: pd.DataFrame
    classes: tuple[str, str]
    period: Period
    blocks: Blocks

    @classmethod
    def of(
        cls,
        facts: pd.DataFrame,
        classes: tuple[str, str],
        period: Period | None = None,
        blocks: Blocks | None = None,
    ) -> "Timeline":
        """Lay out a cohort's facts, each with a `date` and a `class`. Choose what is left as None."""
        facts = facts.reset_index(drop=True)
        rows = facts[["isolate", "class"]].assign(
            date=facts.groupby("isolate")["date"].transform("min"), group=patient_groups(facts)
        )
        _check_classes(rows, classes)
        period = period or _choose_period(rows["date"])
        rows["period"] = period_labels(rows["date"], period)
        if rows["period"].nunique() < 2:
            advice = (
                "Screen again when there are more." if period == "month" else "Choose a shorter --period."
            )
            raise NotEnoughDataError(
                f"Every isolate is from {rows['period'].iloc[0]}, and a screen compares periods. {advice}"
            )
        blocks, rows["block"] = _choose_blocks(facts, rows, blocks)
        earliest = rows.sort_values("date", kind="stable").drop_duplicates(["group", "class"])
        rows["first"] = rows["isolate"].isin(earliest["isolate"])
        return cls(rows, classes, period, blocks)

    @property
    def periods(self) -> Group:
        """The periods that have any isolate, in order."""
        return tuple(sorted(self.rows["period"].unique()))

    @property
    def positive(self) -> np.ndarray:
        """Whether each spectrum is of the positive class."""
        return (self.rows["class"] == self.classes[0]).to_numpy()

    def units(self, name: str, repeats: bool = False) -> Units:
        """The isolates of a class: each patient's first, or with `repeats` all of them."""
        rows = self.rows[(self.rows["class"] == name) & (self.rows["first"] | repeats)]
        rows = rows.sort_values("date", kind="stable")
        isolate, isolates = pd.factorize(rows["isolate"])[0], rows.drop_duplicates("isolate")
        shares = 1 / np.bincount(isolate)[isolate]
        averaging = csr_array((shares, (isolate, rows.index)), shape=(len(isolates), len(self.rows)))
        period, periods = pd.factorize(isolates["period"])
        return Units(tuple(periods), period, pd.factorize(isolates["block"])[0], averaging)


def _check_classes(rows: pd.DataFrame, classes: tuple[str, str]) -> None:
    mixed = rows.loc[rows.groupby("isolate")["class"].transform("nunique") > 1, "isolate"]
    if len(mixed):
        raise InputError(
            f"The isolate '{mixed.iloc[0]}' is in both classes, {classes[0]} and {classes[1]}. "
            "Replicates must share their class: correct it, or give different isolates different ids."
        )
    for name in classes:
        if (patients := rows.loc[rows["class"] == name, "group"].nunique()) < MIN_CLASS_PATIENTS:
            raise NotEnoughDataError(
                f"The class {name} has isolates of {patients} patients, and a screen needs "
                f"{MIN_CLASS_PATIENTS} or more in each class. Add isolates, or select fewer away."
            )


def _choose_period(dates: pd.Series) -> Period:
    """The longest period of which there are three, or else of which there are two."""
    counts = {period: period_labels(dates, period).nunique() for period in get_args(Period)}
    return next(period for period, count in counts.items() if count >= min(3, counts["month"]))


def _choose_blocks(
    facts: pd.DataFrame, rows: pd.DataFrame, wanted: Blocks | None
) -> tuple[Blocks, np.ndarray]:
    """Weeks, or else plates, if two periods have enough of them; else single isolates."""
    keys: dict[Blocks, pd.Series] = {
        "week": rows["date"].dt.strftime("%G-%V"),
        "plate": facts.groupby("isolate")["run"].transform("first"),
        "isolate": rows["isolate"],
    }
    if wanted is None:
        wanted = "isolate"
        for name in ("plate", "week"):
            enough = keys[name].groupby(rows["period"]).nunique() >= MIN_BLOCKS
            if keys[name].notna().all() and enough.sum() >= 2:
                wanted = name
    if wanted not in keys:
        raise InputError(f"Cannot permute by '{wanted}'. Choose from: {', '.join(keys)}.")
    if unknown := int(keys[wanted].isna().sum()):
        raise InputError(f"The plate of {unknown:,} spectra is not known. Use --blocks week.")
    return wanted, rows.groupby([rows["period"], keys[wanted]]).ngroup().to_numpy()
