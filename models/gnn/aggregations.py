"""The aggregations. Each is a weighted sum or a weighted maximum, so they differ in how they rescale e_uv.

| | literal | otherwise |
|---|---|---|
| sum | Σ e·h | the same, with a row's weights scaled down to total at most 1 + ln d_u |
| mean | Σ e·h / d_u | Σ e·h / Σ e |
| max | max e·h | the same, with a row's weights rescaled to mean 1 |
| mlp | MLP((1+ε) h_u + sum) | the same, with u left out of the sum |

The cap keeps a hub of 100,000 neighbours within 13 times their mean, and still tells degrees apart.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from mscgl.models.gnn.choices import CellChoice
from mscgl.models.sparse import Adjacency, edge_add, row_sum

HIDDEN = 8
"""The hidden units of `mlp`."""


def small_matrix(rows: int, width: int) -> nn.Parameter:
    """Rows that turn standardised features into values of spread 0.6, as `nn.Linear` starts."""
    return nn.Parameter(torch.empty(rows, width).uniform_(-1, 1) * max(width, 1) ** -0.5)


def coefficients(choice: CellChoice, literal: bool, graph: Adjacency, weights: Tensor) -> Tensor:
    """The factor by which each entry's h_v enters the sum or the maximum, given the correlation's weights."""
    scale = _row_scale(choice, literal, graph, weights)
    if scale is not None:
        weights = weights * edge_add(graph, scale, torch.zeros_like(graph.degree))
    if choice.aggregation == "max" and graph.multiplicity is not None:
        return weights / graph.multiplicity  # a neighbour counted twice is no larger
    if choice.aggregation == "mlp" and not literal:
        return weights.index_fill(0, graph.offsets[:-1].long(), 0)
    return weights


def _row_scale(choice: CellChoice, literal: bool, graph: Adjacency, weights: Tensor) -> Tensor | None:
    degree = graph.degree[: graph.targets]
    if literal:
        return degree.reciprocal() if choice.aggregation == "mean" else None
    if choice.learned:  # a softmax totals 1 already
        return degree if choice.aggregation == "max" else None
    total = row_sum(graph, weights)
    if choice.aggregation == "mean":
        return total.reciprocal()
    if choice.aggregation == "max":
        return degree / total
    return ((1 + degree.log()) / total).clamp(max=1)


class Bottleneck(nn.Module):
    """The weights of `mlp`: ε, and MLP(z) = z + U·relu(V z), with V as `down` and Uᵀ as `up`.

    W·MLP(z) = W z + (W U)·relu(V z) needs only W z and V z, which can be propagated in place of z.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.epsilon = nn.Parameter(torch.zeros(()))
        self.down = small_matrix(HIDDEN, width)
        self.up = small_matrix(HIDDEN, width)

    def forward(self, projected: Tensor, weight: Tensor) -> Tensor:
        """W·MLP(z), from W z and V z side by side."""
        direct, hidden = projected.split([weight.shape[0], HIDDEN], dim=1)
        return torch.addmm(direct, hidden.relu(), linear(self.up, weight))
