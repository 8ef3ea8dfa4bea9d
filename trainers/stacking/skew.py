"""Rows that are no fair sample teach a model its habits of selection too. This takes those back out.

logits = scale · blend + bias.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mscgl.trainers.constants import MISTAKES_WEIGHT, PRIOR_WEIGHT, UNSEEN_WEIGHT

_FEW_ROWS, _SCALES, _MOSTLY = 5, (0.85, 1.15), 0.75


@dataclass(frozen=True)
class Skew:
    """What a task's updates have brought, outside their fair samples."""

    rows: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """The rows added to each output that it had before any. Later classes have no earlier share to keep."""
    mistakes: float = 0
    """The rows that were sent because they were wrong. They make it less sure than it should be."""
    unseen: float = 0
    """The errors that were due among accepted rows and never came back. Those make it surer."""
    factor: float = 1
    """What has kept it as well calibrated as before, through large updates."""

    @classmethod
    def of(cls, array: np.ndarray) -> "Skew":
        """The inverse of `array`."""
        return cls(array[3:], *array[:3].tolist())

    def array(self) -> np.ndarray:
        return np.array([self.mistakes, self.unseen, self.factor, *self.rows], np.float64)

    def after(self, outputs: int, labels: np.ndarray, wrong: np.ndarray, due: np.ndarray) -> "Skew":
        """With new rows of the old `outputs`. `due` is an accepted one's chance of error, or 0."""
        rows = self.rows if len(self.rows) else np.zeros(outputs)
        rows = rows + np.bincount(labels, minlength=len(rows))[: len(rows)]
        if wrong.sum() >= _MOSTLY * len(wrong):
            return replace(self, rows=rows, mistakes=self.mistakes + wrong.sum())
        return replace(self, rows=rows, unseen=self.unseen + (due - wrong)[due > 0].sum())

    def correction(self, sizes: np.ndarray) -> tuple[float, np.ndarray]:
        """The scale, and each output's bias, for a task with that many rows of each.

        A class that has outgrown the others, and the median one, keeps its share (Saerens et al., 2002).
        """
        bias, total = np.zeros(len(sizes), np.float32), max(1, sizes.sum())
        if len(self.rows):
            now = sizes[: len(self.rows)]
            fair = (now - self.rows).clip(0)
            expected = np.maximum(
                fair * np.quantile((now + 1) / (fair + 1), 0.5, method="lower"),
                np.quantile(now, 0.5, method="lower"),
            )
            bias[: len(now)] = -PRIOR_WEIGHT * np.log((now + _FEW_ROWS) / (expected + _FEW_ROWS)).clip(0)
        scale = 1 + (MISTAKES_WEIGHT * self.mistakes - UNSEEN_WEIGHT * max(0, self.unseen)) / total
        return self.factor * float(np.clip(scale, *_SCALES)), bias
