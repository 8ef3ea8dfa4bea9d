"""The kernels for CPU tensors: the compiled loops, shared between as many threads as torch uses."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from mscgl.models.sparse import loops
from mscgl.models.sparse.adjacency import Adjacency, Transposed
from mscgl.models.sparse.lanes import LANES

WORK_PER_THREAD = 8_000_000
"""Multiply-adds, about a millisecond's worth, below which a thread costs more than it saves."""


def _index(tensor: Tensor) -> np.ndarray:
    """As unsigned, which spares numba its test for negative positions."""
    return tensor.numpy().view(np.uint32)


def _dense(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _matrix(tensor: Tensor) -> np.ndarray:
    """Some columns of a wider matrix are read in place."""
    return tensor.detach().numpy() if tensor.stride(1) == 1 else _dense(tensor)


def _panel(rows: int) -> np.ndarray:
    """From torch, which aligns it to cache lines."""
    return torch.empty(rows, LANES, dtype=torch.float32, device="cpu").numpy()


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


def _over_panels(
    loop: Callable[..., None], graph: Adjacency | Transposed, x: Tensor, *arrays: object
) -> None:
    offsets, indices = _index(graph.offsets), _index(graph.indices)

    def task(start: int, stop: int) -> None:
        loop(start, stop, offsets, indices, *arrays, _panel(x.shape[0]))

    _share(task, offsets, len(indices) * x.shape[1])


def weighted_sum(graph: Adjacency | Transposed, weights: Tensor, x: Tensor) -> Tensor:
    out = x.new_empty(graph.offsets.shape[0] - 1, x.shape[1])
    _over_panels(loops.weighted_sum, graph, x, _dense(weights), _matrix(x), out.numpy())
    return out


def edge_dot(graph: Adjacency, left: Tensor, right: Tensor) -> Tensor:
    out = left.new_zeros(graph.entries)
    _over_panels(loops.edge_dot, graph, right, _matrix(left), _matrix(right), out.numpy())
    return out


def weighted_max(graph: Adjacency, weights: Tensor, x: Tensor, record: bool) -> tuple[Tensor, Tensor]:
    out = x.new_empty(graph.targets, x.shape[1])
    winners = x.new_empty(-(-x.shape[1] // LANES), graph.targets if record else 0, LANES, dtype=torch.int32)
    _over_panels(loops.weighted_max, graph, x, _dense(weights), _matrix(x), out.numpy(), winners.numpy())
    return out, winners


def winners_total(graph: Adjacency, winners: Tensor, grad: Tensor, best: Tensor) -> Tensor:
    out = grad.new_zeros(graph.entries)
    arrays = winners.numpy(), _dense(grad), _dense(best), out.numpy()
    _share(lambda *rows: loops.winners_total(*rows, *arrays), np.arange(graph.targets + 1), 8 * grad.numel())
    return out


def winners_scatter(graph: Adjacency, weights: Tensor, winners: Tensor, grad: Tensor) -> Tensor:
    out = grad.new_empty(graph.sources, grad.shape[1])
    arrays = _index(graph.indices), _dense(weights), winners.numpy(), _matrix(grad), out.numpy()

    def task(start: int, stop: int) -> None:
        loops.winners_scatter(start, stop, *arrays, _panel(graph.targets), _panel(graph.sources))

    _share(task, np.arange(len(winners) + 1), 8 * grad.numel())
    return out


def edge_add(graph: Adjacency, left: Tensor, right: Tensor) -> Tensor:
    out = left.new_empty(graph.entries)
    structure = _index(graph.offsets), _index(graph.indices)
    loops.edge_add(0, graph.targets, *structure, _dense(left), _dense(right), out.numpy())
    return out


def margins(graph: Adjacency, values: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = values.new_empty(graph.targets), values.new_zeros(graph.sources)
    structure = _index(graph.offsets), _index(graph.indices)
    loops.margins(0, graph.targets, *structure, _dense(values), rows.numpy(), columns.numpy())
    return rows, columns


def softmax(graph: Adjacency, scores: Tensor, floor: float) -> Tensor:
    out = scores.new_empty(graph.entries)
    loops.subtract_row_max(0, graph.targets, _index(graph.offsets), _dense(scores), out.numpy())
    out.clamp_(min=floor).exp_()  # torch's exponential is vectorised, and numba's is not
    loops.normalise_rows(0, graph.targets, _index(graph.offsets), out.numpy())
    return out


def softmax_backward(graph: Adjacency, weights: Tensor, grad: Tensor) -> Tensor:
    out = grad.new_empty(graph.entries)
    loops.softmax_backward(
        0, graph.targets, _index(graph.offsets), _dense(weights), _dense(grad), out.numpy()
    )
    return out
