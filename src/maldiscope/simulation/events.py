"""What can happen to a simulated hospital. Each event holds from its date on, at one site or at all."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Event:
    """Something that starts on a date."""

    date: str
    site: str | None = None

    def days_running(self, day: pd.Timestamp, site: str) -> int:
        """How many days the event has held at this site, counting `day`; 0 if it does not."""
        return max((day - pd.Timestamp(self.date)).days + 1, 0) if self.site in (None, site) else 0


@dataclass(frozen=True)
class CalibrationShift(Event):
    """Every mass reads too high, and the calibration record does not show it."""

    shift_ppm: float = 900.0


@dataclass(frozen=True)
class FadingDetector(Event):
    """The detector loses gain month by month, most at high mass."""

    loss_per_month: float = 0.12


@dataclass(frozen=True)
class NewClone(Event):
    """A resistant clone takes a share of a species' new patients.

    It descends from the most susceptible lineage, has none of the known markers, and has one new peak.
    """

    species: str = "Staphylococcus aureus"
    share: float = 0.25
    peak_mz: float = 4_730.0
    resistance: float = 0.9
