"""Commands on spectra: bin, convert, export and qc."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from maldiscope.cli.options import Drug, Jobs, Json, LabFolder, Species, SpectraPaths, Where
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
