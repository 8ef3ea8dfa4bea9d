"""AdaMGNN as a member: run from the store layer by layer, in chunks if the graph is large.

The architecture search trains it (`search/jobs.py`). It runs on the CPU, where results repeat exactly.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mscgl.graphs.task import Graph
from mscgl.models.adamgnn import AdaMGNN
from mscgl.models.architecture import LAYERS, Architecture, ModelSettings
from mscgl.models.sparse import Adjacency
from mscgl.trainers.footprint import machine_memory
from mscgl.trainers.inputs import Inputs
from mscgl.trainers.members.member import Member, Needs, Scene, dense_modalities
from mscgl.trainers.scaling import stored_scalings
from mscgl.trainers.settings import ScaleSettings
from mscgl.trainers.store.weights import Weights
from mscgl.trainers.threads import threads

_MEMORY_SHARE = 0.3
_ROWS = 2**15
_ONE_THREAD_NODES = 100_000


class Network(Member):
    """Its spec has the `architecture`, the `model` settings and the number of `classes`."""

    needs, searched = Needs.LINKS, True

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        own, spec = self.arrays, weights.spec
        architecture, model = (
            Architecture.model_validate(spec["architecture"]),
            ModelSettings(**spec["model"]),
        )
        self._scalings = stored_scalings(own)
        units = [own[f"units.{slot}"] for slot in range(len(weights.blocks))]
        self._matrices = [
            torch.from_numpy(
                block.select(1 + choice.self_path, units[slot], units[slot - 1] if layer else None)
            )
            for slot, (block, (_, layer, choice)) in enumerate(
                zip(weights.blocks, architecture.slots(), strict=True)
            )
        ]
        widths = {name: len(scaling.mean) for name, scaling in self._scalings.items()}
        with torch.random.fork_rng(devices=[]):
            network = AdaMGNN(architecture, widths, list(map(len, units)), spec["classes"], model)
        network.load_state_dict({name: torch.tensor(own[f"network.{name}"]) for name in network.state_dict()})
        self._network = network.eval()

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return bool(dense_modalities(graph))

    def answer(self, scene: Scene, rows: np.ndarray) -> np.ndarray:
        with torch.no_grad(), threads(1):
            return self._network.classify(torch.from_numpy(self.embed(scene)[rows])).numpy()

    def embed(self, scene: Scene) -> np.ndarray:
        return scene.memoised(self, lambda: self._embed(scene))

    def _embed(self, scene: Scene) -> np.ndarray:
        graph, network, last = scene.graph, self._network, []
        budget = _MEMORY_SHARE * (scene.memory or machine_memory(ScaleSettings()))
        with torch.no_grad(), threads(1 if len(graph.ids) <= _ONE_THREAD_NODES else os.cpu_count() or 1):
            inputs = Inputs(graph, scalings=self._scalings)
            for position, name in enumerate(network.modalities):
                read: Callable[[Tensor | slice], Tensor] = partial(inputs.read, name)
                for slot in range(position * LAYERS, (position + 1) * LAYERS):
                    h = self._layer(slot, read, inputs.adjacency, budget)
                    read = h.__getitem__
                last.append(h)
            return torch.cat(
                [network.fuse([h[rows] for h in last]) for rows in _slices(inputs.nodes)]
            ).numpy()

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


def _slices(nodes: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS) for start in range(0, nodes, _ROWS))
