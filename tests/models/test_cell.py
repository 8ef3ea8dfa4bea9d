"""Every cell against its dense formula, and the properties that a graph layer must have."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.testing import assert_close

from mscgl.models.gnn.cell import Cell
from mscgl.models.gnn.choices import ACTIVATIONS, CORRELATIONS, CellChoice
from mscgl.models.gnn.constant import Constant
from mscgl.models.sparse import Adjacency
from tests.models.dense import (
    PAIRS,
    dense_cell,
    dense_weights,
    gradients,
    make_cell,
    neighbourhoods,
    random_edges,
    star,
)

NODES = 40
# Node 0 is a hub, and the last three nodes are isolated.
EDGES = np.unique(np.hstack([random_edges(NODES - 3, 50), star(NODES - 4)]), axis=1)
LINKED = neighbourhoods(EDGES, NODES)
CLOSE = {"rtol": 2e-4, "atol": 5e-5}

every_cell = pytest.mark.parametrize(("correlation", "aggregation"), PAIRS)
both_readings = pytest.mark.parametrize("literal", [False, True])


@pytest.fixture
def graph():
    return Adjacency.from_edges(EDGES, NODES)


@every_cell
@both_readings
@pytest.mark.parametrize(("width", "rows"), [(45, 6), (5, 35)], ids=["narrowing", "widening"])
def test_values_and_gradients_equal_the_dense_formula(graph, correlation, aggregation, literal, width, rows):
    cell, matrices = make_cell(correlation, aggregation, width, rows, literal)
    h = torch.randn(NODES, width, requires_grad=True)
    inputs = [h, *matrices, *cell.parameters()]
    ours, plain = cell(h, graph, *matrices), dense_cell(cell, h, LINKED, *matrices)
    assert_close(ours, plain, **CLOSE)
    assert_close(gradients(ours, inputs), gradients(plain, inputs), **CLOSE)


@pytest.mark.parametrize("activation", list(ACTIVATIONS.own))
@pytest.mark.parametrize("self_path", [False, True])
def test_activations_and_the_self_path(graph, activation, self_path):
    cell, matrices = make_cell("gat", "mean", 9, 6, activation=activation, self_path=self_path)
    h = (5 * torch.randn(NODES, 9)).requires_grad_()
    ours, plain = cell(h, graph, *matrices), dense_cell(cell, h, LINKED, *matrices)
    assert_close(ours, plain, **CLOSE)
    assert_close(gradients(ours, [h]), gradients(plain, [h]), **CLOSE)


@pytest.mark.parametrize("correlation", list(CORRELATIONS.own))
def test_edge_weights_equal_the_dense_formula(graph, correlation):
    cell, _ = make_cell(correlation, "sum", 9, 6)
    h = torch.randn(NODES, 9, requires_grad=True)
    ours = cell.edge_weights(h, graph)
    plain = dense_weights(cell, h, LINKED)[graph.rows, graph.indices].float()
    assert_close(ours, plain)
    if cell.choice.learned:
        assert_close(gradients(ours, [h, cell.probes]), gradients(plain, [h, cell.probes]), **CLOSE)


@pytest.mark.parametrize(("correlation", "aggregation"), [pair for pair in PAIRS if pair[1] != "max"])
def test_second_derivatives_equal_the_dense_formula(graph, correlation, aggregation):
    cell, matrices = make_cell(correlation, aggregation, 20, 6)
    h = torch.randn(NODES, 20, requires_grad=True)
    inputs = [h, *matrices, *cell.parameters()]

    def second(out):
        size = sum(gradient.square().sum() for gradient in gradients(out, inputs, create_graph=True))
        return torch.autograd.grad(size, inputs)

    plain = dense_cell(cell, h, LINKED, *matrices)
    assert_close(second(cell(h, graph, *matrices)), second(plain), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("self_path", [False, True])
def test_one_constant_serves_every_cell_and_graph(graph, self_path):
    h = torch.randn(NODES, 12, generator=torch.Generator().manual_seed(0))
    constant = Constant(h)
    for adjacency in (graph, Adjacency.from_edges(EDGES[:, ::2], NODES)):
        for literal in (False, True):
            for pair in PAIRS:
                cell, matrices = make_cell(*pair, 12, 3, literal, self_path=self_path)
                inputs = [matrices[0], *cell.parameters()]
                with torch.inference_mode():
                    cell(constant, adjacency, *matrices)
                ours, plain = cell(constant, adjacency, *matrices), cell(h, adjacency, *matrices)
                assert_close(ours, plain, **CLOSE)
                assert_close(gradients(ours, inputs), gradients(plain, inputs), **CLOSE)


def test_a_constant_computes_once_and_keeps_to_its_budget(graph):
    constant, computed = Constant(torch.zeros(NODES, 1), budget=80), []
    for key in "abacab":
        constant.memoised(graph, key, lambda key=key: computed.append(key) or torch.zeros(10))
        assert constant.held <= 80
    assert computed == ["a", "b", "c", "b"]


@every_cell
def test_renumbering_nodes_only_renumbers_outputs(graph, correlation, aggregation):
    cell, matrices = make_cell(correlation, aggregation, 9, 6)
    h, number = torch.randn(NODES, 9), torch.randperm(NODES)
    renumbered = Adjacency.from_edges(number.numpy()[EDGES], NODES)
    assert_close(cell(h[number.argsort()], renumbered, *matrices)[number], cell(h, graph, *matrices))


@every_cell
@both_readings
def test_a_graph_with_no_edges(correlation, aggregation, literal):
    cell, matrices = make_cell(correlation, aggregation, 9, 6, literal)
    h, edges = torch.randn(4, 9), np.empty((2, 0), dtype=np.int64)
    ours = cell(h, Adjacency.from_edges(edges, 4), *matrices)
    assert_close(ours, dense_cell(cell, h, neighbourhoods(edges, 4), *matrices))


@every_cell
@both_readings
def test_a_block_gives_the_same_rows_as_the_whole_graph(graph, correlation, aggregation, literal):
    cell, matrices = make_cell(correlation, aggregation, 45, 6, literal)
    h, rows = torch.randn(NODES, 45, requires_grad=True), torch.tensor([7, NODES - 1, 0, 3])
    block, nodes = graph.block(rows)
    inputs = [h, *matrices, *cell.parameters()]
    part, whole = cell(h[nodes], block, *matrices), cell(h, graph, *matrices)[rows]
    assert_close(part, whole, **CLOSE)
    assert_close(gradients(part, inputs), gradients(whole, inputs), **CLOSE)


@every_cell
@both_readings
def test_sampling_is_exact_when_the_neighbours_are_alike(correlation, aggregation, literal):
    cell, matrices = make_cell(correlation, aggregation, 9, 6, literal, activation="identity")
    graph, h = Adjacency.from_edges(star(23), 24), torch.randn(2, 9)[[0] + 23 * [1]]
    block, nodes = graph.block(torch.tensor([0]), fanout=5)
    assert_close(cell(h[nodes], block, *matrices), cell(h, graph, *matrices)[:1], **CLOSE)


@pytest.mark.parametrize("leaves", [1, 20_000])
def test_scale_is_sane_at_any_degree(leaves):
    graph = Adjacency.from_edges(star(leaves), leaves + 1)
    # Neighbours share a mean, as they do after a relu: the case in which a plain sum grows with the degree.
    h = torch.randn(leaves + 1, 8, generator=torch.Generator().manual_seed(0)).relu().requires_grad_()
    for pair in PAIRS:
        cell, (weight, _, _) = make_cell(*pair, 8, 8, activation="identity", self_path=False)
        out = cell(h, graph, weight)
        hub, leaf = out[0].square().mean().sqrt(), out[1:].square().mean().sqrt()
        assert 0.1 < hub < 20 and 0.1 < leaf < 3, pair
        assert all(gradient.isfinite().all() for gradient in gradients(out, [h, weight, *cell.parameters()]))


@both_readings
def test_choices_are_one_architecture_exactly_when_they_compute_one_function(graph, literal):
    h, results = torch.randn(NODES, 9, generator=torch.Generator().manual_seed(0)), []
    for pair in PAIRS:
        cell, matrices = make_cell(*pair, 9, 6, literal)
        results.append((cell.choice.canonical(literal), cell(h, graph, *matrices)))
    for (one, first), (other, second) in combinations(results, 2):
        assert torch.allclose(first, second, atol=1e-5) == (one == other), (one, other)
    assert len({choice for choice, _ in results}) == (28 if literal else 23)


@every_cell
def test_bfloat16_autocast_stays_near_float32(graph, correlation, aggregation):
    cell, matrices = make_cell(correlation, aggregation, 45, 6)
    h = torch.randn(NODES, 45, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        out = cell(h, graph, *matrices)
    exact = cell(h, graph, *matrices)
    assert_close(out.float(), exact, rtol=0, atol=0.06)
    for rough, fine in zip(gradients(out, [h, *matrices]), gradients(exact, [h, *matrices]), strict=True):
        assert (rough - fine).norm() < 0.1 * fine.norm()


def test_a_constant_keeps_bfloat16_apart_from_float32(graph):
    cell, matrices = make_cell("gcn", "max", 45, 6)
    h = torch.randn(NODES, 45)
    constant, exact = Constant(h), cell(h, graph, *matrices)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(cell(constant, graph, *matrices).float(), exact, rtol=0, atol=0.06)
    assert_close(cell(constant, graph, *matrices), exact)


def test_a_self_path_needs_its_matrix(graph):
    cell, (weight, _, _) = make_cell("gat", "mean", 9, 6, activation="relu")
    with pytest.raises(ValueError, match=r"gat/mean/relu\+self needs a self_weight"):
        cell(torch.zeros(NODES, 9), graph, weight)


def test_a_choice_prints_briefly():
    assert (
        str(CellChoice(correlation="cos", aggregation="max", activation="elu", self_path=False))
        == "cos/max/elu"
    )


def test_choices_import_without_torch():
    code = "import sys, mscgl.models.gnn.choices; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("rows", [None, [4, 0, 9]])
def test_each_relation_has_its_matrix_and_a_rows_relations_count_alike(rows):
    random = np.random.default_rng(0)
    weights = random.random((3, 12, 12)) * (random.random((3, 12, 12)) < 0.3) * (1 - np.eye(12))
    graph = Adjacency.from_relations([sparse.csr_array(one.astype(np.float32)) for one in weights])
    x, matrices = torch.randn(12, 5), torch.randn(3, 4, 5)
    choice = CellChoice(correlation="const", aggregation="mean", activation="identity", self_path=False)
    shares = (
        weights / weights.sum(axis=2, keepdims=True).clip(1e-9) * (weights > 0).sum(axis=(0, 2))[:, None] / 3
    )
    shares[0] += np.eye(12)
    expected = np.einsum("ruv,vi,roi->uo", shares, x, matrices) / shares.sum(axis=(0, 2))[:, None]
    block, nodes = (graph, slice(None)) if rows is None else graph.block(torch.tensor(rows))
    found = Cell(choice, 5)(x[nodes], block, matrices[0], others=matrices[1:] - matrices[0])
    np.testing.assert_allclose(found, expected[rows or slice(None)], atol=1e-5)
