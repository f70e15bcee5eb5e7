"""The m/z regions that changed over the periods, and what happened to the peak in each."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from maldiscope.drift.screening.merging import PEAK, Merging, welch_t
from maldiscope.drift.screening.permutation import anova, local_tops
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.drift.screening.timeline import Group, Units

FALSE_DISCOVERY_RATE = 0.05
SMALLEST_CHANGE = 0.05
"""Of a usual peak's height. With many isolates, changes far down in the noise become significant too."""
MAX_MOVE_DA = 60.0
"""How far apart a lost and a gained peak may be to count as one that moved. Most amino-acid swaps fit."""

REGION_COLUMNS = ["class", "mz", "mz_from", "mz_to", "f", "q", "change", "since", "moved_from", "moved_to"]
CAM_COLUMNS = ["class", "mz_from", "mz_to", "f", "q"]

_CLEAR_T = 3.0
_ABSENT_SHARE = 0.25  # of a peak's height on the other side of a change
_MOVED_SHARE = 0.4  # of what was lost must be gained nearby, and the other way round


@dataclass(frozen=True, eq=False)
class _Change:
    """A class's spectra before and after a date: the mean curves, and each region's rise and Welch's t."""

    since: str
    before: np.ndarray
    after: np.ndarray
    rise: np.ndarray
    t: np.ndarray


def anova_by_period(
    units: Units, values: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """F and false-discovery rate of each column of `values`, which has a row a spectrum."""
    groups = units.testable_groups()
    if len(groups) < 2:
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    return anova(units.means(values), units.position_in(groups), units.block, rng)


def changed_regions(
    name: str, units: Units, merging: Merging, profiles: Profiles, rng: np.random.Generator
) -> pd.DataFrame:
    """A row for each peak of a class whose intensity depends on the period, or that made a break."""
    f, q = anova_by_period(units, profiles.intensities, rng)
    if 1 < len(merging.groups) < len(units.testable_groups()):
        # Fewer and larger groups show a step more clearly. Looking twice doubles the rate.
        by_group = anova(
            units.means(profiles.intensities), units.position_in(merging.groups), units.block, rng
        )
        q = np.minimum(2 * np.minimum(q, by_group[1]), 1.0)
    found = {*np.flatnonzero(q <= FALSE_DISCOVERY_RATE).tolist()}
    made_a_break = {step.column for step in merging.breaks if step.source == PEAK and step.column is not None}
    found |= made_a_break
    if not found:
        return pd.DataFrame(columns=REGION_COLUMNS)
    heights, intensities = units.means(profiles.heights), units.means(profiles.intensities)

    def change(earlier: Group, later: Group) -> _Change:
        before, after = units.within(earlier), units.within(later)
        rise = intensities[after].mean(axis=0) - intensities[before].mean(axis=0)
        t = welch_t(intensities[before], intensities[after])
        return _Change(later[0], heights[before].mean(axis=0), heights[after].mean(axis=0), rise, t)

    groups = units.testable_groups()
    at_breaks = [change(*pair) for pair in pairwise(merging.groups)]
    anywhere = [change(sum(groups[:cut], ()), sum(groups[cut:], ())) for cut in range(1, len(groups))]
    (mz_from, mz_to), rows = profiles.mz_between(profiles.limits), []
    for region in sorted(found):
        clear = [each for each in at_breaks if abs(each.t[region]) >= _CLEAR_T]
        best = max(clear or at_breaks + anywhere, key=lambda each: abs(each.t[region]))
        flanks = found & {region - 1, region + 1} if profiles.peak_cells else set()
        if any(best.rise[other] * np.sign(best.rise[region]) > abs(best.rise[region]) for other in flanks):
            continue  # the shoulder of a peak that has a row of its own
        size = abs(best.after - best.before)[_top_of_change(region, best, profiles)]
        if size < SMALLEST_CHANGE * profiles.usual_height and region not in made_a_break:
            continue
        limits = {"mz_from": mz_from[region], "mz_to": mz_to[region]}
        rows.append(
            {
                "class": name,
                **limits,
                "f": f[region],
                "q": q[region],
                **_describe(region, found, best, profiles),
            }
        )
    return pd.DataFrame(rows, columns=REGION_COLUMNS)


def _describe(region: int, found: set[int], change: _Change, profiles: Profiles) -> dict[str, Any]:
    """Whether the region's peak moved, appeared, disappeared, grew or shrank; or else its background."""
    cell, rose = _top_of_change(region, change, profiles), change.rise[region] > 0
    facts = {"mz": profiles.mz[cell], "since": change.since}
    if (partner := _partner(region, found, change, profiles)) is not None:
        other = _top_of_change(partner, change, profiles)
        old, new = (other, cell) if rose else (cell, other)
        if abs(new - old) < 1.5 * profiles.peak_cells:
            # A peak that moves by less than its width changes most on its flanks, and its tops lie between.
            between = np.arange(min(old, new), max(old, new) + 1)
            tops = between[change.before[between].argmax()], between[change.after[between].argmax()]
            old, new = tops if (tops[1] - tops[0]) * (new - old) > 0 else (old, new)
        return {**facts, "change": "moved", "moved_from": profiles.mz[old], "moved_to": profiles.mz[new]}
    low, high = (change.before, change.after) if rose else (change.after, change.before)
    peak = _prominence(high, cell, profiles)
    absent = _prominence(low, cell, profiles) < _ABSENT_SHARE * peak
    words = (
        ("rose", "fell")
        if peak <= SMALLEST_CHANGE * profiles.usual_height
        else ("appeared", "disappeared")
        if absent
        else ("grew", "shrank")
    )
    return {**facts, "change": words[0] if rose else words[1]}


def _top_of_change(region: int, change: _Change, profiles: Profiles) -> int:
    cells = np.arange(*profiles.limits[region : region + 2])
    return int(cells[np.argmax(np.sign(change.rise[region]) * (change.after - change.before)[cells])])


def _partner(region: int, found: set[int], change: _Change, profiles: Profiles) -> int | None:
    """The region nearby that gained what this one lost, or lost what it gained."""
    if not profiles.mz[0]:  # the columns have positions, not masses
        return None
    centres = np.mean(profiles.mz_between(profiles.limits), axis=0)
    opposite = -np.sign(change.rise[region]) * change.rise
    near = (np.abs(centres - centres[region]) <= MAX_MOVE_DA) & (np.abs(change.t) >= _CLEAR_T)
    near &= np.isin(np.arange(len(near)), [*found, region - 1, region + 1])
    if not (candidates := np.flatnonzero(near & (opposite > 0))).size:
        return None
    partner = int(candidates[opposite[candidates].argmax()])
    difference = np.abs(change.after - change.before)
    sizes = [difference[_top_of_change(each, change, profiles)] for each in (region, partner)]
    return partner if min(sizes) >= _MOVED_SHARE * max(sizes) else None


def _prominence(curve: np.ndarray, cell: int, profiles: Profiles) -> float:
    """The height over the line between the points one peak width to either side."""
    reach = round(profiles.peak_cells)
    return curve[cell] - (curve.take([cell - reach, cell + reach], mode="clip").mean() if reach else 0.0)


def changed_attention(
    name: str, f: np.ndarray, q: np.ndarray, mz: tuple[np.ndarray, np.ndarray]
) -> pd.DataFrame:
    """A row for each place of the Grad-CAM maps whose F is significant and tops its neighbours'."""
    shown = (q <= FALSE_DISCOVERY_RATE) & local_tops(f)
    return pd.DataFrame(dict(zip(CAM_COLUMNS, (name, *mz, f, q), strict=True)))[shown]
