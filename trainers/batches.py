"""What a training step reads: the whole graph, or sampled neighbourhoods of some labelled nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from mscgl.graphs.task import Labelled
from mscgl.models.architecture import LAYERS
from mscgl.models.cell import Constant
from mscgl.models.sparse import Adjacency
from mscgl.trainers.inputs import Inputs
from mscgl.trainers.settings import ScaleSettings


@dataclass(frozen=True)
class Batch:
    """A network's input, and the labels of some rows of its output."""

    features: Mapping[str, Tensor | Constant]
    adjacencies: Sequence[Adjacency]
    rows: Tensor
    labels: Tensor


class Batches(Protocol):
    """Iterating gives one epoch."""

    def __iter__(self) -> Iterator[Batch]: ...


def whole_graph(inputs: Inputs, labelled: Labelled) -> list[Batch]:
    """One batch that computes every node."""
    rows, labels = (torch.tensor(part, device=inputs.device) for part in (labelled.nodes, labelled.labels))
    return [Batch(inputs.whole, [inputs.adjacency] * LAYERS, rows, labels)]


class Neighbourhoods:
    """Batches of sampled neighbourhoods (Hamilton et al., 2017), whose size does not depend on the graph's.

    For training, each epoch draws new nodes. Otherwise it covers them all in order, with the same draws.
    """

    def __init__(self, inputs: Inputs, labelled: Labelled, settings: ScaleSettings, training: bool) -> None:
        self._inputs, self._settings, self._training = inputs, settings, training
        self._nodes, self._labels = torch.tensor(labelled.nodes), torch.tensor(labelled.labels)

    def __iter__(self) -> Iterator[Batch]:
        settings, inputs, count = self._settings, self._inputs, len(self._nodes)
        if self._training:
            order, generator = torch.randperm(count)[: settings.batch * settings.steps], None
        else:
            order, generator = torch.arange(count), torch.Generator().manual_seed(0)
        for chosen in order.tensor_split(-(-len(order) // settings.batch)):
            nodes, adjacencies = self._nodes[chosen], []
            for _ in range(LAYERS):
                block, nodes = inputs.adjacency.block(nodes, settings.fanout, generator)
                adjacencies.append(block)
            features = {name: inputs.read(name, nodes) for name in inputs.widths}
            rows = torch.arange(len(chosen), device=inputs.device)
            yield Batch(features, adjacencies[::-1], rows, self._labels[chosen].to(inputs.device))
