"""The ensemble of a study's trials so far, and what each trial is worth to it."""

import numpy as np

from mscgl.graphs.data.task import Labelled
from mscgl.trainers.stacking.selection import Selection

_CELLS = 60_000
"""It may be chosen again after any trial, so on no more rows times classes."""


class RunningEnsemble:
    """Each new network is set against those that are in it."""

    def __init__(self, rows: Labelled, others: np.ndarray, most: int) -> None:
        self._step = 1 + others.size // _CELLS
        self._selection = Selection(rows.of(slice(None, None, self._step)), others[:: self._step])
        self._most, self._logits = most, dict[int, np.ndarray]()
        self.shares: dict[int, float] = {}
        self.loss = np.inf
        self.worth: dict[int, float] = {}
        """For each network, the loss that it takes away when it joins those of the others that are in."""

    def add(self, key: int, logits: np.ndarray) -> None:
        logits = logits[:: self._step]
        self._logits[key] = np.float32(self._selection.temperature(logits)) * logits
        if self.shares:
            self.worth |= self._joining([*self.shares], [key])
            if self.worth[key] <= 0:
                return
        rivals = [*self.shares, key]
        stack = np.array([self._logits[one] for one in rivals])
        shares, before = self._selection.greedy(stack, self._most), self.shares.keys()
        self.shares = {one: share for one, share in zip(rivals, shares.tolist(), strict=True) if share}
        self.loss = self._selection.loss(np.tensordot(shares, stack, 1))
        if self.shares.keys() != before:
            self.worth = self._joining(
                [*self.shares], [one for one in self._logits if one not in self.shares]
            )
            for one in self.shares:
                self.worth |= self._joining([other for other in self.shares if other != one], [one])

    def _joining(self, members: list[int], keys: list[int]) -> dict[int, float]:
        total = sum((self._logits[one] for one in members), np.zeros_like(self._selection.others))
        rivals = [*map(self._logits.__getitem__, keys), total / max(1, len(members))]
        *losses, now = self._selection.added(total, len(members), rivals)
        return {key: now - loss for key, loss in zip(keys, losses, strict=True)}
