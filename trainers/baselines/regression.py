"""`linear`: a logistic regression for each task, on a node's features and the mean of its neighbours'."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from mscgl.graphs.task import Graph, TrainingTask
from mscgl.trainers.baselines.baseline import Setup, scaling_size
from mscgl.trainers.footprint import thin
from mscgl.trainers.hops import hop_features
from mscgl.trainers.inputs import Inputs
from mscgl.trainers.members.member import Scene
from mscgl.trainers.scaling import Scaling

STRENGTHS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 0.1, 1.0, 10.0)
"""The values of C, the inverse of the ridge."""


class Regression:
    """C is chosen by validation accuracy. `refit` then adds the validation labels, as MSCGL does."""

    def __init__(self, setup: Setup, refit: bool = False) -> None:
        self._setup, self._refit = setup, refit
        self.models: list[tuple[Mapping[str, Scaling], LogisticRegression]] = []
        self.before_refit: float | None = None

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        for task in tasks:
            inputs = Inputs(task.graph)
            self.models.append((inputs.scalings, self._choose(inputs, task)))
            yield len(self.models)

    def predict(self, task: int, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        scalings, model = self.models[task]
        inputs, parts = Inputs(graph, scalings=scalings), -(-len(nodes) // self._setup.scale.labels)
        return np.concatenate(
            [model.predict(_features(inputs, part)) for part in np.array_split(nodes, parts)]
        )

    @property
    def stored(self) -> int:
        return sum(
            scaling_size(each) + model.coef_.size + model.intercept_.size for each, model in self.models
        )

    def _choose(self, inputs: Inputs, task: TrainingTask) -> LogisticRegression:
        train, val, most = task.train, task.val, self._setup.scale.labels
        if task.name in self._setup.sampled:
            train, val = thin(train, most, self._setup.random), thin(val, most // 5, self._setup.random)
        x, split = _features(inputs, np.concatenate([train.nodes, val.nodes])), len(train.nodes)
        models = [LogisticRegression(max_iter=200, warm_start=True)]
        for strength in STRENGTHS:  # each starts from the solution before it
            models.append(_fit(copy.deepcopy(models[-1]).set_params(C=strength), x[:split], train.labels))
        best = max(models[1:], key=lambda model: model.score(x[split:], val.labels))
        if not self._refit:
            return best
        self.before_refit = 100 * best.score(x[split:], val.labels)
        return _fit(best.set_params(warm_start=False), x, np.concatenate([train.labels, val.labels]))


def _features(inputs: Inputs, nodes: np.ndarray) -> np.ndarray:
    scene = Scene(inputs.graph)
    hops = [hop_features(scene, scaling, name, nodes, 2) for name, scaling in inputs.scalings.items()]
    return np.hstack([part.reshape(len(nodes), -1) for part in hops], dtype=np.float32)


def _fit(model: LogisticRegression, features: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # validation judges the result
        return model.fit(features, labels)
