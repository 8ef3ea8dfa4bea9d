"""The scale on which a head learns its numbers."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import skew

_SKEWED = 2


@dataclass(frozen=True)
class NumberScale:
    """Standard scores: of the numbers or, if those are skewed, of their inverse hyperbolic sines."""

    unit: np.ndarray
    """0 for the numbers as they are."""
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(cls, numbers: np.ndarray) -> "NumberScale":
        known = numbers[~np.isnan(numbers)]
        skewed = np.ptp(known) > 0 and abs(skew(known)) > _SKEWED
        unit = np.quantile(np.abs(known[known != 0]), [0.05]) if skewed else np.zeros(1)
        drawn = cls(unit, np.zeros(1), np.ones(1)).scores(known)
        return cls(unit, drawn.mean(keepdims=True), drawn.std(keepdims=True).clip(1e-30))

    def scores(self, numbers: np.ndarray) -> np.ndarray:
        return (
            (np.arcsinh(numbers / self.unit) if self.unit.any() else numbers) - self.mean
        ) / self.deviation

    def numbers(self, scores: np.ndarray) -> np.ndarray:
        drawn = scores * self.deviation + self.mean
        return np.sinh(drawn) * self.unit if self.unit.any() else drawn
