"""The settings of training. Importing this does not import torch."""

from typing import Literal

from pydantic import Field

from mscgl.base.settings import Settings

Metric = Literal["loss", "accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "accuracy and loss"]


class TrainingSettings(Settings):
    """How one network is trained."""

    epochs: int = Field(40, ge=1)
    """The epochs that a network gets. If you set this, none gets more."""
    stretch: int = Field(64, ge=1)
    """A searched network that still improves after `epochs` goes on, up to this many times as long."""
    learning_rate: float = Field(3e-3, gt=0)
    """The step size. Unless you set it, the search tries `search.space.learning_rate`."""
    weight_decay: float = Field(1e-2, ge=0)
    """Decoupled, as in AdamW. It never touches a stored block. Unless you set it, it is searched."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """After each cell. Unless you set it, the search tries `search.space.dropout`."""
    averaging: float = Field(0.8, ge=0, lt=1)
    """The decay of the moving average of weights that is validated and kept. 0 turns it off."""
    check_every: int = Field(5, ge=1)
    """Epochs between looks at the validation nodes."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs without a better validation score."""
    choose_by: Literal["accuracy", "accuracy and loss"] = "accuracy and loss"
    """What ranks a baseline's epochs and, if you set it, takes the place of `search.metric`."""
    refit: bool = True
    """Once all is chosen, the members learn the training and validation labels together."""

    def settling(self, epochs: int) -> "TrainingSettings":
        """For going on from trained weights."""
        return self.model_copy(update={"epochs": epochs, "learning_rate": self.learning_rate / 3})


class ScaleSettings(Settings):
    """How large graphs are trained on."""

    sampling: Literal["auto", "always", "never"] = "auto"
    """`auto` samples when a graph has more than `whole_nodes`, or does not fit a worker's memory."""
    whole_nodes: int = Field(60_000, ge=1)
    """The largest graph that `auto` trains on whole."""
    part_nodes: int | None = Field(3000, ge=50)
    """Where links are local, a step trains on a part of up to this many nodes. Empty: on the whole graph."""
    search_nodes: int = Field(10_000, ge=50)
    """The size of the subgraph that a sampled search runs on."""
    fanout: int = Field(10, ge=1)
    """Neighbours drawn for each node in each layer."""
    batch: int = Field(256, ge=1)
    """Labelled nodes in a sampled step."""
    steps: int = Field(16, ge=1)
    """The most sampled steps in an epoch."""
    labels: int = Field(20_000, ge=50)
    """The most labels that a linear baseline reads. A sampled finalist is checked on a fifth as many."""
    memory_gib: float | None = Field(None, gt=0)
    """The memory that one machine's processes may use together. Empty: what the machine has."""
