"""Test neighbouring periods of one class, and merge them until all that are left differ."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np

from maldiscope.drift.screening.permutation import BlockTests, Evidence, share_at_least
from maldiscope.drift.screening.timeline import Group, Units

Rule = Literal["controlled", "paper"]
SCORE, PEAK, MASS = "decision score", "peak", "mass axis"
PAPER_T = 2.0
MASS_TOLERANCE_PPM = 300.0
"""Calibrations differ by up to this much in the ordinary way, and such a difference makes no break."""
_DEALS_IN_TAIL = 20


@dataclass(frozen=True)
class Step:
    """One comparison of two neighbouring groups of periods.

    Attributes:
        outcome: `too few` if they were joined untested, and `moved` if a break fitted better here.
        source: the kind of evidence that differed most; `column` is its column, and `t` its statistic.
        p: adjusted for the whole sequence of tests in both classes. The paper's rule has none.
    """

    earlier: Group
    later: Group
    outcome: Literal["too few", "merged", "moved", "differ"]
    source: str | None = None
    column: int | None = None
    t: float | None = None
    p: float | None = None


@dataclass(frozen=True)
class Merging:
    """The steps taken for one class, and the groups of periods that were left.

    `tested` is False if there were too few data for any break to be found, so that one group shows nothing.
    """

    steps: tuple[Step, ...]
    groups: tuple[Group, ...]
    tested: bool

    @property
    def breaks(self) -> tuple[Step, ...]:
        """The comparison at each break, in order of time."""
        last = {(step.earlier, step.later): step for step in self.steps}
        return tuple(last[pair] for pair in pairwise(self.groups))


def welch_t(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Later minus earlier mean of each column over its standard error (the paper's Eq. 6)."""
    rise = later.mean(axis=0) - earlier.mean(axis=0)
    variance = earlier.var(axis=0, ddof=1) / len(earlier) + later.var(axis=0, ddof=1) / len(later)
    rounding = 1e-12 * np.abs(later).max(axis=0) + 1e-30  # keeps constant values from dividing noise by 0
    return rise / np.maximum(np.sqrt(variance), rounding)


def merge_controlled(
    units: Units, evidence: list[Evidence], alpha: float, rng: np.random.Generator
) -> Merging:
    """Merge the most alike neighbours first, while they differ no more than shuffled blocks can.

    `alpha` bounds the chance of any false break in two classes, of which this is one.
    """
    groups, steps = _join_small(units)
    period = units.position_in(groups)
    if len(groups) < 2 or _too_few_deals(period, units.block, alpha / 2):
        if len(groups) > 1:
            steps.append(Step(groups[0], sum(groups[1:], ()), "too few"))
        return Merging(tuple(steps), (units.periods,), tested=False)
    tests = BlockTests(evidence, period, units.block)
    chance = tests.chance(math.ceil(_DEALS_IN_TAIL / (alpha / 2)) - 1, rng)
    contrast, cuts = cache(tests.contrast), list(range(len(groups) + 1))

    def step_at(start: int, middle: int, stop: int) -> Step:
        found = contrast(start, middle, stop)
        p = min(2 * float(share_at_least(chance, found.strength)), 1.0)
        sides = sum(groups[start:middle], ()), sum(groups[middle:stop], ())
        return Step(*sides, "differ" if p <= alpha else "merged", found.source, found.column, found.t, p)

    def pairs() -> list[tuple[int, int, int]]:
        return list(zip(cuts, cuts[1:], cuts[2:], strict=False))

    apart, searched = set[tuple[int, int, int]](), set[tuple[int, int]]()
    while waiting := [pair for pair in pairs() if pair not in apart]:
        start, middle, stop = min(waiting, key=lambda pair: contrast(*pair).strength)
        # An early merge of two small periods can straddle a change that only the grown groups show. Each
        # stretch is searched for such a boundary only once, so that two breaks cannot chase each other.
        boundaries = [middle] if (start, stop) in searched else range(start + 1, stop)
        best = max(boundaries, key=lambda cut: contrast(start, cut, stop).strength)
        searched.add((start, stop))
        if (step := step_at(start, best, stop)).outcome == "merged":
            steps.append(step_at(start, middle, stop))
            cuts.remove(middle)
        else:
            steps += [replace(step, outcome="moved")] if best != middle else []
            cuts[cuts.index(middle)] = best
            apart.add((start, best, stop))
    steps += [step_at(*pair) for pair in pairs()]
    return Merging(tuple(steps), tuple(sum(groups[a:b], ()) for a, b in pairwise(cuts)), tested=True)


def merge_as_paper(units: Units, scores: np.ndarray) -> Merging:
    """Test the neighbours with the fewest isolates first, and merge them unless Welch's |t| is above 2."""
    groups, steps = _join_small(units)
    tested, apart = len(groups) > 1, set[tuple[Group, Group]]()
    while waiting := [pair for pair in pairwise(groups) if pair not in apart]:
        earlier, later = min(waiting, key=lambda pair: units.within(pair[0] + pair[1]).sum())
        t = float(welch_t(scores[units.within(earlier)], scores[units.within(later)]))
        steps.append(Step(earlier, later, "differ" if abs(t) > PAPER_T else "merged", SCORE, 0, t))
        if abs(t) > PAPER_T:
            apart.add((earlier, later))
        else:
            at = groups.index(earlier)
            groups[at : at + 2] = [earlier + later]
    return Merging(tuple(steps), tuple(groups), tested)


def _join_small(units: Units) -> tuple[list[Group], list[Step]]:
    groups = units.testable_groups()
    return groups, [Step(group[:-1], group[-1:], "too few") for group in groups if len(group) > 1]


def _too_few_deals(period: np.ndarray, block: np.ndarray, alpha: float) -> bool:
    """Whether even the clearest change would come up too often among the ways to deal the blocks."""
    sizes = np.bincount(period[np.unique(block, return_index=True)[1]]).tolist()
    log_deals = math.lgamma(sum(sizes) + 1) - sum(math.lgamma(size + 1) for size in sizes)
    return math.log(2) - log_deals > math.log(alpha)
