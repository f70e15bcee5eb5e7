"""The report of `explain`: importance along the m/z axis, and a beeswarm of the leading regions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from maldiscope.reports.figures import CLASS_COLOURS, COLOURS, GUIDE, new_figure
from maldiscope.reports.page import Block, Chart, Heading, Page, Table, Text
from maldiscope.resistance.explanation import Explained, Explanation

_SHOWN = 15


def explanation_page(found: Sequence[Explained]) -> Page:
    """One section for each model or call."""
    blocks: list[Block] = []
    for each in found:
        blocks.append(Heading(each.title))
        if each.call:
            blocks.append(Text(each.verdict))
        if each.explanation is None or each.means is None:
            continue
        figure = importance_figure(each.explanation, each.means, each.spectrum)
        blocks.append(
            Chart(
                figure,
                "Each region's pull on the log odds of resistance, over the mean spectra. Drag to zoom.",
            )
        )
        if len(each.explanation.values) > 1:
            caption = "One point for each spectrum. Right of zero, the region speaks for resistance."
            blocks.append(Chart(beeswarm_figure(each.explanation), caption))
        blocks.append(regions_table(each.explanation, _SHOWN, signed=bool(each.call)))
    subtitle = "A region that a model leans on can mark a lineage and play no part in resistance itself."
    return Page(
        "What the models lean on",
        subtitle,
        blocks,
        list(dict.fromkeys(c for each in found for c in each.caveats)),
    )


def regions_table(explanation: Explanation, most: int, signed: bool = False) -> Table:
    """The leading regions."""
    top = explanation.regions.head(most)
    value = (
        {
            "Here, it points to": np.where(top["contribution"] > 0, "R", "S"),
            "By, in log odds": top["contribution"].abs(),
        }
        if signed
        else {"Mean absolute contribution": top["importance"]}
    )
    spans = [f"{low:,.0f} to {high:,.0f}" for low, high in zip(top["mz_from"], top["mz_to"], strict=True)]
    return Table(
        pd.DataFrame(
            {
                "m/z": top["mz"].map("{:,.0f}".format),
                "Region": spans,
                "In training, it is": top["effect"],
                **value,
            }
        ),
        decimals=3,
    )


def importance_figure(
    explanation: Explanation, means: np.ndarray, spectrum: np.ndarray | None = None
) -> go.Figure:
    """The regions' importance above the mean spectra; with one `spectrum`, its signed contributions."""
    regions, mz = explanation.regions, explanation.mz.astype(np.float32)
    figure = new_figure("m/z", "Intensity", 420, yaxis_domain=[0, 0.55], xaxis_tickformat=",d", hovermode="x")
    figure.update_layout(
        yaxis_showticklabels=False,
        yaxis2={
            "domain": [0.6, 0.94],
            "title": "Importance" if spectrum is None else "Contribution",
            "zeroline": True,
            "zerolinecolor": "#c9d2da",
        },
    )
    curves = [
        ("Mean susceptible", means[1], CLASS_COLOURS["S"]),
        ("Mean resistant", means[0], CLASS_COLOURS["R"]),
    ]
    for name, curve, colour in curves + (
        [] if spectrum is None else [("This spectrum", spectrum, COLOURS[6])]
    ):
        figure.add_scatter(
            x=mz, y=curve.astype(np.float32), name=name, line={"color": colour, "width": 1}, opacity=0.8
        )
    height = regions["importance" if spectrum is None else "contribution"]
    towards_r = regions["effect"] == "higher in R" if spectrum is None else height > 0
    colours = np.where(towards_r, CLASS_COLOURS["R"], CLASS_COLOURS["S"])
    tops, room = regions["mz"].to_numpy(), (mz[-1] - mz[0]) / 24  # a label is left out where it would overlap
    names = [f"{top:,.0f}" * bool(i < 6 and (abs(tops[:i] - top) > room).all()) for i, top in enumerate(tops)]
    figure.add_bar(
        x=regions["mz"],
        y=height,
        width=(mz[-1] - mz[0]) / 700,
        marker_color=colours,
        yaxis="y2",
        showlegend=False,
        name="",
    )
    places = np.where(height < 0, "bottom center", "top center")
    marks = {
        "mode": "markers+text",
        "text": names,
        "textposition": places,
        "marker": {"color": colours, "size": 5},
        "cliponaxis": False,
    }
    return figure.add_scatter(
        x=regions["mz"], y=height, yaxis="y2", showlegend=False, hoverinfo="skip", **marks
    )


def beeswarm_figure(explanation: Explanation) -> go.Figure:
    """Each spectrum's contribution in the leading regions, coloured by its intensity there."""
    values, levels = explanation.values[:, :_SHOWN], explanation.levels[:, :_SHOWN]
    rows, names = np.arange(values.shape[1]), [f"{mz:,.0f}" for mz in explanation.regions["mz"][:_SHOWN]]
    axis = {"tickvals": rows, "ticktext": names, "autorange": "reversed"}
    figure = new_figure("Contribution to the log odds of resistance", "m/z", 120 + 30 * len(rows), yaxis=axis)
    # Points that share a narrow band of values stack outwards from their row's line.
    bands = pd.DataFrame(np.floor(values / (np.ptp(values) / 150 or 1)))
    stacked = np.column_stack([bands.groupby(column).cumcount() for column in bands])
    offsets = (stacked + 1) // 2 * np.where(stacked % 2, 1, -1)
    y = rows + 0.4 * offsets / np.maximum(np.abs(offsets).max(axis=0), 6)
    scale = [[0, CLASS_COLOURS["S"]], [0.5, "#c9d2da"], [1, CLASS_COLOURS["R"]]]
    bar = {
        "title": "Intensity",
        "tickvals": [0.02, 1],
        "ticktext": ["low", "high"],
        "thickness": 12,
        "outlinewidth": 0,
    }
    marker = {
        "color": pd.DataFrame(levels).rank(pct=True).to_numpy().ravel(),
        "colorscale": scale,
        "size": 4,
        "colorbar": bar,
    }
    figure.add_scatter(x=values.ravel(), y=y.ravel(), mode="markers", marker=marker, hoverinfo="x")
    return figure.add_vline(0, line=GUIDE)
