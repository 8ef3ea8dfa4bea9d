"""Edge lists that number nodes from 1 in each graph, where the TU format counts through the collection.

Such a list names no graph, so only the order of its lines can show where each graph's edges begin.
"""

from collections.abc import Iterator

import numpy as np


def restarts(pairs: np.ndarray, owners: np.ndarray) -> bool:
    """Whether the numbers all fit one graph, and make no sense as numbers through the collection."""
    sizes = np.bincount(owners)
    if not len(pairs) or pairs.max() >= sizes.max() or (sizes > 1).sum() < 2:
        return False
    ends = owners[pairs]
    return bool((ends[:, 0] != ends[:, 1]).any()) or _has_repeats(pairs)


def renumbered(pairs: np.ndarray, owners: np.ndarray) -> np.ndarray | None:
    """[edges, 2] through the collection, if the usual orders of lines allow just one reading."""
    sizes = np.bincount(owners)
    readings = [_graphs(pairs, np.append(True, cuts), sizes) for cuts in _cuts(pairs)]
    found = [graphs for graphs in readings if graphs is not None]
    whole = [graphs for graphs in found if len(np.unique(graphs)) >= (sizes > 1).sum()]
    best = whole or found
    if not best or any((other != best[0]).any() for other in best):
        return None
    return np.argsort(owners, kind="stable")[(np.cumsum(sizes) - sizes)[best[0], None] + pairs]


def _cuts(pairs: np.ndarray) -> Iterator[np.ndarray]:
    """For each way to write a graph's edges: which lines after the first would begin another graph."""
    source, target = pairs.T
    for key in (source, target, pairs.min(axis=1), pairs.max(axis=1)):
        yield np.diff(key) < 0
    for major, minor in ((source, target), (target, source)):
        yield np.diff(major << 32 | minor) <= 0
    yield (pairs[1:] == pairs[0]).all(axis=1)


def _graphs(pairs: np.ndarray, begins: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    """Each line's graph, if the runs of lines fit the graphs. With edgeless graphs, sizes must show which."""
    run = np.cumsum(begins) - 1
    needed = np.maximum.reduceat(pairs.max(axis=1), np.flatnonzero(begins)) + 1
    for graphs in (np.arange(len(sizes)), np.flatnonzero(sizes > 1)):
        if len(needed) == len(graphs):
            return graphs[run] if (needed <= sizes[graphs]).all() else None
    earliest, latest = _places(needed, sizes), len(sizes) - 1 - _places(needed[::-1], sizes[::-1])[::-1]
    if (earliest != latest).any() or _has_repeats(np.c_[run, pairs]):
        return None
    return earliest[run]


def _places(needed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The first graphs, in order, that have these sizes. Past the last graph where there is none."""
    left = iter(enumerate(sizes.tolist()))
    return np.array([next((at for at, size in left if size == need), len(sizes)) for need in needed.tolist()])


def _has_repeats(rows: np.ndarray) -> bool:
    return len(np.unique(rows, axis=0)) < len(rows)
