"""The AdaMGNN cell (Cai et al., WWW 2022, Eq. 3 and Table 2), with an optional self path."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from mscgl.models.gnn.aggregations import Bottleneck, coefficients, small_matrix
from mscgl.models.gnn.choices import ACTIVATIONS, CORRELATIONS, CellChoice
from mscgl.models.gnn.constant import Constant, features_of, leading
from mscgl.models.gnn.correlations import CorrelationInputs, fixed_weights, learned_weights
from mscgl.models.sparse import Adjacency, weighted_max, weighted_sum

SPARSE_COST = 6
"""About how many of a matrix product's multiply-adds cost as much as one along an edge."""
NARROW = 32
"""A product with fewer rows than this is bound by reading its input, so a few more rows come nearly free."""


class Cell(nn.Module):
    """h_u ← act(W · Agg{e_uv · h_v : v in N(u)} + W_self · h_u + b).

    It owns only the operators' small weights, whose last axis is the input's. W, W_self and b are arguments,
    because they are assembled from a shared store. `literal` reads the paper's table as it is printed.
    """

    def __init__(self, choice: CellChoice, width_in: int, literal: bool = False) -> None:
        super().__init__()
        self.choice, self.literal = choice, literal
        score = CORRELATIONS[choice.correlation] if choice.learned else None
        self.probes = small_matrix(getattr(score, "probes", 2), width_in) if score else None
        self.mlp = Bottleneck(width_in) if choice.aggregation == "mlp" else None

    def extra_repr(self) -> str:
        return f"{self.choice}, literal={self.literal}"

    def forward(
        self,
        h: Tensor | Constant,
        adjacency: Adjacency,
        weight: Tensor,
        self_weight: Tensor | None = None,
        bias: Tensor | None = None,
        others: Tensor | None = None,
    ) -> Tensor:
        """[sources, width_in] to [targets, rows]. Only a self path reads `self_weight`.

        `others` has, for each of the adjacency's relations but the first, what it adds to W.
        """
        if not self.choice.self_path:
            self_weight = None
        elif self_weight is None:
            raise ValueError(f"{self.choice} needs a self_weight")
        x, targets = _operand(h, adjacency), adjacency.targets
        matrix = weight if self.mlp is None else torch.cat([weight, self.mlp.down])
        matrix = matrix if others is None else torch.cat([weight, *(weight + others)])
        early = others is not None or self._projects_first(h, adjacency, matrix.shape[0])
        square = targets == adjacency.sources
        messages, own, probed = _project(
            x, matrix if early else None, self_weight if square else None, self.probes
        )
        if messages is not None:
            graph = adjacency if others is None else adjacency.stacked
            out = self._aggregate(
                messages.reshape(graph.sources, -1), graph, self._coefficients(h, adjacency, probed)
            )
        else:
            out = linear(self._aggregate_input(h, adjacency, probed), matrix)
        if self.mlp is not None:
            out = self.mlp(out, weight)
        # No backward pass reads `out`, so the remaining terms are added in place.
        if self_weight is not None:
            out = out.add_(linear(x[:targets], self_weight) if own is None else own)
        if bias is not None:
            out = out.add_(bias)
        return ACTIVATIONS[self.choice.activation](out)

    def edge_weights(self, h: Tensor | Constant, adjacency: Adjacency) -> Tensor:
        """The correlation e_uv of each entry of the adjacency, after the softmax if it is learned."""
        (probed,) = _project(_operand(h, adjacency), self.probes)
        if probed is None:
            return fixed_weights(self.choice.correlation, adjacency)
        return learned_weights(self.choice.correlation, CorrelationInputs(adjacency, h, probed, self.literal))

    def _memoisable(self, h: Tensor | Constant) -> bool:
        return isinstance(h, Constant) and self.probes is None and self.mlp is None

    def _projects_first(self, h: Tensor | Constant, graph: Adjacency, rows: int) -> bool:
        """A sum commutes with W, so it runs on whichever side of W is the less work."""
        if self.choice.aggregation == "max":
            return False
        if torch.compiler.is_exporting():  # the sizes are not known
            return True
        if self._memoisable(h):  # one wider product with W_self can beat a second one on the aggregate
            return self.choice.self_path and rows < NARROW and graph.targets == graph.sources
        width, edges = features_of(h).shape[1], SPARSE_COST * graph.entries
        return (graph.sources * width + edges) * rows <= (graph.targets * rows + edges) * width

    def _coefficients(self, h: Tensor | Constant, graph: Adjacency, probed: Tensor | None) -> Tensor:
        choice, literal = self.choice, self.literal
        if probed is None:
            return graph.memoised(
                (choice.correlation, choice.aggregation, literal),
                lambda: coefficients(choice, literal, graph, fixed_weights(choice.correlation, graph)),
            )
        weights = learned_weights(choice.correlation, CorrelationInputs(graph, h, probed, literal))
        return coefficients(choice, literal, graph, weights)

    def _aggregate(self, x: Tensor, graph: Adjacency, factors: Tensor) -> Tensor:
        if self.choice.aggregation == "max":
            return weighted_max(graph, factors, x)
        out = weighted_sum(graph, factors, x)
        return out if self.mlp is None else out.addcmul_(leading(x, graph.targets), 1 + self.mlp.epsilon)

    def _aggregate_input(self, h: Tensor | Constant, graph: Adjacency, probed: Tensor | None) -> Tensor:
        def compute() -> Tensor:
            return self._aggregate(features_of(h), graph, self._coefficients(h, graph, probed))

        if isinstance(h, Constant) and self._memoisable(h):
            dtype = _product_dtype(h.features)
            key = self.choice.correlation, self.choice.aggregation, self.literal, dtype
            return h.memoised(graph, key, lambda: compute().to(dtype))
        return compute()


def _product_dtype(x: Tensor) -> torch.dtype:
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32


def _operand(h: Tensor | Constant, graph: Adjacency) -> Tensor:
    """h for a matrix product. A constant is cast once, where autocast would cast it at every step."""
    x = features_of(h)
    dtype = _product_dtype(x)
    if isinstance(h, Constant) and x.dtype != dtype:
        return h.memoised(graph, dtype, lambda: x.to(dtype))
    return x


def _project(x: Tensor, *matrices: Tensor | None) -> list[Tensor | None]:
    """x·Mᵀ for each matrix that is given, in one product, so that x is read once."""
    given = [matrix for matrix in matrices if matrix is not None]
    if len(given) < 2:
        return [None if matrix is None else linear(x, matrix) for matrix in matrices]
    joined = linear(x, torch.cat(given))
    parts = iter(joined.split([matrix.shape[0] for matrix in given], dim=1))
    return [None if matrix is None else next(parts) for matrix in matrices]
