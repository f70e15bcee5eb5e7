"""The three-layer CNN, its training in nested folds, and Grad-CAM. Only this module needs PyTorch."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from maldiscope.cohort import grouped_folds
from maldiscope.compute import Progress, silent
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.errors import NotEnoughDataError
from maldiscope.learning import training

# isort: split
import torch  # after `training`, which says how to install it
from torch import Tensor, nn

FOLDS = 5
_BATCH, _EPOCHS, _FEWEST_STEPS = 32, 8, 30
_MOST_THREADS = 4  # more only wait for each other in so small a network


class Network(nn.Module):
    """Three convolutions with max-pooling between them, and a sum over the mass axis.

    A convolution cannot know where it is, so each cell is first multiplied by a learnt gain. With the places
    known before the convolutions, the head needs none, and Grad-CAM, which averages its gradient over
    them, shows exactly what the score is made of. The gains start from the training spectra's differences.
    """

    points_per_peak: ClassVar[float] = 2.0
    learning_rate: ClassVar[float] = 0.01
    centre: Tensor
    scale: Tensor

    def __init__(self, X: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> None:
        super().__init__()
        spread = X.std(axis=0)
        scale = spread + (np.median(spread[spread > 0]) / 2 if spread.any() else 1)  # noise stays small
        high, low = (np.average(X[side], axis=0, weights=weights[side]) for side in (positive, ~positive))
        gain = ((high - low) / scale) ** 3  # the cube lets a few clear peaks outweigh much noise
        self.register_buffer("centre", training.as_tensor(X.mean(axis=0)))
        self.register_buffer("scale", training.as_tensor(scale))
        self.gain = nn.Parameter(training.as_tensor(gain / (np.sqrt(np.mean(gain**2)) or 1.0)))
        self.convolutions = convolutions((8, 8, 8), bias=False)
        self.output = nn.Linear(8, 1)
        self._start_as_sum()

    @torch.no_grad()
    def _start_as_sum(self) -> None:
        """Start near a plain sum of the gained cells, so that a few dozen spectra give a sound score too."""
        first, *later = (
            layer.weight for layer in self.convolutions.modules() if isinstance(layer, nn.Conv2d)
        )
        signs = torch.tensor([1.0, -1.0]).repeat(len(first) // 2)  # ReLU passes one sign a channel
        first.mul_(0.3)[:, 0, 0, 2] += signs
        for weight in later:
            weight.mul_(0.3)[:, :, 0, 1] += torch.eye(len(weight))
        self.output.weight.copy_(0.05 * signs)
        self.output.bias.zero_()

    def features(self, x: Tensor) -> Tensor:
        """The last convolution's maps, as (spectra, channels, places)."""
        return self.convolutions(((x - self.centre) / self.scale * self.gain)[:, None, None])[:, :, 0]

    def head(self, maps: Tensor) -> Tensor:
        """The logit of the positive class."""
        return self.output(maps.sum(dim=2) / math.sqrt(maps.shape[2]))[:, 0]


def convolutions(channels: tuple[int, int, int], bias: bool) -> nn.Module:
    """The three layers, for spectra as images one pixel high: that layout has the fast CPU kernels."""
    layers: list[nn.Module] = []
    for before, after, width in zip((1, *channels[:2]), channels, (5, 3, 3), strict=True):
        layers += [nn.MaxPool2d((1, 2), ceil_mode=True), nn.ReLU()] if layers else []
        layers.append(nn.Conv2d(before, after, (1, width), padding=(0, width // 2), bias=bias))
    return nn.Sequential(*layers, nn.ReLU()).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def grad_cam(network: Network, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each spectrum's logit and its Grad-CAM map (the paper's section 2.5), before the map's last ReLU.

    The positive part is the map of the positive class, and the negative part that of the other class.
    """
    with torch.no_grad():
        maps = network.features(x)
    with torch.enable_grad():
        logits = network.head(maps.requires_grad_())
        (gradient,) = torch.autograd.grad(logits.sum(), maps)
    return logits.detach(), (gradient.mean(dim=2, keepdim=True) * maps.detach()).sum(dim=1)


def balanced_weights(rows: pd.DataFrame, positive: np.ndarray) -> np.ndarray:
    """Weights under which both classes count alike, within a class each period, and within that each patient.

    A period that has barely begun counts for less, so that its one or two patients do not decide the fit.
    """
    weights = 1 / rows.groupby([positive, "period", "group"])["group"].transform("size")
    patients = weights.groupby([positive, rows["period"]]).transform("sum")
    weights /= np.maximum(patients, patients.groupby(positive).transform("median") / 4)
    return (weights / weights.groupby(positive).transform("sum")).to_numpy()


@dataclass(frozen=True, eq=False)
class Scored:
    """Logits and signed Grad-CAM maps of spectra that the network was not trained on."""

    logits: np.ndarray
    maps: np.ndarray


class Trainer:
    """Trains networks on some of a timeline's rows, and scores others. Rows are found by their index."""

    def __init__(
        self,
        profiles: Profiles,
        seed: int,
        jobs: int | None = None,
        device: str | None = None,
        architecture: type[Network] = Network,
    ) -> None:
        count = len(profiles.mz)
        self._step = max(round(profiles.peak_cells / architecture.points_per_peak), 1)
        self._X = profiles.means_between(np.append(np.arange(0, count, self._step), count))
        self._architecture, self._seed, self._device = architecture, seed, training.choose_device(device)
        self._jobs = jobs or min(torch.get_num_threads(), _MOST_THREADS)
        self.map_limits = np.append(np.arange(0, count, 4 * self._step), count)
        """The first cell of each place in a Grad-CAM map, and the number of cells."""

    def out_of_fold(
        self, rows: pd.DataFrame, positive: np.ndarray, progress: Progress = silent, task: str = ""
    ) -> Scored:
        """Score each row by a network that has seen none of its patient's spectra.

        Classes and periods are spread evenly over five folds. An inner fold decides when training stops.
        """
        groups = rows["group"].to_numpy()
        strata = rows.groupby([positive, "period"]).ngroup().to_numpy()
        folds = grouped_folds(strata, groups, FOLDS, self._seed)
        logits, maps = np.empty(len(rows)), np.empty((len(rows), len(self.map_limits) - 1), np.float32)
        progress(task, 0, FOLDS)
        for fold in np.unique(folds).tolist():
            rest = folds != fold
            inner = grouped_folds(positive[rest], groups[rest], FOLDS, self._seed + fold) == 0
            scored = self.score(rows, self.fit(rows[rest], positive[rest], inner, fold))
            # Networks that stop at different epochs give logits of different sizes, which must not pass for
            # differences between isolates. Each is put on the scale of the spectra that it has seen.
            centre, scale = scored.logits[rest].mean(), scored.logits[rest].std() or 1.0
            logits[~rest], maps[~rest] = (scored.logits[~rest] - centre) / scale, scored.maps[~rest] / scale
            progress(task, fold + 1, FOLDS)
        return Scored(logits, maps)

    def fit(
        self, rows: pd.DataFrame, positive: np.ndarray, held: np.ndarray | None = None, fold: int = 0
    ) -> Network:
        """Train on the rows, less those `held` to stop on. Without any, training is short and fixed."""
        used = np.ones(len(rows), bool) if held is None else ~held
        if len(np.unique(positive[used])) < 2:
            raise NotEnoughDataError("A fold holds all patients of one class. A network needs more of them.")
        X, weights = self._X[rows.index], balanced_weights(rows, positive)
        seed = self._seed * FOLDS + fold
        with training.seeded(seed):
            network = self._architecture(X[used], positive[used], weights[used])

        def loss(x: Tensor, y: Tensor) -> Tensor:
            logits = network.head(network.features(x))
            return nn.functional.binary_cross_entropy_with_logits(logits, y, reduction="none")

        def part(mask: np.ndarray) -> training.Rows:
            return training.Rows((X[mask], positive[mask]), weights[mask])

        epochs = max(math.ceil(_FEWEST_STEPS / math.ceil(used.sum() / _BATCH)), 2 if used.all() else _EPOCHS)
        training.train(
            network,
            [training.Objective(loss, learning_rate=network.learning_rate)],
            part(used),
            None if used.all() else part(~used),
            schedule=training.Schedule(epochs, _BATCH, patience=max(epochs // 4, 1)),
            seed=seed,
            device=str(self._device),
            jobs=self._jobs,
            task="A screening network",
        )
        return network

    def score(self, rows: pd.DataFrame, network: Network) -> Scored:
        """The logits and maps of the rows."""
        batches = np.array_split(rows.index.to_numpy(), math.ceil(len(rows) / _BATCH))
        with training.threads(self._jobs):
            parts = [grad_cam(network, training.as_tensor(self._X[batch], self._device)) for batch in batches]
        logits, maps = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
        return Scored(logits.astype(float), maps)
