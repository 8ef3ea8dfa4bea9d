"""What the summary makes of a row's neighbours, and of theirs. It reads their words, and needs no label."""

from collections.abc import Sequence

import numpy as np

from mscgl.graphs.data.arrays import batches
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.targets import Classes
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask
from mscgl.models.linear.hops import neighbour_mean
from mscgl.models.linear.logistic import centred_logits, log_softmax, weigh
from mscgl.trainers.members.member import Fit, SourceModel
from mscgl.trainers.members.summary import Summary
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights

_MOST_NODES = 50_000
_STRAY = 0.01
"""The chance that a neighbour leaves to any class, so that none rules one out."""


class Neighbours(Summary):
    """Its arrays are the summary's, bit for bit, so the store keeps one file for both."""

    targets, needs = (Classes,), Needs.LINKS

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return graph.texts is not None and graph.linked and len(graph.ids) <= _MOST_NODES

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        """A neighbour that was trained on speaks by its held-out logits, not to repeat its label."""
        own = super().fit(task, source_models, trained)
        held = stacking_rows(task)
        context = GraphContext(task.graph)
        factors = weigh(centred_logits(own.held_out), held.labels)[0]
        member = cls(Weights(own.weights.arrays, own.weights.spec | {"factors": factors.tolist()}))
        said = member._said(context)
        said[held.nodes] = member._word(own.held_out)
        return Fit(member.weights, _heard(context, said)[:, held.nodes])

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        return context.memoised(self, lambda: _heard(context, self._said(context)))[:, rows]

    def _said(self, context: GraphContext) -> np.ndarray:
        """[nodes, classes]."""
        parts = batches(np.arange(len(context.graph.ids)))
        return np.vstack([self._word(self.statistics.decision_function(context, part)) for part in parts])

    def _word(self, answer: np.ndarray) -> np.ndarray:
        chances = np.exp(log_softmax(np.tensordot(np.float32(self.weights.spec["factors"]), answer, 1)))
        return np.log1p(chances / _STRAY)


def _heard(context: GraphContext, said: np.ndarray) -> np.ndarray:
    near = neighbour_mean(context, said)
    return np.stack([near, neighbour_mean(context, near)])
