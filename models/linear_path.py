"""The linear path: logits = Σ_k Pᵏ X V_k + b, where P takes the mean over a node's neighbours.

A node is not its own neighbour here, and each hop has its own weights, so neighbours that mostly disagree
with a node are as useful as those that agree.
"""

import torch
from torch import Tensor

from mscgl.models.sparse import Adjacency, weighted_sum


def neighbour_mean(adjacency: Adjacency, x: Tensor) -> Tensor:
    """P·x. An isolated node gets zeros."""

    def weights() -> Tensor:
        rows = adjacency.rows
        return (adjacency.indices != rows) / (adjacency.degree[rows] - 1).clamp(min=1)

    return weighted_sum(adjacency, adjacency.memoised("neighbour mean", weights), x.contiguous())


def propagate(adjacency: Adjacency, projected: Tensor) -> Tensor:
    """Σ_k Pᵏ projected[:, k], by Horner's rule. `projected` is X·V: [nodes, hops, classes]."""
    *nearer, total = torch.unbind(projected, dim=1)
    for term in reversed(nearer):
        total = term + neighbour_mean(adjacency, total)
    return total
