"""A few figures that say what kind of task this is, so that the controller can learn from its like."""

import math
from collections.abc import Mapping

import numpy as np

from mscgl.graphs.data.task import Graph, TrainingTask

_SCALES = {
    "log_nodes": 4,
    "log_labels": 4,
    "log_degree": 2,
    "log_width": 4,
    "log_classes": 4,
    "homophily": 0.5,
    "accuracy": 60,
}
"""For each, the difference that makes two tasks unlike."""


def statistics(task: TrainingTask, accuracy: float) -> dict[str, float]:
    """`accuracy` is what the other members reach."""
    graph, labels = task.graph, task.train.by_node(len(task.graph.ids))
    return {
        "log_nodes": math.log(len(labels)),
        "log_labels": math.log(len(task.train.nodes)),
        "log_degree": math.log1p(2 * graph.edges.shape[1] / len(labels)),
        "log_width": math.log1p(sum(each.features.shape[1] for each in graph.modalities.values())),
        "log_classes": math.log(len(task.classes)),
        "homophily": homophily(graph, labels)[0],
        "accuracy": accuracy,
    }


def homophily(graph: Graph, labels: np.ndarray) -> tuple[float, int]:
    """How far linked nodes agree, where chance gives 0, and the links that have a label at both ends."""
    ends = labels[graph.edges]
    ends = ends[:, (ends >= 0).all(axis=0)]
    chance = np.square(np.bincount(ends.ravel()) / max(1, ends.size)).sum()
    agreement = np.sum(ends[0] == ends[1]) / max(1, ends.shape[1])
    return float((agreement - chance) / max(1 - chance, 1e-9)), ends.shape[1]


def likeness(one: Mapping[str, float], other: Mapping[str, float]) -> float:
    """From 0 to 1. A figure that is not known counts as a small difference."""
    gaps = [(one[name] - other[name]) / _SCALES[name] if name in other else 0.3 for name in one]
    return math.exp(-sum(gap**2 for gap in gaps))
