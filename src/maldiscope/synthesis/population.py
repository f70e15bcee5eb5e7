"""How one class's codes are distributed: in lineages, with correlations, and in each column's own shape."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from maldiscope.synthesis.outline import MASS_ERROR
from maldiscope.synthesis.quantiles import Quantiles

_MOST_MODES, _PATIENTS_A_MODE, _FEWEST_PATIENTS = 24, 30, 5


@dataclass(frozen=True, eq=False)
class Population:
    """Turns codes into whitened distances from the nearest mode, which a network learns, and back.

    A mode is a cluster of like spectra, such as a lineage. It is the mean of five patients or more.

    Attributes:
        scale, centres, shares: each column's SD, and in those units the modes, with how common each is.
        within: the symmetric root of the covariance within modes.
        correlation: the same root for the normal scores of all codes.
        levels, values: the quantiles of each column.
    """

    scale: np.ndarray
    centres: np.ndarray
    shares: np.ndarray
    within: np.ndarray
    correlation: np.ndarray
    levels: np.ndarray
    values: np.ndarray

    @classmethod
    def fit(cls, codes: np.ndarray, groups: np.ndarray, seed: int) -> "Population":
        """Learn from the codes of one class, and the patient of each."""
        scale = codes.std(axis=0) + 1e-6
        centres = _modes(codes, groups, seed) / scale
        modes = _nearest(codes, centres * scale)
        shares = np.bincount(modes, minlength=len(centres)) / len(codes)
        roots = _root(codes / scale - centres[modes]), _root(_normal_scores(codes))
        quantiles = Quantiles.fit(codes, groups)
        return cls(scale, centres, shares, *roots, quantiles.levels, quantiles.values)

    def whiten(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each code's distance from its mode, with unit covariance, and the number of that mode."""
        modes = _nearest(codes, self.centres * self.scale)
        return (codes / self.scale - self.centres[modes]) @ np.linalg.inv(self.within), modes

    def draw_modes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Modes in their real shares, in random order."""
        places = (rng.permutation(count) + rng.random()) / count
        return self.shares.cumsum()[:-1].searchsorted(places)

    def colour(self, draws: np.ndarray, modes: np.ndarray) -> np.ndarray:
        """The inverse of `whiten`, and then a correction to the real correlations and quantiles."""
        scores = _normal_scores(self.centres[modes] + draws @ self.within)
        scores = scores @ np.linalg.solve(_root(scores), self.correlation)
        slope = np.ptp(self.values, axis=1) / np.ptp(ndtri(self.levels))  # carries on into the tails
        return np.ascontiguousarray(Quantiles(self.levels, self.values).match(scores * slope))


def _modes(codes: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    from scipy.cluster.vq import kmeans

    count = min(len(np.unique(groups)) // _PATIENTS_A_MODE, _MOST_MODES)
    if count < 2:
        return codes.mean(axis=0, keepdims=True)
    centres = np.pad(kmeans(codes[:, MASS_ERROR:-1], count, iter=3, seed=seed)[0], ((0, 0), (MASS_ERROR, 1)))
    nearest = _nearest(codes, centres)
    members = [nearest == mode for mode in range(len(centres))]
    shared = [
        codes[rows].mean(axis=0) for rows in members if len(np.unique(groups[rows])) >= _FEWEST_PATIENTS
    ]
    return np.array(shared or [codes.mean(axis=0)])


def _nearest(codes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """By peaks alone: a mass error is no trait of a strain."""
    peaks, means = codes[:, MASS_ERROR:-1], centres[:, MASS_ERROR:-1]
    return np.argmin((means**2).sum(axis=1) - 2 * peaks @ means.T, axis=1)


def _normal_scores(X: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata

    return ndtri((rankdata(X, axis=0) - 0.5) / len(X))


def _root(centred: np.ndarray) -> np.ndarray:
    sizes, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return axes * np.sqrt(sizes.clip(1e-3)) @ axes.T
