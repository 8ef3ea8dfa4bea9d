"""Everything that decides what a multi-task model learns."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from mscgl.base.settings import Settings
from mscgl.models.multitask.inputs import InputSettings
from mscgl.models.multitask.settings import NetworkSettings

_FEWEST_EPOCHS, _MOST_EPOCHS = 10, 200


class LossSettings(Settings):
    """w_node·L_node + w_graph·L_graph + tie·‖node head − graph head‖²."""

    weights: Literal["gradnorm", "uniform"] = "gradnorm"
    """Learn the two weights by GradNorm, or leave both at 1."""
    alpha: float = Field(0, ge=0, le=10)
    """How strongly GradNorm favours the task that learns more slowly. 0 makes the gradient norms equal."""
    rate: float = Field(0.025, gt=0, le=1)
    """Adam's learning rate for the weights."""
    every: int = Field(4, ge=1)
    """Steps from one measurement of the gradient norms, and update of the weights, to the next."""
    tie: float = Field(0, ge=0)
    """The penalty on the difference between the heads' same-shaped layers."""
    smoothing: float = Field(0.1, ge=0, lt=1)
    """Label smoothing of the graph loss."""


class OptimisationSettings(Settings):
    """The optimiser, how long it runs, and which epoch is kept."""

    epochs: int | None = Field(None, ge=1)
    """The most epochs. Empty: as many as make `steps` updates, but from 10 to 200."""
    steps: int = Field(800, ge=1)
    """Updates to aim for, where `epochs` is empty."""
    batch_size: int = Field(16, ge=1)
    """Graphs in a batch."""
    optimizer: Literal["adamw", "adam"] = "adamw"
    """With `adam` the weight decay is an L2 penalty."""
    learning_rate: float = Field(4e-3, gt=0)
    """The highest learning rate."""
    weight_decay: float = Field(0.05, ge=0)
    """Applies to every parameter."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """`cosine` warms up over the first tenth of the steps, then falls to zero."""
    validation: float = Field(0.1, ge=0, le=0.5)
    """The share of graphs that a network holds out, as one part in n. Each member holds out another."""
    keep: Literal["last", "accuracy", "loss", "weighted_loss"] = "last"
    """The epoch to keep: the last, or the best by validation accuracy, loss, or loss under the weights."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs without a better one. It needs a `keep` other than `last`."""
    finetune_epochs: int = Field(0, ge=0)
    """Then train each branch alone on the frozen encoder, and keep its best epoch by validation accuracy."""

    @model_validator(mode="after")
    def _choosing_needs_validation(self) -> Self:
        if self.patience and self.keep == "last":
            raise ValueError("patience needs training.keep to be accuracy or loss")
        if self.keep != "last" and not self.validation:
            raise ValueError(f"keep={self.keep} needs training.validation above 0")
        return self

    def batches(self, graphs: int) -> int:
        """Batches in an epoch. They are made equal, since a last one of two graphs upsets batch norm."""
        return math.ceil(graphs / self.batch_size)

    def epochs_for(self, graphs: int) -> int:
        """The most epochs on that many training graphs."""
        return self.epochs or min(max(round(self.steps / self.batches(graphs)), _FEWEST_EPOCHS), _MOST_EPOCHS)


class EnsembleSettings(Settings):
    """One or more networks, and a kernel read-out, whose probabilities are averaged."""

    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the folds, the search and the weights."""
    members: int = Field(3, ge=1, le=100)
    """Networks to train and average."""
    kernel: float = Field(0.7, ge=0, lt=1)
    """The kernel read-out's share of a graph's probabilities. 0 leaves it out."""
    inputs: InputSettings = InputSettings()
    network: NetworkSettings = NetworkSettings()
    loss: LossSettings = LossSettings()
    training: OptimisationSettings = OptimisationSettings()
