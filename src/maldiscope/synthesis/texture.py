"""The fine detail of a spectrum: noise, peak shapes, and the peaks that its outline leaves open.

One small network serves every bin and every class, so a handful of spectra is already much to learn
from. It draws every 16th bin, then the bins halfway between those, and so on, each given its drawn
neighbours. That takes five passes, where drawing from left to right would take one a bin.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from maldiscope.learning.training import Objective, Rows, Schedule
from maldiscope.synthesis.outline import Outline

_STRIDES = (16, 8, 4, 2, 1)
_MARGIN = 3 * _STRIDES[0]
_FEATURES, _WIDTH, _COMPONENTS = 35, 48, 3
_EXAMPLES, _EPOCHS, _STEPS_AN_EPOCH = 1 << 20, 3, 512
_ROWS_AT_ONCE = 8

Fitted = tuple[Outline, np.ndarray, np.ndarray]
"""A class's outline, and its spectra with their codes."""


class Texture(nn.Module):
    """A mixture of logistic distributions for one bin's distance from the outline, in its SDs."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(_FEATURES, _WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(_WIDTH, 3 * _COMPONENTS),
        )

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Log weights, centres and log scales, a row a component."""
        weight, centre, scale = self.layers(features).float().T.contiguous().chunk(3)
        return weight.log_softmax(0), centre, (scale - 1).clamp(-5, 3)

    def loss(self, features: Tensor, distance: Tensor, at_floor: Tensor) -> Tensor:
        """Negative log likelihood. A bin at the floor counts as any value at or below it."""
        weight, centre, scale = self(features)
        z = (distance - centre) * torch.exp(-scale)
        below = logsigmoid(z)
        return -(weight + below + (1 - at_floor) * (below - z - scale)).logsumexp(0)

    def lesson(
        self, classes: Sequence[Fitted], floor: float, rng: np.random.Generator
    ) -> tuple[list[Objective], Rows, Schedule]:
        """What to train on: single bins, taken more often where spectra vary."""
        spectra = sum(len(Y) for _, Y, _ in classes)
        examples = []
        for outline, Y, codes in classes:
            count, spread = min(math.ceil(_EXAMPLES / spectra), Y.shape[1] // 2 + 1), outline.spread
            chance = (spread / spread.sum() + spread**2 / (spread**2).sum()) * _strides(len(spread)) ** 0.3
            for start in range(0, len(Y), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                bins = rng.choice(len(spread), count, p=chance / chance.sum())
                canvas = _Canvas(outline, codes[rows])
                canvas.distance[:] = (Y[rows] - canvas.centre) / spread
                targets = canvas.distance[:, bins].ravel(), (Y[rows, bins] <= floor).ravel()
                examples.append((canvas.features(bins), *targets))
        table = Rows([np.concatenate(column) for column in zip(*examples, strict=True)])
        objective = Objective(self.loss, learning_rate=1e-2, betas=(0.9, 0.99), max_gradient_norm=1.0)
        return [objective], table, Schedule(_EPOCHS, max(256, len(table) // _STEPS_AN_EPOCH), None, True)

    @torch.no_grad()
    def draw(self, outline: Outline, codes: np.ndarray, floor: float, rng: np.random.Generator) -> np.ndarray:
        """A spectrum for each code. Values below `floor` are kept, for the caller to clip."""
        canvas, strides = _Canvas(outline, codes), _strides(len(outline.mean))
        drawn = np.empty_like(canvas.centre)
        for stride in _STRIDES:
            bins = np.flatnonzero(strides == stride)
            weight, centre, scale = (part.numpy() for part in self(torch.from_numpy(canvas.features(bins))))
            pick, level = rng.random((2, weight.shape[1]), np.float32).clip(1e-4, 1 - 1e-4)
            chosen = (pick > np.exp(weight[:-1]).cumsum(axis=0)).sum(axis=0), np.arange(len(pick))
            distance = centre[chosen] + np.exp(scale[chosen]) * np.log(level / (1 - level))
            expected, spread = canvas.centre[:, bins], outline.spread[bins]
            drawn[:, bins] = values = expected + spread * distance.reshape(expected.shape)
            canvas.distance[:, bins] = (np.maximum(values, floor) - expected) / spread
        return drawn


class _Canvas:
    """A few spectra in the making: their outlines, and the distances from them that are drawn so far."""

    def __init__(self, outline: Outline, codes: np.ndarray) -> None:
        self.centre, self.roughness = outline.centre(codes), 3 * codes[:, -1]
        rows, count = self.centre.shape
        self._strides = _strides(count)
        self._padded = np.zeros((rows, count + 2 * _MARGIN), np.float32)
        self.distance = self._padded[:, _MARGIN:-_MARGIN]
        self._scenery = np.empty((rows, count, 4), np.float32)
        for channel, values in enumerate((self.centre, *outline.shifted_moments(codes))):
            self._scenery[..., channel] = np.arcsinh(values / outline.spread)
        self._scenery[..., 3] = np.log(outline.spread / np.sqrt(np.mean(outline.spread**2)))

    def features(self, bins: np.ndarray) -> np.ndarray:
        """What the network sees of these bins in each row. It sees only bins that come in earlier passes."""
        rows, count = self.centre.shape
        stride, place = self._strides[bins, None], bins[:, None]
        known = self._padded[:, _MARGIN + place + stride * [-3, -1, 1, 3]] * (stride < _STRIDES[0])
        around = place + stride * [-1, 0, 0, 0, 1] + [0, -1, 0, 1, 0]
        out = np.empty((rows, len(bins), _FEATURES), np.float32)
        out[..., :4], out[..., 4:8] = known / 2, np.arcsinh(known)
        out[..., 8:28] = self._scenery.take(around.clip(0, count - 1), axis=1).reshape(rows, len(bins), 20)
        out[..., 28:34] = np.column_stack([stride == _STRIDES, 2 * bins / count - 1])
        out[..., 34] = self.roughness[:, None]
        return out.reshape(-1, _FEATURES)


def _strides(count: int) -> np.ndarray:
    """The pass of each bin: the largest of the strides that divides its position."""
    position = np.arange(count) | _STRIDES[0]
    return position & -position
