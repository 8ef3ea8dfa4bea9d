"""A task as a search receives it. Importing this does not import torch."""

from dataclasses import dataclass, field
from typing import Any

from mscgl.graphs.data.task import TrainingTask


@dataclass(frozen=True)
class Assignment:
    """A task to learn."""

    task: TrainingTask
    fingerprint: str
    sampled: bool = False
    """Whether it is too large to train on whole."""
    own_ids: bool = True
    origin: dict[str, Any] = field(default_factory=dict)
    """For its card: its `reading`, its `recipe`, and the classes that were `renamed`."""
