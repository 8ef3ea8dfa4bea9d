"""AdaMGNN as a member, run from the store.

The architecture search trains it (`search/nas/jobs.py`). It runs on the CPU, where results repeat exactly.
"""

import os

import numpy as np
import torch

from mscgl.base.hashing import hashed
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.task import Graph, dense_modalities
from mscgl.models.gnn.adamgnn import AdaMGNN
from mscgl.models.gnn.architecture import Architecture, ModelSettings
from mscgl.models.linear.scaling import stored_scalings
from mscgl.trainers.gnn.batches import classes_of
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.layerwise import embeddings
from mscgl.trainers.members.member import Member
from mscgl.trainers.settings import ScaleSettings
from mscgl.trainers.store.weights import Weights
from mscgl.trainers.threads import threads

_FOLDS = 3
"""A row must not see its own label, so the labelled rows are answered in this many turns."""
_ONE_THREAD_NODES = 100_000


class Network(Member):
    """Its spec has the `architecture`, the `model` settings and the number of `classes`."""

    needs, searched = Needs.LINKS, True

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        own, spec = self.arrays, weights.spec
        architecture = Architecture.model_validate(spec["architecture"])
        model = ModelSettings(**spec["model"])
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

    @property
    def reach(self) -> int:
        return self._network.architecture.depth

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return bool(dense_modalities(graph))

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        with torch.no_grad(), threads(1):
            return self._network.classify(torch.from_numpy(self._embed(context, rows))).numpy()

    def embed(self, context: GraphContext) -> np.ndarray:
        return self._embed(context, np.arange(len(context.graph.ids)))

    def _embed(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        """Each turn's rows are computed at once, when the first of them is asked for."""
        nodes, memory = len(context.graph.ids), context.memory or machine_memory(ScaleSettings())
        turns, done, found = context.memoised(self, lambda: self._start(context))
        for turn in set(np.unique(turns[rows]).tolist()) - done:
            inputs, asked = Inputs(context.graph, scalings=self._scalings), np.flatnonzero(turns == turn)
            known = classes_of(context.known, nodes)
            known[asked] = -1
            known[known >= self._network.head.out_features] = -1  # a class that came after the network
            with threads(1 if nodes <= _ONE_THREAD_NODES else os.cpu_count() or 1):
                found[asked] = embeddings(
                    self._network, self._matrices, inputs, known, torch.tensor(asked), memory
                )
            done.add(turn)
        return found[rows]

    def _start(self, context: GraphContext) -> tuple[np.ndarray, set[int], np.ndarray]:
        turns, labelled = np.zeros(len(context.graph.ids), np.int8), context.known.nodes
        if self._network.architecture.labels:
            turns[labelled] = 1 + hashed(context.graph.ids[node] for node in labelled) % _FOLDS
        return turns, set(), np.empty((len(turns), self._network.head.in_features), np.float32)
