"""A graph as the network reads it: scaled features and an adjacency, on a device."""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from mscgl.graphs.data.task import Graph, dense_modalities
from mscgl.models.gnn.constant import Constant
from mscgl.models.linear.scaling import Scaling
from mscgl.models.sparse import Adjacency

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
        self.adjacency = Adjacency.from_edges(graph.relation().index, self.nodes).to(device)

    def read(self, name: str, nodes: Tensor | slice = slice(None)) -> Tensor:
        """Scaled features. A node that lacks the modality gets zeros, which is the task's mean."""
        rows = nodes.cpu().numpy() if isinstance(nodes, Tensor) else nodes
        return torch.from_numpy(self.scalings[name].read(self.graph.modalities[name], rows)).to(self.device)

    @cached_property
    def whole(self) -> dict[str, Constant]:
        """Every node's features, with what the first layer memoises about them."""
        return {name: Constant(self.read(name)) for name in self.widths}
