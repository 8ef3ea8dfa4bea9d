"""A graph as the network reads it: scaled features and an adjacency, on a device."""

import warnings
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mscgl.graphs.task import Graph
from mscgl.models.cell import Constant
from mscgl.models.sparse import Adjacency
from mscgl.trainers.scaling import Scaling

CPU = torch.device("cpu")


class Inputs:
    """Features stay as they were read, perhaps memory-mapped, until some of their rows are asked for."""

    def __init__(
        self, graph: Graph, device: torch.device = CPU, scalings: Mapping[str, Scaling] | None = None
    ) -> None:
        self.graph, self.device = graph, device
        self.nodes = len(graph.ids)
        self.scalings = dict(scalings or {name: Scaling.fit(m) for name, m in graph.modalities.items()})
        self.widths = {name: len(scaling.mean) for name, scaling in self.scalings.items()}
        self.adjacency = Adjacency.from_edges(graph.edges, self.nodes).to(device)

    def read(self, name: str, nodes: Tensor | slice = slice(None), columns: slice = slice(None)) -> Tensor:
        """Scaled features. A node that lacks the modality gets zeros, which is the task's mean."""
        modality, scaling = self.graph.modalities[name], self.scalings[name]
        rows = nodes.cpu().numpy() if isinstance(nodes, Tensor) else nodes
        x = self._tensor(modality.features[rows, columns])
        x.sub_(self._tensor(scaling.mean[columns])).div_(self._tensor(scaling.scale[columns]))
        if modality.missing is not None:
            x.masked_fill_(self._tensor(modality.missing[rows])[:, None], 0)
        return x

    @cached_property
    def whole(self) -> dict[str, Constant]:
        """Every node's features, with what the first layer memoises about them."""
        return {name: Constant(self.read(name)) for name in self.widths}

    def _tensor(self, array: np.ndarray) -> Tensor:
        """A copy that may be changed in place. Torch widens half precision far quicker than numpy does."""
        with warnings.catch_warnings(action="ignore"):  # that a read-only array must not be written to
            view = torch.from_numpy(array)
        dtype = torch.float32 if view.is_floating_point() else None
        return view.to(self.device, dtype, copy=True, memory_format=torch.contiguous_format)
