"""The baselines that fit a model for each task, and `joint`'s way of making one task of many."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Protocol

import numpy as np

from mscgl.graphs.data.task import Graph, Labelled, TrainingTask
from mscgl.trainers.baselines.baseline import data_size


class TaskModel(Protocol):
    """Of one task."""

    def scores(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """[nodes, classes]: log-probabilities, or margins."""

    @property
    def stored(self) -> int: ...

    @property
    def before_refit(self) -> float | None: ...


class Separate:
    """With no task named, the class with the highest score of any model wins."""

    def __init__(self, fit: Callable[[TrainingTask], TaskModel]) -> None:
        self._fit = fit
        self.models: list[TaskModel] = []
        self._classes: list[str] = []

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        for task in tasks:
            self.models.append(self._fit(task))
            self._classes += task.classes
            yield len(self.models)

    def predict(self, task: int, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        return self.models[task].scores(graph, nodes).argmax(axis=1)

    def choose(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        best = np.hstack([model.scores(graph, nodes) for model in self.models]).argmax(axis=1)
        return np.array(self._classes, object)[best]

    @property
    def stored(self) -> int:
        return sum(model.stored for model in self.models)

    @property
    def before_refit(self) -> float | None:
        return self.models[-1].before_refit


class Pooled(Separate):
    """One model of all the tasks' rows at once, for when no task is named. It must keep all their data."""

    _data = 0

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        next(super().learn([pooled(tasks)]))
        self._data = sum(data_size(task.graph, task.train, task.val) for task in tasks)
        yield len(tasks)

    @property
    def stored(self) -> int:
        return super().stored + self._data


def with_earlier_classes(tasks: Sequence[TrainingTask]) -> list[TrainingTask]:
    """Each task's classes become all that there are so far, in the order in which they came."""
    places: dict[str, int] = {}
    found = []
    for task in tasks:
        own = np.array([places.setdefault(name, len(places)) for name in task.classes])
        train, val = (Labelled(part.nodes, own[part.labels]) for part in (task.train, task.val))
        found.append(replace(task, classes=tuple(places), train=train, val=val, names=None))
    return found


def pooled(tasks: Sequence[TrainingTask]) -> TrainingTask:
    """Their graphs side by side, with classes of one name as one class."""

    def joined(one: TrainingTask, other: TrainingTask) -> TrainingTask:
        start = len(one.graph.ids)
        train, val = (Labelled(part.nodes + start, part.labels) for part in (other.train, other.val))
        graph = one.graph.beside(other.graph)
        return TrainingTask(one.name, graph, other.classes, one.train + train, one.val + val)

    return reduce(joined, with_earlier_classes(tasks))
