"""`linear`: a logistic regression for each task, on a node's features and the mean of its neighbours'."""

import copy
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from mscgl.graphs.data.arrays import chunks
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.task import Graph, TrainingTask, dense_modalities
from mscgl.models.linear.hops import hop_features
from mscgl.models.linear.scaling import Scaling
from mscgl.trainers.baselines.baseline import Setup, scaling_size
from mscgl.trainers.gnn.footprint import thin

STRENGTHS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 0.1, 1.0, 10.0)
"""The values of C, the inverse of the ridge."""


class Regression:
    """C is chosen by validation accuracy. `refit` then adds the validation labels, as MSCGL does."""

    def __init__(self, setup: Setup, task: TrainingTask, refit: bool) -> None:
        graph, train, val, self._most = task.graph, task.train, task.val, setup.scale.labels
        self._scalings = {name: Scaling.fit(graph.modalities[name]) for name in dense_modalities(graph)}
        self._classes = len(task.classes)
        if task.name in setup.sampled:
            train, val = thin(train, self._most, setup.random), thin(val, self._most // 5, setup.random)
        x, split = self._features(graph, np.concatenate([train.nodes, val.nodes])), len(train.nodes)
        models = [LogisticRegression(max_iter=200, warm_start=True)]
        for strength in STRENGTHS:  # each starts from the solution before it
            models.append(_fit(copy.deepcopy(models[-1]).set_params(C=strength), x[:split], train.labels))
        self.model = max(models[1:], key=lambda model: model.score(x[split:], val.labels))
        self.before_refit = 100 * self.model.score(x[split:], val.labels) if refit else None
        if refit:
            _fit(self.model.set_params(warm_start=False), x, np.concatenate([train.labels, val.labels]))

    def scores(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        chances = np.zeros((len(nodes), self._classes))
        for part in chunks(len(nodes), self._most):
            chances[part, self.model.classes_] = self.model.predict_proba(self._features(graph, nodes[part]))
        return np.log(chances.clip(1e-30))

    @property
    def stored(self) -> int:
        return scaling_size(self._scalings) + self.model.coef_.size + self.model.intercept_.size

    def _features(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        context = GraphContext(graph)
        hops = [hop_features(context, scaling, name, nodes, 2) for name, scaling in self._scalings.items()]
        return np.hstack([part.reshape(len(nodes), -1) for part in hops], dtype=np.float32)


def _fit(model: LogisticRegression, features: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # validation is the judge
        return model.fit(features, labels)
