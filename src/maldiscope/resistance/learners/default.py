"""The default learner: fingerprints, and a weighted mean of two linear models and two kinds of boosted trees.

Linear models that lean on the telling features do best with a few hundred isolates, shallow trees with
rare markers, and deep random ones with combinations of peaks. The data chooses their weights.
"""

from dataclasses import replace

import numpy as np

from maldiscope.compute import ordered_map
from maldiscope.errors import NotEnoughDataError
from maldiscope.learning.fingerprints import Fingerprinter
from maldiscope.resistance.learners.base import Cell, Examples, Learner
from maldiscope.resistance.learners.boosting import LIGHTGBM
from maldiscope.resistance.scorers import Linear, Scorer
from maldiscope.resistance.trees import Trees

TREE_FEATURES = 400
_EMPHASES = (1, 2)  # a linear model scales each feature by its t statistic to this power
_BOOSTING = LIGHTGBM | {
    "max_bin": 31,
    "learning_rate": 0.03,
    "feature_fraction": 0.2,
    "lambda_l2": 5,
    "feature_pre_filter": False,
}
_FORESTS = (
    (250, {"num_leaves": 8, "min_data_in_leaf": 10}),
    (250, {"num_leaves": 31, "min_data_in_leaf": 5, "extra_trees": True}),
)
_PULL_TO_EQUAL = 3.0


class Default(Learner):
    """Five fits, each without one fold, are averaged. Their held-out scores then describe the model itself."""

    name = "default"
    recipe = "area"

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Scorer:
        return self.cross_fit(examples, "quick", seed)[0]

    def cross_fit(
        self, examples: Examples, grid: str, seed: int, jobs: int | None = 1
    ) -> tuple[Scorer, np.ndarray, Cell]:
        fingerprinter = Fingerprinter.fit(examples.X, examples.grid)
        examples = replace(examples, X=fingerprinter.transform(examples.X))
        folds, mean = examples.folds(seed), examples.X.mean(axis=0, dtype=np.float64)
        members = list(ordered_map(lambda fold: _fit_members(examples.take(~fold), mean, seed), folds, jobs))
        held_out = np.empty((len(examples.y), len(members[0])))
        for fold, fitted in zip(folds, members, strict=True):
            held_out[fold] = np.column_stack([member.score(examples.X[fold]) for member in fitted])
        scores = np.empty(len(examples.y))
        for fold in folds:  # a row's score owes nothing to its own result, not even through the weights
            scores[fold] = held_out[fold] @ _mix(held_out[~fold], examples.y[~fold], examples.weights[~fold])
        shares = _mix(held_out, examples.y, examples.weights)
        weighted = [
            (member, share / len(folds))
            for fitted in members
            for member, share in zip(fitted, shares, strict=True)
        ]
        linear = [(member, share) for member, share in weighted if isinstance(member, Linear)]
        coefficients = np.sum([member.coefficients * share for member, share in linear], axis=0)
        parts: list[Linear | Trees] = [
            Linear(coefficients, mean, np.sum([member.intercept * share for member, share in linear]))
        ]
        if trees := [
            member.times(share) for member, share in weighted if isinstance(member, Trees) and share > 0
        ]:
            parts.append(Trees.join(trees))
        return Scorer(tuple(parts), fingerprinter), scores, {"shares": shares.round(3).tolist()}


def _fit_members(examples: Examples, origin: np.ndarray, seed: int) -> list[Linear | Trees]:
    import lightgbm
    from sklearn.linear_model import LogisticRegression

    X, y, weights = examples.X, examples.y, examples.weights
    if not (weights[y].any() and weights[~y].any()):
        raise NotEnoughDataError("Each class needs isolates from at least two patients.")
    mean, scale = examples.standardiser()
    Z = ((X - mean) * scale).astype(np.float32)
    contrast = np.where(y, weights / weights[y].sum(), -weights / weights[~y].sum())
    strength = np.abs(contrast.astype(np.float32) @ Z) + np.float32(1e-9)
    members: list[Linear | Trees] = []
    for power in _EMPHASES:
        emphasis = strength**power / np.linalg.norm(strength.astype(float) ** power).astype(np.float32)
        fitted = LogisticRegression(max_iter=500).fit(Z * emphasis, y, weights)
        coefficients = fitted.coef_[0] * emphasis * scale
        members.append(
            Linear(coefficients, origin, np.array(fitted.intercept_[0] + coefficients @ (origin - mean)))
        )
    columns = np.sort(np.argsort(-strength, kind="stable")[:TREE_FEATURES])
    binned = lightgbm.Dataset(X[:, columns], y, weight=weights, params=_BOOSTING)
    for count, settings in _FORESTS:
        booster = lightgbm.train(
            {**_BOOSTING, **settings, "seed": seed}, binned, count, keep_training_booster=True
        )
        members.append(Trees.from_lightgbm(booster).reading(columns))
    return members


def _mix(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shares that sum to 1: a logistic regression without negative weights, pulled towards equal ones."""
    from scipy.optimize import minimize
    from scipy.special import expit

    count, centred = logits.shape[1], logits - logits.mean(axis=0)

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        z, uneven = centred @ theta[:-1] + theta[-1], theta[:-1] - theta[:-1].mean()
        error = weights * (expit(z) - y)
        value = weights @ (np.logaddexp(0, z) - y * z) + _PULL_TO_EQUAL * uneven @ uneven
        return value, np.append(centred.T @ error + 2 * _PULL_TO_EQUAL * uneven, error.sum())

    start, bounds = np.append(np.full(count, 1 / count), 0), [(0, None)] * count + [(None, None)]
    shares = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x[:-1]
    return shares / shares.sum() if shares.sum() > 1e-6 else start[:-1]
