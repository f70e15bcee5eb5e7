"""The validation study: learners compared on random splits, across sites, over time and by training size."""

from maldiscope.resistance.study.designs import Design
from maldiscope.resistance.study.fits import Fits, estimate_seconds
from maldiscope.resistance.study.study import Study, joined, run_study

__all__ = ["Design", "Fits", "Study", "estimate_seconds", "joined", "run_study"]
