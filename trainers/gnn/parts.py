"""Cut a graph whose links are local into parts, so that an epoch makes several steps for the cost of one."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from torch import Tensor

from mscgl.graphs.data.task import Labelled
from mscgl.models.sparse import Adjacency
from mscgl.trainers.gnn.regions import among

_HALO = 2
"""The hops around a part that it also reads."""
_MOST_OVERLAP = 1.5
"""The parts with their halos may hold this many times the graph's nodes."""
_MOST_SKEW = 0.3
"""How far a part's count of each class may be from the mean part's, in all, as a share of its labels."""


class Part(NamedTuple):
    """Its `own` nodes come first, and then its halo."""

    nodes: Tensor
    own: int
    adjacency: Adjacency


def cut(graph: Adjacency, labelled: Labelled, size: int) -> list[Part]:
    """Parts that own up to `size` nodes each, and every node once.

    There are none where they would not pay: if the graph is small, if a few hops reach much of it, or if
    classes keep to parts of their own, so that each step would undo the last.
    """
    if graph.sources <= 2 * size:
        return []
    indices, offsets = graph.indices.cpu().numpy(), graph.offsets.cpu().numpy()
    links = sparse.csr_array((np.ones(len(indices), bool), indices, offsets))
    owns, held = _halved(links, np.arange(graph.sources), size), []
    if _skew(owns, labelled) > _MOST_SKEW:
        return []
    for nodes in owns:
        for _ in range(_HALO):
            nodes = np.concatenate([nodes, np.setdiff1d(links[nodes].indices, nodes)])
        held.append(torch.from_numpy(nodes))
        if sum(map(len, held)) > _MOST_OVERLAP * graph.sources:
            return []
    return [Part(nodes, len(own), among(graph, nodes)) for nodes, own in zip(held, owns, strict=True)]


def _halved(links: sparse.csr_array, nodes: np.ndarray, size: int) -> list[np.ndarray]:
    """Again and again, in breadth-first order from an outlying node."""
    if len(nodes) <= size:
        return [nodes]
    order = nodes[reverse_cuthill_mckee(links[nodes][:, nodes], symmetric_mode=True)]
    return [part for half in np.array_split(order, 2) for part in _halved(links, np.sort(half), size)]


def _skew(owns: list[np.ndarray], labelled: Labelled) -> float:
    classes = labelled.labels.max() + 1
    counts = np.array(
        [np.bincount(labelled.labels[np.isin(labelled.nodes, own)], minlength=classes) for own in owns]
    )
    usual = counts.mean(axis=0)
    return np.abs(counts - usual).sum(axis=1).max() / usual.sum()
