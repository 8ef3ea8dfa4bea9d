"""The Triton programs. Each walks the edges in tiles of EDGES × COLUMNS that never leave the registers."""

# Triton reads annotations as kernel types, so only the compile-time constants carry one.
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl


@triton.jit
def _gather(x, rows, columns, valid, width):
    """x[rows, columns], zero where the row is not `valid`. Positions are 64-bit: x may exceed 2³¹ numbers."""
    mask = valid[:, None] & (columns < width)[None, :]
    return tl.load(x + rows.to(tl.int64)[:, None] * width + columns[None, :], mask=mask, other=0.0)


@triton.jit
def _messages(indices, weights, x, entries, stop, columns, width):
    valid = entries < stop
    sources = tl.load(indices + entries, mask=valid, other=0)
    factors = tl.load(weights + entries, mask=valid, other=0.0)
    return factors[:, None] * _gather(x, sources, columns, valid, width)


@triton.jit
def weighted_sum(offsets, indices, weights, x, out, width, EDGES: tl.constexpr, COLUMNS: tl.constexpr):
    """One program for each row and each COLUMNS of it."""
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    first, stop = tl.load(offsets + row), tl.load(offsets + row + 1)
    sums = tl.zeros([EDGES, COLUMNS], tl.float32)
    while first < stop:
        sums += _messages(indices, weights, x, first + tl.arange(0, EDGES), stop, columns, width)
        first += EDGES
    tl.store(out + row * width + columns, tl.sum(sums, 0), mask=columns < width)


@triton.jit
def weighted_max(
    offsets, indices, weights, x, out, winners, width, EDGES: tl.constexpr, COLUMNS: tl.constexpr
):
    """One program for each row and each COLUMNS of it. As on the CPU, the loop leads until it is beaten."""
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    loop, stop = tl.load(offsets + row), tl.load(offsets + row + 1)
    best = tl.load(weights + loop) * tl.load(x + row * width + columns, mask=columns < width, other=0.0)
    winner = tl.zeros([COLUMNS], tl.int32) + loop
    first = loop + 1
    while first < stop:
        entries = first + tl.arange(0, EDGES)
        values = _messages(indices, weights, x, entries, stop, columns, width)
        top, place = tl.max(
            tl.where((entries < stop)[:, None], values, float("-inf")), 0, return_indices=True
        )
        winner = tl.where(top > best, first + place, winner)
        best = tl.where(top > best, top, best)
        first += EDGES
    tl.store(out + row * width + columns, best, mask=columns < width)
    tl.store(winners + row * width + columns, winner, mask=columns < width)


@triton.jit
def edge_dot(rows, indices, left, right, out, count, width, EDGES: tl.constexpr, COLUMNS: tl.constexpr):
    """One program for each EDGES entries, whatever their rows, so a hub is spread over the device."""
    entries = tl.program_id(0).to(tl.int64) * EDGES + tl.arange(0, EDGES)
    valid = entries < count
    targets = tl.load(rows + entries, mask=valid, other=0)
    sources = tl.load(indices + entries, mask=valid, other=0)
    sums = tl.zeros([EDGES, COLUMNS], tl.float32)
    first = 0
    while first < width:
        columns = first + tl.arange(0, COLUMNS)
        sums += _gather(left, targets, columns, valid, width) * _gather(right, sources, columns, valid, width)
        first += COLUMNS
    tl.store(out + entries, tl.sum(sums, 1), mask=valid)
