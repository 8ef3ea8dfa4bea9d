"""Embeddings for a task with no network: rows that are alike lie close, by cosine or by distance.

A row's features, its n-grams and its likely classes each give a direction. They are put side by side, and
projected at random (Johnson and Lindenstrauss, 1984) by numbers that follow from hashes. A row's links play
no part, so its embedding is the same in any batch.
"""

from collections.abc import Iterator

import numpy as np

from mscgl.base.hashing import gaussians, hashed
from mscgl.graphs.data.arrays import batches
from mscgl.graphs.data.context import GraphContext
from mscgl.models.linear.logistic import log_softmax
from mscgl.models.linear.scaling import normalize, stored_scalings
from mscgl.models.text.vocabulary import Vocabulary, count_grams, group_lengths
from mscgl.trainers.inference.predictor import Predictor

_GRAMS, _CLASSES = 0.7, 0.7
"""The lengths of their directions, where a modality's is about 1."""
_NO_WORDS = Vocabulary(np.zeros(1, np.uint32), np.ones(2, np.float16), group_lengths(1, 1))


def embed(predictor: Predictor, context: GraphContext, width: int) -> np.ndarray:
    """[nodes, width] float32: what a network's head reads or, with no network, vectors of length 1."""
    for member in predictor.members.values():
        if (embeddings := member.embed(context)) is not None:
            return embeddings
    alone = GraphContext(context.graph.unlinked(), memory=context.memory)
    parts = batches(np.arange(len(context.graph.ids)), len(predictor.card.outputs))
    sums = (np.sum([*_projections(predictor, alone, rows, width)], axis=0) for rows in parts)
    return np.vstack([normalize(one) for one in sums], dtype=np.float32)


def _projections(
    predictor: Predictor, context: GraphContext, rows: np.ndarray, width: int
) -> Iterator[np.ndarray]:
    graph, members = context.graph, predictor.members.values()
    scalings = {name: one for member in members for name, one in stored_scalings(member.arrays).items()}
    for name, scaling in scalings.items():
        x = scaling.read(graph.modalities[name], rows)
        yield _projected(x, f"modality {name}", width) / np.float32(x.shape[1] * width) ** 0.5

    grams = count_grams(graph, rows, predictor.card.columns)
    known = predictor.vocabulary or _NO_WORDS
    vocabulary = known.over(np.unique(np.concatenate([part.keys for part in grams])))
    yield _GRAMS * normalize(vocabulary.vectors(grams)[:, 1:] @ gaussians(vocabulary.keys[1:], width))

    roots = np.exp(log_softmax(predictor.logits(context, rows)) / 2)
    yield _CLASSES * normalize(_projected(roots, "classes", width))


def _projected(x: np.ndarray, name: str, width: int) -> np.ndarray:
    return x @ gaussians(hashed([name]) + np.arange(x.shape[1], dtype=np.uint64), width)
