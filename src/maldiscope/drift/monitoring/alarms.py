"""Signals from single checks, and the alarms that they add up to: one for each event."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

Cause = Literal["calibration", "instrument", "population", "prevalence", "performance"]

# For each cause: what it is in plain words, what it means for the calls, and the next step.
_WORDS: dict[Cause, tuple[str, str, str]] = {
    "calibration": (
        "the calibration is off",
        "The default model corrects a shift of up to 3,000 ppm; other models' calls may be wrong.",
        "Recalibrate with fresh test standard.",
    ),
    "instrument": (
        "the instrument has changed",
        "Calls may be wrong more often than stated.",
        "Check the service log, the detector and the matrix. If the change is to stay, retrain.",
    ),
    "population": (
        "the strains have changed",
        "A model that has not learnt the new strains may miss their resistance: do not rely on its S.",
        "Have a few of these isolates typed, tell infection control, and retrain.",
    ),
    "prevalence": (
        "the resistance rate has changed",
        "Until retraining, probabilities and predictive values are those of the old rate.",
        "Check for an outbreak, or for new breakpoints or sampling, and retrain.",
    ),
    "performance": (
        "a model does worse than in training",
        "Its calls may be wrong more often than stated.",
        "Check that the results are matched and read rightly, then retrain.",
    ),
}
_SAME_EVENT_DAYS, _AFTERMATH_DAYS = 120, 365
_EXPLAINS = {"performance": 0, "prevalence": 1, "population": 2, "instrument": 3, "calibration": 3}


@dataclass(frozen=True)
class Signal:
    """One check's finding.

    Attributes:
        species: None for a check of an instrument.
        firm: whether it is evidence of its cause, rather than something that another cause brings with it.
        gradual: whether a peak has crept up in all isolates, as a change of the instrument can make it.
        carriers: for a peak, which of the species' isolates show it; `samples` names the latest of them.
    """

    date: date
    cause: Cause
    finding: str
    species: str | None = None
    instrument: str | None = None
    mz: tuple[float, ...] = ()
    firm: bool = False
    gradual: bool = False
    carriers: frozenset[int] = frozenset()
    samples: tuple[str, ...] = ()


@dataclass
class Alarm:
    """One event. `date` is the first day on which it could be raised, and `mz` lists the peaks involved.

    `samples` are the lab numbers of some isolates that have a new peak.
    """

    date: date
    cause: Cause
    species: str | None
    instrument: str | None = None
    mz: list[float] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    number: int | None = None
    acknowledged: str | None = None
    samples: list[str] = field(default_factory=list)

    @property
    def next_step(self) -> str:
        """What to do about it."""
        return _WORDS[self.cause][2]

    @property
    def headline(self) -> str:
        """What has happened, and where."""
        where = self.species or self.instrument
        return _WORDS[self.cause][0] + (f" ({where})" if where else "")

    @property
    def effect(self) -> str:
        """What it means for the calls."""
        return _WORDS[self.cause][1]

    def to_json(self) -> dict[str, object]:
        """The alarm as commands and the API give it."""
        return {**vars(self), "date": str(self.date), "effect": self.effect, "next_step": self.next_step}


def days_of_change(alarms: Iterable[Alarm], species: str | None) -> list[date]:
    """The days of the alarms that a model of this species must learn from. Alignment takes out a mass shift."""
    return [
        alarm.date for alarm in alarms if alarm.species in (None, species) and alarm.cause != "calibration"
    ]


def gather(signals: Iterable[Signal]) -> list[Alarm]:
    """Join the signals of one event. Its cause is the one that explains the most of them."""
    events: list[list[Signal]] = []
    for signal in sorted(signals, key=lambda each: (each.date, -_rank(each))):
        event = next((each for each in reversed(events) if _belongs(signal, each)), None)
        if event:
            event.append(signal)
        else:
            events.append([signal])
    alarms = []
    for event in events:
        lead = max(event, key=_rank)
        peaks = [
            mz for each in event if each.cause == lead.cause or lead.cause == "instrument" for mz in each.mz
        ]
        findings = [f"{each.date}: {each.finding}" for each in event]
        alarms.append(
            Alarm(
                event[0].date,
                lead.cause,
                lead.species,
                lead.instrument,
                list(dict.fromkeys(peaks))[:10],
                findings,
                samples=list(lead.samples),
            )
        )
    return alarms


def _rank(signal: Signal) -> float:
    return _EXPLAINS[signal.cause] + 0.5 if signal.firm else min(_EXPLAINS[signal.cause], 1)


def _belongs(signal: Signal, event: list[Signal]) -> bool:
    lead = max(event, key=_rank)
    is_recent = (signal.date - event[0].date).days <= _SAME_EVENT_DAYS
    if signal.species is None and lead.species is None:
        return is_recent and signal.instrument == lead.instrument
    if signal.species is None:  # a change of the instrument explains what was seen shortly before it
        return is_recent and signal.cause == "instrument" and (lead.gradual or not lead.firm)
    if lead.species is None:
        is_explained = lead.cause == "instrument" and (signal.gradual or not signal.firm)
        return is_explained and (signal.date - event[0].date).days <= _AFTERMATH_DAYS
    if signal.species != lead.species:
        return False
    if (
        signal.firm and signal.carriers and lead.carriers
    ):  # two peaks are one clone if the same isolates have them
        return len(signal.carriers & lead.carriers) > 0.5 * min(len(signal.carriers), len(lead.carriers))
    return is_recent or (lead.firm and _rank(signal) < _rank(lead))
