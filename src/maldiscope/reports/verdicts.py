"""Recorded calls as the bench reads them: one verdict for each isolate and drug, and the cautions on it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from maldiscope.cohort import SIMULATED
from maldiscope.drift.monitoring.alarms import Alarm
from maldiscope.reports.page import Badge, Link, Table
from maldiscope.resistance.calls import NO_CALL
from maldiscope.resistance.predicting import COMBINED

Call = Mapping[str, Any]
"""A recorded call, with the `test_result` of its isolate and drug if one has come."""
_UNUSABLE = ("failed quality", "the file ")


@dataclass(frozen=True)
class Verdict:
    """The call that counts for a sample of a run, and the rows of the spots behind it."""

    call: Call
    spots: list[Call]

    @property
    def is_unusable(self) -> bool:
        """Whether no spot gave a sound spectrum, so that the sample must be measured or copied again."""
        return self.call["reason"].startswith(_UNUSABLE)


def verdicts(calls: Sequence[Call]) -> list[Verdict]:
    """The combined call if there is one, else the latest spot's. A bad spot counts only if its sample has no other."""
    groups = defaultdict(list)
    for call in calls:
        groups[call["run"], call["sample"] or call["key"], call["day"], call["species"], call["drug"]].append(
            call
        )

    def rank(call: Call) -> tuple[bool, bool, str]:
        return call["spot"] == COMBINED, call["probability"] is not None, call["acquired_at"] or ""

    found = {
        key: Verdict(max(own, key=rank), [call for call in own if call["spot"] != COMBINED])
        for key, own in groups.items()
    }
    measured = {key[:2] for key, each in found.items() if not each.is_unusable}
    return [each for key, each in found.items() if not (each.is_unusable and key[:2] in measured)]


def verdicts_table(found: Sequence[Verdict]) -> Table:
    """The resistant first, then the samples to repeat, the susceptible, and the rest; each by lab number."""
    order = {"R": 0, "S": 2, NO_CALL: 3}
    ordered = sorted(
        found, key=lambda each: (1 if each.is_unusable else order[each.call["call"]], each.call["sample"])
    )
    table = calls_table(
        [{**each.call, "spot": ", ".join(dict.fromkeys(c["spot"] for c in each.spots))} for each in ordered]
    )
    if len({each.call["run"] for each in found}) > 1:
        table.frame["Run"] = [each.call["run"] for each in ordered]
    return table


def calls_table(calls: Sequence[Call]) -> Table:
    """A row for each call."""
    rows = [
        {
            "Sample": Link(call["sample"] or "no name", f"/calls/{call['id']}"),
            "Call": Badge(call["call"]),
            "Drug": call["drug"],
            "Species": call["species"],
            "Chance of resistance": percent(call["probability"]),
            "Such calls are right": percent(call["predictive_value"]),
            "Test result": (call["test_result"] or "") + ": the call was wrong" * was_wrong(call),
            "Why no call": call["reason"]
            if call["reason"].startswith(_UNUSABLE)
            else call["reason"].partition(":")[0],
            "Spots": call["spot"],
        }
        for call in calls
    ]
    return Table(pd.DataFrame(rows))


def was_wrong(call: Call) -> bool:
    """Whether the susceptibility test has contradicted the call."""
    return {call["call"], call["test_result"]} == {"R", "S"}


def percent(share: float | None) -> str:
    """A share in whole percent that never reads as certainty."""
    return "" if share is None else "<1%" if share < 0.005 else ">99%" if share > 0.995 else f"{share:.0%}"


def cautions(
    calls: Sequence[Call], alarms: Sequence[Alarm], models: Sequence[Mapping[str, Any]]
) -> list[str]:
    """What must be known before these calls are trusted. `models` are the active ones."""
    told = [SIMULATED] * any("simulated" in call["note"].lower() for call in calls)
    told += [
        f"The model for {model['species']}, {model['drug']} makes no calls: {model['suspended']}."
        for model in models
        if model["suspended"]
    ]
    for alarm in alarms:
        touched = any(
            alarm.species in (None, call["species"]) and str(alarm.date) <= call["day"] for call in calls
        )
        if touched and not alarm.acknowledged:
            told.append(f"Open alarm since {alarm.date}: {alarm.headline}. {alarm.effect}")
    active = {model["model"] for model in models}
    for call in (call for call in calls if call["model"]):
        if call["model"] not in active:
            told.append(
                f"The model that made the calls for {call['species']}, {call['drug']} has since been replaced."
            )
        elif "older than six" in call["note"]:
            told.append(
                f"The model for {call['species']}, {call['drug']} is over six months old, and due for retraining."
            )
    return list(dict.fromkeys(told))
