"""A network's loss for each kind of target."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mscgl.graphs.data.targets import Numbers, Tags, Target
from mscgl.graphs.data.task import Labelled
from mscgl.trainers.gnn.batches import UNASKED, Batch

_BLUR = 0.25
"""A number's label is spread over its neighbours by this standard deviation, in `Numbers.places`."""


class Criterion:
    """Cross-entropy."""

    def truth(self, batch: Batch) -> Tensor:
        """As `Labelled.y`."""
        return batch.labels

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        """The mean over the rows whose label is 0 or more."""
        asked = batch.labels >= 0
        return (self._each(logits, batch) * asked).sum() / asked.sum().clamp(min=1)

    def kept(self, logits: Tensor, old: Tensor) -> Tensor:
        """[rows]: the loss against `old` logits, which may have fewer outputs."""
        answers = functional.pad(old.softmax(1), (0, logits.shape[1] - old.shape[1]))
        return functional.cross_entropy(logits, answers, reduction="none")

    def _each(self, logits: Tensor, batch: Batch) -> Tensor:
        return functional.cross_entropy(
            logits, batch.labels.where(batch.labels >= 0, UNASKED), reduction="none"
        )


class _Ranges(Criterion):
    """The histogram loss (Imani and White, 2018)."""

    def __init__(self, places: np.ndarray, device: torch.device) -> None:
        z = torch.tensor(places, device=device)
        self._spread = (-0.5 * ((z[:, None] - z) / _BLUR) ** 2).softmax(1)

    def _each(self, logits: Tensor, batch: Batch) -> Tensor:
        return functional.cross_entropy(logits, self._spread[batch.labels.clamp(min=0)], reduction="none")


class _Tagged(Criterion):
    def __init__(self, rows: Labelled, shape: tuple[int, int], device: torch.device) -> None:
        values = np.zeros(shape, bool)
        values[rows.nodes] = rows.targets(shape[1])
        self._values, self._nodes = torch.tensor(values, device=device), torch.arange(shape[0], device=device)

    def truth(self, batch: Batch) -> Tensor:
        return self._values[self._nodes[batch.nodes][batch.rows]]

    def kept(self, logits: Tensor, old: Tensor) -> Tensor:
        return _binary(logits[:, : old.shape[1]], (old - old[:, :1]).sigmoid())

    def _each(self, logits: Tensor, batch: Batch) -> Tensor:
        return _binary(logits, self.truth(batch).float())


def objective(target: Target, rows: Labelled, nodes: int, device: torch.device) -> Criterion:
    """For batches of those rows, in a graph of so many nodes."""
    if isinstance(target, Tags):
        return _Tagged(rows, (nodes, target.width), device)
    return _Ranges(target.places, device) if isinstance(target, Numbers) else Criterion()


def _binary(logits: Tensor, chances: Tensor) -> Tensor:
    odds = logits[:, 1:] - logits[:, :1]
    return functional.binary_cross_entropy_with_logits(odds, chances[:, 1:], reduction="none").sum(1)
