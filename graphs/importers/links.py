"""Edges for nodes that come without any. No function here is given a label.

Exports are often sorted by category, so the order of the rows would give the label away. Where an order is
needed, it is that of a hash of the ids.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mscgl.graphs.edges import undirected
from mscgl.graphs.task import Modality

_SCORES_AT_ONCE = 2**24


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
    points = np.hstack([_directions(modality, order) for modality in modalities])
    nearest = np.empty((len(points), neighbours), np.int64)
    step = max(1, _SCORES_AT_ONCE // len(points))
    for start in range(0, len(points), step):
        scores = points[start : start + step] @ points.T
        np.fill_diagonal(scores[:, start:], -np.inf)
        nearest[start : start + step] = np.argpartition(scores, -neighbours, axis=1)[:, -neighbours:]
    return undirected(np.stack([np.repeat(order, neighbours), order[nearest.ravel()]]), len(ids))


def _missing(modality: Modality) -> np.ndarray:
    return np.zeros(len(modality.features), bool) if modality.missing is None else modality.missing


def _directions(modality: Modality, order: np.ndarray) -> np.ndarray:
    """Unit vectors, zero where missing."""
    points, present = modality.features[order].astype(np.float32), ~_missing(modality)[order]
    if present.any():
        points -= points[present].mean(axis=0)
    points *= (present / np.linalg.norm(points, axis=1).clip(1e-12))[:, None]
    return points
