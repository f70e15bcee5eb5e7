"""The models that spots are called with: a lab's active ones, or one alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from maldiscope.errors import InputError, NotEnoughDataError, StoreError
from maldiscope.files import PathLike
from maldiscope.lab import Lab
from maldiscope.lab.settings import Settings
from maldiscope.learning.species import SpeciesClassifier
from maldiscope.resistance.calls import Thresholds
from maldiscope.resistance.model import Model
from maldiscope.resistance.predicting import (
    Row,
    Spot,
    call_by_species,
    call_with,
    name_species,
)
from maldiscope.results.names import fold
from maldiscope.spectra import Recipe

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
