"""The default learner as a scikit-learn estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from maldiscope.compute import single_threaded
from maldiscope.errors import InputError
from maldiscope.resistance.calls import ProbabilityScale, probability
from maldiscope.resistance.learners import LEARNERS, Examples
from maldiscope.spectra import Recipe, get_recipe


class ResistanceClassifier(ClassifierMixin, BaseEstimator):
    """The default learner, with calibrated probabilities, for any numeric matrix and two classes.

    Args:
        recipe: the recipe that made the features. With one, each spectrum is aligned to the training mean.
        seed: the same seed gives the same model.
        jobs: threads for the five inner fits; all cores by default.
    """

    def __init__(self, recipe: str | Recipe | None = None, seed: int = 0, jobs: int | None = None) -> None:
        self.recipe = recipe
        self.seed = seed
        self.jobs = jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "ResistanceClassifier":
        """Fit. Give each row's patient in `groups`, or repeated isolates make the probabilities too bold."""
        X, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                f"Only binary classification is supported, and y has {len(self.classes_)} class(es)."
            )
        grid = get_recipe(self.recipe).grid if self.recipe else None
        if grid and grid.count != X.shape[1]:
            raise InputError(f"That recipe gives {grid.count:,} features, and X has {X.shape[1]:,}.")
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        groups = np.arange(len(y)) if groups is None else np.asarray(groups)
        if not weights.shape == groups.shape == y.shape:
            raise InputError("sample_weight and groups need one value for each row of X.")
        groups = pd.factorize(groups)[0]
        groups = np.where(groups < 0, len(y) + np.arange(len(y)), groups)  # an unknown patient stands alone
        if weights.min() < 0 or not np.bincount(labels, weights).all():
            raise InputError("No weight may be negative, and those of a class may not all be zero.")
        examples = Examples(X, labels == 1, weights, groups, grid)
        with single_threaded():
            self.scorer_, held_out, _ = LEARNERS["default"].cross_fit(examples, "quick", self.seed, self.jobs)
        self.scale_ = ProbabilityScale.fit(held_out, examples.y, weights)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the second class in `classes_`."""
        check_is_fitted(self)
        return self.scale_.log_odds(self.scorer_.score(validate_data(self, X, dtype=np.float32, reset=False)))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class in `classes_`."""
        second = probability(self.decision_function(X))
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class. For calls with a bound on their errors, use `maldiscope.train`."""
        likelier = self.decision_function(X) > 0
        return self.classes_[likelier.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
