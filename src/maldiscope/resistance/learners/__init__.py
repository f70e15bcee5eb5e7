"""The validation paper's six learners and the default one, behind one interface."""

from typing import Any

from maldiscope.errors import InputError
from maldiscope.resistance.learners.base import Cell, Examples, GridName, Learner
from maldiscope.resistance.learners.boosting import LightGbm, XgBoost
from maldiscope.resistance.learners.default import Default
from maldiscope.resistance.learners.forest import RandomForest
from maldiscope.resistance.learners.linear import LogisticRegression
from maldiscope.resistance.learners.own import OwnEstimator
from maldiscope.resistance.learners.perceptron import Perceptron
from maldiscope.resistance.learners.svm import SupportVectors

__all__ = ["LEARNERS", "Cell", "Examples", "GridName", "Learner", "get_learner"]

LEARNERS: dict[str, Learner] = {
    each.name: each
    for each in (
        Default(),
        LogisticRegression(),
        SupportVectors(),
        RandomForest(),
        LightGbm(),
        XgBoost(),
        Perceptron(),
    )
}


def get_learner(learner: Any) -> Learner:
    """The learner of that name; or your own scikit-learn estimator, alone or as (name, estimator)."""
    if isinstance(learner, Learner):
        return learner
    if isinstance(learner, tuple):
        return OwnEstimator(*learner)
    if hasattr(learner, "fit"):
        return OwnEstimator(type(learner).__name__, learner)
    if learner not in LEARNERS:
        raise InputError(f"There is no learner '{learner}'. Choose from: {', '.join(LEARNERS)}.")
    return LEARNERS[learner]
