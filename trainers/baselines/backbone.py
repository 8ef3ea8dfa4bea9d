"""The baselines' network: two `mgat` + `sum` cells over concatenated features, and a head for each task."""

import math
from collections.abc import Hashable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mscgl.graphs.data.task import TrainingTask
from mscgl.models.gnn.adamgnn import Layer
from mscgl.models.gnn.choices import CellChoice
from mscgl.models.gnn.constant import Constant
from mscgl.models.sparse import Adjacency
from mscgl.trainers.baselines.baseline import Setup
from mscgl.trainers.baselines.feed import JOINED, TaskBatch


class DenseCell(nn.Module):
    """A cell that owns its large matrices."""

    def __init__(self, width_in: int, setup: Setup) -> None:
        super().__init__()
        choice = CellChoice(
            correlation="mgat", aggregation="sum", activation="elu", self_path=setup.self_path
        )
        parts, width = 1 + setup.self_path, setup.baselines.width
        bound = 1 / math.sqrt(parts * width_in)
        self.layer = Layer(choice, width_in, width, setup.literal)
        self.matrix = nn.Parameter(torch.empty(parts, width, width_in).uniform_(-bound, bound))
        self.dropout = setup.training.dropout

    def forward(self, h: Tensor | Constant, adjacency: Adjacency) -> Tensor:
        return functional.dropout(self.layer(h, adjacency, self.matrix), self.dropout, self.training)


class Backbone(nn.Module):
    """Every task shares the second cell. Tasks share the first if they have the same inputs."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self.second = DenseCell(setup.baselines.width, setup)
        self.firsts, self.heads = nn.ModuleList(), nn.ModuleList()
        self._cells: dict[Hashable, DenseCell] = {}
        self._first_of: list[DenseCell] = []

    def add(self, task: TrainingTask) -> None:
        """Make room for the next task. With no task named, its classes begin with all the earlier ones."""
        inputs = tuple((name, m.source, m.features.shape[1]) for name, m in task.graph.modalities.items())
        if inputs not in self._cells:
            self._cells[inputs] = DenseCell(sum(width for *_, width in inputs), self._setup)
            self.firsts.append(self._cells[inputs])
        self._first_of.append(self._cells[inputs])
        known = sum(len(head.get_parameter("bias")) for head in self.heads) * self._setup.any_task
        if len(task.classes) > known:
            self.heads.append(nn.Linear(self._setup.baselines.width, len(task.classes) - known))
        self.to(self._setup.device)

    def shared(self) -> dict[str, nn.Parameter]:
        """All but the heads, by name."""
        return {name: weight for name, weight in self.named_parameters() if not name.startswith("heads.")}

    def embed(self, batch: TaskBatch) -> Tensor:
        """The second cell's output, for every node that the batch computes."""
        near, far = batch.adjacencies
        return self.second(self._first_of[batch.task](batch.features[JOINED], near), far)

    def attention(self, batch: TaskBatch) -> Tensor:
        """The first cell's weight for each edge."""
        cell = self._first_of[batch.task].layer.cell
        return cell.edge_weights(batch.features[JOINED], batch.adjacencies[0])

    def logits(self, task: int, embeddings: Tensor) -> Tensor:
        """By the task's own head or, with no task named, by all the heads side by side."""
        heads = self.heads if self._setup.any_task else [self.heads[task]]
        return torch.cat([head(embeddings) for head in heads], dim=1)

    def forward(self, batch: TaskBatch) -> Tensor:
        return self.logits(batch.task, self.embed(batch)[batch.rows])


def gradients(value: Tensor, weights: list[nn.Parameter], create_graph: bool = False) -> tuple[Tensor, ...]:
    """∂value/∂weights, with zeros for those it does not depend on. It neither reads nor writes `.grad`."""
    return torch.autograd.grad(value, weights, create_graph=create_graph, materialize_grads=True)
