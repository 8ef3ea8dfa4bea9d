"""What every baseline is given, and what it must do."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from mscgl.graphs.data.task import Graph, Labelled, TrainingTask
from mscgl.models.linear.scaling import Scaling
from mscgl.trainers.baselines.settings import BaselineSettings
from mscgl.trainers.settings import ScaleSettings, TrainingSettings


@dataclass(frozen=True)
class Setup:
    """All that decides what a baseline learns from its tasks."""

    baselines: BaselineSettings
    training: TrainingSettings
    scale: ScaleSettings
    self_path: bool
    literal: bool
    sampled: Collection[str]
    """The names of the tasks that are too large to train on whole."""
    random: np.random.Generator
    device: torch.device
    any_task: bool = False
    """Whether it will be asked with no task named: the class-incremental setting."""


class Baseline(Protocol):
    """A way to learn a stream."""

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        """Yields the number of tasks that it can answer, each time that grows."""

    def predict(self, task: int, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """Positions in the classes of the task with that number."""

    def choose(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """With no task named: the names of classes, of any task so far."""

    @property
    def stored(self) -> int:
        """The numbers that it keeps, to answer its tasks and to learn the next."""

    @property
    def before_refit(self) -> float | None:
        """If it has trained on the latest task's validation nodes, its accuracy on them before it did."""


def scaling_size(scalings: Mapping[str, Scaling]) -> int:
    """The numbers that standardise a task's features, which MSCGL's store counts too."""
    return sum(scaling.mean.size + scaling.scale.size for scaling in scalings.values())


def data_size(graph: Graph, *labelled: Labelled) -> int:
    """The numbers in a graph's features and edges, and in those labels."""
    features = sum(modality.features.size for modality in graph.modalities.values())
    return features + graph.edges.size + sum(part.labels.size for part in labelled)
