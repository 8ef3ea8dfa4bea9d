"""A few figures that say what kind of task this is, so that the controller can learn from its like."""

import math
from collections.abc import Mapping

import numpy as np

from mscgl.graphs.data.task import TrainingTask

_SCALES = {
    "log_nodes": 4,
    "log_degree": 2,
    "log_width": 4,
    "log_classes": 4,
    "homophily": 0.5,
    "accuracy": 60,
}
"""For each, the difference that makes two tasks unlike."""


def statistics(task: TrainingTask, accuracy: float) -> dict[str, float]:
    """`accuracy` is what the other members reach. Homophily is adjusted so that chance gives 0."""
    graph, labels = task.graph, task.train.by_node(len(task.graph.ids))
    ends = labels[graph.relation().index]
    ends = ends[:, (ends >= 0).all(axis=0)]
    chance = np.square(np.bincount(ends.ravel()) / max(1, ends.size)).sum()
    agreement = np.sum(ends[0] == ends[1]) / max(1, ends.shape[1])
    return {
        "log_nodes": math.log(len(labels)),
        "log_degree": math.log1p(2 * len(graph.relation()) / len(labels)),
        "log_width": math.log1p(sum(each.features.shape[1] for each in graph.modalities.values())),
        "log_classes": math.log(len(task.classes)),
        "homophily": float((agreement - chance) / max(1 - chance, 1e-9)),
        "accuracy": accuracy,
    }


def likeness(one: Mapping[str, float], other: Mapping[str, float]) -> float:
    """From 0 to 1. A figure that is not known counts as a small difference."""
    gaps = [(one[name] - other[name]) / _SCALES[name] if name in other else 0.3 for name in one]
    return math.exp(-sum(gap**2 for gap in gaps))
