"""An ensemble of AdaMGNNs as a member, run from the store.

The architecture search trains them (`search/nas/jobs.py`). They run on the CPU, where results repeat exactly.
"""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from mscgl.base.hashing import hashed
from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.targets import Target
from mscgl.graphs.data.task import Graph, UpdateBatch, dense_modalities
from mscgl.models.gnn.adamgnn import AdaMGNN
from mscgl.models.gnn.architecture import Architecture
from mscgl.models.linear.scaling import stored_scalings
from mscgl.models.tabular.table import GraphTable
from mscgl.trainers.gnn.batches import classes_of
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.gnn.growth import GrowingNetwork
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.layerwise import embeddings
from mscgl.trainers.gnn.objectives import objective
from mscgl.trainers.gnn.stem import Stem
from mscgl.trainers.gnn.updating import take_in
from mscgl.trainers.members.member import Member
from mscgl.trainers.settings import ScaleSettings, TrainingSettings
from mscgl.trainers.store import StoreSettings
from mscgl.trainers.store.networks import EnsembleSpec, filed, own_weights
from mscgl.trainers.store.weights import Block, Weights
from mscgl.trainers.threads import threads

_FOLDS = 3
"""A row must not see its own label, so the labelled rows are answered in this many turns."""
_ONE_THREAD_NODES = 100_000
_UPDATE_SHARE, _UPDATE_EPOCHS, _FEWEST_ROWS = 0.25, (10, 40), 10
"""An update trains for that share of the epochs that a network had, within those bounds."""


class Network(Member):
    """Its spec is an `EnsembleSpec`."""

    targets = (Target,)
    needs, searched, follows_links, lags = Needs.LINKS, True, True, True

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.spec = spec = EnsembleSpec.model_validate(weights.spec)
        stems = weights.blocks[len(weights.blocks) - len(spec.stems) :]
        bases = {name: block.matrix[0] for name, block in zip(spec.stems, stems, strict=True)}
        self.stem = Stem(
            stored_scalings(self.arrays), bases, GraphTable(**spec.table) if spec.table else None
        )
        self._widths = {name: len(scaling.mean) for name, scaling in self.stem.after.items()}
        self.networks = [
            self._built(one.architecture, own_weights(place, self.arrays), blocks)
            for place, (one, blocks) in enumerate(zip(spec.networks, spec.cells(weights.blocks), strict=True))
        ]
        """Each with its cells' matrices."""

    @property
    def reach(self) -> int:
        return max(one.architecture.depth for one in self.spec.networks) + bool(self.spec.table)

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return bool(dense_modalities(graph)) or (graph.linked and graph.texts is None)

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        return self._outputs(context, rows)[:, : self.spec.classes]

    def embed(self, context: GraphContext) -> np.ndarray:
        """By the network with the largest share."""
        return self._outputs(context, np.arange(len(context.graph.ids)))[:, self.spec.classes :]

    def partial_fit(self, batch: UpdateBatch) -> Weights | None:
        """Rows with no links teach it only if it has had none itself."""
        spec, classes, hears = self.spec, len(batch.classes), GraphContext(batch.graph).has() > 0
        taught = batch.added + batch.reminders
        taught = taught.of(hears[taught.nodes] | (not spec.linked) | (taught.labels >= spec.classes))
        if not spec.rows or (len(taught.nodes) < _FEWEST_ROWS and classes == spec.classes):
            return None
        inputs = Inputs(self.stem.read(batch.graph), scalings=self.stem.after)
        share = len(taught.nodes) / (
            len(taught.nodes) + max(spec.rows - len(batch.reminders.nodes), spec.rows / 4)
        )
        training, store = (
            TrainingSettings(**spec.settings["training"]),
            StoreSettings(**spec.settings["store"]),
        )
        store, arrays, changes = (
            store.model_copy(update={"retention": "exact"}),
            dict(self.arrays),
            list[Block](),
        )
        for place, (one, blocks) in enumerate(
            zip(spec.networks, spec.cells(self.weights.blocks), strict=True)
        ):
            architecture, own = (
                one.architecture.model_copy(update={"growth": 1}),
                own_weights(place, self.arrays),
            )
            settings = training.model_copy(update=architecture.rates())
            settings = settings.settling(int(np.clip(_UPDATE_SHARE * one.epochs, *_UPDATE_EPOCHS)))
            with torch.random.fork_rng(devices=[]), threads(_threads(inputs.nodes)):
                torch.manual_seed(spec.rows + place)
                network = GrowingNetwork(
                    architecture,
                    blocks,
                    self._widths,
                    classes,
                    spec.model,
                    store,
                    False,
                    settings.dropout,
                    own,
                )
                network.start_from(own, [*range(spec.classes), *[-1] * (classes - spec.classes)])
                network.objective = objective(
                    spec.kind.of(batch.classes), taught, inputs.nodes, inputs.device
                )
                heard = inputs.hearing(architecture.relations)
                take_in(network, heard, taught, batch.known, spec.classes, share, settings)
            own, deltas = network.export()
            arrays, changes = arrays | filed(place, own), [*changes, *deltas]
        grown = {"classes": classes, "rows": spec.rows + len(batch.added.nodes) - len(batch.removed.nodes)}
        return replace(self.weights, arrays=arrays, spec=self.weights.spec | grown).changed_by(changes)

    def _built(
        self, architecture: Architecture, own: Arrays, blocks: Sequence[Block]
    ) -> tuple[AdaMGNN, list[torch.Tensor]]:
        units = [own[f"units.{slot}"] for slot in range(len(blocks))]
        matrices = [
            torch.from_numpy(
                block.select(architecture.parts(choice), units[at], units[at - 1] if layer else None)
            )
            for at, (block, (_, layer, choice)) in enumerate(zip(blocks, architecture.slots(), strict=True))
        ]
        with torch.random.fork_rng(devices=[]):
            network = AdaMGNN(
                architecture, self._widths, list(map(len, units)), self.spec.classes, self.spec.model
            )
        network.load_state_dict({name: torch.tensor(own[f"network.{name}"]) for name in network.state_dict()})
        return network.eval(), matrices

    @torch.no_grad()
    def _outputs(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        """The logits, then the embedding. A turn's rows are computed when the first of them is asked for."""
        nodes, memory = len(context.graph.ids), context.memory or machine_memory(ScaleSettings())
        inputs, turns, done, found = context.memoised(self, lambda: self._start(context))
        classes = self.spec.classes
        for turn in set(np.unique(turns[rows]).tolist()) - done:
            asked, known = np.flatnonzero(turns == turn), classes_of(context.known, nodes)
            known[asked] = -1
            known[known >= classes] = -1  # a class that came after the networks
            for place, (network, matrices) in enumerate(self.networks):
                heard = inputs.hearing(network.architecture.relations)
                with threads(_threads(nodes)):
                    fused = embeddings(network, matrices, heard, known, torch.tensor(asked), memory)
                    found[asked, :classes] += (
                        self.spec.networks[place].share * network.classify(fused).numpy()
                    )
                if not place:
                    found[asked, classes:] = fused
            done.add(turn)
        return found[rows]

    def _start(self, context: GraphContext) -> tuple[Inputs, np.ndarray, set[int], np.ndarray]:
        turns, labelled = np.zeros(len(context.graph.ids), np.int8), context.known.nodes
        if any(one.architecture.labels for one in self.spec.networks):
            turns[labelled] = 1 + hashed(context.graph.ids[node] for node in labelled) % _FOLDS
        inputs = Inputs(self.stem.read(context.graph), scalings=self.stem.after)
        return (
            inputs,
            turns,
            set(),
            np.zeros((len(turns), self.spec.classes + self.spec.model.fusion), np.float32),
        )


def _threads(nodes: int) -> int:
    return 1 if nodes <= _ONE_THREAD_NODES else os.cpu_count() or 1
