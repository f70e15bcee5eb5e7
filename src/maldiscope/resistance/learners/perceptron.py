"""The multilayer perceptron."""

import warnings

import numpy as np

from maldiscope.resistance.learners.base import Cell, Examples, Learner, grid_of
from maldiscope.resistance.scorers import Network, Scorer


class Perceptron(Learner):
    """scikit-learn's network on standardised features. The scaling is folded into its first layer."""

    name = "mlp"
    grids = {
        "quick": grid_of(hidden_layer_sizes=[(256, 64)], alpha=[1.0], max_iter=[30]),
        "paper": grid_of(hidden_layer_sizes=[(512, 256, 128), (512, 128, 64), (256, 64), (256, 128)]),
    }
    probe = ({"hidden_layer_sizes": (256, 64), "max_iter": 3}, 40.0)
    threads = False  # silencing scikit-learn's warnings is not safe on threads

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Scorer:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        mean, scale = examples.standardiser()
        Z = ((examples.X - mean) * scale).astype(np.float32)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = MLPClassifier(**cell, random_state=seed).fit(Z, examples.y, examples.balanced())
        first = fitted.coefs_[0] * scale[:, None]
        layers = zip(
            [first, *fitted.coefs_[1:]],
            [fitted.intercepts_[0] - mean @ first, *fitted.intercepts_[1:]],
            strict=True,
        )
        parameters = np.concatenate([np.vstack(layer).ravel() for layer in layers], dtype=np.float32)
        return Scorer((Network(np.array([Z.shape[1], *cell["hidden_layer_sizes"], 1]), parameters),))
