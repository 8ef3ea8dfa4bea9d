"""One update of the network on one batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mscgl.graphs.collections.collection import HEADS, UNLABELLED, Collection
from mscgl.models.multitask.layers import Topology
from mscgl.models.multitask.network import MultitaskNetwork
from mscgl.trainers.multitask.gradnorm import GradNorm
from mscgl.trainers.multitask.settings import LossSettings

_CHUNK_NODES, _CHUNK_GRAPHS = 4096, 128


@dataclass(frozen=True)
class GraphBatch:
    """Some graphs, on a device."""

    x: Tensor
    links: Topology
    labels: Mapping[str, Tensor]
    """By head: classes, or numbers with NaN for none. A head that has no label in this batch is absent."""

    @classmethod
    def of(cls, graphs: Collection, device: torch.device) -> "GraphBatch":
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        rows = np.repeat(np.arange(len(graphs.attributes)), np.diff(graphs.edge_offsets))
        owners = np.repeat(np.arange(len(graphs)), np.diff(graphs.node_offsets))
        links = Topology(tensor(np.stack([graphs.neighbours, rows])), tensor(owners))
        present = [head for head in HEADS if graphs.labels(head).max() != UNLABELLED]
        labels = {head: tensor(graphs.numbers.get(head, graphs.labels(head))) for head in present}
        return cls(tensor(graphs.attributes).float(), links, labels)


def chunks(graphs: Collection) -> Iterator[np.ndarray]:
    """The graphs' numbers in order, in runs small enough to keep the memory of a forward pass flat."""
    numbers = np.arange(len(graphs))
    run = graphs.node_offsets[:-1] // _CHUNK_NODES + numbers // _CHUNK_GRAPHS
    return iter(np.split(numbers, np.flatnonzero(np.diff(run)) + 1) if len(graphs) else [])


class Step:
    """Accumulates the gradient of the weighted loss. Unlabelled nodes and graphs add nothing to their loss.

    Each branch is run back to the encoder's output alone. That gives GradNorm each task's gradient there,
    for the price of one layer, and the encoder is then run back once with their sum.
    """

    def __init__(self, network: MultitaskNetwork, settings: LossSettings) -> None:
        self._network, self._settings = network, settings
        self._balance = GradNorm(len(network.branches), settings.alpha, settings.rate)
        self._pairs = network.tied_pairs() if settings.tie else []
        self._last_weight = network.last_shared_weight
        self._until_measured = 0

    def __call__(self, batch: GraphBatch, frozen: bool = False) -> dict[str, float]:
        """What was measured, by name. With `frozen`, only the branches get gradients, unweighted."""
        network, settings = self._network, self._settings
        weights = dict(zip(network.branches, self._balance.weights.tolist(), strict=True))
        with torch.set_grad_enabled(not frozen):
            shared = network.encoder(batch.x, batch.links)
        measured, gradients = {}, {}
        for head in filter(batch.labels.__contains__, weights):
            fork = shared.detach().requires_grad_(not frozen)
            logits, own_loss = network.branches[head](fork, batch.links)
            smoothing = settings.smoothing if head == "graph" else 0.0
            loss = head_loss(logits, batch.labels[head], smoothing)
            ((loss + own_loss) * (1.0 if frozen else weights[head])).backward()
            measured[f"{head}_loss"] = loss.item()
            if fork.grad is not None:
                gradients[head] = fork.grad
        if not gradients:
            return measured
        self._until_measured -= 1
        if self._until_measured < 0 and len(gradients) == len(weights):
            self._until_measured = settings.every - 1
            measured |= self._rebalance(shared, gradients, weights, measured)
        first, *others = gradients.values()
        shared.backward(sum(others, first))
        if self._pairs:
            squares = [(one - other).square().sum() for one, other in self._pairs]
            (settings.tie * torch.stack(squares).sum()).backward()
        return measured | {f"{head}_weight": weight for head, weight in weights.items()}

    def _rebalance(
        self,
        shared: Tensor,
        gradients: dict[str, Tensor],
        weights: dict[str, float],
        losses: dict[str, float],
    ) -> dict[str, float]:
        norms = {
            head: torch.autograd.grad(shared, self._last_weight, gradient, retain_graph=True)[0].norm().item()
            for head, gradient in gradients.items()
        }
        if self._settings.weights == "gradnorm" and len(weights) > 1:
            unweighted = [norms[head] / weight for head, weight in weights.items()]
            self._balance.update([losses[f"{head}_loss"] for head in weights], unweighted)
        return {f"{head}_gradient_norm": norm for head, norm in norms.items()}


def head_loss(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """The mean over the labelled rows. Classes go first, as a softmax along short rows is slow."""
    if labels.is_floating_point():
        return F.smooth_l1_loss(logits[~labels.isnan(), 0], labels[~labels.isnan()].float())
    return F.cross_entropy(logits.T[None], labels[None], ignore_index=UNLABELLED, label_smoothing=smoothing)
