"""The shared encoder and its two branches."""

import itertools
from collections.abc import Mapping

from torch import Tensor, nn

from mscgl.models.multitask.layers import GraphMean, Norm, ResidualLayer, Stack, Topology
from mscgl.models.multitask.pooling import POOLINGS, Pooled
from mscgl.models.multitask.settings import NetworkSettings


class Head(nn.Sequential):
    """Dense layers with dropout after the first, then the logits."""

    def __init__(self, width_in: int, classes: int, settings: NetworkSettings) -> None:
        layers: list[nn.Module] = []
        for before, after in itertools.pairwise([width_in, *settings.head_widths]):
            layers += [nn.Linear(before, after), nn.ReLU(inplace=True)]
        layers.insert(2, nn.Dropout(settings.dropout))
        super().__init__(*layers, nn.Linear(settings.head_widths[-1], classes))


class NodeBranch(nn.Module):
    """Logits for each node."""

    def __init__(self, classes: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.blocks = Stack(ResidualLayer(settings.width, settings) for _ in range(settings.node_layers))
        self.head = Head(settings.width, classes, settings)

    def forward(self, x: Tensor, links: Topology) -> Pooled:
        return self.head(self.blocks(x, links)), 0.0


class GraphBranch(nn.Module):
    """Logits for each graph, and the pooling's own loss."""

    def __init__(self, classes: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.pooling = POOLINGS[settings.pooling](settings)
        self.norm = Norm(self.pooling.width) if settings.batch_norm else nn.Identity()
        self.dense = nn.Linear(self.pooling.width, settings.graph_width)
        self.head = Head(settings.graph_width, classes, settings)

    def forward(self, x: Tensor, links: Topology) -> Pooled:
        pooled, loss = self.pooling(x, links)
        return self.head(self.dense(self.norm(pooled)).relu_()), loss


class MultitaskNetwork(nn.Module):
    """Convolutions and one dense layer, shared by a branch for each head in `classes`."""

    def __init__(self, inputs: int, classes: Mapping[str, int], settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.width
        layers: list[nn.Module] = (
            [ResidualLayer(inputs, settings, dense=True)] if settings.embed_inputs else []
        )
        for depth in range(settings.layers):
            layers.append(ResidualLayer(width if layers else inputs, settings))
            if settings.context and depth == (settings.layers - 1) // 2:
                layers.append(GraphMean(width, width))
        self.encoder = Stack([*layers, ResidualLayer(width, settings, dense=True)])
        kinds = {"node": NodeBranch, "graph": GraphBranch}
        self.branches = nn.ModuleDict({head: kinds[head](count, settings) for head, count in classes.items()})

    def forward(self, x: Tensor, links: Topology) -> dict[str, Tensor]:
        """The logits of each head."""
        shared = self.encoder(x, links)
        return {head: branch(shared, links)[0] for head, branch in self.branches.items()}

    @property
    def last_shared_weight(self) -> Tensor:
        """Where GradNorm measures the gradients."""
        return self.get_parameter(f"encoder.{len(self.encoder) - 1}.layer.weight")

    def tied_pairs(self) -> list[tuple[Tensor, Tensor]]:
        """The weights and biases of the layers that have the same place and shape in both heads."""
        if len(self.branches) < 2:
            return []
        heads = (branch.get_submodule("head").children() for branch in self.branches.values())
        return [
            pair
            for one, other in zip(*heads, strict=True)
            if isinstance(one, nn.Linear) and one.weight.shape == other.weight.shape
            for pair in zip(one.parameters(), other.parameters(), strict=True)
        ]
