import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mscgl.models.gnn.architecture import Architecture, ModelSettings
from mscgl.search.options import parse_cell
from mscgl.trainers.gnn.batches import whole_graph
from mscgl.trainers.gnn.growth import GrowingNetwork, dense_size
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.judging import Judge
from mscgl.trainers.gnn.loop import Training, outputs
from mscgl.trainers.gnn.penalties import gram, overlap, row_norms
from mscgl.trainers.settings import TrainingSettings
from mscgl.trainers.store import StoreSettings
from mscgl.trainers.store.weights import Block
from tests.streams import make_task

ARCHITECTURE = Architecture(cells={"x": (parse_cell("gat/mean/relu+self"), parse_cell("const/mean/tanh"))})
MODEL = ModelSettings(width=12, fusion=4)


def stored_blocks():
    random, units = np.random.default_rng(0), np.array([0, 2, 5], np.int32)
    return [Block(units, random.normal(size=shape).astype(np.float32)) for shape in [(2, 3, 6), (1, 3, 12)]]


def network(blocks, **store):
    torch.manual_seed(0)
    return GrowingNetwork(ARCHITECTURE, blocks, {"x": 6}, 2, MODEL, StoreSettings(**store), False, 0.0)


def training(tmp_path, learner, **settings):
    task = make_task(tmp_path / "task", widths={"x": 6}).training
    inputs = Inputs(task.graph)
    val = whole_graph(inputs, task.val)
    return Training(learner, whole_graph(inputs, task.train), val, TrainingSettings(**settings)), val


@given(st.integers(0, 1000))
def test_overlap_equals_the_papers_formula_in_value_and_gradient(seed):
    reference, delta = torch.randn(
        2, 2, 5, 7, generator=torch.Generator().manual_seed(seed), dtype=torch.float64
    )
    delta.requires_grad_()
    plain = (torch.cat(list(reference), dim=1).T @ torch.cat(list(delta), dim=1)).square().sum()
    quick = overlap(gram(reference), delta)
    torch.testing.assert_close(quick, plain)
    torch.testing.assert_close(torch.autograd.grad(quick, delta), torch.autograd.grad(plain, delta))


def test_a_zero_row_has_no_gradient():
    matrix = torch.tensor([[[3.0, 4.0], [0.0, 0.0]]], requires_grad=True)
    row_norms(matrix).sum().backward()
    torch.testing.assert_close(matrix.grad, torch.tensor([[[0.6, 0.8], [0, 0]]]))


@pytest.mark.parametrize("retention", ["exact", "overwrite"])
def test_sparsity_is_on_the_change_and_under_overwrite_on_the_weights_too(retention):
    learner = network(stored_blocks(), retention=retention, lambda_b=1, lambda_o=0)
    expected = sum(row_norms(matrix.change).sum() for matrix in learner.shared)
    if retention == "overwrite":
        expected += sum(row_norms(matrix.reference + matrix.change).sum() for matrix in learner.shared)
    torch.testing.assert_close(learner.penalty(None), expected)


def test_a_cell_with_a_block_starts_from_it_and_its_free_rows_are_not_zero():
    blocks = stored_blocks()
    first = network(blocks, rows=2).shared[0]
    weights = (first.reference + first.delta()).detach().numpy()
    assert first.units.tolist() == [0, 1, 2, 3, 5]
    np.testing.assert_array_equal(weights[:, [0, 2, 4]], blocks[0].matrix)
    assert np.abs(weights[:, [1, 3]]).min() > 0


@pytest.mark.parametrize("blocks", [[None, None], stored_blocks()])
@pytest.mark.parametrize("epochs", [1, 12])
def test_the_weights_that_are_kept_meet_the_row_budget_and_are_the_best_validated(tmp_path, blocks, epochs):
    learner = network(blocks, rows=2)
    run, val = training(tmp_path, learner, epochs=epochs, check_every=1, learning_rate=0.05)
    run.run().keep_best()
    assert [len(delta.units) for delta in learner.export()[1]] == [2, 2]
    logits, labels = outputs(learner, val)
    assert Judge("loss")(logits.numpy(), labels.numpy())[:2] == pytest.approx(
        (run.best.accuracy, run.best.loss)
    )


def test_patience_ends_training(tmp_path):
    learner = network([None, None], retention="overwrite")
    run, _ = training(tmp_path, learner, epochs=500, check_every=1, patience=3, choose_by="accuracy")
    assert run.run().epoch == run.best.epoch + 3 < 500


def test_dense_size_is_the_size_of_the_network_without_a_budget():
    dense = network([None, None], retention="overwrite")
    assert dense_size(ARCHITECTURE, {"x": 6}, 2, MODEL) == sum(
        weight.numel() for weight in dense.parameters()
    )
