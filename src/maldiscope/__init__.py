"""Antibiotic resistance prediction from MALDI-TOF spectra. For research use.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from maldiscope.cohort import Cohort as Cohort
    from maldiscope.errors import MaldiscopeError as MaldiscopeError
    from maldiscope.lab import Lab as Lab
    from maldiscope.resistance.estimator import ResistanceClassifier as ResistanceClassifier
    from maldiscope.resistance.model import Model as Model
    from maldiscope.simulation import Hospital as Hospital
    from maldiscope.spectra import Recipe as Recipe
    from maldiscope.spectra import Spectrum as Spectrum
    from maldiscope.spectra import read as read
    from maldiscope.synthesis import GAN as GAN
    from maldiscope.synthesis import VAE as VAE
    from maldiscope.synthesis import Diffusion as Diffusion
    from maldiscope.synthesis import Generator as Generator
    from maldiscope.synthesis import pike as pike
    from maldiscope.synthesis import pike_peaks as pike_peaks
    from maldiscope.synthesis import pike_table as pike_table
    from maldiscope.web import serve as serve
    from maldiscope.workflows.convert import bin_spectra as bin_spectra
    from maldiscope.workflows.convert import convert as convert
    from maldiscope.workflows.convert import export as export
    from maldiscope.workflows.demo import demo as demo
    from maldiscope.workflows.explain import explain as explain
    from maldiscope.workflows.ingest import ingest as ingest
    from maldiscope.workflows.models import models as models
    from maldiscope.workflows.monitor import acknowledge as acknowledge
    from maldiscope.workflows.monitor import monitor as monitor
    from maldiscope.workflows.predict import predict as predict
    from maldiscope.workflows.qc import qc as qc
    from maldiscope.workflows.retrain import retrain as retrain
    from maldiscope.workflows.screen import screen as screen
    from maldiscope.workflows.screen import screen_scores as screen_scores
    from maldiscope.workflows.synthesis import augment as augment
    from maldiscope.workflows.synthesis import evaluate_generators as evaluate_generators
    from maldiscope.workflows.synthesis import train_generator as train_generator
    from maldiscope.workflows.synthesis import write_samples as write_samples
    from maldiscope.workflows.train import train as train
    from maldiscope.workflows.upkeep import amend as amend
    from maldiscope.workflows.upkeep import backup as backup
    from maldiscope.workflows.upkeep import exclude as exclude
    from maldiscope.workflows.upkeep import forget as forget
    from maldiscope.workflows.validate import validate as validate
    from maldiscope.workflows.watch import watch as watch

_HOMES = {
    "Cohort": "cohort",
    "Diffusion": "synthesis",
    "GAN": "synthesis",
    "Generator": "synthesis",
    "Hospital": "simulation",
    "Lab": "lab",
    "MaldiscopeError": "errors",
    "Model": "resistance.model",
    "Recipe": "spectra",
    "ResistanceClassifier": "resistance.estimator",
    "Spectrum": "spectra",
    "VAE": "synthesis",
    "acknowledge": "workflows.monitor",
    "amend": "workflows.upkeep",
    "augment": "workflows.synthesis",
    "backup": "workflows.upkeep",
    "bin_spectra": "workflows.convert",
    "convert": "workflows.convert",
    "demo": "workflows.demo",
    "evaluate_generators": "workflows.synthesis",
    "exclude": "workflows.upkeep",
    "explain": "workflows.explain",
    "export": "workflows.convert",
    "forget": "workflows.upkeep",
    "ingest": "workflows.ingest",
    "models": "workflows.models",
    "monitor": "workflows.monitor",
    "pike": "synthesis",
    "pike_peaks": "synthesis",
    "pike_table": "synthesis",
    "predict": "workflows.predict",
    "qc": "workflows.qc",
    "read": "spectra",
    "retrain": "workflows.retrain",
    "screen": "workflows.screen",
    "screen_scores": "workflows.screen",
    "serve": "web",
    "train": "workflows.train",
    "train_generator": "workflows.synthesis",
    "validate": "workflows.validate",
    "watch": "workflows.watch",
    "write_samples": "workflows.synthesis",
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
