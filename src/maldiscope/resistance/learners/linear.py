"""Logistic regression, with liblinear's objective, on problems cut down without changing their solution."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from maldiscope.resistance.learners.base import DECADES, Cell, Examples, Learner, grid_of, varying
from maldiscope.resistance.scorers import Linear, Scorer

_BATCH = 100  # features that join the working set at a time
_SLACK = 1.02  # how far past its bound a feature's gradient must be to join


class LogisticRegression(Learner):
    """An L2 path runs in the span of the rows. An L1 path runs on a working set that each C hands to the next."""

    name = "lr"
    grids = {
        "quick": grid_of(scaled=[True], penalty=["l2"], C=[1e-4, 1e-2])
        + grid_of(scaled=[True], penalty=["l1"], C=[0.01, 0.03, 0.1]),
        "paper": grid_of(scaled=[True, False], penalty=["l1", "l2"], C=DECADES),
    }
    probe = ({"scaled": True, "penalty": "l2", "C": 1.0}, 25.0)
    threads = False  # liblinear has one random generator for the whole process

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Scorer:
        return next(self._path(examples, [cell], seed))[1]

    def sweep(
        self, examples: Examples, X: np.ndarray, cells: Sequence[Cell], seed: int
    ) -> Iterator[tuple[Cell, np.ndarray]]:
        return ((cell, scorer.score(X)) for cell, scorer in self._path(examples, cells, seed))

    def _path(self, examples: Examples, cells: Sequence[Cell], seed: int) -> Iterator[tuple[Cell, Scorer]]:
        for shared, members in varying(cells, "C"):
            mean, scale = examples.standardiser(shared["scaled"])
            origin = mean if shared["scaled"] else np.zeros_like(mean)
            members = sorted(members, key=lambda cell: cell["C"])
            path = _l1_path if shared["penalty"] == "l1" else _l2_path
            solutions = path((examples.X - origin) * scale, examples, [cell["C"] for cell in members], seed)
            for cell, (weights, bias) in zip(members, solutions, strict=True):
                coefficients = weights * scale
                yield (
                    cell,
                    Scorer((Linear(coefficients, mean, np.array(bias + coefficients @ (mean - origin))),)),
                )


def _solve(Z: np.ndarray, examples: Examples, C: float, l1_ratio: int, seed: int) -> tuple[np.ndarray, float]:
    from sklearn import linear_model
    from sklearn.exceptions import ConvergenceWarning

    model = linear_model.LogisticRegression(C=C, l1_ratio=l1_ratio, solver="liblinear", random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(Z, examples.y, sample_weight=examples.balanced())
    return model.coef_[0], float(model.intercept_[0])


def _l2_path(
    Z: np.ndarray, examples: Examples, Cs: list[float], seed: int
) -> Iterator[tuple[np.ndarray, float]]:
    if 2 * len(Z) > Z.shape[1]:
        yield from (_solve(Z, examples, C, 0, seed) for C in Cs)
        return
    values, vectors = np.linalg.eigh(Z @ Z.T)
    kept = values > 1e-12 * max(values[-1], 1e-300)
    kept[-1] = True
    roots, vectors = np.sqrt(np.maximum(values[kept], 1e-300)), vectors[:, kept]
    for C in Cs:
        weights, bias = _solve(vectors * roots, examples, C, 0, seed)
        yield Z.T @ (vectors @ (weights / roots)), bias


def _l1_path(
    Z: np.ndarray, examples: Examples, Cs: list[float], seed: int
) -> Iterator[tuple[np.ndarray, float]]:
    """A feature left out has the weight 0 at the optimum if C times its gradient is at most 1."""
    from scipy.special import expit

    weights, bias, balanced = np.zeros(Z.shape[1]), 0.0, examples.balanced()
    for C in Cs:
        working, solved = weights != 0, False
        while True:
            pull = np.where(
                working, 0, C * np.abs(Z.T @ (balanced * (expit(Z @ weights + bias) - examples.y)))
            )
            if solved and pull.max() <= _SLACK:
                break
            working[np.argsort(-pull)[: max(_BATCH, int(working.sum()) // 2)]] = True
            weights[working], bias = _solve(Z[:, working], examples, C, 1, seed)
            solved = True
        yield weights.copy(), bias
