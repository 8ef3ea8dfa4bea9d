"""The adjacency, its blocks, and the kernels against dense matrices."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mscgl.models.sparse import (
    Adjacency,
    cpu,
    edge_add,
    edge_dot,
    operations,
    panels,
    portable,
    row_sum,
    softmax,
    weighted_max,
    weighted_sum,
)
from tests.models.dense import gradients, neighbourhoods, random_edges, star


@st.composite
def graphs(draw):
    nodes = draw(st.integers(1, 25))
    return random_edges(nodes, draw(st.integers(0, 80)), draw(st.integers(0, 99))), nodes


def as_matrix(graph, values):
    blank = values.new_zeros(graph.targets, graph.sources)
    return blank.index_put((graph.rows, graph.indices), values, accumulate=True)


@given(graphs())
def test_rows_hold_the_loop_and_then_each_neighbour_once(case):
    graph, linked = Adjacency.from_edges(*case), neighbourhoods(*case)
    assert torch.equal(as_matrix(graph, torch.ones(graph.entries)), linked.float())
    assert graph.indices[graph.offsets[:-1]].tolist() == list(range(case[1]))
    assert torch.equal(graph.degree, linked.sum(1).float())
    assert graph.to("cpu") is graph


@pytest.fixture(params=[cpu, portable], ids=["compiled", "portable"])
def each_kind(request, monkeypatch):
    monkeypatch.setattr(operations, "kernels", lambda device: request.param)
    monkeypatch.setattr(portable, "RUN_SIZE", 1000)


@pytest.mark.usefixtures("each_kind")
@given(graphs(), st.sampled_from([0, 1, 8, 9, 31, 32, 33, 70]), st.integers(0, 25))
def test_kernels_equal_dense_matrices_at_any_width(case, width, targets):
    torch.manual_seed(0)
    graph, _ = Adjacency.from_edges(*case).block(torch.randperm(case[1])[: targets + 1])
    weights = torch.rand(graph.entries).add(0.1).requires_grad_()
    x = torch.randn(graph.sources, width + 3)[:, 1 : width + 1].requires_grad_()
    y = torch.randn(width, graph.targets).T.requires_grad_()

    def agree(ours, plain, *inputs):
        assert_close(ours, plain, rtol=1e-4, atol=1e-4)
        assert_close(
            gradients(ours, inputs), gradients(plain, inputs, retain_graph=True), rtol=1e-4, atol=1e-4
        )

    matrix, entries = as_matrix(graph, weights), (graph.rows, graph.indices)
    products = (matrix[:, :, None] * x).masked_fill(matrix[:, :, None] == 0, -torch.inf)
    agree(weighted_sum(graph, weights, x), matrix @ x, weights, x)
    agree(weighted_max(graph, weights, x), products.amax(1), weights, x)
    agree(edge_dot(graph, y, x), (y @ x.T)[entries], x, y)
    agree(edge_add(graph, y.sum(1), x.sum(1)), (y.sum(1)[:, None] + x.sum(1))[entries], x, y)
    leaky = torch.nn.functional.leaky_relu(y.sum(1)[:, None] + x.sum(1), 0.2)
    agree(edge_add(graph, y.sum(1), x.sum(1), 0.2), leaky[entries], x, y)
    agree(row_sum(graph, weights), matrix.sum(1), weights)
    agree(softmax(graph, weights), matrix.masked_fill(matrix == 0, -torch.inf).softmax(1)[entries], weights)


def test_threads_change_no_byte(monkeypatch):
    graph = Adjacency.from_edges(np.unique(np.hstack([random_edges(300, 3_000), star(299)]), axis=1), 300)
    x = torch.randn(300, 100, generator=torch.Generator().manual_seed(0), requires_grad=True)
    monkeypatch.setattr(cpu, "WORK_PER_THREAD", 1)

    def run(threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        weights = softmax(graph, edge_dot(graph, x, x) / 30)
        out = weighted_sum(graph, weights, x) + weighted_max(graph, weights, x)
        return out, *gradients(out, [x])

    for threads in (2, 7):
        assert_close(run(threads), run(1), rtol=0, atol=0)


def test_each_width_of_a_loop_has_its_own_name_in_the_cache():
    names = set()
    for lanes in (panels.NARROW, panels.WIDE):
        with mock.patch("mscgl.models.compiling.njit") as njit:
            panels.copy.__wrapped__(lanes)()
        names.add(njit.return_value.call_args.args[0].__qualname__)
    assert len(names) == 2


def test_softmax_is_accurate_over_its_whole_range():
    graph = Adjacency.from_edges(star(4000), 4001)
    scores = torch.zeros(graph.entries)
    scores[:4001] = torch.linspace(0, -39, 4001)
    exact = scores[:4001].double().softmax(0).float()
    assert_close(softmax(graph, scores)[:4001], exact, rtol=2e-6, atol=0)


def test_other_devices_and_a_triton_that_cannot_run_get_torchs_operations():
    assert operations.kernels(torch.device("mps")) is portable
    broken = mock.Mock(**{"weighted_sum.side_effect": RuntimeError("Failed to find C compiler")})
    for importing in (mock.Mock(return_value=broken), mock.Mock(side_effect=ImportError("no triton"))):
        with mock.patch.object(operations, "import_module", importing), pytest.warns(match="Triton cannot"):
            assert operations._triton_or_portable(torch.device("cpu")) is portable


@pytest.mark.usefixtures("each_kind")
def test_the_first_of_equal_maxima_takes_the_gradient():
    graph, x = Adjacency.from_edges(star(2), 3), torch.tensor([[0.0], [1.0], [1.0]], requires_grad=True)
    (gradient,) = torch.autograd.grad(weighted_max(graph, torch.ones(7), x).sum(), x)
    assert gradient.flatten().tolist() == [0, 2, 1]


@pytest.mark.usefixtures("each_kind")
def test_extreme_scores_give_finite_gradients_through_max():
    graph, x = Adjacency.from_edges(star(2), 3), -torch.ones(3, 2)
    scores = torch.tensor([1e4, -1e4, 0, 1e30, 0, -1e30, 0], requires_grad=True)
    weights = softmax(graph, scores)
    assert_close(weights, torch.tensor([1.0, 0, 0, 1, 0, 0, 1]))
    assert gradients(weighted_max(graph, weights, x), [scores])[0].isfinite().all()


@pytest.mark.usefixtures("each_kind")
def test_a_diverged_input_stays_visible():
    graph, x = Adjacency.from_edges(star(2), 3), torch.tensor([[1.0], [torch.nan], [2.0]])
    assert weighted_max(graph, torch.ones(7), x)[1].isnan()
    assert softmax(graph, x[graph.indices, 0])[:5].isnan().all()


def test_a_hub_of_100_000_neighbours_is_summed_accurately():
    graph = Adjacency.from_edges(star(100_000), 100_001)
    x = torch.rand(100_001, 3, generator=torch.Generator().manual_seed(0))
    weights = softmax(graph, torch.zeros(graph.entries))
    assert_close(weighted_sum(graph, weights, x)[0], x.mean(0), rtol=1e-4, atol=0)
    assert torch.equal(weighted_max(graph, torch.ones(graph.entries), x)[0], x.amax(0))


@given(graphs(), st.integers(1, 6), st.integers(0, 25))
def test_a_sampled_block_holds_distinct_true_neighbours_that_stand_for_all(case, fanout, count):
    graph, linked = Adjacency.from_edges(*case), neighbourhoods(*case)
    rows = torch.randperm(case[1], generator=torch.Generator().manual_seed(0))[:count]
    block, nodes = graph.block(rows, fanout, torch.Generator().manual_seed(1))
    ones = torch.ones(block.entries)
    assert torch.equal(nodes[: len(rows)], rows) and len(nodes.unique()) == len(nodes)
    assert torch.equal(block.degree, graph.degree[nodes])
    assert (as_matrix(block, ones) <= linked[rows][:, nodes]).all()
    assert block.indices[block.offsets[:-1]].tolist() == list(range(len(rows)))
    assert torch.equal(row_sum(block, ones), graph.degree[rows].clamp(max=fanout + 1))
    assert torch.equal(
        row_sum(block, ones if block.multiplicity is None else block.multiplicity), graph.degree[rows]
    )
    assert torch.equal(graph.block(rows, fanout, torch.Generator().manual_seed(1))[1], nodes)


def test_sampled_sums_are_unbiased_even_in_a_block_of_a_block():
    graph, generator = Adjacency.from_edges(star(11), 12), torch.Generator().manual_seed(0)
    counted = torch.zeros(12)
    for _ in range(400):
        outer, nodes = graph.block(torch.tensor([0]), 7, generator)
        inner, kept = outer.block(torch.tensor([0]), 4, generator)
        counted[nodes[kept][inner.indices]] += inner.multiplicity
    assert_close(counted / 400, torch.ones(12), rtol=0, atol=0.25)


def test_what_would_read_out_of_bounds_is_refused():
    graph = Adjacency.from_edges(star(2), 3)
    with pytest.raises(ValueError, match="rows 0 to 2, but there are 2 nodes"):
        Adjacency.from_edges(star(2), 2)
    with pytest.raises(ValueError, match=r"starts with \(3,\), not \(2, 4\)"):
        weighted_sum(graph, torch.ones(7), torch.ones(2, 4))
    with pytest.raises(ValueError, match="distinct"):
        graph.block(torch.tensor([1, 1]))
    with pytest.raises(ValueError, match="fanout must be 1 or more, not 0"):
        graph.block(torch.tensor([1]), 0)
