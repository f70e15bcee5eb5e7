"""Random forests. The first trees of the largest forest are the smaller forests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from maldiscope.resistance.learners.base import TREE_COUNTS, Cell, Examples, Learner, grid_of, varying
from maldiscope.resistance.scorers import Scorer
from maldiscope.resistance.trees import Trees


class RandomForest(Learner):
    """scikit-learn's forest. The score is the mean of the trees' shares of resistant isolates."""

    name = "rf"
    grids = {
        "quick": grid_of(criterion=["entropy"], bootstrap=[True], max_features=["sqrt"], n_estimators=[500]),
        "paper": grid_of(
            criterion=["gini", "entropy"],
            bootstrap=[True, False],
            max_features=["sqrt", "log2"],
            n_estimators=TREE_COUNTS,
        ),
    }
    probe = ({"criterion": "gini", "bootstrap": True, "max_features": "sqrt", "n_estimators": 10}, 115.0)

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Scorer:
        return Scorer((_as_trees(_grow(examples, cell, seed)),))

    def sweep(
        self, examples: Examples, X: np.ndarray, cells: Sequence[Cell], seed: int
    ) -> Iterator[tuple[Cell, np.ndarray]]:
        for _, members in varying(cells, "n_estimators"):
            grown = _grow(examples, max(members, key=lambda cell: cell["n_estimators"]), seed)
            votes = np.cumsum([tree.predict(X)[:, 1] for tree in grown], axis=0)
            yield from ((cell, votes[cell["n_estimators"] - 1] / cell["n_estimators"]) for cell in members)


def _grow(examples: Examples, cell: Cell, seed: int) -> list[Any]:
    from sklearn.ensemble import RandomForestClassifier

    columns = np.asfortranarray(examples.X)  # a split reads one feature of many rows
    forest = RandomForestClassifier(**cell, random_state=seed).fit(columns, examples.y, examples.balanced())
    return [each.tree_ for each in forest.estimators_]


def _as_trees(grown: list[Any]) -> Trees:
    return Trees.of(
        (
            np.maximum(t.feature, 0),
            t.threshold,
            t.children_left,
            t.children_right,
            t.value[:, 0, -1] / len(grown),
            t.weighted_n_node_samples,
        )
        for t in grown
    )
