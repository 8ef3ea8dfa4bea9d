"""A look at the validation nodes during training."""

from typing import NamedTuple


class Check(NamedTuple):
    """One look at the validation nodes."""

    epoch: int
    train_loss: float
    accuracy: float
    loss: float
    merit: float
    """What epochs and trials are ranked by: higher is better."""
    gain: float = 0.0
    """The share of the other members' loss that the network takes away, less what chance would."""
