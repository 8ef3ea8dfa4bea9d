"""Logistic regression on sets of logits: one weight for each set."""

import functools

import numpy as np
from scipy import special

from mscgl.graphs.data.targets import Classes

_NEWTON_STEPS = 20
PRIOR = 0.5
log_softmax = functools.partial(special.log_softmax, axis=-1)


def centred_logits(logits: np.ndarray) -> np.ndarray:
    """One or several sets of logits as [sets, rows, outputs], each row centred."""
    logits = np.asarray(logits, np.float32)
    logits = logits[None] if logits.ndim == 2 else logits
    return logits - logits.mean(axis=2, keepdims=True)


def tempered_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """Cross-entropy at the best temperature, so that it does not punish mere over-confidence."""
    return Classes.loss(weigh(centred_logits(logits), labels)[0][0] * logits, labels)


def weigh(
    logits: np.ndarray, labels: np.ndarray, prior: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Weights w ≥ 0 for which softmax(Σ w_i · logits_i) is likeliest, and the curvature there.

    With one set this is temperature scaling (Guo et al., 2017). `prior` is the result of an earlier
    weighing. Without one, a weak pull keeps the weights finite when every row is classified rightly.
    """
    if prior is None:
        spread = np.sqrt(np.square(logits).mean(axis=(1, 2), dtype=np.float64))
        silent = spread < 1e-5  # what is left of a constant after rounding
        spread[silent] = 1
        prior = ~silent / (len(logits) * spread), np.diag(PRIOR * spread**2)
    centre, pull = prior
    true = logits[:, np.arange(len(labels)), labels].sum(axis=1, dtype=np.float64)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(weights.astype(np.float32), logits, 1))
        fit = -logs[np.arange(len(labels)), labels].sum(dtype=np.float64)
        return fit + (weights - centre) @ pull @ (weights - centre) / 2, logs

    weights = centre.astype(np.float64)
    value, logs = objective(weights)
    for _ in range(_NEWTON_STEPS):
        chances = np.exp(logs)
        expected = np.einsum("mrc,rc->mr", logits, chances)
        gradient = expected.sum(axis=1, dtype=np.float64) - true + pull @ (weights - centre)
        centred = ((logits - expected[..., None]) * np.sqrt(chances)).reshape(len(logits), -1)
        curvature, free = centred @ centred.T + pull, (weights > 0) | (gradient < 0)
        step = np.zeros_like(weights)
        step[free] = np.linalg.lstsq(curvature[np.ix_(free, free)], gradient[free], rcond=None)[0]
        while step @ gradient > 1e-3 and (tried := objective((weights - step).clip(0)))[0] > value:
            step /= 2
        if step @ gradient <= 1e-3:
            break
        weights, (value, logs) = (weights - step).clip(0), tried
    return weights, curvature
