"""Links, from pairs of ids to the `Relation` that models ask about."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mscgl.graphs.tables import TEXT, without_point_zero
from mscgl.graphs.values.labels import loose_label

KINDS_LEARNED = 8
"""The kinds of link that a task keeps apart. The rarer ones join those with no kind, under the name ""."""
KINDS_READ = 256
"""The same for a graph to predict for, whose commonest kinds need not be the task's."""


@dataclass(frozen=True, eq=False)
class Relation:
    """Undirected links of equal weight. Its length is their number."""

    index: np.ndarray
    """As `Graph.edges`."""
    nodes: int

    def __len__(self) -> int:
        return self.index.shape[1]

    def adjacency(self) -> sparse.csr_array:
        """[nodes, nodes]: the weight with which each row hears each column. None hears itself."""
        ones = np.ones(len(self), np.float32)
        upper = sparse.csr_array((ones, self.index.astype(np.int32)), (self.nodes, self.nodes))
        return upper + upper.T

    def hearing(self, among: np.ndarray) -> np.ndarray:
        """[nodes] bool: those with a link to one of a mask's nodes."""
        found = np.zeros(self.nodes, bool)
        for here, there in (self.index, self.index[::-1]):
            found[here[among[there]]] = True
        return found


def undirected(pairs: np.ndarray, nodes: int) -> np.ndarray:
    """[2, n] row numbers as `Graph.edges`: each edge once, lower row first, sorted, no self-loops."""
    keys = np.minimum(pairs[0], pairs[1]).astype(np.int64, copy=False)
    keys *= nodes
    keys += np.maximum(pairs[0], pairs[1]).astype(np.int64, copy=False)
    keys = keys[pairs[0] != pairs[1]]
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    edges = np.empty((2, len(keys)), np.int64)
    np.divmod(keys, max(nodes, 1), out=(edges[0], edges[1]))
    return edges


def by_kind(pairs: np.ndarray, kinds: pd.Series, nodes: int, most: int) -> dict[str, np.ndarray]:
    """`Graph.links`, from [2, n] row numbers and each pair's kind.

    The `most` commonest kinds stay apart, each under its commonest spelling.
    """
    codes, names = pd.factorize(kinds, sort=True)
    spellings = defaultdict(list)
    for code in np.argsort(-np.bincount(codes), kind="stable")[: 4 * KINDS_READ]:
        spellings[loose_label(names[code])].append(code)
    kept = [some for key, some in spellings.items() if key][:most]
    links = {names[some[0]]: undirected(pairs[:, np.isin(codes, some)], nodes) for some in kept}
    links[""] = undirected(pairs[:, ~np.isin(codes, list(chain(*kept)))], nodes)
    links = {kind: links[kind] for kind in sorted(links) if links[kind].size}
    return links if any(links) else {}


def as_kinds(
    edges: np.ndarray, links: Mapping[str, np.ndarray], kinds: Collection[str], nodes: int
) -> dict[str, np.ndarray]:
    """A graph's links under the `kinds` that a task was learned with. All others count as the kind ""."""
    learned, found = {loose_label(kind): kind for kind in kinds}, defaultdict(list)
    for kind, some in (links or {"": edges}).items():
        found[learned.get(loose_label(kind), "")].append(some)
    return {
        kind: found[kind][0]
        if len(found[kind]) == 1
        else undirected(np.concatenate([edges[:, :0], *found[kind]], axis=1), nodes)
        for kind in kinds
    }


def within(edges: np.ndarray, members: np.ndarray, nodes: int) -> np.ndarray:
    """The edges that join two of `members`, renumbered by position among them."""
    position = np.full(nodes, -1)
    position[members] = np.arange(len(members))
    pairs = position[edges]
    return undirected(pairs[:, (pairs >= 0).all(axis=0)], len(members))


def find_ids(cells: pd.Series, ids: pd.Series) -> np.ndarray:
    """The position of each cell among `ids`, or -1.

    `12.0` finds `12` where there is no `12.0`, and an accent is found however it is stored.
    """

    def search(values: pd.Series, known: pd.Series) -> np.ndarray:
        return np.asarray(pc.index_in(pa.array(values), pa.array(known.astype(TEXT))).fill_null(-1)).copy()

    found = search(cells, ids)
    if (absent := found < 0).any():
        found[absent] = search(without_point_zero(cells[absent]), ids)
    if (absent := found < 0).any() and cells[absent].str.contains("[^ -~]").any():
        found[absent] = search(*(one.str.normalize("NFC").astype(TEXT) for one in (cells[absent], ids)))
    return found
