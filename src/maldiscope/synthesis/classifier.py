"""The generation paper's species classifier: a perceptron with hidden layers of 256 and 32 units."""

from collections.abc import Callable
from typing import Any

import numpy as np

from maldiscope.learning.training import Objective, Rows, Schedule, as_tensor, seeded, threads, torch, train
from maldiscope.synthesis.networks.base import dense

Examples = tuple[np.ndarray, np.ndarray]
"""Spectra, and the number of each one's class."""

_SCHEDULE = Schedule(
    epochs=100, batch_size=128, patience=10, good_enough=1e-3
)  # on easy species the loss falls for ever


def fit_classifier(
    examples: Examples,
    validation: Examples | None,
    classes: int,
    balanced: bool,
    seed: int,
    jobs: int | None,
    **options: Any,
) -> Callable[[np.ndarray], np.ndarray]:
    """Train, and return the function that names each row's class. `options` go to the training loop.

    If `balanced`, each class weighs the same in the training loss and in early stopping.
    """
    scale = float(np.abs(examples[0].max(axis=1)).mean())  # some recipes' values are around 0.001
    with seeded(seed):
        network = dense(examples[0].shape[1], 256, 32, classes)

    def loss(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(network(x / scale), y, reduction="none")

    def rows(X: np.ndarray, y: np.ndarray) -> Rows:
        return Rows((X, y), 1 / np.bincount(y)[y] if balanced else None)

    held = None if validation is None else rows(*validation)
    train(
        network, [Objective(loss)], rows(*examples), held, schedule=_SCHEDULE, seed=seed, jobs=jobs, **options
    )
    network.cpu()

    def predict(X: np.ndarray) -> np.ndarray:
        with torch.no_grad(), threads(jobs):
            return network(as_tensor(X) / scale).argmax(1).numpy()

    return predict
