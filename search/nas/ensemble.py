"""The ensemble of a study's trials so far, and what each trial is worth to it."""

import numpy as np

from mscgl.graphs.data.task import Labelled
from mscgl.trainers.stacking.selection import Selection

_CELLS = 60_000
"""It is chosen again after each trial, so on no more rows times classes."""


class RunningEnsemble:
    """Each new network is set against those that are in it."""

    def __init__(self, rows: Labelled, others: np.ndarray, most: int) -> None:
        self._step = 1 + others.size // _CELLS
        self._selection = Selection(rows.of(slice(None, None, self._step)), others[:: self._step])
        self._most, self._logits = most, dict[int, np.ndarray]()
        self.shares: dict[int, float] = {}
        self.loss = np.inf

    def add(self, key: int, logits: np.ndarray) -> None:
        logits = logits[:: self._step]
        self._logits[key] = np.float32(self._selection.temperature(logits)) * logits
        rivals = [*self.shares, key]
        stack = np.array([self._logits[one] for one in rivals])
        shares = self._selection.greedy(stack, self._most)
        self.shares = {one: share for one, share in zip(rivals, shares.tolist(), strict=True) if share}
        self.loss = self._selection.loss(np.tensordot(shares, stack, 1))

    def worth(self) -> dict[int, float]:
        """For each network, the loss that it takes away when it joins those of the others that are in."""
        total, count = np.sum([self._logits[key] for key in self.shares], axis=0), len(self.shares)
        outside = [key for key in self._logits if key not in self.shares]
        *losses, now = self._selection.added(
            total, count, [*(self._logits[key] for key in outside), total / count]
        )
        worth = {key: now - loss for key, loss in zip(outside, losses, strict=True)}
        for key in self.shares:
            rest = total - self._logits[key]
            without, with_it = self._selection.added(
                rest, count - 1, [rest / max(1, count - 1), self._logits[key]]
            )
            worth[key] = without - with_it
        return worth
