"""Spectra: reading them, judging them, and the recipes that turn them into features."""

from maldiscope.spectra.calibration import Calibration
from maldiscope.spectra.quality import Quality, assess, find_peaks
from maldiscope.spectra.reading import Batch, process, read
from maldiscope.spectra.recipes import RECIPES, Recipe, get_recipe
from maldiscope.spectra.spectrum import Acquisition, Rejected, Spectrum

__all__ = [
    "RECIPES",
    "Acquisition",
    "Batch",
    "Calibration",
    "Quality",
    "Recipe",
    "Rejected",
    "Spectrum",
    "assess",
    "find_peaks",
    "get_recipe",
    "process",
    "read",
]
