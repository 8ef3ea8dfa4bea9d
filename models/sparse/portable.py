"""The kernels in torch's own operations, for any device. The wide ones take the entries a run at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from mscgl.graphs.data.arrays import chunks
from mscgl.models.sparse.adjacency import Adjacency

RUN_SIZE = 2**22
"""Numbers in the largest entries × width tensor that is built."""


def _runs(graph: Adjacency, width: int) -> Iterator[slice]:
    step = max(RUN_SIZE // max(width, 1), 1)
    return chunks(max(graph.entries, 1), step)


def _sum(graph: Adjacency, weights: Tensor, x: Tensor, read: Tensor, write: Tensor, rows: int) -> Tensor:
    out = x.new_zeros(rows, x.shape[1])
    for run in _runs(graph, x.shape[1]):
        out.index_add_(0, write[run], x.index_select(0, read[run]).mul_(weights[run, None]))
    return out


def weighted_sum(graph: Adjacency, weights: Tensor, x: Tensor) -> Tensor:
    return _sum(graph, weights, x, graph.indices, graph.rows, graph.targets)


def transposed_sum(graph: Adjacency, weights: Tensor, x: Tensor) -> Tensor:
    return _sum(graph, weights, x, graph.rows, graph.indices, graph.sources)


def edge_dot(graph: Adjacency, left: Tensor, right: Tensor) -> Tensor:
    products = (
        left.index_select(0, graph.rows[run]).mul_(right.index_select(0, graph.indices[run]))
        for run in _runs(graph, left.shape[1])
    )
    return torch.cat([product.sum(1) for product in products])


def weighted_max(graph: Adjacency, weights: Tensor, x: Tensor, record: bool) -> tuple[Tensor, Tensor]:
    """One pass finds the maxima, and a second the first entry that reaches each."""

    def messages() -> Iterator[tuple[slice, Tensor, Tensor]]:
        for run in _runs(graph, x.shape[1]):
            values = x.index_select(0, graph.indices[run]).mul_(weights[run, None])
            yield run, graph.rows[run, None].long().expand_as(values), values

    best = x.new_full((graph.targets, x.shape[1]), -torch.inf)
    for _, rows, values in messages():
        best.scatter_reduce_(0, rows, values, "amax")
    winners = torch.full_like(best, graph.entries, dtype=torch.int32)
    places = torch.arange(graph.entries, dtype=torch.int32, device=x.device)
    for run, rows, values in messages() if record else ():
        beaten = values < best.gather(0, rows)
        winners.scatter_reduce_(0, rows, torch.where(beaten, graph.entries, places[run, None]), "amin")
    return best, winners


def winners_total(graph: Adjacency, winners: Tensor, grad: Tensor, best: Tensor) -> Tensor:
    return grad.new_zeros(graph.entries).index_add_(0, winners.flatten(), (grad * best).flatten())


def winners_scatter(graph: Adjacency, weights: Tensor, winners: Tensor, grad: Tensor) -> Tensor:
    sources = graph.indices.index_select(0, winners.flatten()).view_as(winners).long()
    factors = weights.index_select(0, winners.flatten()).view_as(winners)
    return grad.new_zeros(graph.sources, grad.shape[1]).scatter_add_(0, sources, factors * grad)


def edge_add(graph: Adjacency, left: Tensor, right: Tensor, slope: float) -> Tensor:
    out = left.index_select(0, graph.rows).add_(right.index_select(0, graph.indices))
    return functional.leaky_relu_(out, slope)


def margins(graph: Adjacency, values: Tensor, signs: Tensor, slope: float) -> tuple[Tensor, Tensor]:
    values = torch.where(signs > 0, values, slope * values)
    return _totals(values, graph.rows, graph.targets), _totals(values, graph.indices, graph.sources)


def softmax(graph: Adjacency, scores: Tensor, floor: float) -> Tensor:
    tops = scores.new_full((graph.targets,), -torch.inf).scatter_reduce_(0, graph.rows.long(), scores, "amax")
    powers = (scores - tops.index_select(0, graph.rows)).clamp_(min=floor).exp_()
    return powers.div_(_totals(powers, graph.rows, graph.targets).index_select(0, graph.rows))


def softmax_backward(graph: Adjacency, weights: Tensor, grad: Tensor) -> Tensor:
    return weights * (grad - _totals(weights * grad, graph.rows, graph.targets).index_select(0, graph.rows))


def _totals(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).index_add_(0, groups, values)
