"""Each baseline against its equation, at the point where it is easy to get wrong."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy.optimize import minimize
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from torch.nn.functional import cross_entropy

from mscgl.base.terminal import Terminal
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.task import Graph, Labelled, Modality, Source, TrainingTask
from mscgl.runs.experiments import Experiment
from mscgl.runs.settings import run_settings
from mscgl.trainers.baselines.feed import JOINED
from mscgl.trainers.baselines.gem import project
from mscgl.trainers.baselines.lwf import distillation
from mscgl.trainers.baselines.tfidf import yardstick
from tests.shops import products

ALL_NODES = {"baselines.importance_nodes": 1000}


def learn(method, tasks):
    list(method.learn([task.training for task in tasks]))
    return method


def started(method, task):
    """The method in front of a new task, without dropout: its feed and its whole-graph batch."""
    feed = method.start(task.training)
    method.eval()
    return feed, next(iter(feed.batches(task.training.train)))


def slopes(value, method):
    weights = list(method.backbone.shared().values())
    parts = torch.autograd.grad(value, weights, retain_graph=True, materialize_grads=True)
    return flat(parts)


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def step(method, batch):
    method.zero_grad()
    method.backward(batch)
    return flat(weight.grad for weight in method.backbone.shared().values())


def test_finetune_goes_on_from_the_same_backbone_and_leaves_old_heads_alone(build, tasks):
    method = build("finetune")
    stages = method.learn([task.training for task in tasks])
    next(stages)
    backbone, head = flat(method.backbone.shared().values()), flat(method.backbone.heads[0].parameters())
    next(stages)
    after = flat(method.backbone.shared().values())
    assert not after.equal(backbone) and torch.cosine_similarity(after, backbone, dim=0) > 0.5
    assert flat(method.backbone.heads[0].parameters()).equal(head)


@pytest.mark.parametrize("temperature", [20.0, 80.0])
def test_distillation_keeps_its_gradient_as_the_temperature_rises(temperature):
    logits, targets = torch.tensor([[1.0, 0, -1]], requires_grad=True), torch.tensor([[-1.0, 0.5, 0.5]])
    distillation(logits, targets, temperature).backward()
    torch.testing.assert_close(logits.grad, (logits - targets).detach() / 3, atol=0.02, rtol=0)


def test_lwf_distils_the_old_head_as_it_was_on_the_new_graph(build, tasks):
    method = learn(build("lwf", {"baselines.lwf": {"weight": 3, "temperature": 2}}), tasks[:1])
    _, batch = started(method, tasks[1])
    before = method.backbone.heads[0](method.backbone.embed(batch)).detach()
    method.backbone.second.matrix.data.mul_(0.5)
    now = method.backbone.heads[0](method.backbone.embed(batch))
    soft = (before / 2).softmax(dim=1)
    loss = cross_entropy(method(batch), batch.labels) + 3 * 2**2 * cross_entropy(now / 2, soft)
    torch.testing.assert_close(step(method, batch), slopes(loss, method), atol=1e-5, rtol=1e-3)


def test_ewc_takes_the_mean_of_each_nodes_squared_gradient(build, tasks):
    method = build("ewc", ALL_NODES | {"baselines.ewc.weight": 2})
    feed, batch = started(method, tasks[0])
    losses = cross_entropy(method(batch), batch.labels, reduction="none")
    each = torch.stack([slopes(loss, method) for loss in losses])
    fisher = flat(method.importance(tasks[0].training, feed))
    torch.testing.assert_close(fisher, each.square().mean(dim=0), atol=1e-7, rtol=1e-3)
    assert fisher.sum() > 2 * each.mean(dim=0).square().sum()


def test_mas_takes_the_mean_of_each_nodes_absolute_gradient(build, tasks):
    method = build("mas", ALL_NODES | {"baselines.mas.weight": 1})
    feed, batch = started(method, tasks[0])
    each = torch.stack([slopes(norm, method) for norm in method(batch).square().sum(dim=1)])
    omega = flat(method.importance(tasks[0].training, feed))
    torch.testing.assert_close(omega, each.abs().mean(dim=0), atol=1e-6, rtol=1e-3)


def test_the_merged_pull_has_the_gradient_of_one_pull_for_each_task(build, tasks):
    method, pulls = build("mas", ALL_NODES), []
    for task in tasks:
        feed, batch = started(method, task)
        pulls.append((flat(method.importance(task.training, feed)), flat(method.backbone.shared().values())))
        method.remember(task.training, feed)
        for weight in method.backbone.shared().values():
            weight.data.add_(torch.randn_like(weight), alpha=0.1)
    now = flat(method.backbone.shared().values())
    expected = sum(2 * omega * (now - anchor) for omega, anchor in pulls)
    torch.testing.assert_close(slopes(method.penalty(batch), method), expected, atol=1e-5, rtol=1e-3)
    assert method.stored == learn(build("finetune"), tasks).stored + 2 * len(now)


def test_twp_keeps_its_two_importances_apart_whatever_gradients_are_left_over(build, tasks):
    method = build("twp", {"baselines.twp": {"weight": 2, "topology": 5}})
    feed, batch = started(method, tasks[0])
    step(method, batch)
    for_loss = slopes(cross_entropy(method(batch), batch.labels), method).abs()
    for_edges = slopes(method.backbone.attention(batch).square().sum() / 96, method).abs()
    assert for_edges.max() > 1e-4
    torch.testing.assert_close(flat(method.importance(tasks[0].training, feed)), 2 * for_loss + 5 * for_edges)


def test_twps_beta_descends_the_size_of_the_gradient(build, tasks):
    plain, method = (build("twp", {"baselines.twp.beta": beta}) for beta in (0, 1))
    for each in (plain, method):
        torch.manual_seed(1)
        _, batch = started(each, tasks[0])
    added = step(method, batch) - step(plain, batch)
    assert added.norm() > 0.1
    before, weights = step(plain, batch).abs().sum(), list(plain.backbone.shared().values())
    torch.nn.utils.vector_to_parameters(flat(weights) - 1e-3 * added / added.norm(), weights)
    assert (before - step(plain, batch).abs().sum()) / 1e-3 == pytest.approx(added.norm().item(), rel=0.1)


@given(seed=st.integers(0, 10_000), memories=st.integers(1, 4))
def test_gems_projection_is_the_nearest_step_that_harms_no_memory(seed, memories):
    random = np.random.default_rng(seed)
    gradient, old = random.normal(size=6), random.normal(size=(memories, 6))
    nearest = minimize(
        lambda x: np.sum((x - gradient) ** 2),
        gradient,
        constraints={"type": "ineq", "fun": old.dot},
        tol=1e-12,
    )
    projected = project(torch.tensor(gradient), torch.tensor(old), margin=0)
    np.testing.assert_allclose(projected, nearest.x, atol=1e-4)
    assert (old @ project(torch.tensor(gradient), torch.tensor(old), margin=0.5).numpy() > -1e-5).all()


def test_gem_copes_with_memories_that_are_parallel_or_flat():
    old = torch.tensor([[1.0, 0], [2, 0], [0, 0]])
    torch.testing.assert_close(project(torch.tensor([-1.0, 1]), old, margin=0), torch.tensor([0.0, 1]))


def test_gem_remembers_only_the_nodes_that_it_counts(build, tasks):
    method = learn(build("gem"), tasks[:1])
    (memory,) = method.memories
    graph, features = memory.adjacencies[0], memory.features[JOINED].features
    assert graph.sources == len(features) == len(memory.labels) == 20
    assert features.untyped_storage().nbytes() == 20 * 20 * 4
    held = features.numel() + 20 + (graph.entries - 20)
    assert method.stored == learn(build("finetune"), tasks[:1]).stored + held


def test_gem_turns_a_step_that_would_raise_a_memorys_loss(build, tasks):
    method = build("gem", {"baselines.gem.margin": 0})
    feed, batch = started(method, tasks[1])
    method.remember(tasks[1].training, feed)
    memory, contrary = method.memories[0], replace(batch, labels=1 - batch.labels)
    old = slopes(cross_entropy(method(memory), memory.labels), method)
    assert old @ slopes(cross_entropy(method(contrary), contrary.labels), method) < -1e-3
    assert old @ step(method, contrary) == pytest.approx(0, abs=1e-5)


def test_joint_trains_every_head(build, tasks):
    untrained, method = build("joint"), build("joint", {"training.weight_decay": 0})
    torch.manual_seed(1)
    for task in tasks:
        untrained.start(task.training)
    torch.manual_seed(1)
    learn(method, tasks)
    for before, after in zip(untrained.backbone.heads, method.backbone.heads, strict=True):
        assert (before.weight - after.weight).abs().mean() > 0.02
    assert method.stored > sum(96 * 20 for _ in tasks)


def test_independent_shares_no_weight(build, tasks):
    method = learn(build("independent"), tasks)
    held = [weight.data_ptr() for model in method.models for weight in model.parameters()]
    assert len(set(held)) == len(held) == 3 * len(list(method.models[0].parameters()))


@pytest.fixture
def couples():
    """Each node has one neighbour, and its class is the sign of that neighbour's feature."""
    x = np.random.default_rng(0).normal(3, 50, size=(200, 1)).astype(np.float32)
    labels = (x[np.arange(200) ^ 1, 0] > 3).astype(np.int64)
    graph = Graph(
        list(map(str, range(200))), {"x": Modality(x, Source())}, Links(np.arange(200).reshape(-1, 2).T)
    )
    train, val = (Labelled(nodes, labels[nodes]) for nodes in (np.arange(100), np.arange(100, 200)))
    return TrainingTask("couples", graph, ("low", "high"), train, val)


def test_linear_reads_the_neighbours(build, couples):
    method = build("linear")
    next(method.learn([couples]))
    assert np.mean(method.predict(0, couples.graph, couples.val.nodes) == couples.val.labels) > 0.95


def test_linear_refit_keeps_c_and_adds_the_validation_labels(build, couples):
    plain, refitted = build("linear"), build("linear-refit")
    for method in (plain, refitted):
        next(method.learn([couples]))
    x = couples.graph.modalities["x"].features
    x = (x - x.mean()) / x.std()
    labels = np.concatenate([couples.train.labels, couples.val.labels])
    expected = LogisticRegression(C=plain.models[0].model.C).fit(
        np.hstack([x, x[np.arange(200) ^ 1]]), labels
    )
    np.testing.assert_allclose(refitted.models[0].model.coef_, expected.coef_, rtol=1e-2, atol=1e-4)
    right = plain.predict(0, couples.graph, couples.val.nodes) == couples.val.labels
    assert refitted.before_refit == pytest.approx(100 * right.mean())


def test_a_refit_starts_again_and_trains_for_the_best_epochs_on_both_sets_of_labels(build, tasks):
    task, settings = tasks[0].training, {"training.dropout": 0, "baselines.epochs": 4}
    chosen = learn(build("finetune", settings), tasks[:1])
    refitted = learn(build("finetune", settings | {"training.refit": True}), tasks[:1])
    direct = build("finetune", settings)
    next(direct.learn([replace(task, train=task.train + task.val)]))
    torch.testing.assert_close(flat(refitted.parameters()), flat(direct.parameters()))
    right = chosen.predict(0, task.graph, task.val.nodes) == task.val.labels
    assert (chosen.before_refit, refitted.before_refit) == (None, pytest.approx(100 * right.mean()))


def test_tfidf_is_the_ten_lines_of_scikit_learn_with_categories_appended():
    table = products(8)
    labels, classes = pd.factorize(table["kind"], sort=True)
    columns = {name: table[name].tolist() for name in ("brand", "price")}
    graph = Graph(table["sku"].tolist(), {}, texts=table["title"].tolist(), columns=columns)
    train, val = (Labelled(nodes, labels[nodes]) for nodes in np.split(np.arange(56), [40]))
    fitted = yardstick(TrainingTask("shop", graph, tuple(classes), train, val))
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    texts = table["title"] + " " + table["brand"]
    plain = make_pipeline(make_union(words, letters), LinearSVC(C=fitted.model.C)).fit(texts, labels)
    np.testing.assert_allclose(fitted.scores(graph, np.arange(56)), plain.decision_function(texts), atol=1e-3)


def test_tfidf_answers_where_the_texts_hold_no_word():
    graph, rows = (
        Graph(list("abcd"), {}, texts=[""] * 4),
        Labelled(np.arange(4), np.array([0, 1, 1, 1])),
    )
    task = TrainingTask("empty", graph, ("x", "y"), rows.of(np.arange(3)), rows.of(np.arange(3, 4)))
    assert yardstick(task)(graph, np.arange(2)).tolist() == [1, 1]


def test_encoder_finetune_trains_the_encoder_itself(build, worded, tmp_path):
    stream, settings = worded
    splits = Experiment(stream, tmp_path, run_settings(settings=settings), [0]).encoded(
        map, Terminal(True), True
    )
    (model,) = learn(build("encoder-finetune"), splits[0][:1]).models
    stored = load_file(Path(settings["encoders.text"]) / "model.safetensors")
    name = "encoder.layer.0.output.dense.weight"
    assert (model.encoder.get_parameter(name) - stored[name]).abs().mean() > 1e-4
