"""Edges for nodes that come without any. No function here is given a label.

Exports are often sorted by category, so the order of the rows would give the label away. Where an order is
needed, it is that of a hash of the ids.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mscgl.graphs.arrays import row_slices
from mscgl.graphs.edges import undirected
from mscgl.graphs.task import Modality

EXACT_UP_TO = 20_000
"""Above this many nodes, neighbours are approximate, which takes n log n time rather than n²."""
_WIDTH, _TREES, _LEAF = 256, 12, 2048


def shuffled(ids: Sequence[str]) -> np.ndarray:
    """Row numbers in an order that depends on the ids alone."""
    return np.argsort(pd.util.hash_array(np.asarray(ids, dtype=object), categorize=False), kind="stable")


def link_groups(ids: Sequence[str], members: np.ndarray, groups: np.ndarray, neighbours: int) -> np.ndarray:
    """Link nodes that share a group, where node `members[i]` is in group `groups[i]`.

    A group's members stand in a ring, each linked to the nearest `neighbours` (rounded up to even). A small
    group is thus a clique, and a huge one is connected by edges in proportion to its size.
    """
    order = shuffled(ids)
    rank = np.argsort(order)
    keys = np.sort(groups.astype(np.int64) * len(ids) + rank[members])
    groups, ranks = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(ids))
    members = order[ranks]
    start = np.searchsorted(groups, groups)
    size = np.searchsorted(groups, groups, side="right") - start
    pairs = [np.empty((2, 0), np.int64)]
    for step in range(1, (neighbours + 1) // 2 + 1):
        at = np.flatnonzero(size >= 2 * step)
        pairs.append(np.stack([members[at], members[start[at] + (at - start[at] + step) % size[at]]]))
    return undirected(np.concatenate(pairs, axis=1), len(ids))


def link_nearest(ids: Sequence[str], modalities: Sequence[Modality], neighbours: int) -> np.ndarray:
    """Link each node to those most like it, by the cosine of centred features, summed over the modalities."""
    lacking = np.all([_missing(modality) for modality in modalities], axis=0)
    order = shuffled(ids)
    order = order[~lacking[order]]
    neighbours = min(neighbours, len(order) - 1)
    if neighbours < 1:
        return np.empty((2, 0), np.int64)
    exact = len(order) <= EXACT_UP_TO
    points = np.hstack([_directions(modality, order, exact) for modality in modalities])
    nearest = _nearest(points, neighbours)[0] if exact else _nearly_nearest(points, neighbours)
    return undirected(np.stack([np.repeat(order, neighbours), order[nearest.ravel()]]), len(ids))


def _missing(modality: Modality) -> np.ndarray:
    return np.zeros(len(modality.features), bool) if modality.missing is None else modality.missing


def _directions(modality: Modality, order: np.ndarray, exact: bool) -> np.ndarray:
    """Unit vectors, zero where missing. Unless `exact`, only their leading principal components."""
    features, present = modality.features, ~_missing(modality)[order]
    sample = features[order[present][:EXACT_UP_TO]].astype(np.float32)
    if not len(sample):
        return np.empty((len(order), 0), np.float32)
    mean = sample.mean(axis=0)
    sample -= mean
    axes = None if exact else np.linalg.eigh(sample.T @ sample)[1][:, -_WIDTH:]
    points = np.empty((len(order), len(mean) if axes is None else axes.shape[1]), np.float32)
    for rows in row_slices(points):
        centred = features[order[rows]].astype(np.float32) - mean
        centred *= (present[rows] / np.linalg.norm(centred, axis=1).clip(1e-12))[:, None]
        points[rows] = centred if axes is None else centred @ axes
    return points


def _nearest(points: np.ndarray, neighbours: int) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the positions of its nearest and their scores."""
    positions, scores = [], []
    for start in range(0, len(points), 512):
        block = points[start : start + 512] @ points.T
        block[np.arange(len(block)), start + np.arange(len(block))] = -np.inf
        positions.append(np.argpartition(block, -neighbours, axis=1)[:, -neighbours:].copy())
        scores.append(np.take_along_axis(block, positions[-1], axis=1))
    return np.concatenate(positions), np.concatenate(scores)


def _nearly_nearest(points: np.ndarray, neighbours: int) -> np.ndarray:
    """The best neighbours found inside the leaves of a few random projection trees."""
    random = np.random.default_rng(0)
    best = np.full((len(points), neighbours), -1)
    best_scores = np.full(best.shape, -np.inf, np.float32)
    for _ in range(_TREES):
        for leaf in _leaves(points, np.arange(len(points)), max(_LEAF, 4 * neighbours), random):
            found, scores = _nearest(points[leaf], neighbours)
            scores[(leaf[found][:, :, None] == best[leaf][:, None, :]).any(axis=2)] = -np.inf
            found, scores = np.hstack([best[leaf], leaf[found]]), np.hstack([best_scores[leaf], scores])
            keep = np.argsort(-scores, axis=1, kind="stable")[:, :neighbours]
            best[leaf], best_scores[leaf] = (np.take_along_axis(both, keep, 1) for both in (found, scores))
    return best


def _leaves(
    points: np.ndarray, rows: np.ndarray, size: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halve `rows` along a direction in which they spread, until at most `size` are left."""
    if len(rows) <= size:
        yield rows
        return
    sample = points[random.choice(rows, 64)]
    sample -= sample.mean(axis=0)
    direction = sample.T @ (sample @ (sample[0] - sample[1]))  # one power step toward the main axes
    along = np.concatenate([points[rows[at : at + 8192]] @ direction for at in range(0, len(rows), 8192)])
    for half in np.array_split(rows[np.argsort(along, kind="stable")], 2):
        yield from _leaves(points, half, size, random)
