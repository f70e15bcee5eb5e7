"""The demo command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from maldiscope.cli.options import Jobs, Json, Seed
from maldiscope.cli.output import say, say_outcome, show_progress


def demo(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder.")],
    size: Annotated[float, Option(min=8, help="Isolates a month of each species.")] = 40,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Simulate a hospital, and run the whole workflow on it."""
    from maldiscope.workflows import demo as workflow

    with show_progress() as progress:
        made = workflow.demo(
            folder,
            isolates_per_month=size,
            seed=seed,
            jobs=jobs,
            progress=progress,
            announce=lambda text: say(text, err=json),
        )
    told = {"simulated": True, "chapters": list(map(vars, made.chapters)), "report": made.report}
    say_outcome(f"Open the report: {made.report}", told, json)
