"""Choose an ensemble from trained networks, by its loss on held-out rows (Caruana et al., 2004).

Networks are added one at a time, and may be added again. Each is judged beside the other members' blend, so
one that only repeats those is passed over.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mscgl.graphs.data.targets import Classes
from mscgl.graphs.data.task import Labelled
from mscgl.models.linear.logistic import centred_logits, weigh

_STEPS = 1.5
"""For each network that the ensemble may have."""
_LEAST_SHARE = 0.5
"""The networks are judged as if they had at least this share of the blend."""
_FOLDS, _FEW_ROWS = 4, 1500


@dataclass(frozen=True)
class Selection:
    """Some held-out rows, and the other members' logits for them: zeros if there are none."""

    rows: Labelled
    others: np.ndarray

    def temperature(self, logits: np.ndarray) -> float:
        """The factor that calibrates a network."""
        return max(1e-3, float(weigh(centred_logits(logits), self.rows.y)[0][0]))

    def loss(self, ensemble: np.ndarray) -> float:
        """Beside the other members."""
        both = centred_logits(np.stack([self.others, ensemble]))
        return Classes.loss(np.tensordot(weigh(both, self.rows.y)[0], both, 1), self.rows.y)

    def greedy(
        self, logits: np.ndarray, most: int, sizes: Sequence[int] = (), budget: float = math.inf
    ) -> np.ndarray:
        """Each network's share, from their calibrated logits. None is chosen if none is within the budget."""
        counts, total = np.zeros(len(logits)), np.zeros_like(self.others)
        costs = np.array(sizes or counts)
        for step in range(round(_STEPS * most)):
            affordable = (costs + costs @ (counts > 0) <= budget) & (np.count_nonzero(counts) < most)
            if not len(open_ := np.flatnonzero(affordable | (counts > 0))):
                break
            best = open_[np.argmin(self.added(total, step, logits[open_]))]
            counts[best], total = counts[best] + 1, total + logits[best]
        return counts / max(1, counts.sum())

    def added(self, total: np.ndarray, count: int, logits: Sequence[np.ndarray] | np.ndarray) -> list[float]:
        """The loss with each of some networks added to the sum of so many."""
        weights = np.array([0.5, 0.5] if self.others.any() else [0, 1])
        if count and self.others.any():
            weights = weigh(centred_logits(np.stack([self.others, total / count])), self.rows.y)[0]
            share = max(_LEAST_SHARE, weights[1] / max(1e-9, weights.sum()))
            weights = weights.sum() * np.array([1 - share, share])
        base, factor = np.float32(weights[0]) * self.others, np.float32(weights[1] / (count + 1))
        return [Classes.loss(base + factor * (total + one), self.rows.y) for one in logits]

    def chosen(
        self, logits: np.ndarray, most: int, sizes: Sequence[int] = (), budget: float = math.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """The shares, and the ensemble's logits.

        Where rows are few, a choice would flatter itself. So one is made without each fold, and gives that
        fold's logits. The shares are then their mean.
        """
        if (
            len(self.others) > _FEW_ROWS
            or len(logits) == 1
            or len(np.unique(folds := self.rows.folds(_FOLDS))) < 2
        ):
            shares = self.greedy(logits, most, sizes, budget)
            return shares, np.tensordot(shares, logits, 1).astype(np.float32)
        votes, held_out = np.zeros(len(logits)), np.empty_like(self.others)
        for fold in np.unique(folds):
            out = folds == fold
            rest = replace(self, rows=self.rows.of(~out), others=self.others[~out])
            shares = rest.greedy(logits[:, ~out], most, sizes, budget)
            votes, held_out[out] = votes + shares, np.tensordot(shares, logits[:, out], 1)
        order = np.argsort(-votes, kind="stable")
        kept = order[:most][np.cumsum(np.array(sizes or 0 * votes)[order[:most]]) <= budget]
        shares = np.where(np.isin(np.arange(len(votes)), kept), votes, 0)
        return shares / max(1e-9, shares.sum()), held_out
