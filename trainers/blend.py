"""Weigh the members' logits into one set of probabilities that mean what they say.

The weights are fitted by likelihood on rows that the members had not seen, which also calibrates them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mscgl.graphs.task import Labelled
from mscgl.trainers.members.member import Needs, widened
from mscgl.trainers.metrics import macro_f1
from mscgl.trainers.store.weights import Arrays

_NEWTON_STEPS = 20
_PRIOR = 0.5
_FEWEST_ROWS = 20
"""A blend needs this many rows that meet its needs, or else the one below it serves."""
_DOMINANT_SHARE = 0.8
_KEPT_ROWS = 5000
_MARGIN = 0.5
"""Standard errors by which accepted rows must clear the precision that is asked for."""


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
        prior = ~silent / (len(logits) * spread), np.diag(_PRIOR * spread**2)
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
    record: np.ndarray
    """[3, rows] for held-out rows, by confidence: the needs met, the confidence, and 1 if it was right."""
    spare: Mapping[str, np.ndarray] = field(default_factory=dict)
    """As `weights`, for the members that take in rows, by themselves. Empty if all do."""
    settled: int = 0
    """The outputs that the other members have."""

    @classmethod
    def of(cls, arrays: Arrays) -> "Blend":
        """The inverse of `arrays`."""
        weights, spare = (
            {key.removeprefix(start): value for key, value in sorted(arrays.items()) if key.startswith(start)}
            for start in ("weights.", "spare.")
        )
        settled = int(arrays["settled"][0])
        return cls(weights, arrays["offsets"], arrays["curvature"], arrays["record"], spare, settled)

    def arrays(self) -> Arrays:
        arrays = {"offsets": self.offsets, "curvature": self.curvature, "record": self.record}
        arrays |= {f"weights.{name}": value for name, value in self.weights.items()}
        return (
            arrays
            | {f"spare.{name}": value for name, value in self.spare.items()}
            | {"settled": np.array([self.settled])}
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
                found += np.einsum("rm,mrc->rc", weights[name][has], answers[name][..., :outputs])
            return found

        if not self.outgrown:
            return total(self.weights, len(self.offsets))
        logits, old = total(self.spare, len(self.offsets)), slice(self.settled)
        left = np.logaddexp.reduce(logits[:, old], axis=1, keepdims=True)
        logits[:, old] = left + log_softmax(total(self.weights, self.settled))
        return logits

    def threshold(self, precision: float, has: int) -> float:
        """The lowest confidence from which held-out rows were right that often. Infinite if there is none."""
        levels, confidence, right = self.record
        level = levels[levels <= has].max(initial=0)
        order = np.flatnonzero(levels == level)[np.argsort(-confidence[levels == level], kind="stable")]
        return lowest_confidence(confidence[order], right[order], precision)

    def weighed_again(
        self, answers: Mapping[str, np.ndarray], labels: np.ndarray, has: np.ndarray
    ) -> "Blend":
        """With more rows, which were answered before the members took them in."""
        known = min(answer.shape[2] for answer in answers.values())
        stack = opinions(np.concatenate([answers[name][..., :known] for name in self.weights]))
        flat, curvature = np.concatenate(list(self.weights.values()), axis=1), self.curvature.copy()
        for level in Needs:
            rows, used = (has == level) & (labels < known), curvature[level].diagonal() > 0
            if rows.any() and used.any():
                prior = flat[level, used], curvature[level][np.ix_(used, used)]
                flat[level, used], curvature[level][np.ix_(used, used)] = weigh(
                    stack[used][:, rows], labels[rows], prior
                )
        record = np.concatenate(
            [_record(self.logits(answers, has), self.offsets, labels, has), self.record], 1
        )
        weights = _by_member(flat, self.weights)
        return replace(self, weights=weights, curvature=curvature, record=record[:, : 3 * _KEPT_ROWS])

    def with_outputs(self, outputs: int) -> "Blend":
        """With room for new classes, which are as rare as the rarest."""
        offsets = widened(self.offsets, outputs)
        offsets[len(self.offsets) :] = self.offsets.max()
        return replace(self, offsets=offsets)


def lowest_confidence(confidence: np.ndarray, right: np.ndarray, precision: float) -> float:
    """For rows in order of falling confidence. One error is added, so a few lucky rows prove nothing."""
    taken = np.arange(1, len(right) + 1)
    share = np.cumsum(right) / (taken + 1)
    enough = share - _MARGIN * np.sqrt(share * (1 - share) / taken) >= precision
    enough[:-1] &= confidence[:-1] > confidence[1:]
    return float(confidence[np.flatnonzero(enough)[-1]]) if enough.any() else np.inf


@dataclass(frozen=True)
class Evidence:
    """The members' held-out logits for some labelled rows, and their blend."""

    rows: Labelled
    has: np.ndarray
    """[rows]: the most `Needs` that each meets."""
    logits: np.ndarray
    """[needs, rows, classes]: blended as if each row met just those."""
    weights: Mapping[str, np.ndarray]
    curvature: np.ndarray

    @classmethod
    def of(
        cls, rows: Labelled, has: np.ndarray, classes: int, held_out: Mapping[str, tuple[Needs, np.ndarray]]
    ) -> "Evidence":
        """Fit each blend on the rows that meet its needs, from the members that need no more."""
        parts = {name: opinions(logits) for name, (_, logits) in sorted(held_out.items())}
        stack = np.concatenate([np.empty((0, len(has), classes), np.float32), *parts.values()])
        needs = np.array([held_out[name][0] for name, part in parts.items() for _ in part])
        flat, curvature = (
            np.zeros((len(Needs), len(stack)), np.float32),
            np.zeros((len(Needs), *[len(stack)] * 2)),
        )
        for level in Needs:
            used, meets = needs <= level, has >= level
            if level and (meets.sum() < _FEWEST_ROWS or level not in needs):
                flat[level], curvature[level] = flat[level - 1], curvature[level - 1]
            elif used.any():
                flat[level, used], curvature[level][np.ix_(used, used)] = weigh(
                    stack[used][:, meets], rows.labels[meets]
                )
        weights = _by_member(flat, {name: part.transpose(1, 0, 2) for name, part in parts.items()})
        return cls(rows, has, np.tensordot(flat, stack, 1), weights, curvature)

    @property
    def blended(self) -> np.ndarray:
        """[rows, classes]: each row by its own blend."""
        return self.logits[self.has, np.arange(len(self.has))]

    def on(self, nodes: np.ndarray) -> "Evidence":
        """For those of its rows that are among the nodes."""
        kept = np.isin(self.rows.nodes, nodes)
        return replace(self, rows=self.rows.of(kept), has=self.has[kept], logits=self.logits[:, kept])

    def joined(
        self, name: str, needs: Needs, held_out: np.ndarray, unaided: np.ndarray | None = None
    ) -> "Evidence":
        """With a member that could hold out only these rows. They weigh it against the others as a whole.

        If it reads labels, `unaided` are its logits when it is shown none.
        """
        own = opinions(held_out)
        factors, logits = np.zeros((len(Needs), 1 + len(own)), np.float32), self.logits.copy()
        factors[:, 0] = 1
        for level in range(needs if self.weights else Needs.ROW, len(Needs)):
            own = opinions(held_out if unaided is None or level == Needs.LABELS else unaided)
            meets = self.has >= level
            meets = meets if meets.sum() >= _FEWEST_ROWS else np.ones_like(meets)
            both = np.concatenate([self.logits[level][None], own])
            pull = _PRIOR * np.diag([8, *np.square(own).mean(axis=(1, 2)) + 1e-9])
            factors[level] = weigh(both[:, meets], self.rows.labels[meets], (factors[level], pull))[0]
            if not self.weights:  # alone, it keeps its order of the classes whatever a few rows say
                factors[level, 1:] = factors[level, 1:].clip(0.01)
            logits[level] = np.tensordot(factors[level], both, 1)
        weights = {other: part * factors[:, :1] for other, part in self.weights.items()} | {
            name: factors[:, 1:]
        }
        before = sum(part.shape[1] for other, part in self.weights.items() if other < name)
        curvature = self.curvature
        for axis in (1, 2):
            curvature = np.insert(curvature, [before] * len(own), 0, axis)
        return Evidence(self.rows, self.has, logits, dict(sorted(weights.items())), curvature)

    def blend(self) -> Blend:
        """As it is stored."""
        labels = self.rows.labels
        offsets = _decision_offsets(self.blended, labels)
        parts = []
        for level in Needs:
            rows = np.flatnonzero(self.has >= level)
            if not level or len(rows) >= _FEWEST_ROWS:
                rows = rows[:: 1 + len(rows) // _KEPT_ROWS]
                parts.append(
                    _record(self.logits[level, rows], offsets, labels[rows], np.full(len(rows), level))
                )
        return Blend(self.weights, offsets, self.curvature, np.concatenate(parts, axis=1))

    def accuracy(self, offsets: np.ndarray | float = 0) -> float:
        """In percent."""
        return 100 * float(np.mean((self.blended + offsets).argmax(axis=1) == self.rows.labels))


def _by_member(flat: np.ndarray, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    ends = np.cumsum([part.shape[1] for part in like.values()], dtype=int)
    return dict(zip(like, np.split(flat, ends, axis=1), strict=False))


def _record(logits: np.ndarray, offsets: np.ndarray, labels: np.ndarray, has: np.ndarray) -> np.ndarray:
    predicted = (logits + offsets).argmax(axis=1)
    confidence = np.exp(log_softmax(logits)[np.arange(len(labels)), predicted])
    return np.array([has, confidence, predicted == labels], np.float32)[:, confidence.argsort(kind="stable")]


def _decision_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Zeros, unless one class dominates.

    Then the likeliest class is nearly always that one, which is accurate and useless. So the offsets are
    −τ·log(count) (Menon et al., 2021), for the τ between 0 and 1 with the best macro-F1.
    """
    classes = logits.shape[1]
    counts = np.bincount(labels, minlength=classes)
    if counts.max() < _DOMINANT_SHARE * counts.sum():
        return np.zeros(classes, np.float32)
    rarity = -np.log(counts.clip(1) / counts.max(), dtype=np.float32)
    candidates = [tau * rarity for tau in np.linspace(0, 1, 11, dtype=np.float32)]
    return max(candidates, key=lambda offsets: macro_f1(labels, (logits + offsets).argmax(axis=1)))
