"""Run a stored task on a graph, layer by layer, in chunks if the graph is large."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mscgl.base.errors import InputError
from mscgl.graphs.task import Graph, Task
from mscgl.models.adamgnn import AdaMGNN
from mscgl.models.architecture import LAYERS
from mscgl.models.linear_path import propagate
from mscgl.models.sparse import Adjacency
from mscgl.trainers.inputs import Inputs
from mscgl.trainers.metrics import Measurement, measure
from mscgl.trainers.scaling import Scaling
from mscgl.trainers.store.weights import Stored
from mscgl.trainers.threads import threads

_MEMORY_SHARE = 0.3
_ROWS = 2**15
_ONE_THREAD_NODES = 100_000


@dataclass(frozen=True)
class Outputs:
    """A row for each node."""

    predicted: np.ndarray
    """Positions in the task's classes."""
    probabilities: np.ndarray
    embeddings: np.ndarray

    @property
    def confidence(self) -> np.ndarray:
        """The probability of the predicted class."""
        return np.take_along_axis(self.probabilities, self.predicted[:, None], axis=1)[:, 0]


class Predictor:
    """A task's model, built from the store alone. It runs on the CPU, where results repeat exactly."""

    def __init__(self, stored: Stored) -> None:
        self.card = card = stored.card
        own = stored.own
        self._own = {name: torch.tensor(array) for name, array in own.items()}
        self._scalings = {name: Scaling(own[f"mean.{name}"], own[f"scale.{name}"]) for name in card.inputs}
        units = [own[f"units.{slot}"] for slot in range(len(stored.blocks))]
        self._matrices = [
            torch.from_numpy(
                block.select(1 + choice.self_path, units[slot], units[slot - 1] if layer else None)
            )
            for slot, (block, (_, layer, choice)) in enumerate(
                zip(stored.blocks, card.architecture.slots(), strict=True)
            )
        ]
        widths = {name: record.width for name, record in card.inputs.items()}
        with torch.random.fork_rng(devices=[]):
            network = AdaMGNN(card.architecture, widths, list(map(len, units)), len(card.classes), card.model)
        network.load_state_dict({name: self._own[f"network.{name}"] for name in network.state_dict()})
        self._network = network.eval()

    def __call__(self, graph: Graph, memory: float) -> Outputs:
        """`memory` is the machine's, in bytes."""
        self._check(graph)
        with torch.no_grad(), threads(1 if len(graph.ids) <= _ONE_THREAD_NODES else os.cpu_count() or 1):
            return self._run(graph, memory)

    def measure(self, task: Task, memory: float) -> Measurement | None:
        """The results on a task's test nodes, if it has any."""
        if not len(task.test_nodes):
            return None
        outputs, nodes = self(task.training.graph, memory), task.test_nodes
        return measure(
            self.card.classes, outputs.predicted[nodes], outputs.confidence[nodes], task.test_labels
        )

    def _run(self, graph: Graph, memory: float) -> Outputs:
        inputs, network, budget = (
            Inputs(graph, scalings=self._scalings),
            self._network,
            _MEMORY_SHARE * memory,
        )
        last = []
        for position, name in enumerate(network.modalities):
            read: Callable[[Tensor | slice], Tensor] = partial(inputs.read, name)
            for slot in range(position * LAYERS, (position + 1) * LAYERS):
                h = self._layer(slot, read, inputs.adjacency, budget)
                read = h.__getitem__
            last.append(h)
        embeddings = torch.cat([network.fuse([h[rows] for h in last]) for rows in _slices(inputs.nodes)])
        members = [network.classify(embeddings)]
        if self.card.model.linear_path:
            members.append(self._linear_path(inputs))
        logits = torch.tensordot(self._own["blend"], torch.stack(members), dims=1)
        if not logits.isfinite().all():
            raise InputError(f"the features are too far from those that {self.card.name} was learned on")
        predicted = (logits + self._own["offsets"]).argmax(dim=1)
        return Outputs(predicted.numpy(), logits.softmax(dim=1).numpy(), embeddings.numpy())

    def _layer(
        self, slot: int, read: Callable[[Tensor | slice], Tensor], adjacency: Adjacency, budget: float
    ) -> Tensor:
        layer, matrix = self._network.layers[slot], self._matrices[slot]
        _, units, width = matrix.shape
        copies = 3 if layer.cell.choice.aggregation == "max" else 1  # type: ignore[union-attr]
        sources = int(budget / (4 * (copies * width + 6 * units)))
        if adjacency.sources <= sources:
            return layer(read(slice(None)), adjacency, matrix)
        out = torch.empty(adjacency.targets, units)
        chunk = adjacency.offsets[:-1] // max(1, sources // 4)
        for rows in torch.arange(adjacency.targets).split(
            chunk.unique_consecutive(return_counts=True)[1].tolist()
        ):
            block, nodes = adjacency.block(rows)
            out[rows] = layer(read(nodes), block, matrix)
        return out

    def _linear_path(self, inputs: Inputs) -> Tensor:
        def project(name: str, rows: slice) -> Tensor:
            return torch.einsum("nw,hwc->nhc", inputs.read(name, rows), self._own[f"linear.weights.{name}"])

        projected = [
            torch.stack([project(name, rows) for name in inputs.widths]).sum(dim=0)
            for rows in _slices(inputs.nodes)
        ]
        return propagate(inputs.adjacency, torch.cat(projected)) + self._own["linear.bias"]

    def _check(self, graph: Graph) -> None:
        for name, record in self.card.inputs.items():
            if name not in graph.modalities:
                raise InputError(f"{self.card.name} was learned with the modality {name!r}, which is absent")
            if (width := graph.modalities[name].features.shape[1]) != record.width:
                raise InputError(
                    f"{name}.npy has {width} columns, but {self.card.name} was learned with {record.width}"
                )


def _slices(nodes: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS) for start in range(0, nodes, _ROWS))
