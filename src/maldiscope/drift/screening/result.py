"""What a screen found, and the training window that follows from it."""

from dataclasses import asdict, dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from maldiscope.cohort import MIN_PATIENTS
from maldiscope.cohort.selector import period_limits
from maldiscope.drift.screening.comparisons import Comparison
from maldiscope.drift.screening.merging import Merging, Rule, Step
from maldiscope.drift.screening.precision import Performance
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.drift.screening.regions import CAM_COLUMNS, REGION_COLUMNS
from maldiscope.drift.screening.summary import summarise
from maldiscope.drift.screening.timeline import Group, Timeline
from maldiscope.files import plain


def first_day(period: str) -> date:
    """The day on which a period begins."""
    return period_limits(period)[0].date()


@dataclass(frozen=True)
class Break:
    """A change in one class. The changes are those of the mean, from the group before to the group after."""

    name: str
    step: Step
    score_change: float
    shift_change_ppm: float | None

    @property
    def date(self) -> date:
        """The first day of the first period after the break."""
        return first_day(self.step.later[0])


@dataclass(frozen=True)
class Era:
    """A stretch of periods without a break in either class.

    `pooled` judges the whole span's scores within it, and `retrained` networks trained on it alone. Each is
    None where a class has too few patients; `retrained` also without spectra, or if this is the whole span.
    """

    periods: Group
    pooled: Performance | None
    retrained: Performance | None = None


@dataclass(frozen=True)
class TrainingWindow:
    """The dates to train on: those since the last break, or as few more as give `train` enough patients.

    Attributes:
        patients: by class, within the window.
        widened: whether it had to reach back over the last break.
    """

    since: date
    until: date
    patients: dict[str, int]
    widened: bool

    @classmethod
    def after(cls, last: Group, timeline: Timeline) -> "TrainingWindow":
        """The window for a timeline whose last stretch without a break is `last`."""
        rows = timeline.rows
        for start in reversed([period for period in timeline.periods if period <= last[0]]):
            inside = rows[rows["period"] >= start]
            patients = {
                name: inside.loc[inside["class"] == name, "group"].nunique() for name in timeline.classes
            }
            if min(patients.values()) >= MIN_PATIENTS:
                break
        return cls(first_day(start), rows["date"].max().date(), patients, widened=start != last[0])

    @property
    def trainable(self) -> bool:
        """Whether each class has the patients that `train` asks for."""
        return min(self.patients.values()) >= MIN_PATIENTS


@dataclass(frozen=True, eq=False)
class Maps:
    """Grad-CAM of the networks that tell the two classes apart, each on spectra that it has not seen.

    Attributes:
        values: a row a spectrum: how much each place speaks for the spectrum's own class.
        f: by class, each place's ANOVA F over the periods.
    """

    values: np.ndarray
    mz_from: np.ndarray
    mz_to: np.ndarray
    f: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Screening:
    """When two classes of isolates changed, and at which peaks. `print` gives the summary.

    Attributes:
        performance: of the decision scores over the whole span.
        mergings: by class, the sequence of tests.
        regions: the peaks whose intensity changed, strongest first, with `class`, `mz`, `mz_from`, `mz_to`,
            `f`, `q`, `change`, `since`, `moved_from`, `moved_to`, `cam_f` and `cam_q`.
        cam_regions: the places whose Grad-CAM values changed, strongest first.
        profiles, maps: None when a table of scores was screened.
        command: the `train` command for the window, where there is one.
        caveats: what limits every finding. `notes` say what was left out or could not be computed.
    """

    title: str
    timeline: Timeline
    rule: Rule
    alpha: float
    seed: int
    performance: Performance
    mergings: dict[str, Merging]
    breaks: tuple[Break, ...]
    eras: tuple[Era, ...]
    window: TrainingWindow
    regions: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=REGION_COLUMNS))
    cam_regions: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=CAM_COLUMNS))
    comparisons: tuple[Comparison, ...] = ()
    profiles: Profiles | None = None
    maps: Maps | None = None
    command: str | None = None
    caveats: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def periods(self) -> dict[str, list[list[str]]]:
        """For each class, the groups of periods that do not differ."""
        return {name: [list(group) for group in merging.groups] for name, merging in self.mergings.items()}

    @property
    def summary(self) -> list[str]:
        """The findings and the advice in plain language, a paragraph each."""
        return summarise(self)

    def __str__(self) -> str:
        return "\n".join([*self.summary, *self.caveats])

    def __repr__(self) -> str:
        return f"Screening({self.title}: {len(self.breaks)} breaks, {len(self.regions)} changed regions)"

    def to_json(self) -> dict[str, Any]:
        """Every finding and setting, as strict JSON can hold them."""
        timeline = self.timeline
        return plain(
            {
                "title": self.title,
                "summary": self.summary,
                "periods": self.periods,
                "tested": {name: merging.tested for name, merging in self.mergings.items()},
                "breaks": [
                    {"class": each.name, "date": each.date, **_fields(each.step, "source", "t", "p")}
                    | _fields(each, "score_change", "shift_change_ppm")
                    for each in self.breaks
                ],
                "regions": self.regions.to_dict("records"),
                "cam_regions": self.cam_regions.to_dict("records"),
                "window": {
                    **asdict(self.window),
                    "trainable": self.window.trainable,
                    "command": self.command,
                },
                "performance": _figures(self.performance),
                "eras": [
                    {
                        "periods": era.periods,
                        "pooled": _figures(era.pooled),
                        "retrained": _figures(era.retrained),
                    }
                    for era in self.eras
                ],
                "steps": {
                    name: [
                        _fields(step, "earlier", "later", "outcome", "source", "t", "p")
                        for step in each.steps
                    ]
                    for name, each in self.mergings.items()
                },
                "comparisons": [
                    {"class": each.name, **_fields(each, "earlier", "later", "t", "auc", "p", "differ")}
                    for each in self.comparisons
                ],
                "settings": _fields(timeline, "classes", "period", "blocks")
                | _fields(self, "rule", "alpha", "seed"),
                "caveats": self.caveats,
                "notes": self.notes,
            }
        )


def _fields(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _figures(performance: Performance | None) -> dict[str, Any] | None:
    if performance is None:
        return None
    return {
        **_fields(performance, "sensitivity", "specificity", "power", "verdict"),
        "auroc": performance.auroc.value,
        "auroc_ci": [performance.auroc.low, performance.auroc.high],
        "confusion": performance.confusion.to_dict("index"),
        "classes": {name: asdict(spread) for name, spread in performance.spreads.items()},
    }
