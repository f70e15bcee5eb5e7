"""The designs: which rows each model is trained on, and which it is tested on. No group is ever on both sides."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Literal

import numpy as np
import pandas as pd

from maldiscope.cohort import Cohort, Where, grouped_folds, period_labels, select
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.resistance.learners import Examples
from maldiscope.resistance.training import require_patients

Design = Literal["random", "site", "time", "size"]

FEWEST_PATIENTS = 20
FEWEST_IN_A_PART = 10
POOLED, RETRAINED, HELD_OUT = "pooled", "retrained", "held-out 20%"


@dataclass(frozen=True)
class Split:
    """One model's training rows, and its test rows by name."""

    train: str
    repeat: int
    rows: np.ndarray
    tests: dict[str, np.ndarray]


@dataclass(frozen=True)
class Plan:
    """A design's splits; the pairs of (train, test) to compare with a reference train; and what was left out."""

    splits: list[Split]
    comparisons: list[tuple[str, str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Planner:
    """Draws the splits of one cohort. `train` and `test` are selectors that narrow the two sides."""

    cohort: Cohort
    group: str = "patient"
    repeats: int = 10
    seed: int = 0
    train: Where = None
    test: Where = None
    train_months: int = 12

    def plan(self, design: Design) -> Plan:
        """The splits of a design."""
        designs = {"random": self._random, "site": self._site, "time": self._time, "size": self._size}
        if design not in designs:
            raise InputError(f"There is no design '{design}'. Choose from: {', '.join(designs)}.")
        if self.repeats < 1 or self.train_months < 1:
            raise InputError("--repeats and --train-months need to be 1 or more.")
        require_patients(self._examples, self.cohort.title, FEWEST_PATIENTS)
        return designs[design]()

    @cached_property
    def _examples(self) -> Examples:
        return replace(Examples.of(self.cohort, self.group), X=self.cohort.X[:, :0])

    @cached_property
    def _sides(self) -> tuple[np.ndarray, np.ndarray]:
        return select(self.cohort.facts, self.train), select(self.cohort.facts, self.test)

    def _held_out(self, strata: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """For each repeat, a mask of a fifth of the groups."""
        for repeat in range(self.repeats):
            yield (
                repeat,
                grouped_folds(strata, self._examples.groups, 5, np.random.default_rng([self.seed, repeat]))
                == 0,
            )

    def _unseen(self, rows: np.ndarray, seen: np.ndarray) -> np.ndarray:
        groups = self._examples.groups
        return np.flatnonzero(rows & self._sides[1] & ~np.isin(groups, groups[seen]))

    def _enough(self, rows: np.ndarray) -> bool:
        return min(self._examples.take(rows).patients()) >= FEWEST_IN_A_PART

    def _random(self) -> Plan:
        train, test = self._sides
        for side, rows in (("The training side", train), ("The test side", test)):
            require_patients(self._examples.take(rows), side, FEWEST_IN_A_PART)
        names = [
            _named(where, default) for where, default in ((self.train, "random 80%"), (self.test, HELD_OUT))
        ]
        splits = []
        for repeat, held_out in self._held_out(self._examples.y + 2 * train):
            rows = train & ~held_out
            splits.append(
                Split(names[0], repeat, np.flatnonzero(rows), {names[1]: self._unseen(~rows, rows)})
            )
        return Plan(splits)

    def _site(self) -> Plan:
        site = self.cohort.facts["site"].fillna("unnamed").to_numpy(str)
        present = sorted(set(site.tolist()))
        sites = [name for name in present if self._enough(site == name)]
        if len(sites) < 2:
            raise NotEnoughDataError(
                f"A comparison of sites needs two sites with {FEWEST_IN_A_PART} "
                f"patients in each class. {self.cohort.title} "
                f"has {len(sites)}, among: {', '.join(present)}. Name each site with ingest --site."
            )
        notes = [
            f"Site {name} is left out: it has under {FEWEST_IN_A_PART} patients in a class."
            for name in present
            if name not in sites
        ]
        trains = {name: site == name for name in sites} | {POOLED: np.isin(site, sites)}
        trains = {
            name: rows & self._sides[0]
            for name, rows in trains.items()
            if self._enough(rows & self._sides[0])
        }
        splits = []
        for repeat, held_out in self._held_out(2 * pd.factorize(site)[0] + self._examples.y):
            tests = {name: self._unseen(held_out & (site == name), ~held_out) for name in sites}
            splits += [
                Split(name, repeat, np.flatnonzero(rows & ~held_out), tests) for name, rows in trains.items()
            ]
        return Plan(
            splits,
            [(train, test, test) for test in sites if test in trains for train in trains if train != test],
            notes,
        )

    def _time(self) -> Plan:
        dates = self.cohort.facts["date"]
        if dates.isna().all():
            raise NotEnoughDataError(
                f"{self.cohort.title} has no dates. Add a `date` column to the results, or give Bruker folders."
            )
        first = dates.min().to_period("M").to_timestamp()
        window = (
            dates.notna() if self.train else dates < first + pd.DateOffset(months=self.train_months)
        ).to_numpy() & self._sides[0]
        require_patients(self._examples.take(window), "The training window", FEWEST_IN_A_PART)
        end = (
            (dates[window].max().to_period("M") + 1).to_timestamp()
            if self.train
            else first + pd.DateOffset(months=self.train_months)
        )
        name = f"{dates[window].min():%Y-%m}..{end - pd.DateOffset(days=1):%Y-%m}"
        notes = (
            [f"{dates.isna().sum():,} spectra have no date, and are left out."] if dates.isna().any() else []
        )
        periods = {}
        for half in count():
            start, stop = (end + pd.DateOffset(months=6 * n) for n in (half, half + 1))
            if start > dates.max():
                break
            label = (
                period_labels(pd.Series([start]), "half")[0]
                if start.month in (1, 7)
                else f"{start:%Y-%m}..{stop - pd.DateOffset(days=1):%Y-%m}"
            )
            before = window | ((dates >= end) & (dates < start)).to_numpy()
            rows = self._unseen(((dates >= start) & (dates < stop)).to_numpy(), before)
            if min(self._examples.take(rows).patients()) >= FEWEST_IN_A_PART // 2:
                periods[label] = (before, rows)
            else:
                notes.append(
                    f"{label} is left out: it has under {FEWEST_IN_A_PART // 2} new patients in a class."
                )
        if not periods:
            raise NotEnoughDataError(
                f"{self.cohort.title} has no half year with enough patients after the training window {name}; its last "
                f"date is {dates.max():%Y-%m-%d}. Shorten the window with --train-months."
            )
        splits = []
        for repeat, held_out in self._held_out(self._examples.y + 2 * window):
            later = {label: rows for label, (_, rows) in periods.items()}
            tests = {name: self._unseen(window & held_out, window & ~held_out)} | later
            splits.append(Split(name, repeat, np.flatnonzero(window & ~held_out), tests))
            splits += [
                Split(RETRAINED, repeat, np.flatnonzero(before & ~held_out), {label: rows})
                for label, (before, rows) in periods.items()
            ]
        return Plan(splits, [(RETRAINED, label, name) for label in periods], notes)

    def _size(self) -> Plan:
        examples, splits = self._examples, []
        full = self._random().splits
        most = round(np.mean([examples.weights[split.rows].sum() for split in full]))
        sizes = [
            size
            for size in (50 * 2**n for n in range(20))
            if size < 0.8 * most and size * min(examples.y.mean(), 1 - examples.y.mean()) >= 8
        ]
        for split in full:
            # Each smaller training set is a part of the larger ones.
            rng = np.random.default_rng([self.seed, split.repeat, 1])
            place = _stratified_places(examples.y[split.rows], examples.groups[split.rows], rng)
            splits += [
                replace(split, train=f"{size} isolates", rows=split.rows[place < size / most])
                for size in sizes
            ]
            splits.append(replace(split, train=f"{most} isolates"))
        return Plan(splits)


def _stratified_places(y: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A place from 0 to 1 for each row's group, spread evenly within each class."""
    resistant = pd.Series(y).groupby(groups).max()
    draws = pd.Series(rng.random(len(resistant)), resistant.index).groupby(resistant)
    return ((draws.rank() - 0.5) / draws.transform("size"))[groups].to_numpy()


def _named(where: Where, default: str) -> str:
    return (where if isinstance(where, str) else " and ".join(where or ())) or default
