"""Resistance prediction: learners, the validation study, the default model and its calls."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from maldiscope.resistance.estimator import ResistanceClassifier as ResistanceClassifier


def __getattr__(name: str) -> Any:
    if name != "ResistanceClassifier":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from maldiscope.resistance.estimator import ResistanceClassifier  # scikit-learn takes a second to import

    return ResistanceClassifier
