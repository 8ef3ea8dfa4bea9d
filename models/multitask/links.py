"""The structure of a batch of graphs, and sums and maxima over it.

Each is one `embedding_bag` call, so no edges × width tensor is built and nothing is scattered. The index
arithmetic is done in numpy, whose calls cost a fraction of torch's on arrays this small.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mscgl.graphs.collections.collection import Collection, offsets_of

Matrix = tuple[Tensor, Tensor, Tensor | None]
"""Compressed sparse rows: offsets, columns, and values (None for ones)."""
_SUM, _MAX = 0, 2
"""The modes of `torch.embedding_bag`."""


@dataclass(frozen=True, eq=False)
class Links:
    """The arrays of a `Collection` that say who is joined to whom, and the tensors that follow from them."""

    node_offsets: np.ndarray
    edge_offsets: np.ndarray
    neighbours: np.ndarray
    device: torch.device

    @classmethod
    def of(cls, graphs: Collection, device: torch.device) -> "Links":
        return cls(graphs.node_offsets, graphs.edge_offsets, graphs.neighbours, device)

    @classmethod
    def from_edge_index(cls, edge_index: Tensor, batch: Tensor) -> "Links":
        """From PyG's form, in which `batch` is sorted and each edge is there both ways. Loops are dropped."""
        rows, columns = edge_index[:, edge_index[0] != edge_index[1]].cpu().numpy()
        node_offsets = offsets_of(np.bincount(batch.cpu().numpy()))
        edge_offsets = offsets_of(np.bincount(rows, minlength=len(batch)))
        return cls(node_offsets, edge_offsets, columns[np.argsort(rows, kind="stable")], batch.device)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    @cached_property
    def sizes(self) -> np.ndarray:
        """[graphs]: their numbers of nodes."""
        return self.node_offsets[1:] - self.node_offsets[:-1]

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.edge_offsets[1:] - self.edge_offsets[:-1]

    @cached_property
    def owners(self) -> np.ndarray:
        """[nodes]: each one's graph."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def batch(self) -> Tensor:
        """`owners`, as PyG's layers take it."""
        return self.tensor(self.owners)

    @cached_property
    def edge_index(self) -> Tensor:
        rows = np.repeat(np.arange(len(self.degrees)), self.degrees)
        return self.tensor(np.stack([self.neighbours, rows]))

    @cached_property
    def adjacency(self) -> Matrix:
        return self.tensor(self.edge_offsets), self.tensor(self.neighbours), None

    @cached_property
    def normalised(self) -> Matrix:
        """GCN's D^-½ (A + I) D^-½."""
        counts = self.degrees + 1
        offsets = offsets_of(counts)
        columns = np.repeat(np.arange(len(counts)), counts)
        scale = counts.astype(np.float32) ** -0.5
        row_scale = scale[columns]
        is_edge = np.ones(len(columns), dtype=bool)
        is_edge[offsets[:-1]] = False
        columns[is_edge] = self.neighbours
        return self.tensor(offsets), self.tensor(columns), self.tensor(row_scale * scale[columns])

    @cached_property
    def members(self) -> Matrix:
        """[graphs, nodes]: ones where the graph has the node."""
        return self.tensor(self.node_offsets), torch.arange(len(self.degrees), device=self.device), None

    @cached_property
    def shares(self) -> Tensor:
        """[graphs, 1]: one over their numbers of nodes."""
        return self.tensor(1 / self.sizes.astype(np.float32)[:, None])

    def among(self, kept: np.ndarray) -> "Links":
        """The subgraphs of the nodes where `kept` is true, which must leave each graph a node."""
        numbers = offsets_of(kept)
        stays = np.repeat(kept, self.degrees) & kept[self.neighbours]
        edge_offsets = offsets_of(stays)[self.edge_offsets[np.append(kept, True)]]
        return Links(numbers[self.node_offsets], edge_offsets, numbers[self.neighbours[stays]], self.device)


def product(matrix: Matrix, x: Tensor) -> Tensor:
    """M·x, for an x that needs no gradient."""
    offsets, columns, values = matrix
    return torch.embedding_bag(x.contiguous(), columns, offsets, False, _SUM, False, values, True)[0]


class _SymmetricProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Matrix) -> Tensor:
        context.matrix = matrix
        return product(matrix, x.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return product(context.matrix, gradient), None


class _AddGraphMean(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, links: Links) -> Tensor:
        mean = product(links.members, x.detach()).mul_(links.shares)
        context.save_for_backward(mean, weight)
        context.links = links
        return F.linear(mean, weight, bias).index_select(0, links.batch).add_(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (mean, weight), links = context.saved_tensors, context.links
        total = product(links.members, gradient)
        spread = (total @ weight).mul_(links.shares).index_select(0, links.batch)
        return spread.add_(gradient), total.T @ mean, total.sum(dim=0), None


class _MaxMean(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, links: Links) -> Tensor:
        (offsets, nodes, _), x = links.members, x.detach().contiguous()
        highest, _, _, winners = torch.embedding_bag(x, nodes, offsets[:-1], False, _MAX)
        context.links, context.winners = links, winners
        return torch.cat([highest, product(links.members, x).mul_(links.shares)], dim=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        of_max, of_mean = gradient.chunk(2, dim=1)
        spread = (of_mean * context.links.shares).index_select(0, context.links.batch)
        return spread.scatter_add_(0, context.winners, of_max), None


def propagate(matrix: Matrix, x: Tensor) -> Tensor:
    """M·x for a symmetric M, whose backward pass is therefore the same product."""
    return _SymmetricProduct.apply(x, matrix)


def add_graph_mean(x: Tensor, weight: Tensor, bias: Tensor, links: Links) -> Tensor:
    """x + W·mean(x) + b, the mean being over each node's own graph."""
    return _AddGraphMean.apply(x, weight, bias, links)


def max_and_mean(x: Tensor, links: Links) -> Tensor:
    """[graphs, 2 × width]: the maximum and the mean over each graph's nodes."""
    return _MaxMean.apply(x, links)
