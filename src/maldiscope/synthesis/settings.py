"""What can be chosen about a generator, and each network's defaults."""

import math
from dataclasses import dataclass, replace
from typing import Any

from maldiscope.errors import InputError

MODELS = ("vae", "gan", "diffusion")
NETWORKS = ("fast", "paper")

_NAMES = ("layers", "latent", "epochs", "batch_size", "patience", "learning_rate")
_DEFAULTS = {
    ("vae", "paper"): ("cnn", 8, 500, 128, 30, 1e-3),
    ("gan", "paper"): ("cnn", 32, 200, 128, 30, 2e-4),
    ("diffusion", "paper"): ("cnn", 128, 200, 64, 20, 1e-3),
    ("vae", "fast"): ("mlp", 16, 200, 128, 15, 2e-3),
    ("gan", "fast"): ("mlp", 16, 200, 128, 15, 5e-4),
    ("diffusion", "fast"): ("mlp", 128, 200, 128, 15, 2e-3),
}


@dataclass(frozen=True)
class Settings:
    """A generator's settings, which its file keeps. Make them with `Settings.of`.

    Attributes:
        layers: `cnn` or `mlp`. The paper's VAE and GAN come as either.
        latent: the size of the latent space; for diffusion, the channels at the bottleneck.
        patience: the epochs without a better validation loss after which training stops.
        learning_rate: for a GAN the generator's, which the discriminator's follows.
    """

    model: str
    network: str
    layers: str
    latent: int
    epochs: int
    batch_size: int
    patience: int
    learning_rate: float
    seed: int = 0

    @classmethod
    def of(cls, model: str, network: str = "fast", seed: int = 0, **chosen: Any) -> "Settings":
        """The network's defaults, and over them whatever is `chosen` and not None."""
        for name, value, known in (("model", model, MODELS), ("network", network, NETWORKS)):
            if value not in known:
                raise InputError(f"There is no {name} '{value}'. Choose from: {', '.join(known)}.")
        if unknown := set(chosen) - set(_NAMES):
            raise InputError(f"There is no setting '{min(unknown)}'. Choose from: {', '.join(_NAMES)}.")
        values: dict[str, Any] = dict(zip(_NAMES, _DEFAULTS[model, network], strict=True))
        return cls(model, network, seed=seed, **values | {k: v for k, v in chosen.items() if v is not None})

    def __post_init__(self) -> None:
        either = self.network == "paper" and self.model != "diffusion"
        layers = ("cnn", "mlp") if either else _DEFAULTS[self.model, self.network][:1]
        if self.layers not in layers:
            raise InputError(f"The {self} has {' or '.join(layers)} layers, not '{self.layers}'.")
        for name in _NAMES[1:]:
            value = getattr(self, name)
            if not (0 < value < math.inf and (name == "learning_rate" or value == int(value))):
                raise InputError(f"{name} is {value}. Give a value above 0, or leave it out.")
        if self.seed < 0:
            raise InputError(f"The seed is {self.seed}. Give 0 or more.")
        if (self.model, self.network) == ("diffusion", "paper") and self.latent % 16:
            raise InputError(
                f"The U-Net needs a multiple of 16 channels, not {self.latent}. Change --latent."
            )

    def patient_with(self, rows: int) -> "Settings":
        """With a patience of at least 500 steps. The paper's epochs were long, and its GAN stalls before it learns."""
        return replace(self, patience=max(self.patience, math.ceil(500 / math.ceil(rows / self.batch_size))))

    def __str__(self) -> str:
        return f"{self.network} {self.model if self.model == 'diffusion' else self.model.upper()}"
