"""A look at the validation nodes during training, and what such looks are ranked by."""

import math
from typing import NamedTuple

import numpy as np

from mscgl.trainers.blend import tempered_loss
from mscgl.trainers.settings import TrainingSettings


class Check(NamedTuple):
    """One look at the validation nodes."""

    epoch: int
    train_loss: float
    accuracy: float
    loss: float
    merit: float
    """What epochs and trials are ranked by: higher is better."""


def score(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Accuracy in percent, and the tempered loss. Raises FloatingPointError if a logit is not finite."""
    if not np.isfinite(logits).all():
        raise FloatingPointError("the outputs are not finite")
    return 100 * float(np.mean(logits.argmax(axis=1) == labels)), tempered_loss(logits, labels)


def merit(accuracy: float, loss: float, settings: TrainingSettings) -> float:
    """Accuracy, or its mean with the true class's typical probability, exp(−loss), which is steadier."""
    return accuracy if settings.choose_by == "accuracy" else (accuracy + 100 * math.exp(-loss)) / 2
