"""A trained model: what it was trained on, how well it did, and its one file."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maldiscope.cohort.cohort import Cohort, as_matrix
from maldiscope.errors import InputError, RecipeError, StoreError
from maldiscope.files import Archive, PathLike, pack_arrays, unpack_arrays
from maldiscope.learning.metrics import Estimate
from maldiscope.learning.species import Likeness
from maldiscope.resistance.calls import CallRecord, ProbabilityScale, Promise, Thresholds
from maldiscope.resistance.explanation import Explanation, explain_rows
from maldiscope.resistance.predicting import Spot, as_table, call_with, predict_spectra
from maldiscope.resistance.scorers import Scorer
from maldiscope.spectra import Recipe, Spectrum, read


@dataclass(frozen=True)
class Training:
    """What a model was trained on. Dates are ISO text; `mz_range` is what the training spectra covered."""

    trained_on: str
    learner: str
    grid: str
    settings: dict[str, Any]
    selection: list[str]
    seed: int
    first_date: str | None
    last_date: str | None
    spectra: int
    isolates: int
    resistant: int
    resistant_patients: int
    susceptible_patients: int
    sites: list[str]
    instruments: list[str]
    mz_range: list[float] | None
    meaning_of_i: str | None
    simulated: bool
    caveats: list[str]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Validation:
    """Figures on isolates whose patients the scoring fit had not seen, with the log odds behind them."""

    auroc: Estimate
    auprc: Estimate
    y: np.ndarray
    log_odds: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """Predicts one species' resistance to one drug.

    Attributes:
        grouped: validation over random folds of patients.
        forward: validation on later patients, by fits that saw only earlier ones; None without dates.
        thresholds: in log odds. `withheld` says why there are none, for a model that makes no calls.
        record: how the calls fared on the held-out folds, whose scores also set the thresholds.
        forward_record: the same on later patients, with earlier thresholds, if there were enough to set any.
        means: the mean resistant and the mean susceptible spectrum, as the scorer sees them.
        overview: the explanation of a sample of the training spectra, without their values.
    """

    species: str | None
    drug: str | None
    recipe: Recipe
    scorer: Scorer
    likeness: Likeness
    scale: ProbabilityScale
    promise: Promise
    thresholds: Thresholds
    withheld: str | None
    record: CallRecord
    forward_record: CallRecord | None
    training: Training
    grouped: Validation
    forward: Validation | None
    means: np.ndarray
    overview: Explanation | None

    def __repr__(self) -> str:
        bounds = {"R": self.thresholds.r_above, "S": self.thresholds.s_below}
        calls = " and ".join(call for call, bound in bounds.items() if bound is not None)
        told = f"calls {calls}" if calls else f"no calls, as {self.withheld}"
        return "\n".join([f"Model({self.title}: AUROC {self.auroc}; {told})", *self.training.caveats])

    @property
    def title(self) -> str:
        """The species and the drug, for headings."""
        return (
            ", ".join(filter(None, (self.species, self.drug))) or "unnamed"
        ) + " (simulated)" * self.training.simulated

    @property
    def headline(self) -> Validation:
        """The validation that is nearest to use: forward in time if there were dates."""
        return self.forward or self.grouped

    @property
    def auroc(self) -> Estimate:
        """The headline AUROC."""
        return self.headline.auroc

    @cached_property
    def name(self) -> str:
        """Names this very model in a table of calls: the pair, and a hash of what decides them."""
        decisive = repr((asdict(self.scale), asdict(self.promise))).encode()
        words = re.sub(r"[^a-z0-9]+", "-", f"{self.species or ''} {self.drug or ''}".lower()).strip("-")
        return f"{words[:60] or 'model'}-{hashlib.sha256(decisive).hexdigest()[:8]}"

    def log_odds(self, features: Cohort | np.ndarray) -> np.ndarray:
        """The calibrated log odds of resistance for rows of this model's features, whatever they look like."""
        return self.scale.log_odds(self.scorer.score(self._rows(features)))

    def predict(self, spectra: Spectrum | Iterable[Spectrum] | Cohort | PathLike) -> pd.DataFrame:
        """A row for each spot, and one more for each sample with replicates. What `read` rejected has its row too."""
        if isinstance(spectra, np.ndarray | pd.DataFrame):
            spectra = Cohort.from_arrays(self._rows(spectra), recipe=self.recipe)
        if isinstance(spectra, Cohort):
            return as_table(call_with(self, Spot.each_of(spectra.facts, self.recipe, self._rows(spectra))))
        return predict_spectra(self, read(spectra) if isinstance(spectra, str | os.PathLike) else spectra)

    def explain(self, features: Cohort | np.ndarray | Sequence[Spectrum]) -> Explanation:
        """The regions behind the scores of a cohort, of rows of this model's features, or of spectra."""
        difference = self.means[0] - self.means[1]
        return explain_rows(self.scorer, self.recipe, self._rows(features), self.scale.slope, difference)

    def _rows(self, given: Any) -> np.ndarray:
        if isinstance(given, Cohort):
            if given.recipe.steps != self.recipe.steps:
                raise RecipeError(
                    f"The model needs {self.recipe.name} features, and the cohort has other ({given.recipe.name}) "
                    "ones. Make it with recipe=model.recipe."
                )
            return given.X
        if isinstance(given, Sequence) and given and isinstance(given[0], Spectrum):
            given = list(map(self.recipe, given))
        X = as_matrix([given] if np.ndim(given) == 1 else given)
        if X.shape[1] != len(self.recipe.mz) or not np.isfinite(X.sum()):
            raise InputError(
                f"The model needs {len(self.recipe.mz):,} finite features a row, and X has the shape {X.shape}."
            )
        return X

    def save(self, path: PathLike) -> Path:
        """Write the model as one zip of JSON and arrays."""
        validations = {name: each for name in ("grouped", "forward") if (each := getattr(self, name))}
        manifest = {
            **{name: getattr(self, name) for name in ("species", "drug", "withheld")},
            **{
                name: asdict(getattr(self, name))
                for name in ("scale", "promise", "thresholds", "record", "training")
            },
            **{name: {"auroc": asdict(v.auroc), "auprc": asdict(v.auprc)} for name, v in validations.items()},
            "forward_record": self.forward_record and asdict(self.forward_record),
            "regions": self.overview and self.overview.regions.to_dict("list"),
            "recipe": self.recipe.to_json(),
        }
        arrays = {
            name: {"y": v.y, "log_odds": v.log_odds, "weights": v.weights} for name, v in validations.items()
        }
        arrays["likeness"] = self.likeness.to_arrays()
        arrays["overview"] = {"means": self.means} | (
            {"importance": self.overview.importance} if self.overview else {}
        )
        payloads = {f"{name}.npz": pack_arrays(content) for name, content in arrays.items()}
        return Archive("resistance", manifest, payloads | self.scorer.to_payloads()).write(path)

    @classmethod
    def load(cls, path: PathLike) -> "Model":
        """Read a model's file."""
        archive = Archive.read(path, "resistance")
        try:
            return cls._from_archive(archive)
        except (KeyError, TypeError, ValueError) as error:
            raise StoreError(f"{path} is damaged ({error!r}). Copy or train it again.") from error

    @classmethod
    def _from_archive(cls, archive: Archive) -> "Model":
        stored = archive.manifest

        def arrays(name: str) -> dict[str, np.ndarray]:
            return unpack_arrays(archive.payloads[f"{name}.npz"])

        def validation(name: str) -> Validation:
            return Validation(
                Estimate(**stored[name]["auroc"]), Estimate(**stored[name]["auprc"]), **arrays(name)
            )

        def record(counts: dict[str, Any]) -> CallRecord:
            return CallRecord(tuple(counts["resistant"]), tuple(counts["susceptible"]), counts["prevalence"])

        recipe, shown = Recipe.from_json(stored["recipe"]), arrays("overview")
        scorer, overview = Scorer.from_payloads(archive.payloads, recipe.grid), None
        if stored["regions"]:
            regions = pd.DataFrame(stored["regions"])
            none = np.empty((0, len(regions)))
            overview = Explanation(
                scorer.fingerprinter.mz(recipe.mz), shown["importance"], regions, none, none
            )
        return cls(
            species=stored["species"],
            drug=stored["drug"],
            recipe=recipe,
            scorer=scorer,
            likeness=Likeness.from_arrays(arrays("likeness"), recipe),
            scale=ProbabilityScale(**stored["scale"]),
            promise=Promise(**stored["promise"]),
            thresholds=Thresholds(**stored["thresholds"]),
            withheld=stored["withheld"],
            record=record(stored["record"]),
            forward_record=stored["forward_record"] and record(stored["forward_record"]),
            training=Training(**stored["training"]),
            grouped=validation("grouped"),
            forward=validation("forward") if "forward" in stored else None,
            means=shown["means"],
            overview=overview,
        )
