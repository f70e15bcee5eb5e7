"""What a generator's network works on, and the way from there back to spectra."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from maldiscope.compute import Progress, ordered_map, single_threaded
from maldiscope.learning.training import History, as_tensor, seeded, threads
from maldiscope.spectra.steps import Grid
from maldiscope.synthesis.outline import Outline
from maldiscope.synthesis.population import Population
from maldiscope.synthesis.quantiles import Quantiles
from maldiscope.synthesis.texture import Texture

_FEWEST_DRAWS, _MOST_DRAWS = 256, 2_048
_ROWS_AT_ONCE = 4
_ENOUGH_PATIENTS = 100

Draw = Callable[[np.ndarray], np.ndarray]
"""A trained network: its labels in, a row for each out."""


@dataclass(frozen=True, eq=False)
class Labelled:
    """Spectra with the number of each one's class and patient."""

    X: np.ndarray
    labels: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class Bins:
    """The paper's space: the bins themselves, with the training spectra's range mapped onto [0, 1]."""

    width: int
    labels: int
    low: float
    high: float

    def encode(self, spectra: Labelled) -> tuple[np.ndarray, np.ndarray]:
        """The network's rows and labels."""
        unit = spectra.X - np.float32(self.low)
        unit /= self.high - self.low
        return unit.clip(0, 1, out=unit), spectra.labels

    def generate(
        self, draw: Draw, label: int, count: int, rng: np.random.Generator, jobs: int | None
    ) -> Iterator[np.ndarray]:
        """Blocks of new spectra of one class, in the recipe's units."""
        for start in range(0, count, 16):
            yield self.low + draw(np.full(min(16, count - start), label)) * np.float32(self.high - self.low)

    def arrays(self) -> dict[str, Any]:
        """Nothing: the generator's manifest holds the range."""
        return {}


@dataclass(frozen=True, eq=False)
class _Class:
    outline: Outline
    population: Population
    quantiles: Quantiles


@dataclass(frozen=True, eq=False)
class Codes:
    """The fast networks' space: a spectrum's mass error, peak heights and roughness.

    The network's labels are the modes of all classes. A new spectrum is the outline of a drawn code with
    a drawn texture. Intensities are compressed by `scale`, and none lies under `floor`.
    """

    classes: list[_Class]
    texture: Texture
    scale: float
    floor: float

    @classmethod
    def fit(
        cls,
        spectra: Labelled,
        grid: Grid | None,
        seed: int,
        train: Callable[..., History],
        progress: Progress,
    ) -> "Codes":
        """Learn each class's outline and population, and with `train` the texture that they share."""
        some = np.abs(spectra.X[:: len(spectra.X) // 200 + 1])
        scale, floor = float(np.median(some[some > 0])), 0.0 if spectra.X.min() >= 0 else -np.inf
        classes, fitted, count = [], [], int(spectra.labels.max()) + 1
        for label in range(count):
            X, groups = spectra.X[spectra.labels == label], spectra.groups[spectra.labels == label]
            Y = _compress(X, scale)
            outline, codes = Outline.fit(X, Y, grid, len(np.unique(groups)), seed)
            quantiles = Quantiles.fit(Y, groups, floor).widened(Y.mean(axis=0), _newcomer(X, groups))
            classes.append(_Class(outline, Population.fit(codes, groups, seed), quantiles))
            fitted.append((outline, Y, codes))
            progress("Fitting outlines", label + 1, count)
        with seeded(seed):
            texture = Texture()
        objectives, examples, schedule = texture.lesson(fitted, floor, np.random.default_rng(seed))
        train(texture, objectives, examples, schedule=schedule, task="Learning the texture")
        return cls(classes, texture.cpu(), scale, floor)

    @property
    def width(self) -> int:
        """The length of the longest code."""
        return max(len(known.population.scale) for known in self.classes)

    @property
    def labels(self) -> int:
        """How many modes there are in all."""
        return self._first_mode(len(self.classes))

    def _first_mode(self, label: int) -> int:
        return sum(len(known.population.shares) for known in self.classes[:label])

    def encode(self, spectra: Labelled) -> tuple[np.ndarray, np.ndarray]:
        """The network's rows and labels. A shorter code is filled up with noise, which any network can draw."""
        rows = np.random.default_rng(0).standard_normal((len(spectra.X), self.width), np.float32)
        modes = np.empty_like(spectra.labels)
        for label in np.unique(spectra.labels):
            known, own = self.classes[label], spectra.labels == label
            codes = known.outline.encode(spectra.X[own], _compress(spectra.X[own], self.scale))
            rows[own, : codes.shape[1]], nearest = known.population.whiten(codes)
            modes[own] = self._first_mode(label) + nearest
        return rows, modes

    def generate(
        self, draw: Draw, label: int, count: int, rng: np.random.Generator, jobs: int | None
    ) -> Iterator[np.ndarray]:
        """Blocks of new spectra of one class, in the recipe's units.

        Each block is matched to the real quantiles as a whole, so a small one is cut from a larger.
        """
        known = self.classes[label]
        for block in np.array_split(np.arange(count), -(-count // _MOST_DRAWS)):
            modes = known.population.draw_modes(max(len(block), _FEWEST_DRAWS), rng)
            draws = draw(self._first_mode(label) + modes)[:, : len(known.population.scale)]
            with threads(1), single_threaded():
                Y = self._paint(known.outline, known.population.colour(draws, modes), rng, jobs)
            Y = known.quantiles.match(Y, self.floor)[: len(block)]
            yield _expand(np.maximum(Y, self.floor, order="C"), self.scale)

    def _paint(
        self, outline: Outline, codes: np.ndarray, rng: np.random.Generator, jobs: int | None
    ) -> np.ndarray:
        parts = np.array_split(codes, len(codes) // _ROWS_AT_ONCE)
        work = zip(parts, rng.spawn(len(parts)), strict=True)
        painted = ordered_map(
            lambda part: self.texture.draw(outline, part[0], self.floor, part[1]), work, jobs
        )
        return np.concatenate(list(painted))

    def arrays(self) -> dict[str, Any]:
        """Everything that `from_arrays` needs."""
        arrays: dict[str, Any] = {"scale": self.scale, "floor": self.floor}
        arrays |= {f"texture.{name}": value.numpy() for name, value in self.texture.state_dict().items()}
        for label, known in enumerate(self.classes):
            for part in fields(known):
                stored = vars(getattr(known, part.name)).items()
                arrays |= {f"{label}.{part.name}.{name}": value for name, value in stored if name != "grid"}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], count: int, grid: Grid | None) -> "Codes":
        """The inverse of `arrays`, for `count` classes."""

        def under(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}

        with seeded(0):
            texture = Texture()
        texture.load_state_dict({name: as_tensor(array) for name, array in under("texture.").items()})
        classes = [
            _Class(
                Outline(grid, **under(f"{label}.outline.")),
                Population(**under(f"{label}.population.")),
                Quantiles(**under(f"{label}.quantiles.")),
            )
            for label in range(count)
        ]
        return cls(classes, texture, float(arrays["scale"]), float(arrays["floor"]))


def _newcomer(X: np.ndarray, groups: np.ndarray) -> float:
    """How much further from the mean of a few patients a new one lies than they do themselves."""
    patients = np.unique(groups)
    means = np.stack([X[groups == patient].mean(axis=0) for patient in patients[:_ENOUGH_PATIENTS]])
    between = min(float(means.var(axis=0).sum()) / max(float(X.var(axis=0).sum()), 1e-30), 1)
    return (1 + 2 * between / max(len(patients) - 1, 1)) ** 0.5


def _compress(X: np.ndarray, scale: float) -> np.ndarray:
    """Linear in the noise and a square root above it, so that small peaks count beside tall ones."""
    return np.copysign(np.sqrt(1 + np.abs(X) / np.float32(scale)) - 1, X)


def _expand(Y: np.ndarray, scale: float) -> np.ndarray:
    return np.float32(scale) * Y * (np.abs(Y) + 2)
