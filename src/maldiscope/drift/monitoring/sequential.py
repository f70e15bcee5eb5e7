"""CUSUM tests of likelihood ratios, which can be looked at after every observation.

If each ratio has a mean of at most 1 while nothing changes, the chance that the sum of their logs climbs by
log(n / alpha) within n observations is at most alpha (Ville's inequality, over the n possible starts).
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from maldiscope.compute import kernel

_HEADROOM = 4.0  # how far a sum may climb past its threshold, so that it soon falls once the cause is gone
_WEEKS_NEEDED = 2.2  # no single week, with its one calibration and batch of matrix, can raise an alarm
_DEGREES = 10


def threshold(per_year: float, alpha: float) -> float:
    """The climb that so many observations a year reach by chance in at most `alpha` of years."""
    return float(np.log(max(per_year, 1) / alpha))


def week_numbers(dates: pd.Series) -> np.ndarray:
    """A number for each date's week, which starts on a Monday."""
    return (dates.to_numpy("datetime64[D]").astype(np.int64) + 3) // 7


def likelihood_ratios(hits: np.ndarray, usual: np.ndarray | float, changed: np.ndarray | float) -> np.ndarray:
    """The log ratio of each yes or no, if its rate has moved from `usual` to `changed`."""
    return np.where(hits, np.log(changed / usual), np.log((1 - changed) / (1 - usual)))


def times_odds(share: np.ndarray | float, factor: float) -> np.ndarray | float:
    """The share whose odds are `factor` times as high."""
    return share * factor / (1 - share + share * factor)


def rate_evidence(hits: np.ndarray, usual: float, count: int, slack: float = 0.0) -> np.ndarray:
    """Log ratios for a rate that has risen. `usual` was seen in `count` cases, and gets the benefit of the doubt."""
    highest = min(usual + slack + 2 * np.sqrt(usual * (1 - usual) / count) + 2 / count, 0.999)
    return likelihood_ratios(hits, highest, max(float(times_odds(highest, 2.5)), min(highest + 0.1, 0.9995)))


def spells(
    evidence: np.ndarray, limit: float, weeks: np.ndarray | None = None
) -> Iterator[tuple[int, int | None]]:
    """Where the sum reaches `limit`, and where it is next back at 0, if it is. With `weeks`, each adds only so much."""
    units = np.arange(len(evidence)) if weeks is None else weeks
    cap = 1e9 if weeks is None else limit / _WEEKS_NEEDED
    return _excursions(_cusum(np.asarray(evidence, float), units, cap, limit + _HEADROOM), limit)


@kernel
def _cusum(evidence: np.ndarray, weeks: np.ndarray, cap: float, ceiling: float) -> np.ndarray:
    path, total, at_start = np.empty(len(evidence)), 0.0, 0.0
    for i in range(len(evidence)):
        if i and weeks[i] != weeks[i - 1]:
            at_start = total
        total = max(min(total + evidence[i], at_start + cap, ceiling), 0.0)
        path[i] = total
    return path


def _excursions(path: np.ndarray, limit: float) -> Iterator[tuple[int, int | None]]:
    above, zeros = np.flatnonzero(path >= limit), np.flatnonzero(path <= 0)
    while len(above):
        later = zeros[zeros > above[0]]
        yield int(above[0]), int(later[0]) if len(later) else None
        above = above[above > later[0]] if len(later) else above[:0]


class WeeklyLevel:
    """Tests the level of a measure whose spectra share a wobble each week, as they share a calibration.

    The usual level is that of the last 13 weeks of the baseline. The wobble is estimated from the steps
    between its weeks, so that an earlier lasting change does not inflate it. Heavy tails allow for odd weeks.
    """

    def __init__(self, values: pd.Series, dates: pd.Series, least_wobble: float) -> None:
        by_week = values.groupby(week_numbers(dates))
        means, counts = by_week.mean(), by_week.size()
        self._within = float(
            ((values - by_week.transform("mean")) ** 2).sum() / max(len(values) - len(means), 1)
        )
        steps = np.abs(np.diff(means))
        between = (
            float(np.mean(np.minimum(steps, 4 * np.median(steps)) ** 2)) / 2
            if len(means) > 7
            else 9 * least_wobble**2
        )
        self._between = max(between - self._within * float((1 / counts).mean()), least_wobble**2)
        self.usual = float(means.tail(13).median())
        self._doubt = 1.25 * np.sqrt(max(between, self._between) / min(len(means), 13))

    def changes(
        self, values: pd.Series, dates: pd.Series, step: float, alpha: float
    ) -> Iterator[tuple[pd.Timestamp, float]]:
        """The day on which each lasting change of about `step` or twice that shows, and its size then."""
        daily = (values - self.usual).groupby(dates).agg(["sum", "size"])
        weeks = week_numbers(daily.index.to_series())
        so_far = daily.groupby(weeks).cumsum()
        mean = (so_far["sum"] / so_far["size"]).to_numpy()
        spread = np.sqrt(self._between + self._within / so_far["size"].to_numpy())

        def density(level: float) -> np.ndarray:
            return -(_DEGREES + 1) / 2 * np.log1p(((mean - level) / spread) ** 2 / _DEGREES)

        edge, limit = np.sign(step) * self._doubt, threshold(52, alpha)
        ratios = np.logaddexp(density(edge + step), density(edge + 2 * step)) - np.log(2) - density(edge)
        path, closed = np.empty(len(mean)), 0.0
        for day, ratio in enumerate(
            np.minimum(ratios, 0.7 * limit)
        ):  # each day's look replaces the week's last
            closed = path[day - 1] if day and weeks[day] != weeks[day - 1] else closed
            path[day] = min(max(closed + ratio, 0.0), limit + _HEADROOM)
        ends_week = np.append(np.diff(weeks) != 0, False)
        for first, _ in _excursions(np.where(ends_week, path, np.maximum(path, 1e-9)), limit):
            yield daily.index[first], float(mean[first])
