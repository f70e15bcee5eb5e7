"""Commands on spectra: bin, convert, export and qc."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from maldiscope.cli.options import Drug, Jobs, Json, LabFolder, Report, Species, SpectraPaths, Where
from maldiscope.cli.output import note, say, say_json, say_some, show_progress

if TYPE_CHECKING:
    from maldiscope.workflows.convert import Written

Matrix = Annotated[Path, Option("--output", "-o", metavar="F", help="A .npz, .csv or .parquet file.")]
_RECIPES = "driams, area, generation or screening."


def bin_spectra(
    paths: SpectraPaths,
    output: Matrix,
    recipe: Annotated[str, Option(help=_RECIPES)] = "driams",
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Turn spectra into a matrix of features. No lab is needed."""
    from maldiscope.workflows import convert

    with show_progress() as progress:
        written = convert.bin_spectra(paths, output, recipe=recipe, jobs=jobs, progress=progress)
    _tell(written, json)


def convert(
    paths: SpectraPaths,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Write raw spectra as two-column text, one file each."""
    from maldiscope.workflows import convert

    with show_progress() as progress:
        written = convert.convert(paths, output, jobs=jobs, progress=progress)
    _tell(written, json)


def export(
    lab: LabFolder,
    output: Matrix,
    species: Species = None,
    drug: Drug = None,
    recipe: Annotated[
        str | None, Option(help=f"{_RECIPES} By default driams, if the data allows it.")
    ] = None,
    where: Where = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Write a lab's usable spectra as features, with their facts and a drug's results."""
    from maldiscope.workflows import convert

    with show_progress() as progress:
        written = convert.export(
            lab, output, species=species, drug=drug, recipe=recipe, where=where, jobs=jobs, progress=progress
        )
    _tell(written, json)


def _tell(written: "Written", json: bool) -> None:
    note(written.notes)
    if json:
        say_json(vars(written) | {"rejected": list(map(vars, written.rejected))})
        return
    say(f"Wrote {written.spectra:,} spectra to {written.path}.")
    say_some("Rejected", written.rejected)


def qc(
    paths: Annotated[
        list[Path], Argument(metavar="LAB|PATH...", help="A lab, or files, folders or zips of spectra.")
    ],
    where: Where = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="F.csv", help="Write every measure here.")
    ] = None,
    report: Report = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Judge the quality of spectra, and show each run as a plate."""
    from maldiscope.workflows import qc as workflow

    with show_progress() as progress:
        table = workflow.qc(paths, where=where, output=output, report=report, jobs=jobs, progress=progress)
    counts = table["verdict"].value_counts().to_dict()
    if json:
        say_json(
            {"counts": counts, "spectra": table.astype(object).where(table.notna(), None).to_dict("records")}
        )
        return
    say(
        f"{len(table):,} spots: "
        + ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
        + "."
    )
    told = table.dropna(subset="reason").sort_values(
        "verdict", key=lambda verdict: verdict == "pass", kind="stable"
    )
    say_some(
        "To look at", [f"{row.sample} {row.spot} ({row.verdict}): {row.reason}" for row in told.itertuples()]
    )
    for path in filter(None, (output, report)):
        say(f"Wrote {path}.")
