"""The compiled CPU loops. Each does rows `start` to `stop` in a fixed order, so threads change no result.

The wide ones take LANES columns at a time and first copy them to `panel`, [sources, LANES], which is small
enough to stay in the core's own cache while the edges read it at random.
"""

from typing import Any

import numpy as np
from numba import njit

from mscgl.models.sparse.lanes import LANES, load, multiply, multiply_add, repeat, store, total, where_greater

Array = np.ndarray
_TYPES = {
    "index": "u4[::1]",
    "vector": "f4[::1]",
    "matrix": "f4[:,:]",
    "dense": "f4[:,::1]",
    "won": "i4[:,:,::1]",
}


def _compiled(arrays: str) -> Any:
    """Compile for `start`, `stop` and these kinds of array, once, into numba's cache on disk."""
    signature = f"void(u4, u4, {', '.join(_TYPES[name] for name in arrays.split())})"
    return njit(signature, cache=True, nogil=True, error_model="numpy")


@njit(inline="always")
def _pack(x: Array, column: int, panel: Array) -> int:
    count = min(LANES, x.shape[1] - column)
    for v in range(x.shape[0]):
        store(panel, v, 0, LANES, load(x, v, column, count))
    return count


@_compiled("index index vector matrix dense dense")
def weighted_sum(
    start: int, stop: int, offsets: Array, indices: Array, weights: Array, x: Array, out: Array, panel: Array
) -> None:
    for column in range(0, x.shape[1], LANES):
        count = _pack(x, column, panel)
        for u in range(start, stop):
            result = repeat(np.float32(0))
            for k in range(offsets[u], offsets[u + 1]):
                result = multiply_add(repeat(weights[k]), load(panel, indices[k], 0, LANES), result)
            store(out, u, column, count, result)


@_compiled("index index matrix matrix vector dense")
def edge_dot(
    start: int, stop: int, offsets: Array, indices: Array, left: Array, right: Array, out: Array, panel: Array
) -> None:
    for column in range(0, right.shape[1], LANES):
        count = _pack(right, column, panel)
        for u in range(start, stop):
            own = load(left, u, column, count)
            for k in range(offsets[u], offsets[u + 1]):
                out[k] += total(multiply(own, load(panel, indices[k], 0, LANES)))


@_compiled("index index vector matrix dense won dense")
def weighted_max(
    start: int,
    stop: int,
    offsets: Array,
    indices: Array,
    weights: Array,
    x: Array,
    out: Array,
    winners: Array,
    panel: Array,
) -> None:
    """`winners` is [panels, targets, LANES], or has no targets if no backward pass will follow."""
    for column in range(0, x.shape[1], LANES):
        count, won = _pack(x, column, panel), winners[column // LANES]
        for u in range(start, stop):
            loop = offsets[u]
            best = multiply(repeat(weights[loop]), load(panel, u, 0, LANES))
            winner = repeat(np.int32(loop))
            for k in range(loop + 1, offsets[u + 1]):
                value = multiply(repeat(weights[k]), load(panel, indices[k], 0, LANES))
                winner = where_greater(value, best, repeat(np.int32(k)), winner)
                best = where_greater(value, best, value, best)
            store(out, u, column, count, best)
            if len(won):
                store(won, u, 0, LANES, winner)


@_compiled("won dense dense vector")
def winners_total(start: int, stop: int, winners: Array, grad: Array, best: Array, out: Array) -> None:
    for u in range(start, stop):
        for part in range(len(winners)):
            for lane in range(min(LANES, grad.shape[1] - part * LANES)):
                column = np.uint32(part * LANES + lane)
                out[np.uint32(winners[part, u, lane])] += grad[u, column] * best[u, column]


@_compiled("index vector won matrix dense dense dense")
def winners_scatter(
    start: int,
    stop: int,
    indices: Array,
    weights: Array,
    winners: Array,
    grad: Array,
    out: Array,
    panel: Array,
    sums: Array,
) -> None:
    """Here `start` and `stop` count panels: two rows may have one winner, but columns never meet."""
    for part in range(start, stop):
        count = _pack(grad, part * LANES, panel)
        for v in range(len(sums)):
            store(sums, v, 0, LANES, repeat(np.float32(0)))
        for u in range(len(grad)):
            for lane in range(count):
                k = np.uint32(winners[part, u, lane])
                sums[indices[k], lane] += weights[k] * panel[u, lane]
        for v in range(len(sums)):
            store(out, v, part * LANES, count, load(sums, v, 0, LANES))


@_compiled("index index vector vector vector")
def edge_add(
    start: int, stop: int, offsets: Array, indices: Array, left: Array, right: Array, out: Array
) -> None:
    for u in range(start, stop):
        own = left[u]
        for k in range(offsets[u], offsets[u + 1]):
            out[k] = own + right[indices[k]]


@_compiled("index index vector vector vector")
def margins(
    start: int, stop: int, offsets: Array, indices: Array, values: Array, rows: Array, columns: Array
) -> None:
    """Every row adds to `columns`, so this one is never split between threads."""
    for u in range(start, stop):
        result = 0.0
        for k in range(offsets[u], offsets[u + 1]):
            result += values[k]
            columns[indices[k]] += values[k]
        rows[u] = result


@_compiled("index vector vector")
def subtract_row_max(start: int, stop: int, offsets: Array, scores: Array, out: Array) -> None:
    for u in range(start, stop):
        top = scores[offsets[u]]
        for k in range(offsets[u], offsets[u + 1]):
            top = max(top, scores[k])
        for k in range(offsets[u], offsets[u + 1]):
            out[k] = scores[k] - top


@_compiled("index vector")
def normalise_rows(start: int, stop: int, offsets: Array, values: Array) -> None:
    for u in range(start, stop):
        result = 0.0
        for k in range(offsets[u], offsets[u + 1]):
            result += values[k]
        scale = np.float32(1 / result)
        for k in range(offsets[u], offsets[u + 1]):
            values[k] *= scale


@_compiled("index vector vector vector")
def softmax_backward(start: int, stop: int, offsets: Array, weights: Array, grad: Array, out: Array) -> None:
    for u in range(start, stop):
        result = 0.0
        for k in range(offsets[u], offsets[u + 1]):
            result += weights[k] * grad[k]
        mean = np.float32(result)
        for k in range(offsets[u], offsets[u + 1]):
            out[k] = weights[k] * (grad[k] - mean)
