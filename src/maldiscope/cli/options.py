"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

LabFolder = Annotated[Path, Argument(metavar="LAB", help="The lab's folder.")]
SpectraPaths = Annotated[list[Path], Argument(metavar="PATH...", help="Files, folders or zips of spectra.")]
Species = Annotated[str | None, Option("--species", help="A species, such as 'S. aureus'.")]
Site = Annotated[str | None, Option("--site", help="The hospital or laboratory.")]
Drug = Annotated[str | None, Option("--drug", help="A drug or a test, such as oxacillin or ESBL.")]
Where = Annotated[
    list[str] | None,
    Option("--where", metavar="SELECTOR", help="Use only these spectra, as in 'site=A and date>=2023-07'."),
]
Identifications = Annotated[
    Path | None, Option("--identifications", metavar="F", help="The run's Biotyper identification report.")
]
Since = Annotated[str | None, Option("--since", metavar="DATE", help="The first day, month or year to use.")]
Until = Annotated[str | None, Option("--until", metavar="DATE", help="The last day, month or year to use.")]
Grid = Annotated[Literal["quick", "paper"], Option("--grid", help="The settings that each learner tries.")]
RecipeName = Annotated[
    str | None,
    Option("--recipe", help="area, driams, generation or screening; by default the learner's own."),
]
Seed = Annotated[int, Option("--seed", min=0, help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="Cores to use; all by default.")]
Report = Annotated[Path | None, Option("--report", metavar="F.html", help="Write an HTML report.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on stdout.")]
