"""Logistic regression on sets of logits: one weight for each set."""

import functools

import numpy as np
from scipy import special

from mscgl.graphs.data.targets import Classes

_NEWTON_STEPS = 40
PRIOR = 0.5
log_softmax = functools.partial(special.log_softmax, axis=-1)


def centred_logits(logits: np.ndarray) -> np.ndarray:
    """One or several sets of logits as [sets, rows, outputs], each row centred."""
    logits = np.asarray(logits, np.float32)
    logits = logits[None] if logits.ndim == 2 else logits
    return logits - logits.mean(axis=2, keepdims=True)


def tempered_loss(logits: np.ndarray, y: np.ndarray) -> float:
    """Cross-entropy at the best temperature, so that it does not punish mere over-confidence."""
    sets = centred_logits(logits)
    if y.ndim == 2:  # tags need an intercept too
        sets = np.concatenate([sets, np.broadcast_to(np.eye(1, y.shape[1], dtype=np.float32), sets.shape)])
    return Classes.loss(np.tensordot(weigh(sets, y)[0], sets, 1), y)


def weigh(
    logits: np.ndarray, y: np.ndarray, prior: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Weights w ≥ 0 for which softmax(Σ w_i · logits_i) is likeliest, and the curvature there.

    With one set this is temperature scaling (Guo et al., 2017). `prior` is the result of an earlier
    weighing. Without one, a weak pull keeps the weights finite when every row is classified rightly.
    For tags, each output's difference from the first goes through a sigmoid instead.
    """
    likelihood = _OfClasses(logits, y) if y.ndim == 1 else _OfTags(logits, y)
    if prior is None:
        spread = np.sqrt(np.square(likelihood.x).mean(axis=(1, 2), dtype=np.float64))
        silent = spread < 1e-5  # what is left of a constant after rounding
        spread[silent] = 1
        prior = ~silent / (len(logits) * spread), np.diag(PRIOR * spread**2)
    centre, pull = prior

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        fit, found = likelihood(weights.astype(np.float32))
        return fit + (weights - centre) @ pull @ (weights - centre) / 2, found

    weights = centre.astype(np.float64)
    value, state = objective(weights)
    for _ in range(_NEWTON_STEPS):
        gradient, roots = likelihood.derivatives(state)
        gradient += pull @ (weights - centre)
        curvature, free = roots @ roots.T + pull, (weights > 0) | (gradient < 0)
        step = np.zeros_like(weights)
        step[free] = np.linalg.lstsq(curvature[np.ix_(free, free)], gradient[free], rcond=None)[0]
        while step @ gradient > 1e-3 and (tried := objective((weights - step).clip(0)))[0] > value:
            step /= 2
        if step @ gradient <= 1e-3:
            break
        weights, (value, state) = (weights - step).clip(0), tried
    return weights, curvature


class _OfClasses:
    """Rows go last, as numpy is slow along a short axis."""

    def __init__(self, logits: np.ndarray, labels: np.ndarray) -> None:
        self.x, self._own = np.ascontiguousarray(logits.mT), (labels, np.arange(len(labels)))
        self._true = self.x[:, *self._own].sum(axis=1, dtype=np.float64)

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed loss, and what its `derivatives` need."""
        logits = (weights @ self.x.reshape(len(weights), -1)).reshape(self.x.shape[1:])
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        return (np.log(totals) - logits[self._own]).sum(dtype=np.float64), odds / totals

    def derivatives(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and a matrix whose product with its transpose is the curvature."""
        expected = np.einsum("mcr,cr->mr", self.x, chances)
        roots = ((self.x - expected[:, None]) * np.sqrt(chances)).reshape(len(self.x), -1)
        return expected.sum(axis=1, dtype=np.float64) - self._true, roots


class _OfTags:
    def __init__(self, logits: np.ndarray, tags: np.ndarray) -> None:
        self.x, self._y = logits[..., 1:] - logits[..., :1], tags[:, 1:].ravel()
        self._flat = self.x.reshape(len(logits), -1)

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = weights @ self._flat
        softplus = odds.clip(0) + np.log1p(np.exp(-np.abs(odds)))
        return softplus.sum(dtype=np.float64) - odds[self._y].sum(dtype=np.float64), odds

    def derivatives(self, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = special.expit(odds)
        gradient = (self._flat @ (chances - self._y)).astype(np.float64)
        return gradient, self._flat * np.sqrt(chances * (1 - chances))
