"""The kernels for CUDA tensors: Triton where torch would build an edges × width tensor, torch elsewhere.

No size depends on a tensor's values, so nothing here waits for the device.
"""

from typing import Any

import torch
import triton
from torch import Tensor

from mscgl.models.sparse import portable, programs
from mscgl.models.sparse.adjacency import Adjacency, Transposed

EDGES = 16
"""Entries in a tile: most rows are short, and what a tile has beyond its row is wasted."""

edge_add, winners_total, winners_scatter = portable.edge_add, portable.winners_total, portable.winners_scatter


def _columns(width: int) -> int:
    return min(128, max(16, triton.next_power_of_2(width)))


def _launch(program: Any, grid: tuple[int, ...], tensors: list[Tensor], *sizes: int) -> None:
    """Outputs must be contiguous already. The last of `sizes` is the width."""
    if all(grid):
        with torch.cuda.device_of(tensors[0]):
            dense = [tensor.detach().contiguous() for tensor in tensors]
            program[grid](*dense, *sizes, EDGES=EDGES, COLUMNS=_columns(sizes[-1]))


def _over_rows(program: Any, graph: Adjacency | Transposed, *tensors: Tensor) -> None:
    rows, width = tensors[-1].shape
    grid = rows, triton.cdiv(width, _columns(width))
    _launch(program, grid, [graph.offsets, graph.indices, *tensors], width)


def _reduce(graph: Adjacency | Transposed, values: Tensor, how: str) -> Tensor:
    return torch.segment_reduce(values.contiguous(), how, offsets=graph.offsets, unsafe=True)


def _row_wide(graph: Adjacency, values: Tensor, how: str) -> Tensor:
    """For each entry, the sum or maximum of its row."""
    return _reduce(graph, values, how).index_select(0, graph.rows)


def weighted_sum(graph: Adjacency | Transposed, weights: Tensor, x: Tensor) -> Tensor:
    out = x.new_empty(graph.offsets.shape[0] - 1, x.shape[1])
    _over_rows(programs.weighted_sum, graph, weights, x, out)
    return out


def transposed_sum(graph: Adjacency, weights: Tensor, x: Tensor) -> Tensor:
    return weighted_sum(graph.transposed, weights.index_select(0, graph.transposed.order), x)


def edge_dot(graph: Adjacency, left: Tensor, right: Tensor) -> Tensor:
    out, grid = left.new_empty(graph.entries), (triton.cdiv(graph.entries, EDGES),)
    _launch(programs.edge_dot, grid, [graph.rows, graph.indices, left, right, out], len(out), left.shape[1])
    return out


def weighted_max(graph: Adjacency, weights: Tensor, x: Tensor, record: bool) -> tuple[Tensor, Tensor]:
    """The winners are written whatever `record` says, which spares compiling a second program."""
    out = x.new_empty(graph.targets, x.shape[1])
    winners = torch.empty_like(out, dtype=torch.int32)
    _over_rows(programs.weighted_max, graph, weights, x, out, winners)
    return out, winners


def margins(graph: Adjacency, values: Tensor, signs: Tensor, slope: float) -> tuple[Tensor, Tensor]:
    values = torch.where(signs > 0, values, slope * values)
    by_source = values.index_select(0, graph.transposed.order)
    return _reduce(graph, values, "sum"), _reduce(graph.transposed, by_source, "sum")


def softmax(graph: Adjacency, scores: Tensor, floor: float) -> Tensor:
    powers = (scores - _row_wide(graph, scores, "max")).clamp_(min=floor).exp_()
    return powers.div_(_row_wide(graph, powers, "sum"))


def softmax_backward(graph: Adjacency, weights: Tensor, grad: Tensor) -> Tensor:
    return weights * (grad - _row_wide(graph, weights * grad, "sum"))
