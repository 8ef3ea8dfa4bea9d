"""A task whose labels lie in its structure, out of any linear model's reach."""

import numpy as np

from mscgl.graphs.data.links import Links
from mscgl.graphs.data.task import Graph, Labelled, Modality, Source, Task, TrainingTask


def rings(name="rings", nodes=600, seed=0):
    """One ring of nodes, each with a sign. A node's class says whether its two neighbours' signs agree."""
    random, rows = np.random.default_rng(seed), np.arange(nodes)
    signs = random.choice([-1.0, 1.0], nodes)
    labels = (np.roll(signs, 1) == np.roll(signs, -1)).astype(np.int64)
    features = (signs[:, None] + random.normal(0, 0.1, (nodes, 2))).astype(np.float32)
    edges = np.unique(np.sort([rows, (rows + 1) % nodes], axis=0), axis=1)
    graph = Graph(list(map(str, rows)), {"x": Modality(features, Source())}, Links(edges))
    train, val, test = map(np.sort, np.split(random.permutation(nodes), [nodes // 2, 3 * nodes // 4]))
    parts = (Labelled(part, labels[part]) for part in (train, val))
    return Task(
        TrainingTask(name, graph, ("a", "b"), *parts, tested=test),
        test,
        tuple("ab"[at] for at in labels[test]),
    )
