"""A task as a search receives it. Importing this does not import torch."""

from dataclasses import dataclass

from mscgl.graphs.task import TrainingTask


@dataclass(frozen=True)
class Assignment:
    """A task to learn."""

    task: TrainingTask
    fingerprint: str
    sampled: bool = False
    """Whether it is too large to train on whole."""
