"""Gaussians and naive Bayes, from the `ClassStatistics` that also choose among tasks."""

from collections.abc import Sequence

import numpy as np

from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.targets import Target
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch, dense_modalities
from mscgl.models.statistics.classes import ClassStatistics
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights


class Summary(Member):
    """It takes in rows exactly."""

    statistics: ClassStatistics
    targets, routes, borrows = (Target,), True, False

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.statistics = ClassStatistics(self.arrays, weights.spec)

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return bool(dense_modalities(graph) or graph.columns) or graph.texts is not None

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        fitted, held_out = ClassStatistics.fit(task.graph, trained, stacking_rows(task), len(task.classes))
        return Fit(Weights(fitted.arrays, fitted.spec), held_out)

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        return self.statistics.decision_function(context, rows)

    def partial_fit(self, batch: UpdateBatch) -> Weights:
        later = self.statistics.partial_fit(batch)
        return Weights(later.arrays, later.spec)
