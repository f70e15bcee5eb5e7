"""The pages for the bench: a day's runs, one isolate, and what is unmatched."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import pandas as pd

from maldiscope.cohort import SIMULATED
from maldiscope.reports.explanation import importance_figure, regions_table
from maldiscope.reports.figures import CLASS_COLOURS, MUTED
from maldiscope.reports.page import Badge, Block, Chart, Heading, Link, Page, Table, Text, Tiles
from maldiscope.reports.plate import WELL, plate_figure
from maldiscope.reports.quality import spectrum_figure
from maldiscope.resistance.calls import NO_CALL
from maldiscope.resistance.explanation import Explained
from maldiscope.resistance.predicting import COMBINED, count_calls
from maldiscope.spectra import Spectrum

Call = Mapping[str, Any]
MOST_PLATES = 12
_WELLS = {
    "R to a drug": CLASS_COLOURS["R"],
    "S to all": CLASS_COLOURS["S"],
    "undecided": MUTED,
    "not scored": "#3c4650",
}


def day_page(
    day: str, calls: Sequence[Call], earlier: str | None, later: str | None, alerts: Sequence[str]
) -> Page:
    """Each of a day's runs as a plate, and its calls as a table with the resistant ones first."""
    steps = [
        Link(text.format(other), f"/?day={other}")
        for text, other in (("← {}", earlier), ("{} →", later))
        if other
    ]
    if not calls:
        told = Text(
            "There are no calls for this day. They come from a watched folder, or from a run that you upload."
        )
        return Page(f"Runs of {day}", "", [told], alerts, steps)
    table = pd.DataFrame(calls)
    spots = table[table["spot"] != COMBINED]
    counts = count_calls(table)
    meanings = {"R": "predicted resistant", "S": "predicted susceptible", NO_CALL: "wait for the test"}
    tiles = [("Spots", f"{spots['key'].nunique():,}", "each gets a call for each drug")]
    blocks: list[Block] = [
        Tiles(tiles + [(call, f"{counts[call]:,}", meaning) for call, meaning in meanings.items()])
    ]
    for run, own in list(spots[spots["spot"].str.fullmatch(WELL)].groupby("run"))[:MOST_PLATES]:
        blocks.append(
            Chart(
                plate_figure(_wells(own), _WELLS), f"Run {run}. Click a well to see its isolate.", wide=False
            )
        )
    ordered = table.sort_values(
        "call", key=lambda call: call.map({"R": 0, "S": 1, NO_CALL: 2}), kind="stable"
    )
    return Page(
        f"Runs of {day}",
        "",
        [*blocks, _calls_table(ordered.to_dict("records"))],
        [*alerts, *_cautions(calls)],
        steps,
    )


def _wells(calls: pd.DataFrame) -> pd.DataFrame:
    wells = []
    for spot, own in calls.groupby("spot"):
        own = own[
            own["key"] == own.sort_values("acquired_at", na_position="first")["key"].iloc[-1]
        ]  # its latest shot
        made, first = set(own["call"]), own.sort_values("probability", ascending=False).iloc[0]
        kind, text = (
            ("R to a drug", "R")
            if "R" in made
            else ("S to all", "S")
            if made == {"S"}
            else ("undecided", "?")
        )
        kind, text = (kind, text) if pd.notna(first["probability"]) else ("not scored", "×")
        hover = f"{first['sample']}, {first['species']}: " + ", ".join(
            f"{row.drug} {row.call}" for row in own.itertuples()
        )
        wells.append((spot, kind, text, hover, f"/calls/{first['id']}"))
    return pd.DataFrame(wells, columns=["spot", "kind", "text", "hover", "target"])


def _calls_table(calls: Sequence[Call]) -> Table:
    rows = [
        (
            Link(c["sample"] or "no name", f"/calls/{c['id']}"),
            c["spot"],
            c["species"],
            c["drug"],
            Badge(c["call"]),
            _percent(c["probability"]),
            _percent(c["predictive_value"]),
            c["reason"].partition(":")[0] if pd.notna(c["probability"]) else c["reason"],
        )
        for c in calls
    ]
    return Table(
        pd.DataFrame(
            rows,
            columns=[
                "Sample",
                "Spot",
                "Species",
                "Drug",
                "Call",
                "Chance of resistance",
                "Such calls are right",
                "Reason",
            ],
        )
    )


def _percent(share: float | None) -> str:
    return "" if pd.isna(share) else "<1%" if share < 0.005 else ">99%" if share > 0.995 else f"{share:.0%}"  # type: ignore[operator]


def _cautions(calls: Sequence[Call]) -> list[str]:
    notes = " ".join(call["note"] for call in calls).lower()
    cautions = {
        "simulated": SIMULATED,
        "older than six": "A model is older than six months. Retrain it.",
    }
    return [caution for word, caution in cautions.items() if word in notes]


def isolate_page(
    call: Call, siblings: Sequence[Call], spectrum: Spectrum | None, explained: Explained | None
) -> Page:
    """One call with its sample's other calls, its spectrum and its explanation."""
    tiles = [
        ("Call", call["call"], call["drug"]),
        ("Chance of resistance", _percent(call["probability"]) or "–", ""),
        ("Such calls are right", _percent(call["predictive_value"]) or "–", "at this lab's resistance rate"),
    ]
    blocks: list[Block] = [Tiles(tiles), *([Text(f"Reason: {call['reason']}")] if call["reason"] else [])]
    if siblings[1:]:
        blocks.append(_calls_table(siblings))
    if spectrum:
        blocks.append(
            Chart(spectrum_figure(spectrum), "The spectrum as it was read, and processed with its peaks.")
        )
    if explained and explained.explanation and explained.means is not None:
        caption = (
            "Bars above the line speak for resistance. A peak can "
            "mark a lineage and play no part in resistance itself."
        )
        figure = importance_figure(explained.explanation, explained.means, explained.spectrum)
        blocks += [
            Heading("Why"),
            Chart(figure, caption),
            regions_table(explained.explanation, 5, signed=True),
        ]
    blocks.append(Text(" ".join(filter(None, (call["model"] and f"Model {call['model']}.", call["note"])))))
    return Page(
        call["sample"] or "No name",
        f"{call['species']}; spot {call['spot'] or '–'} of run {call['run']}",
        blocks,
        _cautions([call]),
        [Link(f"← Runs of {call['day']}", f"/?day={call['day']}")],
    )


def sample_page(sample: str, calls: Sequence[Call]) -> Page:
    """Every call for a lab number, by day: lab numbers can recur."""
    blocks: list[Block] = []
    for day, own in groupby(reversed(calls), lambda call: call["day"]):
        blocks += [Heading(day), _calls_table(list(own)[::-1])]
    return Page(sample, "", blocks or [Text("No call has been made for this lab number.")], _cautions(calls))


def models_table(models: Sequence[Mapping[str, Any]]) -> Block:
    """The active models."""
    rows = [
        (
            f"{each['species']}, {each['drug']}",
            each["last_date"],
            each["isolates"],
            each["auroc"],
            "suspended"
            if each["suspended"]
            else "makes calls"
            if each["makes_calls"]
            else "probabilities only",
        )
        for each in models
    ]
    columns = ["Model", "Trained on data until", "Isolates", "AUROC at training", "State"]
    return Table(pd.DataFrame(rows, columns=columns)) if rows else Text("There is no model yet.")


def unmatched_page(status: Mapping[str, Any]) -> Page:
    """What the lab could not match, from its brief status."""
    sections = {
        "unmatched_spectra": ("Spectra without a result", ["sample", "spot", "site", "near_miss"]),
        "unmatched_results": ("Results without a spectrum", ["isolate"]),
        "ambiguous": ("Ambiguous spectra", ["sample", "spot", "reason"]),
        "contradictory": ("Contradictory results", ["isolate", "drug", "values"]),
    }
    blocks: list[Block] = [
        Tiles([(title, f"{status['totals'][name]:,}", "") for name, (title, _) in sections.items()])
    ]
    for name, (title, columns) in sections.items():
        if rows := status[name]:
            frame = pd.DataFrame(rows, columns=columns).rename(
                columns=lambda column: column.replace("_", " ").capitalize()
            )
            more = (
                f"The first {len(rows)}; the command status lists them all."
                if status["totals"][name] > len(rows)
                else ""
            )
            blocks += [Heading(title), Table(frame, more)]
    subtitle = f"{status['matched']:,} of {status['spectra']:,} spectra have a result."
    return Page(
        "Unmatched",
        subtitle,
        [*blocks, *map(Text, status["notes"])],
        [SIMULATED] * status["simulated"],
    )
