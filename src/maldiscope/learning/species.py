"""Whether a spectrum resembles a species' training spectra, and which of a lab's species it is."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from maldiscope.cohort import Cohort
from maldiscope.errors import NotEnoughDataError
from maldiscope.files import Archive, PathLike, pack_arrays, unpack_arrays
from maldiscope.learning.alignment import log_cells, resample
from maldiscope.learning.fingerprints import Fingerprinter, smooth_cells
from maldiscope.spectra import Recipe

UNKNOWN = "unknown"
MIN_SPECTRA = 5
MIN_PROBABILITY = 0.9
_STRAY = 0.7  # a training spectrum under this share of the median correlation may itself be another species
_COARSE_PPM = 1_500.0


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows centred and scaled so that their dot product is their correlation."""
    centred = rows - rows.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), np.float32(1e-30))


def row_products(rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """`rows @ vectors.T`, summed the same way for a row whatever its batch. BLAS does not promise that."""
    return np.einsum("ij,...j->i...", rows, vectors)


@dataclass(frozen=True, eq=False)
class Likeness:
    """The mean fingerprint of one species, and the least correlation with it that counts as alike.

    The limit lies four robust standard deviations under the training median, and at least 0.1 under it,
    which leaves room for a new clone or another instrument. It also lies under the rarer lineages of the
    training set. It never falls below 0.45 of the median.
    """

    fingerprinter: Fingerprinter
    centre: np.ndarray
    limit: float

    @classmethod
    def fit(cls, X: np.ndarray, recipe: Recipe) -> "Likeness":
        """Learn from the features of one species."""
        X = X[:: len(X) // 1_000 + 1]
        fingerprinter = Fingerprinter.fit(X, recipe.grid)
        rows = unit_rows(fingerprinter.transform(X))
        others = unit_rows(rows.sum(axis=0) - rows)  # so that no spectrum is compared with itself
        own = (rows * others).sum(axis=1)
        median = float(np.median(own))
        spread = 1.4826 * float(np.median(np.abs(own - median)))
        kindred = own[own > _STRAY * median]
        limit = min(
            median - max(4 * spread, 0.1), float(np.quantile(kindred, 0.005)) - 0.02 if len(kindred) else 1
        )
        return cls(
            fingerprinter, unit_rows(rows.mean(axis=0)), max(limit, 0.45 * median) if recipe.grid else limit
        )

    def correlation(self, X: np.ndarray) -> np.ndarray:
        """Each row's correlation with the centre, after alignment."""
        return row_products(unit_rows(self.fingerprinter.transform(X)), self.centre)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What a model's file must hold."""
        return {"centre": self.centre, "limit": np.array(self.limit), **self.fingerprinter.to_arrays()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], recipe: Recipe) -> "Likeness":
        """The inverse of `to_arrays`."""
        return cls(Fingerprinter.from_arrays(arrays, recipe.grid), arrays["centre"], float(arrays["limit"]))


@dataclass(frozen=True, eq=False)
class SpeciesClassifier:
    """Names a spectrum's species from a lab's own spectra, or says `unknown`.

    A blurred spectrum finds the nearest species. Aligned to that one, it goes to a logistic regression,
    which tells look-alikes apart. The answer stands if it is near certain and the spectrum is alike.
    """

    recipe: Recipe
    names: tuple[str, ...]
    likenesses: tuple[Likeness, ...]
    blurred: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, cohort: Cohort) -> "SpeciesClassifier":
        """Learn each species that has five spectra or more."""
        from sklearn.linear_model import LogisticRegression

        counts, recipe = cohort.facts["species"].value_counts(), cohort.recipe
        names = tuple(sorted(counts.index[counts >= MIN_SPECTRA]))
        if not names:
            raise NotEnoughDataError(f"No species has {MIN_SPECTRA} spectra to learn from.")
        parts = [cohort.X[(cohort.facts["species"] == name).to_numpy()] for name in names]
        likenesses = tuple(Likeness.fit(X, recipe) for X in parts)
        blurred = unit_rows(np.stack([_blur(X, recipe).mean(axis=0) for X in parts]))
        first = cls(recipe, names, likenesses, blurred, np.zeros_like(blurred), np.zeros(len(names)))
        if len(names) == 1:
            return first
        rows, y = (
            first._aligned(np.concatenate(parts)),
            np.repeat(np.arange(len(names)), list(map(len, parts))),
        )
        # Scaled by the spread within species, a small peak that tells two of them apart weighs as much as a tall one.
        means = np.stack([rows[y == k].mean(axis=0) for k in range(len(names))])
        spread = (rows - means[y]).std(axis=0)
        scale, middle = 1 / (spread + np.median(spread) + 1e-9), rows.mean(axis=0)
        fitted = LogisticRegression(C=0.3, class_weight="balanced", max_iter=300).fit(
            (rows - middle) * scale, y
        )
        coefficients, intercepts = (fitted.coef_ * scale).astype(np.float32), fitted.intercept_
        if len(names) == 2:
            coefficients, intercepts = (
                np.concatenate([0 * coefficients, coefficients]),
                np.append(0, intercepts),
            )
        return cls(recipe, names, likenesses, blurred, coefficients, intercepts - coefficients @ middle)

    def predict(self, X: np.ndarray) -> list[str]:
        """The species of each row."""
        rows = self._aligned(X)
        logits = row_products(rows, self.coefficients) + self.intercepts
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [
            self.names[k]
            if 1 / total >= MIN_PROBABILITY and row @ self.likenesses[k].centre >= self.likenesses[k].limit
            else UNKNOWN
            for row, k, total in zip(rows, logits.argmax(axis=1), odds.sum(axis=1), strict=True)
        ]

    def _aligned(self, X: np.ndarray) -> np.ndarray:
        nearest = row_products(_blur(X, self.recipe), self.blurred).argmax(axis=1)
        rows = np.empty((len(X), self.blurred.shape[1]), np.float32)
        for k in np.unique(nearest):
            rows[nearest == k] = unit_rows(self.likenesses[k].fingerprinter.transform(X[nearest == k]))
        return rows

    def save(self, path: PathLike) -> None:
        """Write the classifier as one file, without pickle."""
        payloads = {
            f"species{k}.npz": pack_arrays(each.to_arrays()) for k, each in enumerate(self.likenesses)
        }
        arrays = {name: getattr(self, name) for name in ("blurred", "coefficients", "intercepts")}
        manifest = {"recipe": self.recipe.to_json(), "species": self.names}
        Archive("species", manifest, {"classifier.npz": pack_arrays(arrays), **payloads}).write(path)

    @classmethod
    def load(cls, path: PathLike) -> "SpeciesClassifier":
        """Read a file that `save` wrote."""
        archive = Archive.read(path, "species")
        recipe, names = Recipe.from_json(archive.manifest["recipe"]), tuple(archive.manifest["species"])
        arrays = {name: unpack_arrays(payload) for name, payload in archive.payloads.items()}
        likenesses = tuple(Likeness.from_arrays(arrays[f"species{k}.npz"], recipe) for k in range(len(names)))
        return cls(recipe, names, likenesses, **arrays["classifier.npz"])


def _blur(X: np.ndarray, recipe: Recipe) -> np.ndarray:
    if not recipe.grid:
        return unit_rows(X)
    cells = log_cells(recipe.grid)
    rows = np.ascontiguousarray(X, np.float32) if cells == recipe.grid else resample(X, recipe.grid, cells)
    return unit_rows(smooth_cells(rows, recipe.grid, _COARSE_PPM))
