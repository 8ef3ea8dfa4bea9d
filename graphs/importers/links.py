"""Edges for nodes that come without any. No function here is given a label.

Exports are often sorted by category, so the order of the rows would give the label away. Where an order is
needed, it is that of a hash of the ids.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mscgl.graphs.data.links import undirected
from mscgl.graphs.data.task import Modality

EXACT_UP_TO = 20_000
"""Above this many nodes, neighbours are approximate, which takes n log n time rather than n²."""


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
    return undirected(np.concatenate(pairs, axis=1))


def link_nearest(ids: Sequence[str], modalities: Sequence[Modality], neighbours: int) -> np.ndarray:
    """Link each node to those most like it, by the cosine of centred features, summed over the modalities."""
    lacking = np.all([_missing(modality) for modality in modalities], axis=0)
    order = shuffled(ids)
    order = order[~lacking[order]]
    neighbours = min(neighbours, len(order) - 1)
    if neighbours < 1:
        return np.empty((2, 0), np.int64)
    points = np.hstack([_directions(modality, order) for modality in modalities])
    nearest = (_nearest if len(points) <= EXACT_UP_TO else _nearly_nearest)(points, neighbours)
    return undirected(np.stack([np.repeat(order, nearest.shape[1]), order[nearest.ravel()]]))


def _nearest(points: np.ndarray, neighbours: int) -> np.ndarray:
    nearest = np.empty((len(points), neighbours), np.int64)
    for start in range(0, len(points), 512):
        scores = points[start : start + 512] @ points.T
        np.fill_diagonal(scores[:, start:], -np.inf)
        nearest[start : start + 512] = np.argpartition(scores, -neighbours, axis=1)[:, -neighbours:]
    return nearest


def _nearly_nearest(points: np.ndarray, neighbours: int) -> np.ndarray:
    """Each point finds itself too. The index is built on one thread, so that it is the same every time."""
    from usearch.index import Index

    index = Index(ndim=points.shape[1], metric="ip", dtype="f16")
    index.add(np.arange(len(points)), points, threads=1)
    found: Any = index.search(points, neighbours + 1)
    is_found = np.arange(neighbours + 1) < found.counts[:, None]
    return np.where(is_found, found.keys.astype(np.int64), np.arange(len(points))[:, None])


def _missing(modality: Modality) -> np.ndarray:
    return np.zeros(len(modality.features), bool) if modality.missing is None else modality.missing


def _directions(modality: Modality, order: np.ndarray) -> np.ndarray:
    """Unit vectors, zero where missing."""
    points, present = modality.features[order].astype(np.float32), ~_missing(modality)[order]
    if present.any():
        points -= points[present].mean(axis=0)
    points *= (present / np.linalg.norm(points, axis=1).clip(1e-12))[:, None]
    return points
