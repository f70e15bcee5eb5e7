"""A report as a list of blocks, and its rendering as one HTML file that loads nothing from outside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
import pandas as pd
from plotly import graph_objects as go
from plotly.offline import get_plotlyjs

from maldiscope.files import PathLike, write_text


@dataclass(frozen=True)
class Heading:
    """Starts a section, and enters the page's contents."""

    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph; with `alert`, one that must not be missed."""

    text: str
    alert: bool = False


@dataclass(frozen=True)
class Code:
    """Commands to copy."""

    text: str


@dataclass(frozen=True)
class Link:
    """A link, as a table's cell or in a page's menu."""

    text: str
    target: str


@dataclass(frozen=True)
class Button:
    """On a served page: posts to `target`, with a chosen file as the body if `accept` names its kinds."""

    text: str
    target: str
    accept: str = ""


@dataclass(frozen=True)
class Badge:
    """A call, in its colour."""

    text: str


@dataclass(frozen=True)
class Card:
    """One event: what was seen, what to do, and its state or a button."""

    title: str
    lines: Sequence[str]
    advice: str
    state: str | Button


@dataclass(frozen=True)
class Tiles:
    """Headline figures, each as (label, value, detail)."""

    tiles: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Table:
    """A table whose columns are named for readers. Floats are shown with `decimals` places."""

    frame: pd.DataFrame
    caption: str = ""
    decimals: int = 2

    def cells(self) -> list[list[tuple[object, bool]]]:
        """Each cell's text, and whether it is a number."""
        return [[self._cell(value) for value in row] for row in self.frame.itertuples(index=False)]

    def _cell(self, value: object) -> tuple[object, bool]:
        if isinstance(value, Link | Badge):
            return value, False
        if pd.isna(value):
            return "–", False
        if isinstance(value, float):
            return f"{value:,.{self.decimals}f}", True
        if isinstance(value, int) and not isinstance(value, bool):
            return f"{value:,}", True
        return str(value), False


@dataclass(frozen=True)
class Chart:
    """A figure with its caption. Neighbouring charts that are not `wide` sit side by side."""

    figure: go.Figure
    caption: str = ""
    wide: bool = True


@dataclass(frozen=True)
class Viewer:
    """Many named figures, of which one is drawn at a time. A click on any point whose custom data is a key picks it."""

    figures: Mapping[int, tuple[str, go.Figure]]
    caption: str = ""


Block = Heading | Text | Code | Card | Tiles | Table | Chart | Viewer | Link | Button


@dataclass(frozen=True)
class Page:
    """A report. `links` stand under its title, and `caveats` above all its blocks. All text is escaped."""

    title: str
    subtitle: str
    blocks: Sequence[Block]
    caveats: Sequence[str] = ()
    links: Sequence[Link] = ()

    def html(self, menu: Sequence[Link] = ()) -> str:
        """The page as one self-contained document; or, with a server's `menu`, as one that loads plotly from it."""
        has_charts = any(isinstance(block, Chart | Viewer) for block in self.blocks)
        plotly = get_plotlyjs() if has_charts and not menu else ""
        return (
            templates()
            .get_template("page.html")
            .render(page=self, plotly=plotly, has_charts=has_charts, menu=menu)
        )

    def write(self, path: PathLike) -> Path:
        """Write the page atomically."""
        return write_text(path, self.html())


@cache
def templates() -> jinja2.Environment:
    """The templates, with escaping on."""
    loader = jinja2.PackageLoader("maldiscope.reports")
    found = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    found.filters["kind"] = lambda block: type(block).__name__
    return found
