"""Weigh the members' logits into one set of probabilities that mean what they say.

The weights are fitted by likelihood on rows that the members had not seen, which also calibrates them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mscgl.trainers.acceptance import Record
from mscgl.trainers.members.member import Needs, widened
from mscgl.trainers.skew import Skew
from mscgl.trainers.store.weights import Arrays

_NEWTON_STEPS = 20
PRIOR = 0.5


def opinions(logits: np.ndarray) -> np.ndarray:
    """A member's answer as [opinions, rows, outputs], each row centred."""
    logits = np.asarray(logits, np.float32)
    logits = logits[None] if logits.ndim == 2 else logits
    return logits - logits.mean(axis=2, keepdims=True)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """The mean cross-entropy."""
    return -float(log_softmax(logits)[np.arange(len(labels)), labels].mean(dtype=np.float64))


def tempered_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """Cross-entropy at the best temperature, so that it does not punish mere over-confidence."""
    return loss(weigh(opinions(logits), labels)[0][0] * logits, labels)


def weigh(
    logits: np.ndarray, labels: np.ndarray, prior: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Weights w ≥ 0 for which softmax(Σ w_i · logits_i) is likeliest, and the curvature there.

    With one opinion this is temperature scaling (Guo et al., 2017). `prior` is the result of an earlier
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


@dataclass(frozen=True)
class Blend:
    """For each of the `Needs` that a row may meet, a weight for each opinion of each member."""

    weights: Mapping[str, np.ndarray]
    """[needs, opinions] by member."""
    offsets: np.ndarray
    """[outputs]: added to the logits to choose a class, but not to give its probability."""
    curvature: np.ndarray
    """[needs, opinions, opinions], in order of the members' names: how firmly the weights are settled."""
    record: Record
    spare: Mapping[str, np.ndarray] = field(default_factory=dict)
    """As `weights`, for the members that take in rows, by themselves. Empty if all do."""
    settled: int = 0
    """The outputs that the other members have."""
    skew: Skew = field(default_factory=Skew)

    @classmethod
    def of(cls, arrays: Arrays) -> "Blend":
        """The inverse of `arrays`."""
        weights, spare = (
            {key.removeprefix(start): value for key, value in sorted(arrays.items()) if key.startswith(start)}
            for start in ("weights.", "spare.")
        )
        settled = int(arrays["settled"][0])
        skew = Skew.of(arrays["skew"]) if "skew" in arrays else Skew()
        return cls(
            weights, arrays["offsets"], arrays["curvature"], Record(*arrays["record"]), spare, settled, skew
        )

    def arrays(self) -> Arrays:
        arrays = {"offsets": self.offsets, "curvature": self.curvature, "record": self.record.array()}
        arrays |= {f"weights.{name}": value for name, value in self.weights.items()}
        return (
            arrays
            | {f"spare.{name}": value for name, value in self.spare.items()}
            | {"settled": np.array([self.settled]), "skew": self.skew.array()}
        )

    @property
    def outgrown(self) -> bool:
        """Whether there are classes that some member has not met."""
        return bool(self.spare) and self.settled < len(self.offsets)

    def counts(self, name: str, has: np.ndarray) -> bool:
        """Whether a member has any weight for rows that meet those needs."""
        return bool(
            self.weights[name][has].any()
            or (self.outgrown and name in self.spare and self.spare[name][has].any())
        )

    def logits(self, answers: Mapping[str, np.ndarray], has: np.ndarray) -> np.ndarray:
        """[rows, outputs], from each member's `opinions`.

        The members that have met the latest classes give those their probability. The whole blend only
        divides what is left among the older ones.
        """

        def total(weights: Mapping[str, np.ndarray], outputs: int) -> np.ndarray:
            found = np.zeros((len(has), outputs), np.float32)
            for name in sorted(weights.keys() & answers.keys()):
                found += np.einsum("rm,mrc->rc", weights[name][has], self._heard(answers, name, outputs))
            return found

        if not self.outgrown:
            return total(self.weights, len(self.offsets))
        logits, old = total(self.spare, len(self.offsets)), slice(self.settled)
        left = np.logaddexp.reduce(logits[:, old], axis=1, keepdims=True)
        logits[:, old] = left + log_softmax(total(self.weights, self.settled))
        return logits

    def weighed_again(
        self, answers: Mapping[str, np.ndarray], labels: np.ndarray, has: np.ndarray
    ) -> "Blend":
        """With a fair sample of rows, which were answered before the members took them in."""
        known = min(answer.shape[2] for answer in answers.values())
        stack = opinions(np.concatenate([self._heard(answers, name, known) for name in self.weights]))
        flat, curvature = np.concatenate(list(self.weights.values()), axis=1), self.curvature.copy()
        for level in Needs:
            rows, used = (has == level) & (labels < known), curvature[level].diagonal() > 0
            if rows.any() and used.any():
                prior = flat[level, used], curvature[level][np.ix_(used, used)]
                flat[level, used], curvature[level][np.ix_(used, used)] = weigh(
                    stack[used][:, rows], labels[rows], prior
                )
        return replace(self, weights=by_member(flat, self.weights), curvature=curvature)

    def with_outputs(self, outputs: int) -> "Blend":
        """With room for new classes, which are as rare as the rarest."""
        offsets = widened(self.offsets, outputs)
        offsets[len(self.offsets) :] = self.offsets.max()
        return replace(self, offsets=offsets)

    def _heard(self, answers: Mapping[str, np.ndarray], name: str, outputs: int) -> np.ndarray:
        """A task that was stored before a member had its later opinions has no weights for them."""
        return answers[name][: self.weights[name].shape[1], :, :outputs]


def by_member(flat: np.ndarray, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    ends = np.cumsum([part.shape[1] for part in like.values()], dtype=int)
    return dict(zip(like, np.split(flat, ends, axis=1), strict=False))
