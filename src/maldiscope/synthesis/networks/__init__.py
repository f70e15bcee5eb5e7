"""The torch modules behind the generators: each of the three models, as the paper has it and as a fast one."""

from maldiscope.learning.training import seeded  # first, since it says what to do if PyTorch is missing
from maldiscope.synthesis.networks.base import Network
from maldiscope.synthesis.networks.diffusion import FastDiffusion, PaperDiffusion
from maldiscope.synthesis.networks.gan import FastGAN, PaperGAN
from maldiscope.synthesis.networks.vae import FastVAE, PaperVAE
from maldiscope.synthesis.settings import Settings


def build(settings: Settings, width: int, classes: int) -> Network:
    """An untrained network for rows of `width` numbers."""
    sizes = width, classes, settings.latent
    with seeded(settings.seed):
        if settings.network == "fast":
            return {"vae": FastVAE, "gan": FastGAN, "diffusion": FastDiffusion}[settings.model](*sizes)
        if settings.model == "diffusion":
            return PaperDiffusion(*sizes)
        return {"vae": PaperVAE, "gan": PaperGAN}[settings.model](*sizes, settings.layers == "cnn")
