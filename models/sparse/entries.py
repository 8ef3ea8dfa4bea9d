"""The compiled loops over one number for each entry."""

import numpy as np

from mscgl.models.sparse.lanes import compiled, exp, highest, load, repeat, store, total, where_greater

Array = np.ndarray
_LANES = 16


@compiled("index index vector vector f4 vector")
def edge_add(offsets: Array, indices: Array, left: Array, right: Array, slope: float, out: Array) -> None:
    for u in range(len(offsets) - 1):
        own = left[u]
        for k in range(offsets[u], offsets[u + 1]):
            value = own + right[indices[k]]
            out[k] = value if value > slope * value else slope * value


@compiled("index index vector vector f4 vector vector")
def margins(
    offsets: Array, indices: Array, values: Array, signs: Array, slope: float, rows: Array, columns: Array
) -> None:
    factors = np.array([slope, np.float32(1)])  # a branch on the sign would be mispredicted half the time
    for u in range(len(rows)):
        result = 0.0
        for k in range(offsets[u], offsets[u + 1]):
            value = values[k] * factors[np.uint32(signs[k] > 0)]
            result += value
            columns[indices[k]] += value
        rows[u] = result


@compiled("index vector f4 vector")
def softmax(offsets: Array, scores: Array, floor: float, out: Array) -> None:
    zero, lowest, least = repeat(0.0, _LANES), repeat(-np.inf, _LANES), repeat(floor, _LANES)
    for u in range(len(offsets) - 1):
        start, stop = np.intp(offsets[u]), np.intp(offsets[u + 1])
        top = lowest
        for k in range(start, stop, _LANES):
            values = load(scores, k, stop - k, lowest)
            top = where_greater(values, top, values, top)
        top, sums = repeat(highest(top), _LANES), zero
        for k in range(start, stop, _LANES):
            values = load(scores, k, stop - k, lowest) - top
            values = exp(where_greater(least, values, least, values))
            sums = sums + values  # the padding adds exp(floor), which is lost beside the top's 1
            store(out, k, stop - k, values)
        scale = repeat(np.float32(1) / total(sums), _LANES)
        for k in range(start, stop, _LANES):
            store(out, k, stop - k, load(out, k, stop - k, zero) * scale)


@compiled("index vector vector vector")
def softmax_backward(offsets: Array, weights: Array, grad: Array, out: Array) -> None:
    zero = repeat(0.0, _LANES)
    for u in range(len(offsets) - 1):
        start, stop = np.intp(offsets[u]), np.intp(offsets[u + 1])
        sums = zero
        for k in range(start, stop, _LANES):
            sums = sums + load(weights, k, stop - k, zero) * load(grad, k, stop - k, zero)
        mean = repeat(total(sums), _LANES)
        for k in range(start, stop, _LANES):
            store(out, k, stop - k, load(weights, k, stop - k, zero) * (load(grad, k, stop - k, zero) - mean))
