"""The benchmarks' baseline computes the same function as the cell, or their ratios would mean nothing."""

import pytest
import torch
from torch.testing import assert_close

from benchmarks.stock import StockCell
from mscgl.models.sparse import Adjacency
from tests.models.dense import PAIRS, gradients, make_cell, random_edges


@pytest.mark.parametrize("literal", [False, True])
def test_the_baseline_equals_the_cell(literal):
    graph = Adjacency.from_edges(random_edges(30, 90), 32)
    for pair in PAIRS:
        cell, matrices = make_cell(*pair, 12, 5, literal)
        stock, h = StockCell(cell.choice, 12, literal), torch.randn(32, 12, requires_grad=True)
        stock.load_state_dict(cell.state_dict())
        results = []
        for layer in (cell, stock):
            out = layer(h, graph, *matrices)
            results.append([out, *gradients(out, [h, *matrices, *layer.parameters()])])
        assert_close(*results, rtol=2e-4, atol=5e-5)
