"""A graph as a model sees it when it is asked about some of its rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from mscgl.graphs.data.links import Links
from mscgl.graphs.data.relations import ALL, EARLIER, Relation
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
    _links: dict[Relation, sparse.csr_array] = field(default_factory=dict, repr=False)
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def memoised(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """For work on the whole graph, as its rows are asked for a few at a time."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def knowing(self, known: Labelled) -> "GraphContext":
        """With other labels, and the same links."""
        return replace(self, known=known)

    def adjacency(self, relation: Relation = ALL) -> sparse.csr_array:
        if self.graph.times is None:
            relation = relation._replace(earlier=False)
        if relation not in self._links:
            self._links[relation] = self.graph.adjacency(relation)
        return self._links[relation]

    def has(self) -> np.ndarray:
        """[nodes]: the most `Needs` that each node meets."""
        labelled = np.zeros(len(self.graph.ids), np.float32)
        if not self.graph.linked:
            return labelled.astype(np.int8)
        labelled[self.known.nodes] = 1
        return (np.diff(self.adjacency().indptr) > 0).astype(np.int8) + (
            self.adjacency(EARLIER) @ labelled > 0
        )

    def pairs(self, own: np.ndarray, others: np.ndarray) -> Graph:
        """Some linked rows, each two as a graph of their own: all the `own` ends, and then the `others`."""
        links, nodes, ends = self.graph.links, len(self.graph.ids), np.arange(2 * len(own)).reshape(2, -1)
        links, parts = links.some(np.flatnonzero(np.isin(links.index, own).any(axis=0))), []
        for way in (1, -1):
            sources, targets = links.index[::way]
            places = pd.Index(own * nodes + others).get_indexer(sources * nodes + targets)
            parts.append(replace(links, index=ends[::way, places]).some(places >= 0))
        return replace(self.graph.unlinked().of(np.concatenate([own, others])), links=Links.joined(parts))
