"""Recipes: fixed sequences of steps that turn one spectrum into one row of features."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maldiscope.errors import RecipeError
from maldiscope.spectra import kernels
from maldiscope.spectra import steps as _steps
from maldiscope.spectra.spectrum import Spectrum
from maldiscope.spectra.steps import (
    NO_SIGNAL,
    Densify,
    Given,
    Grid,
    IntegrateCells,
    NormaliseArea,
    ScaleToUnit,
    Smooth,
    SquareRoot,
    Step,
    SubtractMedian,
    SubtractSnip,
    SumBins,
    ZeroNoise,
)


def run_steps(spectrum: Spectrum, steps: tuple[Step, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The curve after `steps`, skipping those that the spectrum has had: nothing is processed twice."""
    done = len(spectrum.steps)
    if spectrum.steps != steps[:done]:
        raise RecipeError(f"is already processed ({describe(spectrum.steps)}), which this recipe cannot use.")
    mz, y = spectrum.mz, spectrum.intensity
    densify, _, smooth = _SMOOTHED
    if (
        not done
        and steps[: len(CLIPPED)] == CLIPPED
        and len(y) > len(smooth.weights)
        and not densify.applies_to(mz)
    ):
        whole = steps[: len(CORRECTED)] == CORRECTED
        done = len(CORRECTED if whole else CLIPPED)
        y = kernels.correct(mz, y, smooth.weights, _SNIP_WINDOWS[: 1 + whole], whole)
        if not len(y):
            raise RecipeError(NO_SIGNAL)
    else:
        y = y.astype(np.float32) if done else np.maximum(y, 0, dtype=np.float32)
    for step in steps[done:]:
        mz, y = step(mz, y)
    return mz, y


@dataclass(frozen=True)
class Recipe:
    """Steps that end on a common grid. A recipe has no state and sees one spectrum at a time."""

    name: str
    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", tuple(self.steps))
        if sum(isinstance(step, Grid | Given) for step in self.steps) != 1:
            raise RecipeError(f"The recipe '{self.name}' needs one SumBins or IntegrateCells step.")

    def __call__(self, spectrum: Spectrum) -> np.ndarray:
        """The spectrum's features, as float32."""
        return run_steps(spectrum, self.steps)[1]

    def accepts(self, steps: tuple[Step, ...]) -> bool:
        """Whether a spectrum that has had `steps` can give this recipe's features."""
        return steps == self.steps[: len(steps)] and (bool(steps) or self.grid is not None)

    @property
    def grid(self) -> Grid | None:
        """The cells of the features; None for a matrix that was made elsewhere."""
        return next((step for step in self.steps if isinstance(step, Grid)), None)

    @property
    def mz(self) -> np.ndarray:
        """The m/z of each feature."""
        return next(step for step in self.steps if isinstance(step, Grid | Given)).centres

    @cached_property
    def key(self) -> str:
        """Names this recipe's output exactly, for caches."""
        content = json.dumps([steps_to_json(self.steps), [step.version for step in self.steps]])
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def to_json(self) -> dict[str, Any]:
        """The recipe as a model's manifest holds it."""
        return {"name": self.name, "steps": steps_to_json(self.steps)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Recipe":
        """The inverse of `to_json`."""
        return cls(stored["name"], steps_from_json(stored["steps"]))


_SMOOTHED = (Densify(), SquareRoot(), Smooth(10, 3))
CLIPPED = (*_SMOOTHED, SubtractSnip(20))
CORRECTED = (*CLIPPED, SubtractSnip(100), NormaliseArea())
"""What DRIAMS's `preprocessed` files have had."""
_SNIP_WINDOWS = np.array([step.half_window for step in CORRECTED if isinstance(step, SubtractSnip)])

RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("area", (*CORRECTED, IntegrateCells())),
        Recipe("driams", (*CORRECTED, SumBins())),
        Recipe("generation", (*CLIPPED, ZeroNoise(1.0), SumBins(), ScaleToUnit())),
        Recipe("screening", (Densify(), SubtractMedian(100), IntegrateCells())),
    )
}


def get_recipe(recipe: str | Recipe) -> Recipe:
    """The recipe of that name, or the recipe itself."""
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in RECIPES:
        raise RecipeError(f"There is no recipe '{recipe}'. Choose from: {', '.join(RECIPES)}.")
    return RECIPES[recipe]


def recipe_for(steps: tuple[Step, ...]) -> Recipe:
    """The first recipe that a spectrum with this processing can give; for a given matrix, its own."""
    known = next((recipe for recipe in RECIPES.values() if recipe.accepts(steps)), None)
    return known or Recipe("given", steps)


def describe(steps: tuple[Step, ...]) -> str:
    """A spectrum's processing, in a few words."""
    if not steps:
        return "raw"
    if steps == CORRECTED:
        return "DRIAMS preprocessed"
    return f"{recipe_for(steps).name} features"


def steps_to_json(steps: Iterable[Step]) -> list[dict[str, Any]]:
    """Steps as JSON. Only the package's own steps can be stored, since no code is."""
    steps = list(steps)
    for step in steps:
        if type(step).__module__ != _steps.__name__:
            raise RecipeError(f"{type(step).__name__} is your own step, so it cannot be stored in a file.")
    return [{"step": type(step).__name__, **asdict(step)} for step in steps]


def steps_from_json(stored: Iterable[Mapping[str, Any]]) -> tuple[Step, ...]:
    """The inverse of `steps_to_json`."""
    steps = []
    for entry in stored:
        settings = {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
        kind = getattr(_steps, str(settings.pop("step")), None)
        if not (isinstance(kind, type) and issubclass(kind, Step)):
            raise RecipeError(f"The step '{entry['step']}' is unknown. Upgrade maldiscope to use this file.")
        steps.append(kind(**settings))
    return tuple(steps)
