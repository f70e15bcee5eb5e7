"""Call a run's spots with a lab's active models, or with one model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import pandas as pd

from maldiscope.compute import Progress, batched, ordered_map, silent
from maldiscope.errors import InputError
from maldiscope.files import PathLike, write_csv
from maldiscope.learning.species import UNKNOWN
from maldiscope.resistance.predicting import (
    Row,
    Spot,
    as_table,
    is_spot,
)
from maldiscope.results.identifications import identify, read_identifications
from maldiscope.spectra import Batch, Rejected, Spectrum, process
from maldiscope.spectra.reading import Paths, as_paths
from maldiscope.workflows.panel import Panel, Source


def predict(
    source: Source,
    paths: Paths | Sequence[Spectrum],
    *,
    identifications: PathLike | None = None,
    species: str | None = None,
    output: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """A row for each spot and drug, and one more for each sample with replicates.

    Each spot's species comes from `species` or the `identifications` report, else from the lab's own
    classifier. `attrs["notes"]` of the table lists the files that were not spectra.
    """
    panel, notes = Panel.open(source), list[str]()
    spots = find_spots(panel, paths, identifications, species, notes, jobs, skip=[output] if output else [])
    rows: list[Row] = []
    for called in ordered_map(panel.call, batched(spots, 48), jobs):
        rows += called
        progress("Calling spots", len(rows), None)
    if not rows:
        raise InputError("\n".join(["No spectrum was found.", *notes[:10]]))
    table = as_table(rows)
    table.attrs["notes"] = notes
    if output:
        write_csv(output, list(table.columns), table.itertuples(index=False))
    return table


def find_spots(
    panel: Panel,
    paths: Paths | Sequence[Spectrum],
    identifications: PathLike | None,
    species: str | None,
    notes: list[str],
    jobs: int | None,
    skip: Sequence[PathLike] = (),
) -> Iterable[Spot]:
    """Read and measure the spots, and give them the species that the user knows. Adds to `notes`."""
    report, recipes = read_identifications(identifications) if identifications else None, panel.recipes
    given: list[Any] = as_paths(paths)  # type: ignore[arg-type]

    def measure(spectrum: Spectrum) -> Spot:
        return Spot.of(replace(spectrum, species=species) if species else spectrum, recipes)

    items: Iterator[Spot | Rejected]
    if given and isinstance(given[0], Spectrum):
        items = chain(ordered_map(measure, given, jobs), paths.rejected if isinstance(paths, Batch) else ())
    else:
        items = process(given, measure, jobs=jobs, skip=[*skip, *filter(None, [identifications])])

    def spots() -> Iterator[Spot]:
        for item in items:
            if is_spot(item):
                yield Spot.of(item) if isinstance(item, Rejected) else item
            else:
                notes.append(f"Passed over: {item}")

    if not report:
        return spots()
    found = list(spots())
    names, more = identify(report, [(spot.run, spot.spot, spot.sample, spot.alias) for spot in found])
    notes += more
    for i, name in names.items():
        problem = found[i].problem or (None if name else "the identification report gives no species")
        found[i] = replace(found[i], species=name or UNKNOWN, problem=problem)
    return found
