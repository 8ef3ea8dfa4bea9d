from dataclasses import replace

import numpy as np
import torch

from mscgl.graphs.task import Graph, Labelled, Modality, Source, TrainingTask
from mscgl.trainers.inputs import Inputs
from mscgl.trainers.linear import Lesson, fit_linear_path, hop_features
from tests.streams import make_task


def accuracy(task, lessons=()):
    fit = fit_linear_path(Inputs(task.graph), task, lessons, refit=False)
    return (fit.validation.argmax(axis=1) == task.val.labels).mean()


def test_hops_are_means_over_neighbours_without_the_node_itself():
    features = np.random.default_rng(0).normal(size=(4, 3))
    inputs = Inputs(Graph(list("abcd"), {"x": Modality(features, Source())}, np.array([[0, 0], [1, 2]])))
    mean = torch.tensor([[0, 0.5, 0.5, 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]])
    x = inputs.read("x")
    expected = torch.stack([x, mean @ x, mean @ mean @ x], dim=1)
    torch.testing.assert_close(hop_features(inputs, "x", torch.arange(4)), expected)


def test_neighbours_that_all_disagree_help():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    features = random.normal(size=(400, 8)) + 0.3 * labels[:, None]
    pairs = np.sort(2 * random.integers(200, size=(2, 2000)) + [[0], [1]], axis=0)
    graph = Graph(list(map(str, range(400))), {"x": Modality(features, Source())}, np.unique(pairs, axis=1))
    train, val = (Labelled(nodes, labels[nodes]) for nodes in np.split(np.arange(400), 2))
    task = TrainingTask("task", graph, ("a", "b"), train, val)
    alone = replace(task, graph=replace(graph, edges=np.empty((2, 0), int)))
    assert accuracy(task) > 0.9 > 0.75 > accuracy(alone)


def test_a_related_earlier_task_makes_up_for_few_labels(tmp_path):
    options = {"widths": {"x": 150}, "nodes": 800, "classes": 4, "degree": 0}
    earlier, task = (make_task(tmp_path / str(seed), seed=seed, **options).training for seed in (1, 2))
    task = replace(task, train=Labelled(task.train.nodes[:16], task.train.labels[:16]))
    weights = fit_linear_path(Inputs(earlier.graph), earlier, [], refit=True).arrays["linear.weights.x"]
    assert accuracy(task, [Lesson(earlier.classes, {"x": weights})]) > accuracy(task) + 0.15
