"""What a task predicts. A kind of target says what logits mean, and how they are judged."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import log_softmax


class Target(Protocol):
    """Logits are [rows, width]. Labels are as `Labelled` holds them."""

    @property
    def width(self) -> int: ...

    def link(self, logits: np.ndarray) -> np.ndarray:
        """What the logits stand for."""

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """The predicted labels."""

    def loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """The mean negative log-likelihood."""


@dataclass(frozen=True)
class Classes:
    """One of so many classes for each row."""

    width: int

    def link(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(log_softmax(logits, axis=-1))

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(axis=-1)

    @staticmethod
    def loss(logits: np.ndarray, labels: np.ndarray) -> float:
        return -float(log_softmax(logits, axis=-1)[np.arange(len(labels)), labels].mean(dtype=np.float64))
