"""Parts of a large graph that stand in for it: a region of it, or a smaller task."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mscgl.graphs.data.task import Labelled, TrainingTask
from mscgl.models.sparse import Adjacency
from mscgl.trainers.gnn.footprint import thin

_FRONT = 32
"""The fewest nodes that a region grows from at each step. New seeds make up the number."""
_FANOUT = 32
_RIM = 2
_SEED_SHARE = 1 / 6
"""The share of a subgraph of neighbourhoods that is labelled."""
_WHOLE_ENOUGH = 0.7
"""The share of its nodes' links that a region must hold to be a fair picture of the graph."""


def region(
    graph: Adjacency, seeds: Tensor, size: int, random: np.random.Generator
) -> tuple[Adjacency, Tensor, int]:
    """Grow breadth first from some seeds, to that many nodes.

    Gives the links among them, the nodes in the order reached, and how many are not on the rim.
    """
    generator = torch.Generator().manual_seed(int(random.integers(2**62)))
    spare = seeds[random.choice(len(seeds), min(size, len(seeds)), replace=False)]
    inside, front, steps = torch.zeros(graph.sources, dtype=torch.bool), seeds[:0], []
    while size > 0 and (len(front) or len(spare)):
        fresh, spare = spare.tensor_split([max(0, _FRONT - len(front))])
        front = torch.cat([front, fresh[~inside[fresh] & ~torch.isin(fresh, front)]])[:size]
        if len(front):
            inside[front], size = True, size - len(front)
            steps.append(front)
            reached = graph.block(front, _FANOUT, generator)[1].cpu()
            front = reached[~inside[reached]]
            front = front[torch.randperm(len(front), generator=generator)]
    nodes = torch.cat(steps)
    return among(graph, nodes), nodes, sum(map(len, steps[:-_RIM] or steps[:1]))


def among(graph: Adjacency, nodes: Tensor) -> Adjacency:
    """The neighbours that are inside stand for all of a node's neighbours."""
    block, _ = graph.block(nodes)
    kept = block.indices < len(nodes)
    rows, degree = block.rows[kept].long(), block.degree[: len(nodes)]
    counts = rows.bincount()
    offsets = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    own = (
        torch.ones(len(rows), device=rows.device) if block.multiplicity is None else block.multiplicity[kept]
    )
    multiplicity = (own * ((degree - 1) / (counts - 1))[rows]).index_fill_(0, offsets[:-1], 1)
    return Adjacency(
        offsets.int(), block.indices[kept], degree, multiplicity, *block.details(kept, slice(len(nodes)))
    )


def subgraph(task: TrainingTask, nodes: int, random: np.random.Generator) -> TrainingTask:
    """A task of about that many nodes."""
    return task if len(task.graph.ids) <= nodes else sample(task, task.val, nodes, random)[0]


def sample(
    task: TrainingTask, val: Labelled, nodes: int, random: np.random.Generator
) -> tuple[TrainingTask, np.ndarray]:
    """A smaller task, and the rows that it has.

    Where links are local it is a region. Otherwise it is some training nodes, some of `val`, and as many of
    their neighbours as fit.
    """
    graph, seeds = task.graph, _SEED_SHARE * nodes
    inside = np.zeros(len(graph.ids), bool)
    whole = Adjacency.from_edges(graph.edges, len(inside))
    links, reached, _ = region(whole, torch.tensor(task.train.nodes), nodes, random)
    inside[reached] = True
    local = graph.linked and links.entries > _WHOLE_ENOUGH * links.degree.sum()
    if local and inside[task.val.nodes].sum() > seeds / 5:
        train, val = task.train.of(inside[task.train.nodes]), task.val.of(inside[task.val.nodes])
    else:
        train, val = thin(task.train, int(0.6 * seeds), random), thin(val, int(0.4 * seeds), random)
        inside[:] = False
        inside[train.nodes] = inside[val.nodes] = True
        neighbours = np.flatnonzero((graph.adjacency() @ inside > 0) & ~inside)
        inside[random.permutation(neighbours)[: max(0, nodes - inside.sum())]] = True
    rows = np.flatnonzero(inside)
    train, val = (
        Labelled(np.searchsorted(rows, part.nodes), part.labels, values=part.values) for part in (train, val)
    )
    return replace(task, graph=graph.of(rows), train=train, val=val, tested=rows[:0], seen=rows[:0]), rows
