"""The species of each spot, from a Biotyper identification report or a table of samples and species."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from maldiscope.errors import InputError
from maldiscope.files import PathLike
from maldiscope.results.columns import find_roles
from maldiscope.results.names import species_name
from maldiscope.results.reading import read_results
from maldiscope.results.tables import read_grids

MIN_SCORE = 1.7
_WELL = re.compile(r"(?:\d+_)?([A-Z]{1,2})0*(\d{1,3})(?::\d+)?")


@dataclass(frozen=True)
class Identification:
    """One line of a report. `species` is None where the instrument identified nothing."""

    spot: str
    sample: str
    species: str | None


def read_identifications(path: PathLike) -> list[Identification]:
    """Read a report: no header; spot, sample, then hits of quality, species, taxon id, UUID and score."""
    grids = read_grids(path)
    if any(
        grid.below_header(lambda row: {"sample", "species"} <= set(find_roles(row, {}))) for grid in grids
    ):
        return [Identification("", entry.sample, entry.species) for entry in read_results(path).entries]
    found = []
    for grid in grids:
        for line, row in zip(grid.lines, grid.rows, strict=True):
            if sum(map(bool, row)) == 1:
                continue  # a title or a footer
            try:
                spot, sample, _, species, taxon, _, score = row[:7]
                named = species and taxon not in ("E1", "E2") and float(score.replace(",", ".")) >= MIN_SCORE
            except ValueError:
                raise InputError(
                    f"{grid.source}, line {line}, is not a line of a Biotyper report "
                    "(spot; sample; quality; species; taxon id; UUID; score; ...)."
                ) from None
            well = _WELL.fullmatch(spot)
            found.append(
                Identification(
                    well[1] + well[2] if well else spot, sample, species_name(species) if named else None
                )
            )
    if not found:
        raise InputError(f"{path} holds no identifications.")
    return found


def identify(
    report: Sequence[Identification], spots: Sequence[tuple[str, str, str, str | None]]
) -> tuple[dict[int, str | None], list[str]]:
    """The species of each (run, spot, sample, alias) that the report covers, by position; and notes.

    A line with a sample's name goes to that sample, and to its own well if that is there. A line with a
    well alone can be placed only if the spots come from one run, since wells recur on every plate.
    """
    by_sample, by_well = defaultdict(list), defaultdict(list)
    for i, (_, well, *names) in enumerate(spots):
        by_well[well].append(i)
        for name in filter(None, set(names)):
            by_sample[name].append(i)
    runs = sorted({spot[0] for spot in spots})
    named: dict[int, set[str | None]] = defaultdict(set)
    unplaced = []
    for line in report:
        if line.sample or line.spot not in by_well:
            places = by_sample.get(line.sample or line.spot, [])
            places = [
                i
                for i in places
                if not (line.sample and line.spot and spots[i][1]) or spots[i][1] == line.spot
            ]
        elif len(runs) == 1:
            places = by_well[line.spot]
        else:
            raise InputError(
                f"The report names wells, not samples, and the spectra come from {len(runs)} runs "
                f"({', '.join(runs[:3])}). Give it with the folder of its own run."
            )
        for i in places:
            named[i].add(line.species)
        if not places:
            unplaced.append(line.sample or line.spot)
    notes = (
        [f"{len(unplaced):,} lines of the report fit no spectrum: {', '.join(unplaced[:5])}."]
        if unplaced
        else []
    )
    species = {i: names - {None} for i, names in named.items()}
    if torn := sum(len(names) > 1 for names in species.values()):
        notes.append(f"The report gives {torn:,} spectra two species, so they have none.")
    return {i: names.pop() if len(names) == 1 else None for i, names in species.items()}, notes
