"""The outline of a spectrum: what a few dozen numbers say about it, before any fine detail."""

from dataclasses import dataclass, replace

import numpy as np

from maldiscope.learning.alignment import Aligner, resample
from maldiscope.spectra.steps import Grid

MASS_ERROR = 2
"""A code is the shift and the slope in ppm, a score for each pattern, and last the roughness."""

_MOST_PATTERNS, _PATIENTS_A_PATTERN = 96, 6
_BLEND_PRIOR_ROWS = 5
_TURNS = 30
_LEAST_SPREAD = 0.05  # of the typical one


@dataclass(frozen=True, eq=False)
class Outline:
    """A linear model of one class's spectra, on a compressed intensity scale. Fields are means over rows.

    Attributes:
        reference: what mass errors are measured against. Without a grid, columns are not masses.
        aligned_mean, patterns: the mean and the directions of variation once mass errors are taken out.
        mean, blend: each bin's own mean, and its weights on the shifted outline at that bin and the two
            beside it. They restore what shifting smears: sharp tops, and the comb of summed bins.
        spread: each bin's SD about the outline.
        moments: that SD and the root of the third moment once aligned, which say where rare peaks lie.
    """

    grid: Grid | None
    reference: np.ndarray
    aligned_mean: np.ndarray
    patterns: np.ndarray
    mean: np.ndarray
    blend: np.ndarray
    spread: np.ndarray
    moments: np.ndarray

    @classmethod
    def fit(
        cls, X: np.ndarray, Y: np.ndarray, grid: Grid | None, patients: int, seed: int
    ) -> tuple["Outline", np.ndarray]:
        """The outline of spectra `X`, which are `Y` when compressed, and the code of each.

        There are far fewer patterns than patients, so that no pattern can stand for one of them.
        """
        unset = np.empty(0)
        reference = unset if grid is None else Aligner.fit(X, grid).reference
        errors_ppm = _mass_errors(X, grid, reference)
        aligned = _move(Y, grid, errors_ppm)
        aligned_mean = aligned.mean(axis=0)
        rank = min(_MOST_PATTERNS, patients // _PATIENTS_A_PATTERN, Y.shape[1] // 2)
        patterns = _patterns(aligned, aligned_mean, rank, seed)
        outline = cls(grid, reference, aligned_mean, patterns, unset, unset, unset, unset)
        codes = outline._smooth_codes(aligned, errors_ppm)
        mean, blend = _regress(Y, outline._shifted(codes))
        outline = replace(outline, mean=mean, blend=blend)

        residual = Y - outline.centre(codes)
        variance = _mean_product(residual, residual)
        spread = np.sqrt(variance + _LEAST_SPREAD**2 * variance.mean() + np.float32(1e-8))
        codes[:, -1] = _roughness(residual / spread)
        residual = _move(residual, grid, errors_ppm)
        squares = residual * residual
        moments = np.stack([np.sqrt(squares.mean(axis=0)), np.cbrt(_mean_product(squares, residual))])
        return replace(outline, spread=spread, moments=moments), codes

    def encode(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The code of each spectrum."""
        errors_ppm = _mass_errors(X, self.grid, self.reference)
        codes = self._smooth_codes(_move(Y, self.grid, errors_ppm), errors_ppm)
        codes[:, -1] = _roughness((Y - self.centre(codes)) / self.spread)
        return codes

    def _smooth_codes(self, aligned: np.ndarray, errors_ppm: np.ndarray) -> np.ndarray:
        scores = aligned @ self.patterns.T - self.patterns @ self.aligned_mean
        return np.column_stack([errors_ppm, scores, np.zeros(len(scores))]).astype(np.float32)

    def centre(self, codes: np.ndarray) -> np.ndarray:
        """The expected spectrum of each code."""
        return self.mean + sum(map(np.multiply, self.blend, _neighbours(self._shifted(codes))))

    def shifted_moments(self, codes: np.ndarray) -> list[np.ndarray]:
        """Each of `moments` under each code's mass error."""
        shape = (len(codes), len(self.mean))
        return [_move(np.broadcast_to(row, shape), self.grid, -codes[:, :MASS_ERROR]) for row in self.moments]

    def _shifted(self, codes: np.ndarray) -> np.ndarray:
        aligned = self.aligned_mean + codes[:, MASS_ERROR:-1] @ self.patterns
        return _move(aligned, self.grid, -codes[:, :MASS_ERROR])


def _mass_errors(X: np.ndarray, grid: Grid | None, reference: np.ndarray) -> np.ndarray:
    return np.zeros((len(X), MASS_ERROR)) if grid is None else Aligner(grid, reference).errors(X)


def _roughness(distance: np.ndarray) -> np.ndarray:
    """About 0 for a row whose distances from the outline are those of a standard normal."""
    return np.log(np.abs(distance).mean(axis=1) + 0.2)


def _move(Y: np.ndarray, grid: Grid | None, errors_ppm: np.ndarray) -> np.ndarray:
    return Y if grid is None else resample(np.require(Y, np.float32, ["C", "W"]), grid, grid, errors_ppm)


def _mean_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b) / len(a)


def _neighbours(Y: np.ndarray) -> list[np.ndarray]:
    padded = np.pad(Y, ((0, 0), (1, 1)))
    return [padded[:, :-2], Y, padded[:, 2:]]


def _patterns(aligned: np.ndarray, mean: np.ndarray, rank: int, seed: int) -> np.ndarray:
    """The overall height, which needs no learning, and `rank` principal components.

    They are turned (by quartimax) until each is close to one peak, which so gets a score of its own.
    """
    from sklearn.utils.extmath import randomized_svd

    learnt = randomized_svd(aligned - mean, rank, n_iter=2, random_state=seed)[2] if rank else aligned[:0]
    components = patterns = np.linalg.qr(np.vstack([learnt, mean]).T)[0].T
    for _ in range(_TURNS):
        left, _, right = np.linalg.svd((patterns * patterns * patterns) @ components.T)
        patterns = left @ right @ components
    return patterns


def _regress(Y: np.ndarray, shifted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each bin, a ridge regression on three bins of the outline, drawn towards the middle one alone."""
    inputs = _neighbours(shifted - shifted.mean(axis=0))
    gram = np.array([[_mean_product(a, b) for a in inputs] for b in inputs], float).T
    unexplained = Y - shifted
    products = np.array([_mean_product(a, unexplained) for a in inputs], float).T
    ridge = _BLEND_PRIOR_ROWS / len(Y) * np.trace(gram, axis1=1, axis2=2) / 3 + 1e-6
    blend = np.linalg.solve(gram + ridge[:, None, None] * np.eye(3), products[..., None])[..., 0].T
    blend[1] += 1
    offset = sum(map(np.multiply, blend, _neighbours(shifted.mean(axis=0, keepdims=True))))
    return (Y.mean(axis=0) - offset).ravel().astype(np.float32), blend.astype(np.float32)
