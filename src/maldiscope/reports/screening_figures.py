"""The figures of a screen for shifts over time."""

from typing import Any

import numpy as np
import pandas as pd
from plotly import colors
from plotly import graph_objects as go
from plotly.subplots import make_subplots
from scipy.stats import gaussian_kde

from maldiscope.drift.screening.comparisons import Comparison
from maldiscope.drift.screening.merging import Merging, Step
from maldiscope.drift.screening.precision import Performance
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.drift.screening.result import Maps
from maldiscope.drift.screening.timeline import Group, Timeline, span_name
from maldiscope.reports.figures import COLOURS, GUIDE, MUTED, TEMPLATE, label, new_figure

_SIDES = (COLOURS[1], COLOURS[0])  # the positive class or the later periods, then the other
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star")
_OUTCOMES = {
    "merged": ("alike, and merged", "#bfe5d6"),
    "differ": ("different", "#f3b9a0"),
    "moved": ("break moved to a better fit", "#f7dfa5"),
    "too few": ("too few to test", "#dfe5eb"),
}
_WARM = [[0, "#ffffff"], [0.15, "#fee8b0"], [0.5, "#f58a45"], [1, "#8c0d25"]]
_MOST_ROWS, _MOST_POINTS, _MOST_SINGLES = 500, 3_000, 12
_MZ_TICKS = [2_000, 3_000, 4_000, 5_000, 6_000, 8_000, 10_000, 12_000, 15_000, 20_000]


def youden_figure(performance: Performance, eras: list[Group]) -> go.Figure | None:
    """Each isolate's first replicate against its second; None if no isolate has two."""
    scores = performance.scores
    number = scores.groupby("isolate").cumcount()
    pairs = scores[number == 0].merge(scores.loc[number == 1, ["isolate", "score"]], on="isolate")
    if pairs.empty:
        return None
    reach = 1.05 * float(np.abs(pairs[["score_x", "score_y"]].to_numpy()).max()) or 1.0
    limits = [-reach, reach]
    figure = new_figure(
        "Score of replicate 1", "Score of replicate 2", 420, xaxis_range=limits, yaxis_range=limits
    )
    figure.add_scatter(x=limits, y=limits, mode="lines", line=GUIDE, showlegend=False, hoverinfo="skip")
    for colour, name in zip(_SIDES, performance.spreads, strict=True):
        for i, era in enumerate(eras):
            shown = pairs[(pairs["class"] == name) & pairs["period"].isin(era)].pipe(_thinned)
            figure.add_scatter(
                x=shown["score_x"].round(3),
                y=shown["score_y"].round(3),
                mode="markers",
                marker={"color": colour, "symbol": _SYMBOLS[i % len(_SYMBOLS)], "opacity": 0.7},
                name=label(f"{name}, {span_name(era)}" if len(eras) > 1 else name),
            )
    return figure.add_hline(0, line=GUIDE).add_vline(0, line=GUIDE)


def by_period_figure(timeline: Timeline, values: np.ndarray, title: str) -> go.Figure:
    """Box plots of a value of each isolate, by period and class."""
    isolates = timeline.rows.assign(value=values).groupby(["class", "period", "isolate"])["value"].mean()
    figure = new_figure("", title, 420, boxmode="group")
    for colour, name in zip(_SIDES, timeline.classes, strict=True):
        table = isolates[name].groupby("period").quantile(np.array([0.05, 0.25, 0.5, 0.75, 0.95])).unstack()
        parts = dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), table.T.to_numpy(), strict=True))
        figure.add_box(x=table.index, **parts, name=label(name), marker_color=colour, line_width=1.5)
    return figure.update_xaxes(type="category", categoryorder="array", categoryarray=timeline.periods)


def step_figure(merging: Merging) -> go.Figure:
    """A row for each comparison, with the two groups as boxes over the periods, and the groups that are left."""
    periods = sum(merging.groups, ())
    rows = [f"Step {number}" for number in range(1, len(merging.steps) + 1)]
    figure = new_figure(height=110 + 27 * (len(rows) + 1), barmode="overlay", bargap=0.18)

    def boxes(name: str, colour: str, placed: list[tuple[str, Group]]) -> None:
        figure.add_bar(
            y=[row for row, _ in placed],
            base=[periods.index(group[0]) - 0.48 for _, group in placed],
            x=[len(group) - 0.04 for _, group in placed],
            hovertext=[span_name(group) for _, group in placed],
            hoverinfo="text",
            orientation="h",
            marker_color=colour,
            name=name,
        )

    steps = list(zip(rows, merging.steps, strict=True))
    for outcome, (name, colour) in _OUTCOMES.items():
        if placed := [
            (row, side) for row, s in steps if s.outcome == outcome for side in (s.earlier, s.later)
        ]:
            boxes(name, colour, placed)
    boxes("groups found", "#9cc7e0", [("Result", group) for group in merging.groups])
    notes = [
        {
            "x": 1,
            "xref": "paper",
            "xanchor": "left",
            "y": row,
            "text": _test_in_words(step),
            "showarrow": False,
            "xshift": 8,
        }
        for row, step in steps
    ]
    figure.update_xaxes(
        tickvals=list(range(len(periods))), ticktext=periods, range=[-0.5, len(periods) - 0.5]
    )
    figure.update_yaxes(categoryorder="array", categoryarray=[*rows, "Result"], autorange="reversed")
    return figure.update_layout(annotations=notes, margin_r=260, xaxis_showgrid=False)


def _test_in_words(step: Step) -> str:
    if step.t is None:
        return ""
    return f"{step.source}: t = {step.t:.1f}" + ("" if step.p is None else f", p = {step.p:.2g}")


def density_figure(comparison: Comparison) -> go.Figure:
    """The kernel density of each side's scores, over a rug of the isolates."""
    figure = new_figure("Score of the period network", "Density", 280, yaxis_domain=[0.16, 1])
    rug = {"domain": [0, 0.13], "range": [-0.7, 1.7], "showticklabels": False, "showgrid": False}
    figure.update_layout(yaxis2=rug, xaxis_anchor="y2")
    margin = comparison.scores.std()
    grid = np.linspace(comparison.scores.min() - margin, comparison.scores.max() + margin, 120)
    for is_later, periods in enumerate((comparison.earlier, comparison.later)):
        scores, colour = comparison.scores[comparison.is_later == is_later], _SIDES[1 - is_later]
        if np.ptp(scores) > 1e-9:
            density = gaussian_kde(scores)(grid).round(5)
            figure.add_scatter(
                x=grid.round(3), y=density, fill="tozeroy", line_color=colour, name=span_name(periods)
            )
        ticks = _thinned(scores).round(3)
        marker = {"symbol": "line-ns-open", "color": colour, "size": 9}
        figure.add_scatter(
            x=ticks,
            y=np.full(len(ticks), is_later),
            yaxis="y2",
            mode="markers",
            marker=marker,
            showlegend=False,
        )
    return figure


def single_maps_figure(
    timeline: Timeline, name: str, scores: np.ndarray, profiles: Profiles, maps: Maps
) -> go.Figure:
    """For each period, the spectrum with the median score, over its Grad-CAM map."""
    rows = timeline.rows.assign(score=scores)[timeline.rows["class"] == name].sort_values("score")
    typical = _thinned(rows.groupby("period").apply(lambda part: part.index[len(part) // 2]), _MOST_SINGLES)
    figure = new_figure("m/z", "", 90 + 62 * len(typical), showlegend=False)
    values = maps.values[typical.to_numpy()]
    _add_maps(figure, maps, values, np.arange(len(typical) + 1), values.max())
    for line, row in enumerate(typical):
        curve = profiles.heights[row] / (np.abs(profiles.heights[row]).max() or 1.0)
        figure.add_scatter(
            x=profiles.mz[::2].astype(np.float32),
            y=(line + 0.92 - 0.88 * curve[::2]).astype(np.float32),
            line={"color": "#1c2733", "width": 0.7},
            hoverinfo="skip",
        )
    ticks = np.arange(len(typical)) + 0.5
    return figure.update_yaxes(
        tickvals=ticks, ticktext=typical.index, range=[len(typical), 0], showgrid=False
    )


def heat_map_figure(timeline: Timeline, name: str, maps: Maps) -> go.Figure:
    """The Grad-CAM maps of all of a class's spectra, in order of date. Many are averaged into 500 rows."""
    rows = timeline.rows[timeline.rows["class"] == name].sort_values("date", kind="stable")
    starts = np.unique(np.linspace(0, len(rows), _MOST_ROWS + 1).astype(int))
    values = np.add.reduceat(maps.values[rows.index], starts[:-1]) / np.diff(starts)[:, None]
    figure = new_figure("m/z", "", 460)
    _add_maps(figure, maps, values, starts, np.quantile(values, 0.999))
    counts = rows.groupby("period").size()
    lines = [
        {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": GUIDE}
        for y in counts.cumsum()
    ]
    figure.update_yaxes(tickvals=counts.cumsum() - counts / 2, ticktext=counts.index, range=[len(rows), 0])
    return figure.update_layout(shapes=lines, yaxis_showgrid=False)


def along_mass_figure(maps: Maps, curves: dict[str, np.ndarray], title: str) -> go.Figure:
    """Named values of each place of the Grad-CAM maps."""
    figure = new_figure("m/z", title, 260)
    for i, (name, values) in enumerate(curves.items()):
        line = {"width": 1.2, "color": (*_SIDES, *COLOURS[2:])[i % len(COLOURS)]}
        mz = ((maps.mz_from + maps.mz_to) / 2).round(1)
        figure.add_scatter(x=mz, y=values.round(4), name=label(name), line=line, showlegend=True)
    return _mass_axis(figure, maps)


def regions_figure(
    timeline: Timeline, regions: pd.DataFrame, titles: list[str], profiles: Profiles
) -> go.Figure:
    """A panel for each region, with its class's mean spectrum in each period."""
    lines = -(-len(regions) // 3)
    figure = make_subplots(
        lines,
        3,
        subplot_titles=list(map(label, titles)),
        vertical_spacing=0.32 / lines,
        horizontal_spacing=0.05,
    )
    periods, shown = timeline.periods, set()
    shades = colors.sample_colorscale("Viridis", np.linspace(0, 0.92, len(periods)))
    for i, region in enumerate(regions.to_dict("records")):
        panel: dict[str, Any] = {"row": i // 3 + 1, "col": i % 3 + 1}
        ends = np.array([region[key] for key in ("mz_from", "mz_to", "moved_from", "moved_to")], float)
        first, last = np.searchsorted(profiles.mz, [np.nanmin(ends), np.nanmax(ends)])
        reach = round(3 * profiles.peak_cells) + 2
        cells, units = slice(max(first - reach, 0), last + reach), timeline.units(region["class"])
        heights = units.means(profiles.heights[:, cells])
        for period in units.periods:
            figure.add_scatter(
                x=profiles.mz[cells].round(1),
                y=heights[units.within([period])].mean(axis=0).round(4),
                mode="lines" if profiles.peak_cells else "markers",
                marker_color=shades[periods.index(period)],
                name=period,
                legendgroup=period,
                legendrank=periods.index(period),
                showlegend=period not in shown,
                **panel,
            )
            shown.add(period)
        figure.add_vrect(*ends[:2], fillcolor=MUTED, opacity=0.15, line_width=0, **panel)
    figure.update_annotations(font_size=13).update_xaxes(tickformat=",d")
    legend = {"y": 0, "yanchor": "bottom", "yref": "container"}
    return figure.update_layout(template=TEMPLATE, height=70 + 230 * lines, legend=legend)


def _add_maps(figure: go.Figure, maps: Maps, values: np.ndarray, row_limits: np.ndarray, top: float) -> None:
    """Maps as a heat map in 100 shades, which keeps the page small."""
    figure.add_heatmap(
        x=np.append(maps.mz_from, maps.mz_to[-1]).round(1),
        y=row_limits,
        z=np.rint(100 * np.minimum(values / (top or 1.0), 1)).astype(np.uint8),
        colorscale=_WARM,
        zmin=0,
        zmax=100,
        colorbar={"thickness": 10, "tickvals": [0, 100], "ticktext": ["none", "most"], "outlinewidth": 0},
        hovertemplate="m/z %{x:,.0f}: %{z}%<extra></extra>",
    )
    _mass_axis(figure, maps)


def _mass_axis(figure: go.Figure, maps: Maps) -> go.Figure:
    low, high = maps.mz_from[0], maps.mz_to[-1]
    if low < _MZ_TICKS[0] / 2:  # columns with positions, or masses that the ticks do not suit
        return figure
    return figure.update_xaxes(type="log", tickvals=_MZ_TICKS, tickformat=",d", range=np.log10([low, high]))


def _thinned(values: Any, most: int = _MOST_POINTS) -> Any:
    """At most so many rows, evenly spaced."""
    return values.take(np.unique(np.linspace(0, len(values) - 1, min(most, len(values))).astype(int)))
