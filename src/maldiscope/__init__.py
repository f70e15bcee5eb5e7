"""Antibiotic resistance prediction from MALDI-TOF spectra. For research use.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from maldiscope.cohort import Cohort as Cohort
    from maldiscope.errors import MaldiscopeError as MaldiscopeError
    from maldiscope.spectra import Recipe as Recipe
    from maldiscope.spectra import Spectrum as Spectrum
    from maldiscope.spectra import read as read

_HOMES = {
    "Cohort": "cohort",
    "MaldiscopeError": "errors",
    "Recipe": "spectra",
    "Spectrum": "spectra",
    "read": "spectra",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
