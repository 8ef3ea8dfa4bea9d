"""A look at the validation nodes during training, and what such looks are ranked by."""

import math
from typing import NamedTuple

from mscgl.trainers.settings import TrainingSettings


class Check(NamedTuple):
    """One look at the validation nodes."""

    epoch: int
    train_loss: float
    accuracy: float
    loss: float
    merit: float
    """What epochs and trials are ranked by: higher is better."""


def merit(accuracy: float, loss: float, settings: TrainingSettings) -> float:
    """Accuracy, or its mean with the true class's typical probability, exp(−loss), which is steadier."""
    return accuracy if settings.choose_by == "accuracy" else (accuracy + 100 * math.exp(-loss)) / 2
