"""Conditional, class-weighted generative adversarial networks (the paper's Eq. 5)."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from maldiscope.learning.training import Objective
from maldiscope.synthesis.networks.base import PAPER_DENSE, Network, beside, dense

_BETAS = (0.5, 0.999)


class _Adversaries(Network):
    judge_pace: float
    """The discriminator's learning rate over the generator's."""
    validation_draws: int

    def __init__(self, classes: int, latent: int, generator: nn.Module, discriminator: nn.Module) -> None:
        super().__init__(classes)
        self.bottleneck, self.generator, self.discriminator = latent, generator, discriminator

    def objectives(self, learning_rate: float) -> list[Objective]:
        return [
            Objective(self._discriminator_loss, self.discriminator, self.judge_pace * learning_rate, _BETAS),
            Objective(self._generator_loss, self.generator, learning_rate, _BETAS),
        ]

    def draw(self, labels: Tensor) -> Tensor:
        noise = torch.randn(len(labels), self.bottleneck, device=labels.device)
        return self.generator(beside(noise, self.one_hot(labels)))

    def judge(self, x: Tensor, labels: Tensor) -> Tensor:
        """The log odds that each row is real."""
        return self.discriminator(beside(x, self.one_hot(labels)))[:, 0]

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        """The energy score, which is lowest for the true distribution. A GAN's own losses rank nothing."""
        count = self.validation_draws
        draws = self.draw(labels.repeat(count)).float().unflatten(0, (count, len(x)))
        return ((draws - x).norm(dim=2) - (draws - draws.roll(1, 0)).norm(dim=2) / 2).mean(0)

    def _discriminator_loss(self, x: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            drawn = self.draw(labels)
        real, fake = self.judge(torch.cat([x, drawn]), labels.repeat(2)).chunk(2)
        return softplus(-real) + softplus(fake)

    def _generator_loss(self, x: Tensor, labels: Tensor) -> Tensor:
        return softplus(-self.judge(self.draw(labels), labels))


class PaperGAN(_Adversaries):
    """MALDIGAN: a sigmoid for each bin, judged by a dense discriminator."""

    judge_pace, validation_draws = 0.5, 2

    def __init__(self, width: int, classes: int, latent: int, convolutional: bool) -> None:
        if convolutional:
            generator = nn.Sequential(
                nn.Linear(latent + classes, 2048), nn.ReLU(), nn.Unflatten(1, (128, 16))
            )
            for channels in (128, 64, 32):
                convolution = nn.Conv1d(channels, channels // 2, 5, padding=2)
                generator.extend([nn.Upsample(scale_factor=2), convolution, nn.ReLU()])
            generator.extend([nn.Flatten(), *dense(2048, 1024, width, dropout=0.2)])
        else:
            generator = dense(latent + classes, *reversed(PAPER_DENSE), width, dropout=0.2)
        discriminator = dense(width + classes, *PAPER_DENSE, 1, dropout=0.3)
        # Spectra are sparse, and a label is one input among many. From the usual start, a small lab's GAN often
        # settles on one class's spectrum for all.
        with torch.no_grad():
            nn.init.constant_(cast(nn.Linear, generator[-1]).bias, -4.0)
            for network in (generator, discriminator):
                nn.init.normal_(cast(nn.Linear, network[0]).weight[:, -classes:], std=0.5)
        super().__init__(classes, latent, generator.append(nn.Sigmoid()), discriminator)


class FastGAN(_Adversaries):
    """A dense GAN on codes. Its generator only corrects Gaussian noise, so it cannot start out collapsed."""

    judge_pace, validation_draws = 2.0, 16

    def __init__(self, width: int, classes: int, latent: int) -> None:
        discriminator = dense(width + classes, 128, 128, 1, activation=nn.LeakyReLU)
        super().__init__(classes, latent, _Corrector(width, latent + classes), discriminator)

    def judge(self, x: Tensor, labels: Tensor) -> Tensor:
        # Noise on both kinds of row keeps the discriminator from learning the real ones by heart.
        return super().judge(x + 0.3 * torch.randn_like(x), labels)


class _Corrector(nn.Module):
    def __init__(self, width: int, inputs: int) -> None:
        super().__init__()
        self.width, self.correction = width, dense(width + inputs, 128, 128, width, activation=nn.SiLU)

    def forward(self, inputs: Tensor) -> Tensor:
        start = torch.randn(len(inputs), self.width, device=inputs.device)
        return start + self.correction(beside(start, inputs))
