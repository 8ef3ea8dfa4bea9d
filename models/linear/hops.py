"""Means over a node's neighbours, and over theirs."""

from collections.abc import Sequence

import numpy as np

from mscgl.graphs.data.arrays import chunks, row_slices
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.relations import ALL, Relation
from mscgl.models.linear.scaling import Scaling

_PART = 2**26


def neighbour_mean(context: GraphContext, x: np.ndarray, relation: Relation = ALL) -> np.ndarray:
    """P·x. A node with no such link gets zeros, and one whose links are all light or old gets less."""
    adjacency = context.adjacency(relation)
    total = adjacency @ x
    sizes = np.diff(adjacency.indptr) if relation.plain else adjacency.sum(axis=1)
    total /= sizes.clip(1).astype(np.float32)[:, None]
    return total


def hop_features(
    context: GraphContext,
    scaling: Scaling,
    name: str,
    nodes: np.ndarray,
    hops: int,
    relations: Sequence[Relation] = (),
) -> np.ndarray:
    """[nodes, hops + relations, width]: rows of X, P·X, P²·X and so on, then of each relation's P·X.

    A large graph's are in half precision, and are worked out a few columns at a time.
    """
    modality = context.graph.modalities[name]
    count, width = modality.features.shape
    if hops == 1 and 2 * len(nodes) < count:
        return scaling.read(modality, nodes)[:, None]
    whole = np.empty((count, width), np.float32 if count * width <= _PART else np.float16)
    for part in row_slices(whole):
        whole[part] = scaling.read(modality, part)
    if hops == 1:
        return whole[nodes, None]
    features, step = np.empty((len(nodes), hops + len(relations), width), whole.dtype), max(8, _PART // count)
    for columns in chunks(width, step):
        x = np.ascontiguousarray(whole[:, columns], np.float32)
        for place, relation in enumerate(relations, hops):
            features[:, place, columns] = neighbour_mean(context, x, relation)[nodes]
        for hop in range(hops):
            x = neighbour_mean(context, x) if hop else x
            features[:, hop, columns] = x[nodes]
    return features
