"""The correlations: each gives a weight e_uv for every entry of the graph.

A learned one owns two rows of weights, or as many as its `probes` attribute says. The cell multiplies them
with h, in the same product as its large matrices, and hands back `probed`, [sources, probes]. The scores are
then softmax-normalised over N(u).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mscgl.models.gnn.choices import CORRELATIONS
from mscgl.models.gnn.constant import Constant, features_of, leading
from mscgl.models.sparse import Adjacency, edge_add, edge_dot, softmax

SLOPE = 0.2
"""LeakyReLU's slope in attention scores, as in GAT."""
RANK = 4
"""The width of the two projections of `cos`."""


class CorrelationInputs(NamedTuple):
    """What a learned correlation may read."""

    graph: Adjacency
    h: Tensor | Constant
    probed: Tensor
    literal: bool


def const(graph: Adjacency) -> Tensor:
    """1."""
    return graph.degree.new_ones(graph.entries)


def gcn(graph: Adjacency) -> Tensor:
    """1 / √(d_u d_v)."""

    def compute() -> Tensor:
        root = graph.degree.rsqrt()[:, None]
        return edge_dot(graph, root[: graph.targets], root)

    return graph.memoised("gcn", compute)


def _attention(graph: Adjacency, left: Tensor, right: Tensor) -> Tensor:
    return edge_add(graph, leading(left, graph.targets), right, SLOPE)


def gat(inputs: CorrelationInputs) -> Tensor:
    """LeakyReLU(a_l·h_u + a_r·h_v)."""
    return _attention(inputs.graph, *inputs.probed.unbind(1))


def sym_gat(inputs: CorrelationInputs) -> Tensor:
    """gat_uv + gat_vu."""
    left, right = inputs.probed.unbind(1)
    return _attention(inputs.graph, left, right) + _attention(inputs.graph, right, left)


def mgat(inputs: CorrelationInputs) -> Tensor:
    """gat_uv × sigmoid(h_u·h_v / √(d_u d_v)). Unless literal, the dot product is divided by √width."""
    graph, h, _, literal = inputs
    x = features_of(h)

    def gate() -> Tensor:
        dots = edge_dot(graph, leading(x, graph.targets), x) * gcn(graph)
        return torch.sigmoid(dots if literal else dots * x.shape[1] ** -0.5)

    return gat(inputs) * (h.memoised(graph, ("gate", literal), gate) if isinstance(h, Constant) else gate())


def cos(inputs: CorrelationInputs) -> Tensor:
    """⟨W_l h_u, W_r h_v⟩. Unless literal, it is divided by √RANK."""
    left, right = inputs.probed.chunk(2, dim=1)
    left = leading(left, inputs.graph.targets)
    return edge_dot(inputs.graph, left if inputs.literal else left * RANK**-0.5, right)


def linear(inputs: CorrelationInputs) -> Tensor:
    """tanh(Σ W_r h_v). Only the sum of W_r's rows matters, so one row is learned."""
    graph = inputs.graph
    return edge_add(graph, graph.degree.new_zeros(graph.targets), inputs.probed.squeeze(1).tanh())


cos.probes, linear.probes = 2 * RANK, 1  # type: ignore[attr-defined]


def fixed_weights(name: str, graph: Adjacency) -> Tensor:
    """e_uv, times the number of neighbours that the entry stands for in a sampled block."""
    weights = CORRELATIONS[name](graph)
    return weights if graph.multiplicity is None else weights * graph.multiplicity


def learned_weights(name: str, inputs: CorrelationInputs) -> Tensor:
    """The softmax of the scores, in which a sampled entry counts once for each neighbour it stands for."""
    graph, scores = inputs.graph, CORRELATIONS[name](inputs)
    return softmax(graph, scores if graph.multiplicity is None else scores + graph.multiplicity.log())
