"""LightGBM and XGBoost. One binned data set serves every setting, and one fit every number of trees."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from maldiscope.resistance.learners.base import (
    DECADES,
    TREE_COUNTS,
    Cell,
    Examples,
    Learner,
    grid_of,
    varying,
)
from maldiscope.resistance.scorers import Scorer
from maldiscope.resistance.trees import Tree, Trees

LIGHTGBM = {
    "objective": "binary",
    "verbose": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
}
# LightGBM's forest mode refuses to run without bagging. These are the shares of a bootstrap sample.
FOREST_BAGGING = {"bagging_fraction": 0.632, "bagging_freq": 1}
_EXACT_ROWS = 3_000  # up to here, walking the sorted rows costs XGBoost less than 256 bins for every node do
_STALLS = 10  # after so many rounds without a split, as a huge learning rate brings about, none is tried
_GOSS_WARM_UP = 1.0  # GOSS samples no rows for the first 1 / learning_rate trees


class LightGbm(Learner):
    """Scores are read off as a fit passes each count, which holds for DART too: it has not yet rescaled them."""

    name = "lgbm"
    grids = {
        "quick": grid_of(
            boosting=["gbdt"],
            learning_rate=[0.05],
            num_leaves=[4, 15],
            feature_fraction=[0.15],
            max_bin=[31],
            trees=[50, 100, 200],
        ),
        "paper": grid_of(boosting=["gbdt", "dart", "goss", "rf"], learning_rate=DECADES, trees=TREE_COUNTS),
    }
    probe = ({"boosting": "gbdt", "learning_rate": 0.1, "trees": 20}, 42.0)

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Scorer:
        *_, booster = self._grow(self._binned(examples, cell), cell, seed)
        return Scorer((Trees.from_lightgbm(booster),))

    def sweep(
        self, examples: Examples, X: np.ndarray, cells: Sequence[Cell], seed: int
    ) -> Iterator[tuple[Cell, np.ndarray]]:
        from lightgbm.basic import LightGBMError

        binned, equal = self._binned(examples, cells[0]), [self._simplest(cell) for cell in cells]
        for _, members in varying(equal, "trees"):
            with suppress(LightGBMError):
                for count, booster in enumerate(
                    self._grow(binned, max(members, key=lambda cell: cell["trees"]), seed), 1
                ):
                    if served := [
                        cell
                        for cell, same in zip(cells, equal, strict=True)
                        if same["trees"] == count and same in members
                    ]:
                        scores = booster.predict(X, raw_score=True, num_threads=1)
                        yield from ((cell, scores) for cell in served)

    @staticmethod
    def _simplest(cell: Cell) -> Cell:
        """A cell with the same trees: a forest has no learning rate, and GOSS starts as plain boosting."""
        if cell["boosting"] == "rf":
            return cell | {"learning_rate": 1.0}
        is_plain = (
            cell["boosting"] == "goss" and cell["trees"] <= int(_GOSS_WARM_UP / cell["learning_rate"]) - 1
        )
        return cell | {"boosting": "gbdt"} if is_plain else cell

    @staticmethod
    def _binned(examples: Examples, cell: Cell) -> Any:
        import lightgbm

        settings = LIGHTGBM | {"max_bin": cell.get("max_bin", 255)}
        return lightgbm.Dataset(
            examples.X, examples.y, weight=examples.balanced(), params=settings
        ).construct()

    @staticmethod
    def _grow(binned: Any, cell: Cell, seed: int) -> Iterator[Any]:
        """The booster after each tree."""
        import lightgbm

        settings = {name: value for name, value in cell.items() if name != "trees"}
        bagging = FOREST_BAGGING if cell["boosting"] == "rf" else {}
        booster = lightgbm.Booster({**LIGHTGBM, **settings, **bagging, "seed": seed}, binned)
        stalls = 0
        for _ in range(cell["trees"]):
            if stalls < _STALLS:
                stalls = stalls + 1 if booster.update() else 0
            yield booster


class XgBoost(Learner):
    """The paper does not give this grid. It mirrors LightGBM's trees and rates, for plain boosting only.

    XGBoost has no GOSS, and its DART scores every tree anew for each tree that it adds.
    """

    name = "xgb"
    grids = {
        "quick": grid_of(
            learning_rate=[0.05], max_depth=[3], colsample_bytree=[0.15], max_bin=[16], trees=[50, 100, 200]
        ),
        "paper": grid_of(learning_rate=DECADES, trees=TREE_COUNTS),
    }
    probe = ({"learning_rate": 0.1, "trees": 10}, 45.0)

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Scorer:
        *_, booster = self._grow(*self._indexed(examples, cell), cell, seed)
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        return Scorer((Trees.of(map(_xgboost_tree, trees)),))

    def sweep(
        self, examples: Examples, X: np.ndarray, cells: Sequence[Cell], seed: int
    ) -> Iterator[tuple[Cell, np.ndarray]]:
        from xgboost.core import XGBoostError

        indexed = self._indexed(examples, cells[0])
        for _, members in varying(cells, "trees"):
            with suppress(XGBoostError):
                for count, booster in enumerate(
                    self._grow(*indexed, max(members, key=lambda cell: cell["trees"]), seed), 1
                ):
                    for cell in (cell for cell in members if cell["trees"] == count):
                        yield cell, booster.inplace_predict(X, predict_type="margin")

    @staticmethod
    def _indexed(examples: Examples, cell: Cell) -> tuple[Any, str]:
        """The rows sorted or binned by each feature, with the method that searches them for splits."""
        import xgboost

        data: dict[str, Any] = {"label": examples.y, "weight": examples.balanced(), "nthread": 1}
        if "max_bin" not in cell and len(examples.y) <= _EXACT_ROWS:
            return xgboost.DMatrix(examples.X, **data), "exact"
        return xgboost.QuantileDMatrix(examples.X, max_bin=cell.get("max_bin", 256), **data), "hist"

    @staticmethod
    def _grow(indexed: Any, method: str, cell: Cell, seed: int) -> Iterator[Any]:
        """The booster after each tree. The classes are balanced, so boosting starts from even odds."""
        import xgboost

        settings = {name: value for name, value in cell.items() if name != "trees"}
        fixed = {
            "objective": "binary:logistic",
            "base_score": 0.5,
            "nthread": 1,
            "verbosity": 0,
            "seed": seed,
        }
        booster = xgboost.Booster(fixed | settings | {"tree_method": method}, [indexed])
        stalls = 0
        for count in range(cell["trees"]):
            if stalls < _STALLS:
                booster.update(indexed, count)
                stalls = 0 if booster[count].get_score() else stalls + 1
            yield booster


def _xgboost_tree(tree: dict[str, Any]) -> Tree:
    """XGBoost goes left below the threshold, and keeps a leaf's value in the threshold's place."""
    conditions = np.array(tree["split_conditions"], np.float32)
    threshold = np.nextafter(conditions, np.float32(-np.inf))
    return (
        tree["split_indices"],
        threshold,
        tree["left_children"],
        tree["right_children"],
        conditions,
        tree["sum_hessian"],
    )
