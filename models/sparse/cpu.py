"""The kernels for CPU tensors: the compiled loops, shared between as many threads as torch uses."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from mscgl.models.sparse import entries, panels
from mscgl.models.sparse.adjacency import Adjacency
from mscgl.models.sparse.panels import NARROW, WIDE, Loop

WORK_PER_THREAD = 16_000_000
"""Multiply-adds, about a millisecond's worth, below which a thread costs more than it saves."""


def _structure(graph: Adjacency) -> tuple[np.ndarray, np.ndarray]:
    """As unsigned, which spares numba its test for negative positions."""
    return graph.offsets.numpy().view(np.uint32), graph.indices.numpy().view(np.uint32)


def _dense(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _parts(tensor: Tensor) -> list[np.ndarray]:
    """The columns, WIDE at a time. Those of a wider matrix are read in place."""
    matrix = tensor.detach().numpy() if tensor.stride(1) == 1 else _dense(tensor)
    return [matrix[:, column : column + WIDE] for column in range(0, matrix.shape[1], WIDE)]


def _panel(rows: int, width: int) -> tuple[np.ndarray, int]:
    """From torch, which aligns it to cache lines; and its lanes."""
    lanes = NARROW if width <= NARROW else WIDE
    return torch.empty(rows, lanes, dtype=torch.float32, device="cpu").numpy(), lanes


def _share(task: Callable[[int, int], None], bounds: np.ndarray, work: int) -> None:
    """Run task(start, stop) over all items, in parts of equal work. Item i's work starts at bounds[i]."""
    items = len(bounds) - 1
    threads = min(torch.get_num_threads(), work // WORK_PER_THREAD)
    if threads < 2:
        task(0, items)
        return
    starts = np.searchsorted(bounds, np.linspace(0, bounds[-1], threads, endpoint=False)).tolist()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(task, starts, [*starts[1:], items]))


def _gather(loop: Callable[[int], Loop], graph: Adjacency, x: Tensor, arguments: list[tuple]) -> None:
    """Run a loop that reads a panel, on each part of x with that part's arguments. Threads share the rows."""
    (offsets, indices), parts = _structure(graph), _parts(x)

    def task(start: int, stop: int) -> None:
        panel, lanes = _panel(*x.shape)
        for part, own in zip(parts, arguments, strict=True):
            is_panel = part.shape == panel.shape and part.flags.c_contiguous
            if not is_panel:
                panels.copy(lanes)(part, panel)
            loop(lanes)(start, stop, offsets, indices, part if is_panel else panel, *own)

    _share(task, offsets, len(indices) * x.shape[1])


def _scatter(loop: Callable[[int], Loop], graph: Adjacency, x: Tensor, arguments: list[tuple]) -> Tensor:
    """Run a loop that adds to a panel. Two rows may add to one source, so threads share the columns."""
    out = x.new_empty(graph.sources, x.shape[1])
    parts = _parts(out)

    def task(start: int, stop: int) -> None:
        spare, lanes = _panel(*out.shape)
        for part, own in zip(parts[start:stop], arguments[start:stop], strict=True):
            panel = part if out.shape == spare.shape else spare
            panel.fill(0)
            loop(lanes)(panel, *own)
            if panel is spare:
                panels.copy(lanes)(panel, part)

    _share(task, np.arange(len(parts) + 1), graph.entries * x.shape[1])
    return out


def weighted_sum(graph: Adjacency, weights: Tensor, x: Tensor) -> Tensor:
    out, factors = x.new_empty(graph.targets, x.shape[1]), _dense(weights)
    _gather(panels.weighted_sum, graph, x, [(factors, part) for part in _parts(out)])
    return out


def transposed_sum(graph: Adjacency, weights: Tensor, x: Tensor) -> Tensor:
    shared = *_structure(graph), _dense(weights)
    return _scatter(panels.transposed_sum, graph, x, [(*shared, part) for part in _parts(x)])


def edge_dot(graph: Adjacency, left: Tensor, right: Tensor) -> Tensor:
    out = left.new_zeros(graph.entries)
    _gather(panels.edge_dot, graph, right, [(part, out.numpy()) for part in _parts(left)])
    return out


def weighted_max(graph: Adjacency, weights: Tensor, x: Tensor, record: bool) -> tuple[Tensor, Tensor]:
    out, factors = x.new_empty(graph.targets, x.shape[1]), _dense(weights)
    parts = _parts(out)
    winners = x.new_empty(len(parts), graph.targets if record else 0, WIDE, dtype=torch.int32)
    _gather(
        panels.weighted_max, graph, x, [(factors, *own) for own in zip(parts, winners.numpy(), strict=True)]
    )
    return out, winners


def winners_total(graph: Adjacency, winners: Tensor, grad: Tensor, best: Tensor) -> Tensor:
    out = grad.new_zeros(graph.entries)
    arrays = winners.numpy(), _dense(grad), _dense(best), out.numpy()
    _share(
        lambda *rows: panels.winners_total(*rows, *arrays), np.arange(graph.targets + 1), 16 * grad.numel()
    )
    return out


def winners_scatter(graph: Adjacency, weights: Tensor, winners: Tensor, grad: Tensor) -> Tensor:
    shared = _structure(graph)[1], _dense(weights)
    arguments = [(*shared, *own) for own in zip(winners.numpy(), _parts(grad), strict=True)]
    return _scatter(lambda lanes: panels.winners_scatter, graph, grad, arguments)


def edge_add(graph: Adjacency, left: Tensor, right: Tensor, slope: float) -> Tensor:
    out = left.new_empty(graph.entries)
    entries.edge_add(*_structure(graph), _dense(left), _dense(right), slope, out.numpy())
    return out


def margins(graph: Adjacency, values: Tensor, signs: Tensor, slope: float) -> tuple[Tensor, Tensor]:
    rows, columns = values.new_empty(graph.targets), values.new_zeros(graph.sources)
    entries.margins(*_structure(graph), _dense(values), _dense(signs), slope, rows.numpy(), columns.numpy())
    return rows, columns


def softmax(graph: Adjacency, scores: Tensor, floor: float) -> Tensor:
    out = scores.new_empty(graph.entries)
    entries.softmax(_structure(graph)[0], _dense(scores), floor, out.numpy())
    return out


def softmax_backward(graph: Adjacency, weights: Tensor, grad: Tensor) -> Tensor:
    out = grad.new_empty(graph.entries)
    entries.softmax_backward(_structure(graph)[0], _dense(weights), _dense(grad), out.numpy())
    return out
