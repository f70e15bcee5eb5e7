"""A target plate, drawn as a plate."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from maldiscope.reports.figures import MUTED, label, new_figure

WELL = r"[A-P]\d{1,2}"


def plate_figure(wells: pd.DataFrame, colours: Mapping[str, str]) -> go.Figure:
    """Wells with a `spot`, a `kind` that gives the colour, `text`, `hover`, and the `target` that a click opens."""
    row, column = wells["spot"].str[0].map(ord) - ord("A"), wells["spot"].str[1:].astype(int)
    rows, columns = (8, 12) if row.max() < 8 and column.max() <= 12 else (16, max(24, column.max()))
    plain = {"showgrid": False, "fixedrange": True, "showline": False}
    across = plain | {"tickvals": np.arange(1, columns + 1), "range": [0.4, columns + 0.6], "side": "top"}
    down = plain | {
        "tickvals": np.arange(rows),
        "ticktext": list("ABCDEFGHIJKLMNOP"[:rows]),
        "range": [rows - 0.4, -0.6],
    }
    figure, size = (
        new_figure(height=370, xaxis=across, yaxis=down, legend={"y": -0.01, "yanchor": "top"}),
        250 / rows,
    )
    x, y = np.meshgrid(np.arange(1, columns + 1), np.arange(rows))
    figure.add_scatter(
        x=x.ravel(),
        y=y.ravel(),
        mode="markers",
        marker={"size": size, "color": "#edf1f4"},
        showlegend=False,
        hoverinfo="skip",
    )
    for kind, own in wells.groupby("kind"):
        figure.add_scatter(
            x=column[own.index],
            y=row[own.index],
            customdata=own["target"].tolist(),
            mode="markers+text",
            marker={"size": size, "color": colours.get(str(kind), MUTED)},
            text=own["text"],
            textfont={"color": "white", "size": min(11, size / 2)},
            hovertext=[
                label(f"{spot} {hover}") for spot, hover in zip(own["spot"], own["hover"], strict=True)
            ],
            hoverinfo="text",
            name=str(kind),
            showlegend=True,
        )
    return figure
