"""What a training step reads: the whole graph, a part or a region of it, or sampled neighbourhoods."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mscgl.graphs.data.task import Labelled
from mscgl.models.gnn.architecture import LAYERS, Architecture
from mscgl.models.gnn.constant import Constant
from mscgl.models.sparse import Adjacency
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.parts import Part
from mscgl.trainers.gnn.regions import region
from mscgl.trainers.settings import ScaleSettings

_SHOWN = (-0.45, 0.9)
"""The range that a step's share of shown labels is drawn from. Below 0, a third of the time, none is."""
UNASKED = -100
"""The label that torch's cross-entropy passes over. Dropping the row would make the host wait for a GPU."""


@dataclass(frozen=True)
class Batch:
    """A network's input, and the labels of some rows of its output."""

    features: Mapping[str, Tensor | Constant]
    adjacencies: Sequence[Adjacency]
    rows: Tensor
    labels: Tensor
    _: KW_ONLY
    nodes: Tensor | slice = field(default_factory=lambda: slice(None))
    """Which of the graph's nodes the features are of."""
    known: Tensor | None = None
    """The class that the network is shown for each of those, or −1."""


class Batches(Protocol):
    """Iterating gives one epoch."""

    def __iter__(self) -> Iterator[Batch]: ...


def whole_graph(inputs: Inputs, labelled: Labelled, depth: int = LAYERS) -> list[Batch]:
    """One batch that computes every node."""
    rows, labels = (torch.tensor(part, device=inputs.device) for part in (labelled.nodes, labelled.labels))
    return [Batch(inputs.whole, [inputs.adjacency] * max(1, depth), rows, labels)]


class Parts:
    """A batch for each part of the graph, in a new order each epoch."""

    def __init__(self, inputs: Inputs, labelled: Labelled, parts: Sequence[Part], depth: int) -> None:
        labels, self._batches = classes_of(labelled, inputs.nodes), []
        for nodes, own, adjacency in parts:
            rows = (labels[nodes[:own]] >= 0).nonzero()[:, 0]
            features = {name: Constant(whole.features[nodes]) for name, whole in inputs.whole.items()}
            on_device = (part.to(inputs.device) for part in (rows, labels[nodes[rows]]))
            adjacencies = [adjacency] * max(1, depth)
            self._batches.append(Batch(features, adjacencies, *on_device, nodes=nodes.to(inputs.device)))

    def __iter__(self) -> Iterator[Batch]:
        return (self._batches[at] for at in torch.randperm(len(self._batches)))


class Neighbourhoods:
    """Batches of sampled neighbourhoods (Hamilton et al., 2017), whose size does not depend on the graph's.

    For training, each epoch draws new nodes. Otherwise it covers them all in order, with the same draws.
    """

    def __init__(
        self, inputs: Inputs, labelled: Labelled, settings: ScaleSettings, training: bool, depth: int = LAYERS
    ) -> None:
        self._inputs, self._settings, self._training, self._depth = inputs, settings, training, max(1, depth)
        self._nodes, self._labels = torch.tensor(labelled.nodes), torch.tensor(labelled.labels)

    def __iter__(self) -> Iterator[Batch]:
        settings, inputs, count = self._settings, self._inputs, len(self._nodes)
        if self._training:
            order, generator = torch.randperm(count)[: settings.batch * settings.steps], None
        else:
            order, generator = torch.arange(count), torch.Generator().manual_seed(0)
        for chosen in order.tensor_split(-(-len(order) // settings.batch)):
            nodes, adjacencies = self._nodes[chosen], []
            for _ in range(self._depth):
                block, nodes = inputs.adjacency.block(nodes, settings.fanout, generator)
                adjacencies.append(block)
            features = {name: inputs.read(name, nodes) for name in inputs.widths}
            rows = torch.arange(len(chosen), device=inputs.device)
            yield Batch(
                features, adjacencies[::-1], rows, self._labels[chosen].to(inputs.device), nodes=nodes
            )


class Regions(Neighbourhoods):
    """For deep networks, whose neighbourhoods would span the graph: regions, and the links within them.

    Each is grown from some labelled nodes, as in Cluster-GCN (Chiang et al., 2019), and its loss is on the
    labelled nodes away from its rim. Out of training it is always the same few regions.
    """

    def __iter__(self) -> Iterator[Batch]:
        settings, inputs = self._settings, self._inputs
        random = np.random.default_rng(int(torch.randint(2**62, ())) if self._training else 0)
        labels = classes_of(Labelled(self._nodes.numpy(), self._labels.numpy()), inputs.nodes)
        wanted = min(len(self._nodes), settings.batch * settings.steps)
        for _ in range(settings.steps):
            adjacency, nodes, inner = region(inputs.adjacency, self._nodes, settings.search_nodes, random)
            rows = (labels[nodes[:inner]] >= 0).nonzero()[:, 0]
            features = {name: inputs.read(name, nodes) for name in inputs.widths}
            on_device = (part.to(inputs.device) for part in (rows, labels[nodes[rows]]))
            yield Batch(features, [adjacency] * self._depth, *on_device, nodes=nodes)
            if (wanted := wanted - len(rows)) <= 0:
                return


class Showing:
    """Batches that also show the network some known labels (Shi et al., 2021).

    In training, each step shows a random share of them and learns from the others. So the network never
    sees the label that it is asked for, and it works with any number of labels, or none.
    """

    def __init__(self, batches: Batches, known: Tensor, training: bool) -> None:
        self._batches, self._known, self._training = batches, known, training

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._batches:
            known = self._known[batch.nodes]
            if not self._training:
                yield replace(batch, known=known)
                continue
            hidden = torch.rand(len(known), device=known.device) >= torch.empty(()).uniform_(*_SHOWN).item()
            hidden.index_fill_(0, batch.rows[:1], True)
            labels = batch.labels.where(hidden[batch.rows], UNASKED)
            yield replace(batch, labels=labels, known=known.masked_fill(hidden, -1))


def classes_of(known: Labelled, nodes: int) -> Tensor:
    """[nodes]: each one's class, or −1."""
    return torch.from_numpy(known.by_node(nodes))


def batches_for(
    architecture: Architecture,
    inputs: Inputs,
    labelled: Labelled,
    shown: Labelled | None = None,
    sampling: ScaleSettings | None = None,
    parts: Sequence[Part] = (),
) -> Batches:
    """To train on the labelled nodes or, given the labels to show, to be validated on them."""
    depth, training = architecture.depth, shown is None
    batches: Batches
    if sampling:
        batches = (Regions if depth > LAYERS else Neighbourhoods)(inputs, labelled, sampling, training, depth)
    elif parts:
        batches = Parts(inputs, labelled, parts, depth)
    else:
        batches = whole_graph(inputs, labelled, depth)
    if not architecture.labels:
        return batches
    return Showing(batches, classes_of(shown or labelled, inputs.nodes).to(inputs.device), training)
