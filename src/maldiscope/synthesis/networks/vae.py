"""Conditional variational autoencoders with a learnt prior for each class (the paper's Eq. 4)."""

import math

import torch
from torch import Tensor, nn

from maldiscope.synthesis.networks.base import PAPER_DENSE, Network, beside, dense, padded

_EMBEDDING = 16


class _Autoencoder(Network):
    def __init__(self, classes: int, latent: int, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__(classes)
        self.bottleneck, self.encoder, self.decoder = latent, encoder, decoder
        self.embedding = nn.Embedding(classes, _EMBEDDING)
        self.prior = nn.Embedding.from_pretrained(torch.zeros(classes, 2 * latent), freeze=False)

    def features(self, x: Tensor) -> Tensor:
        return x

    def surprise(self, x: Tensor, decoded: Tensor) -> Tensor:
        """The negative log likelihood of each value."""
        raise NotImplementedError

    def observe(self, decoded: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        """The negative evidence lower bound."""
        label = self.embedding(labels)
        mean, log_sd = _gaussian(self.encoder(beside(self.features(x), label)))
        prior_mean, prior_log_sd = _gaussian(self.prior(labels))
        ratio, gap = log_sd - prior_log_sd, (mean - prior_mean) * torch.exp(-prior_log_sd)
        divergence = (torch.exp(2 * ratio) + gap**2 - 1) / 2 - ratio
        decoded = self.decoder(beside(_draw(mean, log_sd), label))
        return self.surprise(x, decoded).sum(1) + divergence.sum(1)

    def draw(self, labels: Tensor) -> Tensor:
        latent = _draw(*_gaussian(self.prior(labels)))
        return self.observe(self.decoder(beside(latent, self.embedding(labels))))


class PaperVAE(_Autoencoder):
    """MALDIVAE, with a soft Bernoulli likelihood for bins in [0, 1]."""

    def __init__(self, width: int, classes: int, latent: int, convolutional: bool) -> None:
        length = math.ceil(width / 16)
        hidden, outer = ((128, 64, 32), 128 * length) if convolutional else (PAPER_DENSE, width)
        decoder = dense(latent + _EMBEDDING, *reversed(hidden), outer)
        if convolutional:
            decoder.extend([nn.ReLU(), nn.Unflatten(1, (128, length)), *_up(128, 64, 2), nn.ReLU()])
            decoder.extend([*_up(64, 32, 4), nn.ReLU(), *_up(32, 1, 2), nn.Flatten()])
        super().__init__(classes, latent, dense(outer + _EMBEDDING, *hidden, 2 * latent), decoder)
        self.width = width
        down = [*_down(1, 32), *_down(32, 64), nn.MaxPool1d(2), *_down(64, 128), nn.Flatten()]
        self.convolutions = nn.Sequential(*down) if convolutional else None

    def features(self, x: Tensor) -> Tensor:
        return x if self.convolutions is None else self.convolutions(padded(x, 16))

    def surprise(self, x: Tensor, decoded: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(decoded[:, : self.width], x, reduction="none")

    def observe(self, decoded: Tensor) -> Tensor:
        return decoded[:, : self.width].sigmoid()


class FastVAE(_Autoencoder):
    """A dense VAE on codes. It draws from its Gaussian likelihood too: the mean alone has too little spread."""

    def __init__(self, width: int, classes: int, latent: int) -> None:
        encoder = dense(width + _EMBEDDING, 128, 128, 2 * latent, activation=nn.SiLU)
        decoder = dense(latent + _EMBEDDING, 128, 128, 2 * width, activation=nn.SiLU)
        super().__init__(classes, latent, encoder, decoder)

    def surprise(self, x: Tensor, decoded: Tensor) -> Tensor:
        mean, log_sd = _gaussian(decoded)
        return ((x - mean) * torch.exp(-log_sd)) ** 2 / 2 + log_sd

    def observe(self, decoded: Tensor) -> Tensor:
        return _draw(*_gaussian(decoded))


def _gaussian(output: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_sd = output.float().chunk(2, dim=1)
    return mean, log_sd.clamp(-7, 4)


def _draw(mean: Tensor, log_sd: Tensor) -> Tensor:
    return mean + log_sd.exp() * torch.randn_like(mean)


def _down(before: int, after: int) -> list[nn.Module]:
    return [nn.Conv1d(before, after, 4, stride=2, padding=1), nn.ReLU()]


def _up(before: int, after: int, factor: int) -> list[nn.Module]:
    return [nn.Upsample(scale_factor=factor), nn.ZeroPad1d((1, 2)), nn.Conv1d(before, after, 4)]
