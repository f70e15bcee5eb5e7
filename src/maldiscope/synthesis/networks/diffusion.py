"""Conditional denoising diffusion: the paper's U-Net on bins, and a dense network on codes."""

import math

import torch
from torch import Tensor, nn

from maldiscope.synthesis.networks.base import Network, beside, dense, padded

PAPER_STEPS, FAST_STEPS = 500, 12
_GROUPS = 8


class PaperDiffusion(Network):
    """MALDIffusion (the paper's Eqs. 6 to 9): a 1-D U-Net that predicts the noise, on bins in [-1, 1]."""

    beta: Tensor
    kept: Tensor

    def __init__(self, width: int, classes: int, bottleneck: int) -> None:
        super().__init__(classes)
        self.width, self.bottleneck = width, bottleneck
        base = bottleneck // 2
        self.first = _block(nn.Conv1d(1, base, 3, padding=1), base)
        self.down = nn.ModuleList(_block(nn.Conv1d(base, n, 4, 2, 1), n) for n in (base, 2 * base))
        # One transposed convolution as wide as the whole spectrum gives the network its sense of position.
        self.expand = _block(_Spread(2 * base, math.ceil(width / 4)), 2 * base)
        self.up = nn.ModuleList(_block(nn.ConvTranspose1d(n * base, base, 4, 2, 1), base) for n in (4, 2))
        self.gain = nn.ModuleList(dense(classes, n, n, activation=nn.GELU) for n in (2 * base, base))
        self.offset = nn.ModuleList(dense(1, n, n, activation=nn.GELU) for n in (2 * base, base))
        self.last = _block(nn.Conv1d(2 * base, base, 3, padding=1), base).append(nn.Conv1d(base, 1, 3, 1, 1))
        beta = torch.linspace(1e-4, 2e-2, PAPER_STEPS)
        self.register_buffer("beta", beta, persistent=False)
        self.register_buffer("kept", (1 - beta).cumprod(0), persistent=False)

    def forward(self, x: Tensor, step: Tensor, labels: Tensor) -> Tensor:
        """The noise that `x` is thought to hold."""
        skips = [self.first(padded(x, 4))]
        for down in self.down:
            skips.append(down(skips[-1]))
        h = self.expand(skips[-1].mean(2))
        label, time = self.one_hot(labels), (step[:, None] + 1) / PAPER_STEPS
        for up, gain, offset in zip(self.up, self.gain, self.offset, strict=True):
            h = up(beside(h * (1 + gain(label)[..., None]) + offset(time)[..., None], skips.pop()))
        return self.last(beside(h, skips.pop()))[:, 0, : self.width]

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        step, noise = torch.randint(PAPER_STEPS, (len(x),), device=x.device), torch.randn_like(x)
        kept = self.kept[step, None]
        noisy = kept.sqrt() * (2 * x - 1) + (1 - kept).sqrt() * noise
        return ((self(noisy, step, labels) - noise) ** 2).mean(1)

    def draw(self, labels: Tensor) -> Tensor:
        """Ancestral sampling. The noise added is sqrt(beta) z, and none at the last step."""
        x = torch.randn(len(labels), self.width, device=labels.device)
        for step in reversed(range(PAPER_STEPS)):
            beta, noise = self.beta[step], self(x, torch.full_like(labels, step), labels)
            x = (x - beta / (1 - self.kept[step]).sqrt() * noise) / (1 - beta).sqrt()
            if step:
                x += beta.sqrt() * torch.randn_like(x)
        return (x + 1) / 2


class FastDiffusion(Network):
    """Diffusion on codes, as x cos(a) + noise sin(a). The network predicts how that changes with the angle.

    For Gaussian codes the answer is zero, so all of its capacity goes to what is not Gaussian, and the
    path from noise is straight enough for a few midpoint steps.
    """

    def __init__(self, width: int, classes: int, bottleneck: int) -> None:
        super().__init__(classes)
        self.width, self.bottleneck = width, bottleneck
        self.first, self.last = nn.Linear(width, bottleneck), nn.Linear(bottleneck, width)
        self.blocks = nn.ModuleList(nn.Linear(bottleneck, bottleneck) for _ in range(2))
        self.modulation = dense(classes + 4, 32, 4 * bottleneck, activation=nn.SiLU)
        for weights in self.last.parameters():
            nn.init.zeros_(weights)

    def forward(self, x: Tensor, angle: Tensor, labels: Tensor) -> Tensor:
        """The velocity of `x`."""
        time = torch.cos(angle * torch.arange(1, 5, device=x.device))
        modulation = iter(self.modulation(beside(self.one_hot(labels), time)).chunk(4, dim=1))
        h = self.first(x)
        for block in self.blocks:
            h = h + block(nn.functional.silu(h * (1 + next(modulation)) + next(modulation)))
        return self.last(nn.functional.silu(h))

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        if not self.training:  # several angles a row steady the figure that early stopping watches
            return torch.stack([self._error(x, labels) for _ in range(4)]).mean(0)
        return self._error(x, labels)

    def _error(self, x: Tensor, labels: Tensor) -> Tensor:
        angle, noise = torch.rand(len(x), 1, device=x.device) * math.pi / 2, torch.randn_like(x)
        velocity = noise * angle.cos() - x * angle.sin()
        return ((self(x * angle.cos() + noise * angle.sin(), angle, labels) - velocity) ** 2).mean(1)

    def draw(self, labels: Tensor) -> Tensor:
        x, step = torch.randn(len(labels), self.width, device=labels.device), math.pi / 2 / FAST_STEPS
        for remaining in range(FAST_STEPS, 0, -1):
            angle = torch.full((len(x), 1), remaining * step, device=x.device)
            x = x - step * self(x - step / 2 * self(x, angle, labels), angle - step / 2, labels)
        return x


class _Spread(nn.Linear):
    """A transposed convolution of one position to `length`, as the matrix product that it is."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__(channels, channels * length, bias=False)

    def forward(self, pooled: Tensor) -> Tensor:
        return super().forward(pooled).unflatten(1, (self.in_features, -1))


def _block(layer: nn.Module, channels: int) -> nn.Sequential:
    return nn.Sequential(layer, nn.GroupNorm(_GROUPS, channels), nn.GELU())
