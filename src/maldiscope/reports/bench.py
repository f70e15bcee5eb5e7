"""The pages for the bench: a day's runs, one isolate, a search, and what is unmatched."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import pandas as pd

from maldiscope.cohort import SIMULATED
from maldiscope.reports.explanation import importance_figure, regions_table
from maldiscope.reports.figures import CLASS_COLOURS, MUTED
from maldiscope.reports.page import Block, Chart, Heading, Link, Page, Table, Text, Tiles
from maldiscope.reports.plate import WELL, plate_figure
from maldiscope.reports.quality import spectrum_figure
from maldiscope.reports.verdicts import (
    Call,
    Verdict,
    calls_table,
    percent,
    verdicts,
    verdicts_table,
    was_wrong,
)
from maldiscope.resistance.calls import NO_CALL
from maldiscope.resistance.explanation import Explained
from maldiscope.spectra import Spectrum

MOST_PLATES = 12
# What a well can be, with its mark and its colour.
_WELLS = {
    "R to a drug": ("R", CLASS_COLOURS["R"]),
    "S to the drugs predicted": ("S", CLASS_COLOURS["S"]),
    NO_CALL: ("?", MUTED),
    "unusable": ("×", "#3c4650"),
}


def day_page(
    day: str, calls: Sequence[Call], earlier: str | None, later: str | None, alerts: Sequence[str]
) -> Page:
    """Each of a day's runs as a plate, and its isolates as a table."""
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
    found, samples = verdicts(calls), dict[tuple[str, str], list[Verdict]]()
    for each in found:
        samples.setdefault((each.call["run"], each.call["sample"]), []).append(each)
    kinds = [_kind(own) for own in samples.values()]
    titles = ("Predicted resistant", "Predicted susceptible", "No call", "To repeat")
    details = (
        "samples, to a drug",
        "samples, to the drugs predicted",
        "wait for the test",
        "samples without a usable spot",
    )
    blocks: list[Block] = [
        Tiles(list(zip(titles, (f"{kinds.count(kind):,}" for kind in _WELLS), details, strict=True)))
    ]
    wells = _wells(calls, samples)
    for run, own in list(wells[wells["spot"].str.fullmatch(WELL)].groupby("run"))[:MOST_PLATES]:
        figure = plate_figure(own, {kind: colour for kind, (_, colour) in _WELLS.items()})
        blocks.append(Chart(figure, f"Run {run}. Click a well to see its isolate.", wide=False))
    return Page(f"Runs of {day}", "", [*blocks, verdicts_table(found)], alerts, steps)


def _kind(own: Sequence[Verdict]) -> str:
    resistant, susceptible, undecided, unusable = _WELLS
    made = {each.call["call"] for each in own}
    return (
        unusable
        if own[0].is_unusable
        else resistant
        if "R" in made
        else susceptible
        if made == {"S"}
        else undecided
    )


def _wells(calls: Sequence[Call], samples: Mapping[tuple[str, str], list[Verdict]]) -> pd.DataFrame:
    """A well shows its sample's verdict, unless all of its own shots were unusable."""
    wells = {(call["run"], call["spot"]): ("unusable", call["reason"], call) for call in calls}
    for (run, _), own in samples.items():
        lead = max(
            (each.call for each in own), key=lambda call: (call["call"] == "R", call["probability"] or 0)
        )
        told = f"{lead['species']}: " + ", ".join(f"{each.call['drug']} {each.call['call']}" for each in own)
        wells |= {(run, spot["spot"]): (_kind(own), told, lead) for each in own for spot in each.spots}
    rows = [
        (run, spot, kind, _WELLS[kind][0], f"{call['sample']}, {told}", f"/calls/{call['id']}")
        for (run, spot), (kind, told, call) in wells.items()
    ]
    return pd.DataFrame(rows, columns=["run", "spot", "kind", "text", "hover", "target"])


def isolate_page(
    call: Call,
    siblings: Sequence[Call],
    spectrum: Spectrum | None,
    explained: Explained | None,
    alerts: Sequence[str],
) -> Page:
    """A sample's verdict on one drug, with its other rows, and a spot's spectrum and explanation."""
    lead = next((each.call for each in verdicts(siblings) if call in each.spots), call)
    right = f"{percent(lead['predictive_value'])} of this model's {lead['call']} calls are right"
    tiles = [
        (
            f"Call for {lead['drug']}" if lead["drug"] else "Call",
            lead["call"],
            right if lead["predictive_value"] else "wait for the test",
        ),
        ("Chance of resistance", percent(lead["probability"]) or "–", "for this isolate"),
        ("Test result", lead["test_result"] or "–", "" if lead["test_result"] else "not in yet"),
    ]
    blocks: list[Block] = [
        Text(f"The test says {lead['test_result']}: this call was wrong.", alert=True)
    ] * was_wrong(lead)
    blocks += [Tiles(tiles), *([Text(f"Why there is no call: {lead['reason']}")] if lead["reason"] else [])]
    if siblings[1:]:
        caption = "All of this sample's rows in this run. Where a drug has a combined row, that one counts."
        blocks.append(Table(calls_table(siblings).frame, caption))
    if spectrum:
        blocks.append(
            Chart(
                spectrum_figure(spectrum),
                f"Spot {spectrum.spot} as it was read, and processed with its peaks.",
            )
        )
    if explained and explained.explanation and explained.means is not None:
        caption = (
            "Bars above the line speak for resistance. A peak can mark a lineage, and play no part in it."
        )
        figure = importance_figure(explained.explanation, explained.means, explained.spectrum)
        blocks += [
            Heading("Why"),
            Chart(figure, caption),
            regions_table(explained.explanation, 5, signed=True),
        ]
    blocks.append(Text(" ".join(filter(None, (lead["model"] and f"Model {lead['model']}.", lead["note"])))))
    back = Link(f"← Runs of {call['day']}", f"/?day={call['day']}")
    return Page(
        call["sample"] or "No name", f"{call['species']}, in run {call['run']}", blocks, alerts, [back]
    )


def search_page(text: str, calls: Sequence[Call], alerts: Sequence[str]) -> Page:
    """The calls of the lab numbers that were found, by day: lab numbers can recur."""
    blocks: list[Block] = []
    for day, own in groupby(
        sorted(calls, key=lambda call: call["day"], reverse=True), lambda call: call["day"]
    ):
        blocks += [Heading(day), verdicts_table(verdicts(list(own)))]
    return Page(
        f"Lab numbers with {text}",
        "",
        blocks or [Text("No call has been made for such a lab number.")],
        alerts,
    )


def models_table(models: Sequence[Mapping[str, Any]]) -> Block:
    """The active models."""
    rows = [
        {
            "Model": f"{each['species']}, {each['drug']}",
            "State": "suspended"
            if each["suspended"]
            else "makes calls"
            if each["makes_calls"]
            else "probabilities only",
            "Trained on data until": each["last_date"],
            "Isolates": each["isolates"],
            "AUROC at training": each["auroc"],
        }
        for each in models
    ]
    return Table(pd.DataFrame(rows)) if rows else Text("There is no model yet.")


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
