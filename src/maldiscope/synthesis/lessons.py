"""From a cohort to the rows that a generator's network is trained and validated on."""

import numpy as np

from maldiscope.cohort import Cohort
from maldiscope.errors import InputError, NotEnoughDataError, RecipeError
from maldiscope.learning.training import Rows
from maldiscope.synthesis.conditions import Conditions
from maldiscope.synthesis.partition import VALIDATION_SHARE, set_aside
from maldiscope.synthesis.settings import Settings
from maldiscope.synthesis.spaces import Bins, Codes, Labelled

_FEW_PATIENTS = 20


def labelled(
    cohort: Cohort, validation: Cohort | None, conditions: Conditions, notes: list[str]
) -> tuple[Labelled, Labelled | None]:
    """The spectra of the known classes, for training and for validation. Adds to `notes`."""
    spectra = _known(cohort, conditions)
    if flat := int((np.ptp(spectra.X, axis=1) == 0).sum()):
        raise InputError(
            f"{flat:,} of the rows to train on are flat, so they are no spectra. Leave them out."
        )
    patients = [len(np.unique(spectra.groups[spectra.labels == label])) for label in range(len(conditions))]
    if few := [name for name, count in zip(conditions.names, patients, strict=True) if count < _FEW_PATIENTS]:
        notes.append(
            f"Fewer than {_FEW_PATIENTS} patients stand behind {'; '.join(few)}. Synthetic spectra resemble "
            "those few strains, and cannot stand in for others."
        )
    if validation is None:
        return spectra, None
    if validation.recipe.steps != cohort.recipe.steps:
        raise RecipeError(
            f"The training spectra are {cohort.recipe.name} features, and the validation spectra are other "
            f"({validation.recipe.name}) features. Use one recipe for both."
        )
    others = _known(validation, conditions)
    if not len(others.X):
        raise NotEnoughDataError("No validation spectrum is of a class that is trained on. Select others.")
    if unknown := len(validation) - len(others.X):
        notes.append(f"{unknown:,} validation spectra are left out: they are of no class that is trained on.")
    return spectra, others


def lessons(
    space: Bins | Codes, spectra: Labelled, others: Labelled | None, settings: Settings, notes: list[str]
) -> tuple[Rows, Rows | None]:
    """Rows for training and for early stopping, which are `others` or else some of the patients."""
    counts = np.bincount(spectra.labels)
    class_weights = 1 / counts if settings.model == "gan" else np.ones(len(counts))
    encoded, weights = space.encode(spectra), class_weights[spectra.labels]
    if others is not None:
        return Rows(encoded, weights), Rows(space.encode(others), class_weights[others.labels])
    held = set_aside(spectra.labels, spectra.groups, VALIDATION_SHARE, settings.seed)
    if not held.any():
        notes.append("No class has three patients, so none is set aside and training does not stop early.")
        return Rows(encoded, weights), None
    kept, aside = (Rows([array[rows] for array in encoded], weights[rows]) for rows in (~held, held))
    return kept, aside


def _known(cohort: Cohort, conditions: Conditions) -> Labelled:
    labels = conditions.labels(cohort)
    rows = slice(None) if (labels >= 0).all() else labels >= 0  # a slice does not copy
    return Labelled(cohort.X[rows], labels[rows], cohort.groups()[rows])
