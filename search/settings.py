"""The settings of a search, and of all that learning a stream depends on. Importing this needs no torch."""

from typing import Literal

from pydantic import Field, PositiveInt

from mscgl.base.settings import Settings
from mscgl.models.architecture import ModelSettings
from mscgl.search.space import SpaceSettings
from mscgl.trainers.settings import ScaleSettings, TrainingSettings
from mscgl.trainers.store import StoreSettings


class ControllerSettings(Settings):
    """REINFORCE."""

    learning_rate: float = Field(0.08, gt=0)
    """Adam's step, in logits."""
    entropy: float = Field(0.01, ge=0)
    """The weight of the bonus for staying undecided."""
    window: int = Field(24, ge=2)
    """The latest trials that a step learns from."""
    every: int = Field(1, ge=1)
    """Trials between steps."""


class SearchSettings(Settings):
    """The search for one task's architecture."""

    method: Literal["controller", "random"] = "controller"
    """What proposes architectures."""
    trials: int = Field(24, ge=1)
    """Architectures trained for each task."""
    rungs: tuple[PositiveInt, ...] = (10, 20)
    """The epochs at which weak trials are stopped."""
    keep: float = Field(0.34, gt=0, le=1)
    """The share of trials that go on at each rung."""
    finalists: int = Field(2, ge=1)
    """The best architectures that are retrained from a new seed. The best of those wins."""
    carry: bool = True
    """Keep the controller from task to task, and first try the latest winners, or a plain cell."""
    controller: ControllerSettings = ControllerSettings()
    space: SpaceSettings = SpaceSettings()


STEERING = ("members", "training", "search", "scale", "store")
"""The groups that are recorded with each task."""


class LearnerSettings(Settings):
    """All that decides what is learned from encoded tasks."""

    seed: int = Field(0, ge=0)
    """Seeds the split, the search and the weights."""
    members: tuple[str, ...] = ()
    """Which of words, names, features, linear, links, labels, summary and network to blend. Empty: all."""
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    store: StoreSettings = StoreSettings()
    search: SearchSettings = SearchSettings()
    scale: ScaleSettings = ScaleSettings()
