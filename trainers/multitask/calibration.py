"""Temperature scaling (Guo et al. 2017) of probabilities. It changes confidences, and never a class."""

import numpy as np
from scipy.optimize import minimize_scalar

_FLOOR = 1e-9
_SPREAD = 0.5
"""Of a normal prior on the power's logarithm, so that a dozen right answers do not mean certainty."""


def sharpened(probabilities: np.ndarray, power: float) -> np.ndarray:
    """Each row raised to a power, the inverse of the temperature, and made to total 1 again."""
    raised = probabilities.astype(np.float64).clip(min=_FLOOR) ** power
    return raised / raised.sum(axis=1, keepdims=True)


def fit_power(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The likeliest power, given the probabilities of held-out rows. With no rows it is 1."""

    def loss(logarithm: float) -> float:
        right = sharpened(probabilities, np.exp(logarithm))[np.arange(len(labels)), labels]
        return (logarithm / _SPREAD) ** 2 / 2 - np.log(right).sum()

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3)).x))
