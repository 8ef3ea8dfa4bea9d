"""The baseline: the same cells as a PyG user would write them, with `MessagePassing` on an edge list.

It transforms before it propagates wherever that is valid, scores attention per node, and caches the edge
list and the weights that depend on the graph alone, as `GCNConv(cached=True)` does.
"""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, linear
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter, softmax

from mscgl.models.gnn.cell import Cell
from mscgl.models.gnn.choices import ACTIVATIONS, CellChoice
from mscgl.models.gnn.constant import Constant, features_of
from mscgl.models.gnn.correlations import RANK, SLOPE
from mscgl.models.sparse import Adjacency


def edge_list(graph: Adjacency) -> Tensor:
    """PyG's `edge_index`, with self-loops: sources above targets."""
    return graph.memoised("edge list", lambda: torch.stack([graph.indices, graph.rows]).long())


class StockCell(MessagePassing):
    """A stand-in for `Cell` on a whole graph. From the same seed, it has the same weights."""

    def __init__(self, choice: CellChoice, width_in: int, literal: bool = False) -> None:
        super().__init__(aggr="max" if choice.aggregation == "max" else "sum")
        twin = Cell(choice, width_in, literal)
        self.choice, self.literal, self.probes, self.mlp = choice, literal, twin.probes, twin.mlp

    def forward(
        self,
        h: Tensor | Constant,
        adjacency: Adjacency,
        weight: Tensor,
        self_weight: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        x, choice, edges = features_of(h), self.choice, edge_list(adjacency)
        if choice.learned:
            factors = self._factors(x, edges, adjacency.degree)
        else:
            key = "stock", choice.correlation, choice.aggregation, self.literal
            factors = adjacency.memoised(key, lambda: self._factors(x, edges, adjacency.degree))
        if choice.aggregation == "max":
            out = linear(self.propagate(edges, x=x, factors=factors), weight)
        elif self.mlp is None:
            out = self.propagate(edges, x=linear(x, weight), factors=factors)
        else:
            x_both = linear(x, torch.cat([weight, self.mlp.down]))
            z = self.propagate(edges, x=x_both, factors=factors) + (1 + self.mlp.epsilon) * x_both
            out = self.mlp(z, weight)
        if choice.self_path and self_weight is not None:
            out = out + linear(x, self_weight)
        return ACTIVATIONS[choice.activation](out if bias is None else out + bias)

    def message(self, x_j: Tensor, factors: Tensor) -> Tensor:
        return factors[:, None] * x_j

    def _correlation(self, x: Tensor, edges: Tensor, degree: Tensor) -> Tensor:
        name, (v, u) = self.choice.correlation, edges
        if self.probes is None:
            return (degree[u] * degree[v]).rsqrt() if name == "gcn" else degree.new_ones(len(u))
        probed = linear(x, self.probes)
        left, right = probed.index_select(0, u), probed.index_select(0, v)
        if name == "linear":
            scores = right[:, 0].tanh()
        elif name == "cos":
            scores = (left[:, :RANK] * right[:, RANK:]).sum(1) / (1 if self.literal else RANK**0.5)
        else:
            scores = leaky_relu(left[:, 0] + right[:, 1], SLOPE)
        if name == "sym-gat":
            scores = scores + leaky_relu(right[:, 0] + left[:, 1], SLOPE)
        if name == "mgat":
            dots = (x.index_select(0, u) * x.index_select(0, v)).sum(1) * (degree[u] * degree[v]).rsqrt()
            scores = scores * torch.sigmoid(dots / (1 if self.literal else x.shape[1] ** 0.5))
        return softmax(scores, u, num_nodes=len(x))

    def _factors(self, x: Tensor, edges: Tensor, degree: Tensor) -> Tensor:
        e, aggregation, (v, u) = self._correlation(x, edges, degree), self.choice.aggregation, edges
        if self.literal:
            return e / degree[u] if aggregation == "mean" else e
        if aggregation == "mlp":
            return self._capped(e, u, degree) * (u != v)
        if aggregation == "sum":
            return self._capped(e, u, degree)
        if not self.choice.learned:
            e = e / scatter(e, u)[u]
        return e * degree[u] if aggregation == "max" else e

    def _capped(self, e: Tensor, u: Tensor, degree: Tensor) -> Tensor:
        return e if self.choice.learned else e * ((1 + degree.log()) / scatter(e, u)).clamp(max=1)[u]
