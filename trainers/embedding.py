"""Embeddings for a task with no network: rows that are alike lie close, by cosine or by distance.

A row's features, its n-grams and its likely classes each give a direction. They are put side by side, and
projected at random (Johnson and Lindenstrauss, 1984) by numbers that follow from hashes. A row's links play
no part, so its embedding is the same in any batch.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mscgl.base.hashing import gaussians, hashed
from mscgl.trainers.blend import log_softmax
from mscgl.trainers.members.member import Scene
from mscgl.trainers.members.words import Words
from mscgl.trainers.scaling import stored_scalings
from mscgl.trainers.vocabulary import Vocabulary, count_grams, group_lengths

if TYPE_CHECKING:
    from mscgl.trainers.predictor import Predictor

_GRAMS, _CLASSES = 0.7, 0.7
"""The lengths of their directions, where a modality's is about 1."""
_NO_WORDS = Vocabulary(np.zeros(1, np.uint32), np.ones(2, np.float16), group_lengths(1, 1))


def embed(predictor: "Predictor", scene: Scene, width: int) -> np.ndarray:
    """[nodes, width] float32, of length 1."""
    alone = Scene(scene.graph.unlinked(), memory=scene.memory)
    parts = predictor.parts(np.arange(len(scene.graph.ids)))
    return np.vstack(
        [_unit(np.sum([*_projections(predictor, alone, rows, width)], axis=0)) for rows in parts]
    )


def _projections(predictor: "Predictor", scene: Scene, rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    graph, members = scene.graph, predictor.members.values()
    scalings = {name: one for member in members for name, one in stored_scalings(member.arrays).items()}
    for name, scaling in scalings.items():
        x = scaling.read(graph.modalities[name], rows)
        yield _projected(x, f"modality {name}", width) / np.float32(x.shape[1] * width) ** 0.5

    grams = count_grams(graph, rows, predictor.card.columns)
    known = next((one.lexicon.vocabulary for one in members if isinstance(one, Words)), _NO_WORDS)
    vocabulary = known.over(np.unique(np.concatenate([part.keys for part in grams])))
    yield _GRAMS * _unit(vocabulary.vectors(grams)[:, 1:] @ gaussians(vocabulary.keys[1:], width))

    roots = np.exp(log_softmax(predictor.logits(scene, rows)) / 2)
    yield _CLASSES * _unit(_projected(roots, "classes", width))


def _projected(x: np.ndarray, name: str, width: int) -> np.ndarray:
    return x @ gaussians(hashed([name]) + np.arange(x.shape[1], dtype=np.uint64), width)


def _unit(x: np.ndarray) -> np.ndarray:
    return (x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)).astype(np.float32)
