"""What the summary makes of a row's neighbours, and of theirs. It reads their words, and needs no label."""

from collections.abc import Sequence

import numpy as np

from mscgl.graphs.task import Graph, Labelled, TrainingTask
from mscgl.trainers.blend import log_softmax, opinions, weigh
from mscgl.trainers.hops import neighbour_mean
from mscgl.trainers.members.member import Fit, Lesson, Needs, Scene, judged
from mscgl.trainers.members.summary import Summary
from mscgl.trainers.store.weights import Weights

_MOST_NODES, _ROWS = 50_000, 2048
_STRAY = 0.01
"""The chance that a neighbour leaves to any class, so that none rules one out."""


class Neighbours(Summary):
    """Its arrays are the summary's, bit for bit, so the store keeps one file for both."""

    needs = Needs.LINKS

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return graph.texts is not None and bool(graph.edges.size) and len(graph.ids) <= _MOST_NODES

    @classmethod
    def fit(cls, task: TrainingTask, lessons: Sequence[Lesson], trained: Labelled) -> Fit:
        """A neighbour that was trained on speaks by its held-out logits, not to repeat its label."""
        own, held, scene = super().fit(task, lessons, trained), judged(task), Scene(task.graph)
        factors = weigh(opinions(own.held_out), held.labels)[0]
        member = cls(Weights(own.weights.arrays, own.weights.spec | {"factors": factors.tolist()}))
        said = member._said(scene)
        said[held.nodes] = member._word(own.held_out)
        return Fit(member.weights, _heard(scene, said)[:, held.nodes])

    def answer(self, scene: Scene, rows: np.ndarray) -> np.ndarray:
        return scene.memoised(self, lambda: _heard(scene, self._said(scene)))[:, rows]

    def _said(self, scene: Scene) -> np.ndarray:
        """[nodes, classes]."""
        nodes = np.arange(len(scene.graph.ids))
        parts = (nodes[start : start + _ROWS] for start in range(0, len(nodes), _ROWS))
        return np.vstack([self._word(Summary.answer(self, scene, part)) for part in parts])

    def _word(self, answer: np.ndarray) -> np.ndarray:
        chances = np.exp(log_softmax(np.tensordot(np.float32(self.weights.spec["factors"]), answer, 1)))
        return np.log1p(chances / _STRAY)


def _heard(scene: Scene, said: np.ndarray) -> np.ndarray:
    near = neighbour_mean(scene, said)
    return np.stack([near, neighbour_mean(scene, near)])
