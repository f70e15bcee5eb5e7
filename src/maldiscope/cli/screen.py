"""The command that screens for shifts over time."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from maldiscope.cli.options import Drug, Jobs, Json, Report, Seed, Species, Where
from maldiscope.cli.output import note, say, say_json, say_table, show_progress
from maldiscope.errors import InputError

if TYPE_CHECKING:
    from maldiscope.drift.screening.result import Screening

_REGIONS_SHOWN = 10


def screen(
    lab: Annotated[Path | None, Argument(metavar="[LAB]", help="The lab's folder.")] = None,
    species: Species = None,
    drug: Drug = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="Take the classes from a column with two values, not a drug.")
    ] = None,
    scores: Annotated[
        Path | None,
        Option(metavar="TABLE", help="In place of a lab, any model's scores: isolate, class, date, score."),
    ] = None,
    period: Annotated[
        Literal["year", "half", "quarter", "month"] | None,
        Option(help="By default the longest of which there are three."),
    ] = None,
    where: Where = None,
    rule: Annotated[
        Literal["controlled", "paper"], Option(help="Control false breaks, or use the paper's |t| > 2.")
    ] = "controlled",
    alpha: Annotated[
        float | None, Option(help="The chance of any false break in a screen; 0.02 by default.")
    ] = None,
    blocks: Annotated[
        Literal["week", "plate", "isolate"] | None,
        Option(help="What is permuted whole. By default weeks, if the periods have enough."),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="For dates like 01/02/2024 in --scores.")
    ] = None,
    device: Annotated[str | None, Option(help="cpu or cuda; by default a GPU if there is one.")] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Find when the spectra changed, in which class, and at which peaks."""
    if (lab is None) == (scores is None):
        raise InputError("Give either a lab's folder, or a table with --scores.")
    if scores and (species or drug or column or where):
        raise InputError(
            "--species, --drug, --column and --where select from a lab. Leave them out with --scores."
        )
    if alpha is not None and rule == "paper":
        raise InputError("The paper's rule is fixed at |t| > 2. Leave out --alpha or --rule.")
    from maldiscope.workflows import screen

    options: dict[str, Any] = {
        "period": period,
        "blocks": blocks,
        "rule": rule,
        "seed": seed,
        "report": report,
    }
    options |= {} if alpha is None else {"alpha": alpha}
    if lab is not None:
        with show_progress() as progress:
            options |= {
                "column": column,
                "where": where,
                "jobs": jobs,
                "device": device,
                "progress": progress,
            }
            found = screen.screen(lab, species, drug, **options)
    elif scores is not None:
        found = screen.screen_scores(scores, date_order=date_order, **options)
    note([*found.caveats, *found.notes])
    if json:
        say_json({**found.to_json(), "report": report})
    else:
        _tell(found, report)


def _tell(found: "Screening", report: Path | None) -> None:
    from maldiscope.drift.screening.summary import describe_region

    say("\n\n".join([f"Screen of {found.title}", *found.summary]))
    if found.command:
        say(f"  {found.command}")
    if len(regions := found.regions):
        shown = regions.head(_REGIONS_SHOWN).rename(columns={"class": "name"})
        rows = [
            (row.name, f"{row.mz_from:,.0f} to {row.mz_to:,.0f}", row.f, row.since, describe_region(row))
            for row in shown.itertuples()
        ]
        say_table(("Class", "m/z", "F", "Since", "What happened"), rows)
        if len(regions) > len(shown):
            say(f"... and {len(regions) - len(shown):,} more regions; --json and --report list them all.")
    say(f"\nReport: {report}" if report else "\nFor the figures, add --report screen.html.")
