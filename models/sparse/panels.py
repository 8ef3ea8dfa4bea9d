"""The compiled loops over a row for each node. Each takes a few columns, and sums in a fixed order.

What the edges read or add to at random is kept in a panel, [sources, lanes], which is small enough to stay
near the core. The loops that take `start` and `stop` do those rows, so threads can share the work.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from mscgl.models.sparse.lanes import compiled, load, prefetch, repeat, store, total, where_greater

Array = np.ndarray
Loop = Callable[..., None]
WIDE, NARROW = 32, 8
"""The lanes of a panel. A loop is built once for each."""
_AHEAD, _ROWS_AHEAD = 24, 6
"""How early a row is asked for: in entries, and in rows of the graph. Asking past the end is harmless."""


@cache
def copy(lanes: int) -> Loop:
    @compiled("matrix matrix")
    def copy(x: Array, out: Array) -> None:
        for v in range(len(x)):
            prefetch(x, v + _AHEAD, lanes)
            prefetch(out, v + _AHEAD, lanes)
            store(out, v, out.shape[1], load(x, v, x.shape[1], repeat(0.0, lanes)))

    return copy


@cache
def weighted_sum(lanes: int) -> Loop:
    @compiled("u4 u4 index index dense vector matrix")
    def weighted_sum(
        start: int, stop: int, offsets: Array, indices: Array, panel: Array, weights: Array, out: Array
    ) -> None:
        zero = repeat(0.0, lanes)
        for u in range(start, stop):
            prefetch(out, u + _ROWS_AHEAD, lanes)
            result = zero
            for k in range(offsets[u], offsets[u + 1]):
                result = result + repeat(weights[k], lanes) * load(panel, indices[k], lanes, zero)
            store(out, u, out.shape[1], result)

    return weighted_sum


@cache
def transposed_sum(lanes: int) -> Loop:
    @compiled("dense index index vector matrix")
    def transposed_sum(panel: Array, offsets: Array, indices: Array, weights: Array, x: Array) -> None:
        zero, last = repeat(0.0, lanes), len(indices) - 1
        for u in range(len(x)):
            prefetch(x, u + _ROWS_AHEAD, lanes)
            own = load(x, u, x.shape[1], zero)
            for k in range(offsets[u], offsets[u + 1]):
                prefetch(panel, indices[np.uint32(min(k + _AHEAD, last))], lanes)
                v = indices[k]
                store(panel, v, lanes, load(panel, v, lanes, zero) + repeat(weights[k], lanes) * own)

    return transposed_sum


@cache
def edge_dot(lanes: int) -> Loop:
    @compiled("u4 u4 index index dense matrix vector")
    def edge_dot(
        start: int, stop: int, offsets: Array, indices: Array, panel: Array, left: Array, out: Array
    ) -> None:
        zero, last = repeat(0.0, lanes), len(indices) - 1
        for u in range(start, stop):
            prefetch(left, u + _ROWS_AHEAD, lanes)
            own = load(left, u, left.shape[1], zero)
            for k in range(offsets[u], offsets[u + 1]):
                prefetch(panel, indices[np.uint32(min(k + _AHEAD, last))], lanes)
                out[k] += total(own * load(panel, indices[k], lanes, zero))

    return edge_dot


@cache
def weighted_max(lanes: int) -> Loop:
    @compiled("u4 u4 index index dense vector matrix i4[:,::1]")
    def weighted_max(
        start: int,
        stop: int,
        offsets: Array,
        indices: Array,
        panel: Array,
        weights: Array,
        out: Array,
        winners: Array,
    ) -> None:
        """`winners` has no rows if no backward pass will follow."""
        zero, last = repeat(0.0, lanes), len(indices) - 1
        for u in range(start, stop):
            prefetch(out, u + _ROWS_AHEAD, lanes)
            loop = offsets[u]
            best, winner = repeat(weights[loop], lanes) * load(panel, u, lanes, zero), repeat(loop, lanes)
            for k in range(loop + 1, offsets[u + 1]):
                prefetch(panel, indices[np.uint32(min(k + _AHEAD, last))], lanes)
                value = repeat(weights[k], lanes) * load(panel, indices[k], lanes, zero)
                winner = where_greater(value, best, repeat(k, lanes), winner)
                best = where_greater(value, best, value, best)
            store(out, u, out.shape[1], best)
            if len(winners):
                store(winners, u, lanes, winner)

    return weighted_max


@compiled("u4 u4 i4[:,:,::1] dense dense vector")
def winners_total(start: int, stop: int, winners: Array, grad: Array, best: Array, out: Array) -> None:
    """`winners` is [panels, targets, WIDE]."""
    for u in range(start, stop):
        for part in range(len(winners)):
            for lane in range(min(WIDE, grad.shape[1] - part * WIDE)):
                column = np.uint32(part * WIDE + lane)
                out[np.uint32(winners[part, u, lane])] += grad[u, column] * best[u, column]


@compiled("dense index vector i4[:,::1] matrix")
def winners_scatter(panel: Array, indices: Array, weights: Array, winners: Array, grad: Array) -> None:
    for u in range(len(grad)):
        prefetch(grad, u + _ROWS_AHEAD, WIDE)
        for lane in range(grad.shape[1]):
            k = np.uint32(winners[u, lane])
            panel[indices[k], lane] += weights[k] * grad[u, lane]
