"""A graph as a model sees it when it is asked about some of its rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from mscgl.graphs.data.task import NO_LABELS, Graph, Labelled

Value = TypeVar("Value")


class Needs(IntEnum):
    """What a row must have for a member to speak of it. A task keeps a blend for each."""

    ROW = 0
    LINKS = 1
    LABELS = 2
    """A link to a row whose label is known."""


@dataclass(frozen=True, eq=False)
class GraphContext:
    """A graph to answer for, and the labels that may be looked at. A row must never see its own."""

    graph: Graph
    known: Labelled = NO_LABELS
    memory: float | None = None
    """The bytes that may be used, if not the machine's."""
    _links: dict[str | None, sparse.csr_array] = field(default_factory=dict, repr=False)
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def memoised(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """For work on the whole graph, as its rows are asked for a few at a time."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def knowing(self, known: Labelled) -> "GraphContext":
        """With other labels, and the same links."""
        return replace(self, known=known)

    def adjacency(self, kind: str | None = None) -> sparse.csr_array:
        """Of the links of one kind, or of all."""
        if kind not in self._links:
            self._links[kind] = self.graph.relation(kind).adjacency()
        return self._links[kind]

    def has(self) -> np.ndarray:
        """[nodes]: the most `Needs` that each node meets."""
        relation, labelled = self.graph.relation(), np.zeros(len(self.graph.ids), bool)
        labelled[self.known.nodes] = True
        return relation.hearing(np.ones_like(labelled)).astype(np.int8) + relation.hearing(labelled)

    def pairs(self, own: np.ndarray, others: np.ndarray) -> Graph:
        """Some links, each as a graph of two nodes: all the `own` ends, and then the `others`."""
        edges = np.arange(2 * len(own)).reshape(2, -1)
        links = {kind: edges[:, self.adjacency(kind)[own, others] > 0] for kind in self.graph.kinds}
        return replace(self.graph.unlinked().of(np.concatenate([own, others])), edges=edges, links=links)
