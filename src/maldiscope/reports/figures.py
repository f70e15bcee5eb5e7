"""The look that all figures share, and the curves that several reports draw."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
from plotly import graph_objects as go

from maldiscope.learning.metrics import Ranking

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#3c4650", "#8c6d31")
CLASS_COLOURS = {"R": COLOURS[1], "S": COLOURS[0]}
MUTED = "#8593a1"
GUIDE = {"color": MUTED, "dash": "dot", "width": 1}

_AXIS = {
    "gridcolor": "#edf1f4",
    "linecolor": "#c9d2da",
    "zeroline": False,
    "automargin": True,
    "title": {"standoff": 8},
}
TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "Inter, Segoe UI, system-ui, sans-serif", "size": 13, "color": "#1c2733"},
        "colorway": COLOURS,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


def label(text: object) -> str:
    """Users' text for a figure, where plotly would otherwise read tags and %{...} in it."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def new_figure(x: str = "", y: str = "", height: int = 340, **layout: Any) -> go.Figure:
    """An empty figure with titled axes."""
    figure = go.Figure(layout={"template": TEMPLATE, "height": height, "xaxis_title": x, "yaxis_title": y})
    return figure.update_layout(**layout)


Scored = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""Labels, scores, and weights if there are any."""


def roc_figure(series: Mapping[str, Scored]) -> go.Figure:
    """One ROC curve for each named set of scores."""
    figure = new_figure(
        "1 − specificity", "Sensitivity", xaxis_range=[-0.01, 1.01], yaxis_range=[-0.01, 1.01]
    )
    figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", line=GUIDE, showlegend=False, hoverinfo="skip")
    for i, (name, (y, scores, weights)) in enumerate(series.items()):
        false_rate, sensitivity, _ = Ranking(y, scores).curves(weights)
        _add_curve(figure, np.append(0, false_rate), np.append(0, sensitivity), name, i)
    return figure


def precision_recall_figure(series: Mapping[str, Scored]) -> go.Figure:
    """One precision-recall curve for each named set of scores, over the first set's resistance rate."""
    figure = new_figure("Sensitivity", "Precision", xaxis_range=[-0.01, 1.01], yaxis_range=[0, 1.01])
    for i, (name, (y, scores, weights)) in enumerate(series.items()):
        _add_curve(figure, *Ranking(y, scores).curves(weights)[1:], name, i)
        if not i:
            figure.add_hline(float(np.average(y, weights=weights)), line=GUIDE)
    return figure


def _add_curve(figure: go.Figure, x: np.ndarray, y: np.ndarray, name: str, index: int) -> None:
    shown = np.unique(np.linspace(0, len(x) - 1, 400).astype(int))
    line = {"color": COLOURS[index % len(COLOURS)], "width": 2}
    figure.add_scatter(
        x=x[shown].round(4), y=y[shown].round(4), mode="lines", name=label(name), line=line, showlegend=True
    )
