"""Call a run's spots with a lab's active models, or with one model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from maldiscope.compute import Progress, batched, ordered_map, silent
from maldiscope.errors import InputError, NotEnoughDataError, StoreError
from maldiscope.files import PathLike, write_csv
from maldiscope.lab import Lab
from maldiscope.lab.settings import Settings
from maldiscope.learning.species import UNKNOWN, SpeciesClassifier
from maldiscope.resistance.calls import Thresholds
from maldiscope.resistance.model import Model
from maldiscope.resistance.predicting import (
    Row,
    Spot,
    as_table,
    call_by_species,
    call_with,
    is_spot,
    name_species,
)
from maldiscope.results.identifications import identify, read_identifications
from maldiscope.results.names import fold
from maldiscope.spectra import Batch, Recipe, Rejected, Spectrum, process
from maldiscope.spectra.reading import Paths, as_paths

Source = Lab | Model | PathLike


@dataclass(frozen=True)
class Panel:
    """The models that spots are called with. A lab's panel has a species classifier; a lone model's has none."""

    models: tuple[Model, ...]
    classifier: SpeciesClassifier | None
    settings: Settings
    lab: Lab | None = None
    numbers: dict[str, int] = field(default_factory=dict)
    suspended: dict[str, str] = field(default_factory=dict)

    @classmethod
    def open(cls, source: Source) -> "Panel":
        """The active models of a lab, or one model."""
        if isinstance(source, Model):
            return cls((source,), None, Settings())
        if not isinstance(source, Lab) and not Path(source).is_dir():
            if not Path(source).exists():
                raise StoreError(f"There is no lab or model file {source}.")
            return cls((Model.load(source),), None, Settings())
        lab = Lab.open(source)
        stored = lab.models()
        models = tuple(load_stored_model(each.path) for each in stored if each.drug)
        if not models:
            raise NotEnoughDataError(
                f"{lab.folder} has no model yet. Train with: maldiscope train {lab.folder}"
            )
        classifier = next(_stored_classifier(each.path) for each in stored if not each.drug)
        by_name = {load_stored_model(each.path).name: each for each in stored if each.drug}
        suspended = {name: each.suspended for name, each in by_name.items() if each.suspended}
        return cls(
            models,
            classifier,
            lab.settings(),
            lab,
            {name: each.number for name, each in by_name.items()},
            suspended,
        )

    def fitting(self, species: str | None, drug: str | None) -> list[Model]:
        """The models of a species and a drug, where those are named."""
        models = [
            model
            for model in self.models
            if (not species or fold(model.species or "") == fold(self.settings.species(species)))
            and (not drug or fold(model.drug or "") == fold(self.settings.drug(drug)))
        ]
        if not models:
            raise InputError(
                f"No model fits. The models are: {'; '.join(model.title for model in self.models)}."
            )
        return models

    def in_force(self, model: Model) -> Model:
        """The model as it may call now: without thresholds while the monitor has it suspended."""
        reason = self.suspended.get(model.name)
        return (
            replace(model, thresholds=Thresholds(), withheld=f"the model is suspended: {reason}")
            if reason
            else model
        )

    @property
    def recipes(self) -> list[Recipe]:
        """Every recipe that calling a spot may take."""
        return list({each.recipe: None for each in (*self.models, self.classifier) if each})

    def named(self, spots: Sequence[Spot]) -> list[Spot]:
        """The spots with their species and lab numbers, as the lab names them: `000123`, or its isolate `000123/2`."""
        spots = [
            replace(
                spot,
                sample="/".join(filter(None, self.settings.lab_number(spot.sample))),
                species=spot.species and self.settings.species(spot.species),
            )
            for spot in spots
        ]
        return name_species(spots, self.classifier) if self.classifier else spots

    def call(self, spots: Sequence[Spot]) -> list[Row]:
        """The rows of these spots."""
        spots, models = self.named(spots), list(map(self.in_force, self.models))
        return call_by_species(models, spots) if self.classifier else call_with(models[0], spots)


# A lab never changes a model's file, so a running process reads each once.
load_stored_model = lru_cache(maxsize=256)(Model.load)
_stored_classifier = lru_cache(maxsize=8)(SpeciesClassifier.load)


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
