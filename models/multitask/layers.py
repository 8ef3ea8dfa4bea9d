"""PyG's convolutions, in residual layers over a batch of graphs."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import ChebConv, GATConv, GCNConv, GraphConv, SAGEConv, global_mean_pool
from torch_geometric.utils import add_self_loops

from mscgl.models.multitask.settings import NetworkSettings


class MeanConv(SAGEConv):
    """One weight on the mean of a node and its neighbours, which is what PyG 1.3 called SAGEConv."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__(width_in, width, root_weight=False)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return super().forward(x, add_self_loops(edge_index, num_nodes=len(x))[0])


CONVOLUTIONS: dict[str, Callable[[int, int], nn.Module]] = {
    "gcn": GCNConv,
    "graphconv": GraphConv,
    "cheb": lambda width_in, width: ChebConv(width_in, width, K=3),
    "gat": lambda width_in, width: GATConv(width_in, width // 4, heads=4),
    "sage": SAGEConv,
    "mean": MeanConv,
}


class Topology(NamedTuple):
    """A batch's edges and each node's graph, as PyG has them."""

    edge_index: Tensor
    batch: Tensor


class Norm(nn.BatchNorm1d):
    """Batch normalisation. A batch of one row has no statistics, and uses the running ones."""

    def forward(self, x: Tensor) -> Tensor:
        own = self.training and len(x) > 1
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, own)


class ResidualLayer(nn.Module):
    """x + relu(norm(layer(x))), with the sum and the norm as the settings say."""

    def __init__(self, width_in: int, settings: NetworkSettings, dense: bool = False) -> None:
        super().__init__()
        self.layer = (nn.Linear if dense else CONVOLUTIONS[settings.convolution])(width_in, settings.width)
        self.norm = Norm(settings.width) if settings.batch_norm else nn.Identity()
        self.dense, self.residual = dense, settings.residual and width_in == settings.width

    def forward(self, x: Tensor, links: Topology) -> Tensor:
        h = self.norm(self.layer(x) if self.dense else self.layer(x, links.edge_index)).relu_()
        return x + h if self.residual else h


class GraphMean(nn.Linear):
    """x + W·mean(x) + b, the mean being over the node's graph."""

    def forward(self, x: Tensor, links: Topology) -> Tensor:  # type: ignore[override]
        return x + super().forward(global_mean_pool(x, links.batch)).index_select(0, links.batch)


class Stack(nn.ModuleList):
    """Layers in turn, each given the links."""

    def forward(self, x: Tensor, links: Topology) -> Tensor:
        for layer in self:
            x = layer(x, links)
        return x
