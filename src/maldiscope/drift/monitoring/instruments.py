"""Checks of an instrument, over all species at once: its masses, its signal, its failures and its settings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from maldiscope.drift.monitoring.alarms import Cause, Signal
from maldiscope.drift.monitoring.sequential import WeeklyLevel, rate_evidence, spells, threshold, week_numbers
from maldiscope.spectra.quality import STALE_CALIBRATION_DAYS

ALPHA = 0.002
"""The share of steady years in which each one-sided check may raise a false alarm."""
FEWEST_IN_BASELINE = 20
DETECTOR_STEP_KV = 0.05

# The measure, its cause, the changes looked for, the least weekly wobble assumed, and the finding.
_LEVELS: tuple[tuple[str, Cause, tuple[float, ...], float, str], ...] = (
    ("shift_ppm", "calibration", (450, -450), 60, "Masses read {change:+,.0f} ppm off their usual place"),
    ("log_intensity", "instrument", (0.4, -0.4), 0.08, "The total intensity is {factor:.2f} times the usual"),
    ("log_signal_to_noise", "instrument", (-0.2,), 0.04, "Signal to noise is {factor:.2f} times the usual"),
    ("calibration_ppm", "calibration", (120,), 25, "Calibrations deviate {change:,.0f} ppm more than usual"),
)


def instrument_signals(name: str, spots: pd.DataFrame) -> Iterator[Signal]:
    """Test one instrument's spots, in order of `date`, against those marked as `baseline`."""
    before, after = spots[spots["baseline"]], spots[~spots["baseline"]]
    on = f" on instrument {name}" if name else ""

    def signal(day: pd.Timestamp, cause: Cause, finding: str) -> Signal:
        return Signal(day.date(), cause, f"{finding}{on}.", instrument=name or None, firm=True)

    if after.empty:
        return
    if len(before) < FEWEST_IN_BASELINE:
        if before.empty and name:
            yield signal(
                after["date"].iloc[0], "instrument", "No model was trained on spectra that were measured"
            )
        return
    for measure, cause, steps, wobble, finding in _LEVELS:
        usual, later = (part.dropna(subset=measure) for part in (before, after))
        if len(usual) >= FEWEST_IN_BASELINE and len(later):
            level = WeeklyLevel(usual[measure], usual["date"], wobble)
            for step in steps:
                for day, change in level.changes(later[measure], later["date"], step, ALPHA):
                    yield signal(day, cause, finding.format(change=change, factor=np.exp(min(change, 20))))
    failed, per_year = after["failure"].notna().to_numpy(), yearly(before["date"])
    evidence = rate_evidence(failed, before["failure"].notna().mean(), len(before), slack=0.01)
    for row, _ in spells(evidence, threshold(per_year, ALPHA), week_numbers(after["date"])):
        yield signal(after["date"].iloc[row], "instrument", "More spots than usual fail the quality checks")
    for spot in (
        after[~after["software"].isin(before["software"])]
        .dropna(subset="software")
        .drop_duplicates("software")
        .itertuples()
    ):
        yield signal(spot.date, "instrument", f"The software is now {spot.software}")
    low, high = before["detector_kv"].min(), before["detector_kv"].max()
    for day, volts in after.groupby("date")["detector_kv"].median().items():
        if volts < low - DETECTOR_STEP_KV or volts > high + DETECTOR_STEP_KV:
            low, high = min(low, volts), max(high, volts)
            yield signal(day, "instrument", f"The detector voltage is now {volts:.2f} kV")
    stale = after.groupby("date")["calibration_age_days"].median() > max(
        STALE_CALIBRATION_DAYS, 1.5 * before["calibration_age_days"].fillna(0).max()
    )
    for day in stale.index[stale & ~stale.shift(fill_value=False)]:
        yield signal(day, "calibration", "The last calibration is overdue")


def yearly(dates: pd.Series) -> float:
    """How many such dates there are in a year."""
    return float(len(dates) * 365 / max((dates.max() - dates.min()).days, 30))
