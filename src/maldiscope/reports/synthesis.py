"""The pages that show how good synthetic spectra are, and whether they helped."""

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from maldiscope.reports.figures import COLOURS, MUTED, label, new_figure
from maldiscope.reports.page import Block, Chart, Heading, Page, Table, Text
from maldiscope.synthesis.evaluation import Evaluation, Profile
from maldiscope.synthesis.tables import HELD_OUT, TRAINING
from maldiscope.synthesis.utility import Utility

_OVERLAYS = 8


def evaluation_page(found: Evaluation, places: pd.DataFrame) -> Page:
    """The quality tables, overlays and t-SNE map. `places` is the result of `found.tsne()`."""
    sources, classes = list(found.costs["source"]), list(found.table["class"].unique())
    blocks: list[Block] = [
        Heading("Summary"),
        Text(
            "A good generator matches the held-out real spectra: MMD² near 0, and the same CD (diversity) and "
            "ND (distance to the nearest training spectrum). MMD² sees only the mean spectrum, so read it with "
            "the others. The AUROC is that of LightGBM told to tell real from synthetic; 0.5 means it cannot."
        ),
        Table(found.readable(found.summary), "Means over the classes. Copies are summed."),
        Heading("By class"),
        Table(found.readable(found.table), "± is the SD over spectra, or for CD over pairs."),
        Heading("Cost"),
        Table(
            found.readable_costs(),
            "Training is as timed when each generator was made; sampling as timed for this page.",
        ),
        Heading("Spectra"),
    ]
    for name in classes[:_OVERLAYS]:
        profiles = {each.source: each for each in found.profiles if each.name == name}
        real = profiles.get(HELD_OUT) or profiles[TRAINING]
        caption = f"{name}: mean ± SD, real above the axis and synthetic below. The legend shows and hides."
        examples = {source: found.examples[name, source] for source in sources}
        blocks.append(
            Chart(_overlay(found.mz, real, [profiles[each] for each in sources], examples), caption)
        )
    if len(classes) > _OVERLAYS:
        blocks.append(Text(f"The first {_OVERLAYS} of {len(classes)} classes are drawn."))
    blocks.append(Heading("t-SNE"))
    for source in sources:
        caption = f"Real spectra (dots) and those of {source} (crosses), by their PIKE distances."
        blocks.append(Chart(_map(places, source, classes), caption, wide=len(sources) == 1))
    subtitle = f"{', '.join(sources)} · {found.recipe} features · PIKE at t = {found.t:g}"
    return Page("Quality of synthetic spectra", subtitle, [*blocks, *_notes(found.notes)], found.caveats)


def utility_page(found: Utility) -> Page:
    """The verdicts, the scores behind them, and the confusion matrices."""
    blocks: list[Block] = [
        Heading("Did it help?"),
        *map(Text, found.verdicts),
        Table(
            found.table(),
            "No synthetic spectrum is tested on. Intervals are 95%, from a bootstrap over patients.",
        ),
        Heading("Training spectra"),
        Table(found.counts.rename_axis("Class").reset_index(), "Real ones, and those from each generator."),
    ]
    if found.confusions:
        rates = found.detection_rates().rename_axis(["Test", "Trained on"]).reset_index()
        blocks += [Heading("Detection rates"), Table(rates, "The share (%) of each species named rightly.")]
        blocks.append(Heading("Confusion matrices"))
        for (test, training), counts in found.confusions.items():
            blocks.append(Chart(_confusion(counts), f"{test}; trained on {training}. % of each row.", False))
    return Page("Use of synthetic spectra", found.experiment, [*blocks, *_notes(found.notes)], found.caveats)


def _notes(notes: tuple[str, ...]) -> list[Block]:
    return [Heading("Notes"), *map(Text, notes)] if notes else []


def _overlay(
    mz: np.ndarray, real: Profile, synthetic: list[Profile], examples: dict[str, np.ndarray]
) -> go.Figure:
    figure, x = new_figure("m/z", "Intensity", 380, yaxis_showticklabels=False), mz.astype(np.float32)
    for i, profile in enumerate([real, *synthetic]):
        sign, colour = -1 if i else 1, COLOURS[(i - 1) % len(COLOURS)] if i else MUTED
        shared = {"x": x, "mode": "lines", "legendgroup": str(i), "visible": i < 2 or "legendonly"}
        for side, fill in ((-1, None), (1, "tonexty")):
            edge = sign * np.maximum(profile.mean + side * profile.sd, np.minimum(profile.mean, 0))
            band = {"line": {"width": 0, "color": colour}, "showlegend": False, "hoverinfo": "skip"}
            figure.add_scatter(y=edge, fill=fill, **band, **shared)
        line = {"color": colour, "width": 1}
        figure.add_scatter(y=sign * profile.mean, name=label(profile.source), line=line, **shared)
        if i:
            name, one = f"one from {label(profile.source)}", {"color": "#1c2733", "width": 1}
            figure.add_scatter(x=x, y=-examples[profile.source], name=name, line=one, visible="legendonly")
    return figure


def _map(places: pd.DataFrame, source: str, classes: list[str]) -> go.Figure:
    figure = new_figure(height=440, xaxis_visible=False, yaxis_visible=False)
    for i, name in enumerate(classes):
        for sources, symbol, opacity in (((TRAINING, HELD_OUT), "circle", 0.3), ((source,), "x-thin", 1)):
            points, colour = (
                places[(places["class"] == name) & places["source"].isin(sources)],
                COLOURS[i % 8],
            )
            marker = {
                "symbol": symbol,
                "opacity": opacity,
                "color": colour,
                "line": {"color": colour, "width": 1},
            }
            shown = {"name": label(name), "legendgroup": str(i), "showlegend": symbol == "circle"}
            figure.add_scatter(x=points["x"], y=points["y"], mode="markers", marker=marker, **shown)
    return figure


def _confusion(counts: pd.DataFrame) -> go.Figure:
    shares = 100 * counts.to_numpy() / counts.to_numpy().sum(axis=1, keepdims=True)
    figure = new_figure("Named", "Real", 220 + 34 * min(len(counts), 20), yaxis_autorange="reversed")
    figure.update_xaxes(type="category").update_yaxes(type="category")
    return figure.add_heatmap(
        z=shares.round(1),
        x=[label(name) for name in counts.columns],
        y=[label(name) for name in counts.index],
        zmin=0,
        zmax=100,
        colorscale=[[0, "#f6f9fb"], [1, COLOURS[0]]],
        texttemplate="%{z}",
        showscale=False,
    )
