"""What every generating network offers, and the layers that several of them use."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from maldiscope.learning.training import Objective

PAPER_DENSE = (1024, 512, 256)


class Network(nn.Module):
    """Learns rows `x` given class numbers `labels`. `bottleneck` is the size of its narrowest part."""

    bottleneck: int

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def one_hot(self, labels: Tensor) -> Tensor:
        """The labels as rows of zeros with a single one."""
        return nn.functional.one_hot(labels, self.classes).float()

    def objectives(self, learning_rate: float) -> list[Objective]:
        """What each batch takes a step on."""
        return [Objective(self.loss, learning_rate=learning_rate)]

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        """One number a row, lower for a better network. Early stopping watches it."""
        raise NotImplementedError

    def draw(self, labels: Tensor) -> Tensor:
        """A new row for each label."""
        raise NotImplementedError


def dense(*sizes: int, activation: type[nn.Module] = nn.ReLU, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers of these sizes, with the activation between them and none after the last."""
    layers: list[nn.Module] = []
    for before, after in pairwise(sizes):
        if layers:
            layers += [activation(), nn.Dropout(dropout)] if dropout else [activation()]
        layers.append(nn.Linear(before, after))
    return nn.Sequential(*layers)


def beside(*parts: Tensor) -> Tensor:
    """The parts joined along their features or channels."""
    return torch.cat(parts, dim=1)


def padded(x: Tensor, multiple: int) -> Tensor:
    """Rows as one channel, with zeros added until their length can be halved often enough."""
    return nn.functional.pad(x, (0, -x.shape[1] % multiple))[:, None]
