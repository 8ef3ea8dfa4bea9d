"""A graph built from `edge_index` in torch's own operations, so that `torch.export` can trace a network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from mscgl.graphs.data.relations import ALL, Relation
from mscgl.models.sparse.adjacency import Adjacency


@dataclass(frozen=True, eq=False)
class EdgeList(Adjacency):
    """Its entries start with every node's own, and are in no other order."""

    rows: Tensor = None  # type: ignore[assignment]

    @classmethod
    def of(cls, links: Tensor, nodes: int, relations: Sequence[Relation], kinds: Sequence[str]) -> "EdgeList":
        """As `Adjacency.from_relations`. `links` has a row for each: its ends, kind, weight and age."""
        heard = [_heard(one, links, nodes, kinds) for one in relations or [ALL]]
        own = torch.arange(nodes, device=links.device)
        rows, indices = (torch.cat([own, *(one[end] for one in heard)]) for end in (0, 1))
        degree = _totals(torch.ones_like(rows, dtype=torch.float32), rows, nodes)
        graph = cls(torch.arange(nodes + 1, device=links.device), indices, degree, rows=rows)
        if not relations:
            return graph
        totals = [_totals(values, targets, nodes) for targets, _, values in heard]
        shares = [
            (values * ((degree - 1) / (len(heard) * total).clamp(min=1e-30))[targets]).clamp(min=1e-6)
            for (targets, _, values), total in zip(heard, totals, strict=True)
        ]
        return replace(
            graph,
            multiplicity=torch.cat([torch.ones_like(degree), *shares]),
            relation=torch.cat([0 * own, *(0 * one[0] + at for at, one in enumerate(heard))]),
            strength=torch.stack(totals, dim=1).log1p(),
        )

    @property
    def stacked(self) -> "EdgeList":
        assert self.relation is not None and self.strength is not None
        count = self.strength.shape[1]
        return EdgeList(
            self.offsets,
            self.indices * count + self.relation,
            self.degree.repeat_interleave(count),
            rows=self.rows,
        )

    def weighted_sum(self, weights: Tensor, x: Tensor) -> Tensor:
        return _totals(weights[:, None] * x[self.indices], self.rows, self.targets)

    def weighted_max(self, weights: Tensor, x: Tensor) -> Tensor:
        return self._largest(weights[:, None] * x[self.indices])

    def edge_dot(self, left: Tensor, right: Tensor) -> Tensor:
        return (left[self.rows] * right[self.indices]).sum(1)

    def edge_add(self, left: Tensor, right: Tensor, slope: float = 1.0) -> Tensor:
        return functional.leaky_relu(left[self.rows] + right[self.indices], slope)

    def row_sum(self, values: Tensor) -> Tensor:
        return _totals(values, self.rows, self.targets)

    def softmax(self, scores: Tensor) -> Tensor:
        powers = (scores - self._largest(scores[:, None])[self.rows, 0]).exp()
        return powers / self.row_sum(powers)[self.rows]

    def _largest(self, values: Tensor) -> Tensor:
        lowest = values.new_full((self.targets, values.shape[1]), -torch.inf)
        return lowest.scatter_reduce(0, self.rows[:, None].expand_as(values), values, "amax")


def _heard(relation: Relation, links: Tensor, nodes: int, kinds: Sequence[str]) -> tuple[Tensor, ...]:
    """As `Relation.adjacency`: who hears whom, and how much."""
    values = links[:, 3] / relation.unit if relation.unit else torch.ones_like(links[:, 3])
    kept = values > 0 if relation.kind is None else (values > 0) & (links[:, 2] == kinds.index(relation.kind))
    if relation.half_life:
        values = values * torch.exp2(-(links[:, 4] / relation.half_life).clamp(0, 40))
    sources, targets, values = links[kept, 0].long(), links[kept, 1].long(), values[kept].float()
    ways = {"in": [targets * nodes + sources], "out": [sources * nodes + targets]}
    keys = ways.get(relation.direction, ways["in"] + ways["out"])
    distinct, places = torch.unique(torch.cat(keys), return_inverse=True)
    values = _totals(torch.cat([values] * len(keys)), places, distinct.shape[0])
    return distinct // nodes, distinct % nodes, torch.ones_like(values) if relation.plain else values


def _totals(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add(0, groups, values)
