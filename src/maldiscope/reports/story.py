"""The demo's index page."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from maldiscope.cohort import SIMULATED
from maldiscope.reports.page import Block, Code, Heading, Link, Page, Text


@dataclass(frozen=True)
class Chapter:
    """One step: its commands without the program's name, what they found, and a title for each file to open."""

    title: str
    commands: list[str]
    findings: list[str]
    files: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join([self.title, *(f"$ maldiscope {each}" for each in self.commands), *self.findings])


def story_page(chapters: Sequence[Chapter]) -> Page:
    """Each chapter with links to the files beside the page."""
    blocks: list[Block] = []
    for chapter in chapters:
        blocks.append(Heading(chapter.title))
        blocks += [Code("\n".join(f"maldiscope {each}" for each in chapter.commands))] * bool(
            chapter.commands
        )
        blocks.append(Text("\n".join(chapter.findings)))
        blocks += [Link(f"{title} →", name) for name, title in chapter.files.items()]
    return Page(
        "A simulated hospital",
        "From the first runs to a drift, its alarm and a new model. The commands run in this page's folder.",
        blocks,
        [SIMULATED],
    )
