"""What a learner leaves behind: arrays that score spectra. Higher scores mean resistance."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from maldiscope.errors import InputError
from maldiscope.files import pack_arrays, unpack_arrays
from maldiscope.learning.fingerprints import Fingerprinter
from maldiscope.resistance.trees import Trees
from maldiscope.spectra.steps import Grid


@dataclass(frozen=True, eq=False)
class Linear:
    """A weighted sum of the features' distances from their training means."""

    coefficients: np.ndarray
    mean: np.ndarray
    intercept: np.ndarray

    def score(self, X: np.ndarray) -> np.ndarray:
        """The score of each row."""
        return self.contributions(X).sum(axis=1) + self.intercept

    def contributions(self, X: np.ndarray) -> np.ndarray:
        """Each feature's exact share of the score's distance from its mean."""
        return (X - self.mean.astype(np.float64)) * self.coefficients


@dataclass(frozen=True, eq=False)
class RadialKernel:
    """A support vector machine. `support` holds training spectra, times `scale`, which includes gamma."""

    scale: np.ndarray
    support: np.ndarray
    coefficients: np.ndarray
    intercept: np.ndarray

    def score(self, X: np.ndarray) -> np.ndarray:
        """The score of each row."""
        rows, support = X * self.scale.astype(np.float64), self.support.astype(np.float64)
        squared = (rows**2).sum(axis=1)[:, None] + (support**2).sum(axis=1) - 2 * rows @ support.T
        return np.exp(-squared) @ self.coefficients + self.intercept


@dataclass(frozen=True, eq=False)
class Network:
    """Dense layers with ReLU between them. `parameters` holds each layer's matrix and then its biases."""

    sizes: np.ndarray
    parameters: np.ndarray

    def score(self, X: np.ndarray) -> np.ndarray:
        """The logit of each row."""
        start, values = 0, X.astype(np.float64)
        for before, after in zip(self.sizes, self.sizes[1:], strict=False):
            layer = self.parameters[start : start + (before + 1) * after].reshape(before + 1, after)
            values = (np.maximum(values, 0) if start else values) @ layer[:-1] + layer[-1]
            start += layer.size
        return values[:, 0]


Part = Linear | Trees | RadialKernel | Network
_PARTS = {"linear": Linear, "trees": Trees, "kernel": RadialKernel, "network": Network}


@dataclass(frozen=True, eq=False)
class Scorer:
    """The sum of at most one part of each kind, over fingerprints or over the features as they are."""

    parts: tuple[Part, ...]
    fingerprinter: Fingerprinter = field(default_factory=Fingerprinter)

    def score(self, X: np.ndarray) -> np.ndarray:
        """The score of each row."""
        features = self.fingerprinter.transform(X)
        return np.sum([part.score(features) for part in self.parts], axis=0)

    def contributions(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features that the parts see, and each one's share of each row's score."""
        features, total = self.fingerprinter.transform(X), 0.0
        for part in self.parts:
            if not isinstance(part, Linear | Trees):
                raise InputError(
                    "Exact contributions exist for trees and linear models, and this model is a network or has "
                    "a radial kernel. Train with --learner default, lr, rf, lgbm or xgb."
                )
            total = total + part.contributions(features)
        return features, np.asarray(total)

    def to_payloads(self) -> dict[str, bytes]:
        """The arrays, as a model's file holds them."""
        names = {kind: name for name, kind in _PARTS.items()}
        payloads = {f"{names[type(part)]}.npz": pack_arrays(vars(part)) for part in self.parts}
        return payloads | {"alignment.npz": pack_arrays(self.fingerprinter.to_arrays())}

    @classmethod
    def from_payloads(cls, payloads: Mapping[str, bytes], grid: Grid | None) -> "Scorer":
        """The inverse of `to_payloads`."""
        parts = [
            kind(**unpack_arrays(payloads[f"{name}.npz"]))
            for name, kind in _PARTS.items()
            if f"{name}.npz" in payloads
        ]
        return cls(tuple(parts), Fingerprinter.from_arrays(unpack_arrays(payloads["alignment.npz"]), grid))
