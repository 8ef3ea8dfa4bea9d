"""From node embeddings to one vector a graph. Each pooling returns that, and a loss of its own or 0."""

import math

import torch
from torch import Tensor, nn
from torch_geometric.nn import (
    DenseSAGEConv,
    EdgePooling,
    GCNConv,
    SAGPooling,
    dense_diff_pool,
    global_max_pool,
    global_mean_pool,
)
from torch_geometric.nn.aggr import AttentionalAggregation, SortAggregation
from torch_geometric.utils import remove_self_loops, subgraph, to_dense_adj, to_dense_batch

from mscgl.models.multitask.layers import CONVOLUTIONS, ResidualLayer, Stack, Topology
from mscgl.models.multitask.settings import NetworkSettings

Pooled = tuple[Tensor, Tensor | float]


def max_and_mean(x: Tensor, links: Topology) -> Tensor:
    return torch.cat([global_max_pool(x, links.batch), global_mean_pool(x, links.batch)], dim=1)


class SAG(SAGPooling):
    """Keeps each graph's ⌈ratio·n⌉ nodes of highest tanh(conv(x)), scaled by that score (Lee et al. 2019).

    PyG's sort breaks ties by what else is in the batch, so the nodes are chosen here.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings.width, settings.ratio, GNN=CONVOLUTIONS[settings.scorer])

    def forward(self, x: Tensor, links: Topology) -> tuple[Tensor, Topology]:
        score = torch.tanh(self.gnn(x, links.edge_index) * self.select.weight.detach().sign())
        order, sizes = score[:, 0].argsort(descending=True, stable=True), links.batch.bincount()
        places = order[links.batch[order].argsort(stable=True)].argsort()
        kept = places < (sizes.cumsum(0) - sizes + (self.ratio * sizes).ceil().long())[links.batch]
        edge_index, _ = subgraph(kept, links.edge_index, relabel_nodes=True)
        return (x * score)[kept], Topology(edge_index, links.batch[kept])


class Contraction(EdgePooling):
    """Merges the ends of the best-scoring edges (Diehl 2019)."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings.width)

    def forward(self, x: Tensor, links: Topology) -> tuple[Tensor, Topology]:
        x, edge_index, batch, _ = super().forward(x, *links)
        return x, Topology(remove_self_loops(edge_index)[0], batch)


class ReadOut(nn.Module):
    """The maximum and the mean of the embeddings as they come."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.width = 2 * settings.width

    def forward(self, x: Tensor, links: Topology) -> Pooled:
        return max_and_mean(x, links), 0.0


class Hierarchy(nn.Module):
    """Levels of a convolution and a coarsening. The read-outs of all levels are concatenated."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        coarsening = SAG if settings.pooling == "sag" else Contraction
        self.blocks = nn.ModuleList(ResidualLayer(settings.width, settings) for _ in range(settings.levels))
        self.pools = nn.ModuleList(coarsening(settings) for _ in range(settings.levels))
        self.width = 2 * settings.width * settings.levels

    def forward(self, x: Tensor, links: Topology) -> Pooled:
        read_outs = []
        for block, pool in zip(self.blocks, self.pools, strict=True):
            x, links = pool(block(x, links), links)
            read_outs.append(max_and_mean(x, links))
        return torch.cat(read_outs, dim=1), 0.0


class Diff(nn.Module):
    """Soft clusters, with link and entropy losses (Ying et al. 2018). Memory is quadratic in graph size.

    Clusters are joined by dense weights, so levels after the first use that paper's dense SAGE layer.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.width
        clusters = [math.ceil(settings.slots * settings.ratio ** (n + 1)) for n in range(settings.levels)]
        self.block = ResidualLayer(width, settings)
        self.embed = nn.ModuleList(DenseSAGEConv(width, width) for _ in clusters[1:])
        self.assign = nn.ModuleList(DenseSAGEConv(width, count) for count in clusters)
        self.width = 2 * width * settings.levels

    def forward(self, x: Tensor, links: Topology) -> Pooled:
        x, mask = to_dense_batch(self.block(x, links), links.batch)
        adjacency = to_dense_adj(links.edge_index, links.batch)
        read_outs, loss = [], x.new_zeros(())
        for level, assign in enumerate(self.assign):
            if level:
                x, mask = self.embed[level - 1](x, adjacency).relu(), None
            x, adjacency, link, entropy = dense_diff_pool(x, adjacency, assign(x, adjacency), mask)
            read_outs += [x.amax(dim=1), x.mean(dim=1)]
            loss = loss + (link + entropy) / len(self.assign)
        return torch.cat(read_outs, dim=1), loss


class Sort(nn.Module):
    """The nodes that rank first in a learned channel, each cut to 16 numbers (Zhang et al. 2018)."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.blocks = Stack(ResidualLayer(settings.width, settings) for _ in range(settings.levels))
        self.key = GCNConv(settings.width, 1)
        self.sort = SortAggregation(settings.slots)
        self.cut = nn.Linear(settings.width + 1, 16)
        self.width = 16 * settings.slots

    def forward(self, x: Tensor, links: Topology) -> Pooled:
        x = self.blocks(x, links)
        slots = self.sort(torch.cat([x, self.key(x, links.edge_index)], dim=1), links.batch)
        return self.cut(slots.view(len(slots), self.sort.k, -1)).relu().flatten(1), 0.0


class Attention(nn.Module):
    """A softmax-weighted mean of each graph's nodes (Li et al. 2016)."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.blocks = Stack(ResidualLayer(settings.width, settings) for _ in range(settings.levels))
        self.attend = AttentionalAggregation(nn.Linear(settings.width, 1))
        self.width = settings.width

    def forward(self, x: Tensor, links: Topology) -> Pooled:
        return self.attend(self.blocks(x, links), links.batch), 0.0


POOLINGS: dict[str, type] = {
    "sag": Hierarchy,
    "edge": Hierarchy,
    "diff": Diff,
    "sort": Sort,
    "attention": Attention,
    "readout": ReadOut,
}
