"""PyG's convolutions, taking `Links`. Those that are one sparse product skip its message passing."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import ChebConv, GATConv, GCNConv, GraphConv, SAGEConv

from mscgl.models.multitask.links import Links, add_graph_mean, propagate
from mscgl.models.multitask.settings import NetworkSettings


class GCN(GCNConv):
    """D^-½ (A + I) D^-½ x W + b."""

    def forward(self, x: Tensor, links: Links) -> Tensor:
        return propagate(links.normalised, F.linear(x, self.lin.weight)) + self.bias


class Graph(GraphConv):
    """A x W + x W_root + b."""

    def forward(self, x: Tensor, links: Links) -> Tensor:
        return self.lin_rel(propagate(links.adjacency, x)).addmm_(x, self.lin_root.weight.T)


class SAGE(SAGEConv):
    """D^-1 A x W + x W_root + b."""

    def forward(self, x: Tensor, links: Links) -> Tensor:
        mean = propagate(links.adjacency, x) / links.tensor(links.degrees.clip(min=1))[:, None]
        return self.lin_l(mean).addmm_(x, self.lin_r.weight.T)


class Cheb(ChebConv):
    """Chebyshev polynomials of the Laplacian, up to the second."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__(width_in, width, K=3)

    def forward(self, x: Tensor, links: Links) -> Tensor:
        return super().forward(x, links.edge_index)


class GAT(GATConv):
    """Four attention heads, concatenated."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__(width_in, width // 4, heads=4)

    def forward(self, x: Tensor, links: Links) -> Tensor:
        return super().forward(x, links.edge_index)


class Dense(nn.Linear):
    """A layer that ignores the edges."""

    def forward(self, x: Tensor, links: Links) -> Tensor:  # type: ignore[override]
        return super().forward(x)


CONVOLUTIONS: dict[str, type] = {"gcn": GCN, "graphconv": Graph, "cheb": Cheb, "gat": GAT, "sage": SAGE}


class Norm(nn.BatchNorm1d):
    """Batch normalisation. A batch of one row has no statistics, and uses the running ones."""

    def forward(self, x: Tensor) -> Tensor:
        own = self.training and len(x) > 1
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, own)


class Dropout(nn.Dropout):
    """Takes eight decisions from each random number, which is where torch's spends its time on a CPU.

    The rate is rounded to a multiple of 1/256.
    """

    def forward(self, x: Tensor) -> Tensor:
        dropped = round(self.p * 256)
        if not self.training or not dropped:
            return x
        draws = torch.empty(x.numel() // 8 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        levels = draws.view(torch.uint8)[: x.numel()].view_as(x).to(x.dtype)
        return x * levels.ge_(dropped).mul_(256 / (256 - dropped))


class Block(nn.Module):
    """x + relu(norm(layer(x))), with the sum and the norm as the settings say."""

    def __init__(self, width_in: int, settings: NetworkSettings, dense: bool = False) -> None:
        super().__init__()
        self.layer = (Dense if dense else CONVOLUTIONS[settings.convolution])(width_in, settings.width)
        self.norm = Norm(settings.width) if settings.batch_norm else nn.Identity()
        self.residual = settings.residual and width_in == settings.width

    def forward(self, x: Tensor, links: Links) -> Tensor:
        h = self.norm(self.layer(x, links)).relu_()
        return x + h if self.residual else h


class Context(nn.Linear):
    """x + W·mean(x) + b, the mean being over the node's graph."""

    def forward(self, x: Tensor, links: Links) -> Tensor:  # type: ignore[override]
        return add_graph_mean(x, self.weight, self.bias, links)


class Stack(nn.ModuleList):
    """Layers in turn, each given the links."""

    def forward(self, x: Tensor, links: Links) -> Tensor:
        for layer in self:
            x = layer(x, links)
        return x
