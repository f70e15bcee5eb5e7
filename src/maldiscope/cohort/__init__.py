"""Cohorts: features with one row of facts per spectrum, and the ways to select from and split them."""

from maldiscope.cohort.cohort import MIN_PATIENTS, SIMULATED, Cohort, patient_groups
from maldiscope.cohort.selector import Where, select
from maldiscope.cohort.splits import Period, grouped_folds, one_per_group, period_labels

__all__ = [
    "MIN_PATIENTS",
    "SIMULATED",
    "Cohort",
    "Period",
    "Where",
    "grouped_folds",
    "one_per_group",
    "patient_groups",
    "period_labels",
    "select",
]
