"""Support vector machines. One matrix of dot products serves every kernel, gamma and C."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from maldiscope.resistance.learners.base import DECADES, Cell, Examples, Learner, grid_of, varying
from maldiscope.resistance.scorers import Linear, RadialKernel, Scorer

MAX_ITERATIONS = 1_000_000


class SupportVectors(Learner):
    """Linear and radial kernels. A linear kernel has no gamma, so its cells are not repeated for each."""

    name = "svm"
    grids = {
        "quick": grid_of(scaled=[True], kernel=["linear"], C=[1e-5, 1e-4, 1e-3])
        + grid_of(scaled=[True, False], kernel=["rbf"], gamma=["scale"], C=[1.0, 10.0]),
        "paper": grid_of(scaled=[True, False], kernel=["linear"], C=DECADES)
        + grid_of(scaled=[True, False], kernel=["rbf"], gamma=["scale", "auto"], C=DECADES),
    }
    probe = ({"scaled": True, "kernel": "linear", "C": 1.0}, 9.0)
    threads = False  # silencing scikit-learn's warnings is not safe on threads

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Scorer:
        mean, scale = examples.standardiser(cell["scaled"])
        Z = (examples.X - mean) * scale
        gamma, squares = _gamma(cell, examples, Z), (Z**2).sum(axis=1)
        machine = _solve(_kernel(Z @ Z.T, squares, squares, gamma), examples, cell["C"])
        dual, rows, bias = machine.dual_coef_[0], machine.support_, np.array(machine.intercept_[0])
        if gamma is None:
            return Scorer((Linear(dual @ Z[rows] * scale, mean, bias),))
        scale = scale * np.sqrt(gamma)
        return Scorer((RadialKernel(scale, (examples.X[rows] * scale).astype(np.float32), dual, bias),))

    def sweep(
        self, examples: Examples, X: np.ndarray, cells: Sequence[Cell], seed: int
    ) -> Iterator[tuple[Cell, np.ndarray]]:
        count = len(examples.y)
        for scaling, alike in varying(cells, "kernel", "gamma", "C"):
            mean, scale = examples.standardiser(scaling["scaled"])
            Z = (np.concatenate([examples.X, X]) - mean) * scale
            products, squares = Z @ Z[:count].T, (Z**2).sum(axis=1)
            for shared, members in varying(alike, "C"):
                kernel = _kernel(products, squares, squares[:count], _gamma(shared, examples, Z[:count]))
                for cell in members:
                    yield cell, _solve(kernel[:count], examples, cell["C"]).decision_function(kernel[count:])


def _gamma(cell: Cell, examples: Examples, Z: np.ndarray) -> float | None:
    """scikit-learn's two rules; None for the linear kernel."""
    if cell["kernel"] == "linear":
        return None
    variance = (
        float((Z if cell["scaled"] else examples.X).var(dtype=np.float64))
        if cell["gamma"] == "scale"
        else 1.0
    )
    return 1 / (Z.shape[1] * (variance or 1.0))


def _kernel(
    products: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray, gamma: float | None
) -> np.ndarray:
    return (
        products if gamma is None else np.exp(-gamma * (row_squares[:, None] + column_squares - 2 * products))
    )


def _solve(kernel: np.ndarray, examples: Examples, C: float) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import SVC

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return SVC(C=C, kernel="precomputed", max_iter=MAX_ITERATIONS, random_state=0).fit(
            kernel, examples.y, examples.balanced()
        )
