"""The report of `monitor`: alarms, each model's health by quarter, and each instrument by week."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from maldiscope.cohort import SIMULATED
from maldiscope.drift.monitoring.alarms import Alarm
from maldiscope.drift.monitoring.replay import Health, Monitoring
from maldiscope.reports.figures import CLASS_COLOURS, COLOURS, GUIDE, MUTED, label, new_figure
from maldiscope.reports.page import Block, Button, Card, Chart, Heading, Page, Text


def monitoring_page(found: Monitoring) -> Page:
    """The whole report."""
    blocks = [Heading("Alarms"), *alarm_blocks(found.alarms), *health_blocks(found)]
    return Page(
        "Monitoring", f"All that has come since training, up to {found.until}.", blocks, caveats_of(found)
    )


def caveats_of(found: Monitoring) -> list[str]:
    """What stands above everything else."""
    suspended = [f"{each.title} makes no calls: {each.suspended}." for each in found.health if each.suspended]
    return [SIMULATED] * found.simulated + suspended


def alarm_blocks(
    alarms: Sequence[Alarm], action: Callable[[Alarm], str | Button] = lambda _: ""
) -> list[Block]:
    """The alarms, newest first. `action` gives what to show for one that is not acknowledged."""
    cards: list[Block] = [
        Card(
            f"{alarm.date}: {alarm.headline}",
            [*alarm.findings, *[f"Isolates to look at: {', '.join(alarm.samples)}."] * bool(alarm.samples)],
            f"{alarm.effect} Next: {alarm.next_step}",
            f"acknowledged on {alarm.acknowledged[:10]}" if alarm.acknowledged else action(alarm),
        )
        for alarm in reversed(alarms)
    ]
    return cards or [Text("There is no alarm.")]


def health_blocks(found: Monitoring) -> list[Block]:
    """The figures of the instruments and of each model."""
    weeks = found.weeks.assign(intensity=np.exp(found.weeks["log_intensity"]))
    blocks: list[Block] = [
        Heading("Instruments"),
        Chart(
            _weekly(weeks, "shift_ppm", "Mass shift, ppm", found.alarms),
            "Weekly mass shift, before alignment. Lines mark alarms.",
            wide=False,
        ),
        Chart(
            _weekly(weeks, "intensity", "Total intensity", found.alarms),
            "Weekly total intensity, relative to the training window.",
            wide=False,
        ),
    ]
    for health in found.health:
        blocks.append(Heading(health.title))
        if health.quarters.empty:
            blocks.append(Text("No isolate is newer than this model's training."))
            continue
        blocks += [
            Text(_record(health)),
            Chart(
                _ranking(health),
                "By quarter, on new patients, with 95% intervals. The dotted line is the AUROC at training.",
                wide=False,
            ),
            Chart(
                _errors(health),
                "Wrong calls, counted even while calls are withheld. Dotted lines are the limits.",
                wide=False,
            ),
        ]
    return [*blocks, *map(Text, found.notes)]


def _record(health: Health) -> str:
    total = health.quarters[["results", "resistant_results", "called_s", "called_r"]].sum().astype(int)
    return (
        f"Since training, {total['called_s']:,} of {total['resistant_results']:,} resistant isolates were called S "
        f"(the limit is {health.limits[0]:.0%}), and {total['called_r']:,} of "
        f"{total['results'] - total['resistant_results']:,} susceptible ones R ({health.limits[1]:.0%})."
    )


def _weekly(weeks: pd.DataFrame, column: str, title: str, alarms: Sequence[Alarm]) -> go.Figure:
    figure = new_figure("", title, 300)
    for name, own in weeks.groupby("instrument"):
        figure.add_scatter(
            x=own["week"],
            y=own[column],
            name=label(name or "instrument"),
            mode="lines",
            line_width=1.5,
            showlegend=True,
        )
    for alarm in (each for each in alarms if each.species is None):
        figure.add_vline(str(alarm.date), line=GUIDE | {"color": "#1c2733"})
    return figure


def _ranking(health: Health) -> go.Figure:
    rows, figure = health.quarters, new_figure("", "", 300, xaxis_type="category", yaxis_range=[0, 1])
    figure.add_bar(
        x=rows["quarter"],
        y=rows["resistant"],
        name="Resistant",
        marker_color=MUTED,
        opacity=0.35,
        width=0.3,
        hovertext=[f"{n} results" for n in rows["results"]],
    )
    _add_quarters(figure, rows, "auroc", "AUROC", COLOURS[0])
    _add_quarters(figure, rows, "called", "Called", COLOURS[2])
    return figure.add_hline(health.auroc, line=GUIDE)


def _errors(health: Health) -> go.Figure:
    rows, figure = (
        health.quarters,
        new_figure("", "", 300, xaxis_type="category", yaxis={"tickformat": ".0%", "rangemode": "tozero"}),
    )
    for name, column, of_class, limit in (
        ("Resistant, called S", "false_s", "R", health.limits[0]),
        ("Susceptible, called R", "false_r", "S", health.limits[1]),
    ):
        _add_quarters(figure, rows, column, name, CLASS_COLOURS[of_class])
        figure.add_hline(limit, line=GUIDE)
    return figure.update_layout(scattermode="group", scattergap=0.85)


def _add_quarters(figure: go.Figure, rows: pd.DataFrame, column: str, name: str, colour: str) -> None:
    value, low, high = (rows[column + end].astype(float) for end in ("", "_low", "_high"))
    bars = {"array": high - value, "arrayminus": value - low, "thickness": 1, "width": 0}
    figure.add_scatter(
        x=rows["quarter"], y=value, error_y=bars, name=name, mode="lines+markers", line_color=colour
    )
