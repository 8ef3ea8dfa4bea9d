"""A task as the baselines' network reads it: concatenated features, in batches that name their task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mscgl.graphs.data.task import Graph, Labelled
from mscgl.models.linear.scaling import Scaling
from mscgl.trainers.baselines.baseline import Setup
from mscgl.trainers.gnn.batches import Batch, Batches, Neighbourhoods, whole_graph
from mscgl.trainers.gnn.inputs import Inputs

JOINED = "joined"


@dataclass(frozen=True)
class TaskBatch(Batch):
    """A batch, and the number of the task that it is from."""

    task: int


@dataclass(frozen=True)
class TaskBatches:
    """An epoch of each of some tasks, one after another."""

    parts: Sequence[tuple[int, Batches]]

    def __iter__(self) -> Iterator[TaskBatch]:
        return (TaskBatch(**vars(batch), task=task) for task, batches in self.parts for batch in batches)


class _Joined(Inputs):
    """The scaled modalities side by side, as one."""

    def __init__(self, graph: Graph, device: torch.device, scalings: Mapping[str, Scaling] | None) -> None:
        super().__init__(graph, device, scalings)
        self.widths = {JOINED: sum(self.widths.values())}

    def read(self, name: str, nodes: Tensor | slice = slice(None)) -> Tensor:
        return torch.cat([Inputs.read(self, part, nodes) for part in self.scalings], dim=1)


class Feed:
    """Batches of one graph, for the task with that number."""

    def __init__(
        self,
        task: int,
        graph: Graph,
        setup: Setup,
        sampled: bool,
        scalings: Mapping[str, Scaling] | None = None,
    ) -> None:
        self.task, self.sampled, self._scale = task, sampled, setup.scale
        self.inputs = _Joined(graph, setup.device, scalings)

    def batches(self, labelled: Labelled, training: bool = False) -> TaskBatches:
        """The whole graph, or sampled neighbourhoods, as MSCGL would take it."""
        if self.sampled:
            return TaskBatches([(self.task, Neighbourhoods(self.inputs, labelled, self._scale, training))])
        return TaskBatches([(self.task, whole_graph(self.inputs, labelled))])

    def singly(self, labelled: Labelled) -> TaskBatches:
        """A batch for each node, which computes only what that node's output depends on."""
        fanout = self._scale.fanout if self.sampled else self.inputs.nodes
        scale = self._scale.model_copy(update={"batch": 1, "fanout": fanout})
        return TaskBatches([(self.task, Neighbourhoods(self.inputs, labelled, scale, training=False))])
