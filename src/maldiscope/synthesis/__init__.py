"""Generators of synthetic spectra, and the measures of their quality and use. PIKE needs no PyTorch."""

from maldiscope.synthesis.augmentation import augment_resistance, augment_species
from maldiscope.synthesis.evaluation import evaluate
from maldiscope.synthesis.generator import GAN, VAE, Diffusion, Generator
from maldiscope.synthesis.similarity import pike, pike_peaks
from maldiscope.synthesis.tables import pike_table

__all__ = [
    "GAN",
    "VAE",
    "Diffusion",
    "Generator",
    "augment_resistance",
    "augment_species",
    "evaluate",
    "pike",
    "pike_peaks",
    "pike_table",
]
