"""A user's own scikit-learn estimator as a learner. It can be validated, but not stored: that would take pickle."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maldiscope.resistance.learners.base import Cell, Examples, Learner


@dataclass(frozen=True)
class OwnEstimator(Learner):
    """Fits a clone of `estimator`, with balanced weights if it takes any."""

    name: str
    estimator: Any

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Any:
        from sklearn.base import clone
        from sklearn.pipeline import Pipeline
        from sklearn.utils.validation import has_fit_parameter

        model = clone(self.estimator)
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, seed))
        prefix, last = (f"{model.steps[-1][0]}__", model[-1]) if isinstance(model, Pipeline) else ("", model)
        extras = {"sample_weight": examples.balanced(), "groups": examples.groups}
        taken = {prefix + name: value for name, value in extras.items() if has_fit_parameter(last, name)}
        return _Fitted(model.fit(examples.X, examples.y.astype(int), **taken))


@dataclass(frozen=True)
class _Fitted:
    model: Any

    def score(self, X: np.ndarray) -> np.ndarray:
        has_margin = hasattr(self.model, "decision_function")
        return self.model.decision_function(X) if has_margin else self.model.predict_proba(X)[:, 1]
