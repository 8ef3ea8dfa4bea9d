import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from mscgl.base.errors import InputError
from mscgl.graphs.collections.collection import UNLABELLED
from mscgl.multitask.settings import settings_for
from mscgl.trainers.multitask.gradnorm import GradNorm
from mscgl.trainers.multitask.loop import DivergedError, Trainer
from mscgl.trainers.multitask.step import GraphBatch, Step
from tests.multitask.proteins import SMALL, make_dataset

CPU = torch.device("cpu")
GRAPHS, HELD_OUT = make_dataset().graphs, make_dataset(seed=1).graphs


def trainer_of(overrides, graphs=GRAPHS, validation=HELD_OUT):
    settings = settings_for(overrides=SMALL | overrides)
    return Trainer(graphs, validation, {"node": 2, "graph": 2}, settings, 0, CPU)


def test_a_step_is_the_gradient_of_the_weighted_loss_over_labelled_rows():
    overrides = {"network.dropout": 0, "loss.tie": 0.3, "loss.smoothing": 0, "loss.every": 1}
    hidden = {
        f"{head}_labels": np.where(np.arange(len(GRAPHS.labels(head))) % 3, GRAPHS.labels(head), UNLABELLED)
        for head in ("node", "graph")
    }
    batch, network = GraphBatch.of(replace(GRAPHS, **hidden), CPU), trainer_of(overrides).network
    step = Step(network, settings_for(overrides=overrides).loss)
    step(batch)
    network.zero_grad()
    plain = copy.deepcopy(network)
    measured = step(batch)

    assert measured["node_weight"] != 1
    total = 0.3 * sum((one - other).square().sum() for one, other in plain.tied_pairs())
    for head, logits in plain(batch.x, batch.links).items():
        known = batch.labels[head] >= 0
        loss = measured[f"{head}_weight"] * F.cross_entropy(logits[known], batch.labels[head][known])
        (gradient,) = torch.autograd.grad(loss, plain.last_shared_weight, retain_graph=True)
        assert measured[f"{head}_gradient_norm"] == pytest.approx(gradient.norm().item(), rel=1e-3)
        total = total + loss
    total.backward()
    torch.testing.assert_close(*([p.grad for p in n.parameters()] for n in (network, plain)))


@pytest.mark.parametrize("alpha", [0, 1.5])
def test_gradnorm_settles_where_each_gradient_meets_its_target(alpha):
    balance = GradNorm(2, alpha, rate=0.005)
    balance.update([1, 1], [1, 4])
    for _ in range(600):
        balance.update([0.8, 0.4], [1, 4])
        assert balance.weights.min() > 0 and balance.weights.sum() == pytest.approx(2)
    node, graph = balance.weights.tolist()
    low, high = 2**alpha * 0.75, 2**alpha * 1.35  # the two targets need not total the two norms
    assert low < node / (4 * graph) < high


def test_uniform_weights_stay_at_one():
    last = list(trainer_of({"loss.weights": "uniform"}).run())[-1]
    assert last["node_weight"] == last["graph_weight"] == 1


def test_batches_that_lack_one_kind_of_label_or_both():
    graph_labels = np.where(np.arange(40) < 10, GRAPHS.graph_labels, UNLABELLED)
    node_labels = np.where(np.arange(len(GRAPHS.node_labels)) > 150, GRAPHS.node_labels, UNLABELLED)
    graphs = replace(GRAPHS, graph_labels=graph_labels, node_labels=node_labels)
    epochs = list(trainer_of({"training.batch_size": 1, "training.epochs": 2}, graphs).run())
    assert {"node_loss", "graph_loss"} <= epochs[-1].keys()


def test_patience_stops_and_the_best_epoch_is_kept():
    contrary = replace(HELD_OUT, node_labels=1 - HELD_OUT.node_labels, graph_labels=1 - HELD_OUT.graph_labels)
    overrides = {"training.epochs": 50, "training.keep": "loss", "training.patience": 3}
    trainer = trainer_of(overrides, validation=contrary)
    losses = [epoch["node_val_loss"] + epoch["graph_val_loss"] for epoch in trainer.run()]
    assert len(losses) == np.argmin(losses) + 4
    kept = trainer.validate()
    assert kept["node_val_loss"] + kept["graph_val_loss"] == pytest.approx(min(losses))


def test_finetuning_moves_only_the_branches_and_keeps_the_best_of_each():
    plain = trainer_of({"training.epochs": 1})
    list(plain.run())
    tuned = trainer_of({"training.epochs": 1, "training.finetune_epochs": 8})
    epochs = list(tuned.run())
    assert [epoch["epoch"] for epoch in epochs] == list(range(1, 10))
    torch.testing.assert_close(plain.network.encoder.state_dict(), tuned.network.encoder.state_dict())
    for score in ("node_val_accuracy", "graph_val_accuracy"):
        assert tuned.validate()[score] == max(epoch[score] for epoch in epochs)
    assert tuned.validate()["node_val_accuracy"] > plain.validate()["node_val_accuracy"]


def test_divergence_is_an_error():
    with pytest.raises(DivergedError, match="learning_rate"):
        list(trainer_of({"training.learning_rate": 1e30}).run())


@pytest.mark.parametrize(
    "overrides", [["training.patience=5"], ["training.keep=loss", "training.validation=0"]]
)
def test_a_stopping_rule_that_could_not_act_is_refused(overrides):
    with pytest.raises(InputError, match="needs training"):
        settings_for(overrides=overrides)
