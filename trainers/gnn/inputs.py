"""A graph as the network reads it: scaled features and an adjacency, on a device."""

import copy
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from mscgl.graphs.data.relations import ALL, Relation
from mscgl.graphs.data.task import Graph, dense_modalities
from mscgl.models.gnn.constant import Constant
from mscgl.models.linear.scaling import Scaling
from mscgl.models.sparse import Adjacency

Value = TypeVar("Value")
CPU = torch.device("cpu")


class Inputs:
    """Features stay as they were read, perhaps memory-mapped, until some of their rows are asked for."""

    def __init__(
        self, graph: Graph, device: torch.device = CPU, scalings: Mapping[str, Scaling] | None = None
    ) -> None:
        self.graph, self.device = graph, device
        self.nodes = len(graph.ids)
        self.scalings = dict(
            scalings or {name: Scaling.fit(graph.modalities[name]) for name in dense_modalities(graph)}
        )
        self.widths = {name: len(scaling.mean) for name, scaling in self.scalings.items()}
        self.relations: tuple[Relation, ...] = ()
        self._shared: dict[Hashable, Any] = {}

    def hearing(self, relations: tuple[Relation, ...]) -> "Inputs":
        """With the links read as those relations. What has been worked out stays shared."""
        inputs = copy.copy(self)
        inputs.relations = relations
        return inputs

    def memoised(self, key: str, compute: Callable[[], Value]) -> Value:
        """For work on the links. Of readings with relations, only the latest's is kept."""
        if self._shared.get(place := (key, bool(self.relations)), [None])[0] != self.relations:
            self._shared[place] = self.relations, compute()
        return self._shared[place][1]

    @property
    def adjacency(self) -> Adjacency:
        return self.memoised("adjacency", lambda: self._adjacency().to(self.device))

    def _adjacency(self) -> Adjacency:
        if not self.relations and self.graph.times is None:
            return Adjacency.from_edges(self.graph.edges, self.nodes)
        matrices = [self.graph.adjacency(one) for one in self.relations or [ALL]]
        return Adjacency.from_relations(matrices, apart=bool(self.relations))

    def read(self, name: str, nodes: Tensor | slice = slice(None)) -> Tensor:
        """Scaled features. A node that lacks the modality gets zeros, which is the task's mean."""
        rows = nodes.cpu().numpy() if isinstance(nodes, Tensor) else nodes
        return torch.from_numpy(self.scalings[name].read(self.graph.modalities[name], rows)).to(self.device)

    @property
    def whole(self) -> dict[str, Constant]:
        """Every node's features, with what the first layer memoises about them."""
        if "whole" not in self._shared:
            self._shared["whole"] = {name: Constant(self.read(name)) for name in self.widths}
        return self._shared["whole"]
