"""Weigh the members' logits into one set of probabilities that mean what they say.

The weights are fitted by likelihood on rows that the members had not seen, which also calibrates them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.context import Needs
from mscgl.models.linear.logistic import centred_logits, log_softmax, weigh
from mscgl.models.linear.sums import widened
from mscgl.trainers.stacking.acceptance import Record
from mscgl.trainers.stacking.skew import Skew


@dataclass(frozen=True)
class Blend:
    """For each of the `Needs` that a row may meet, a weight for each of each member's sets of logits."""

    weights: Mapping[str, np.ndarray]
    """[needs, sets] by member."""
    offsets: np.ndarray
    """[outputs]: added to the logits to choose a class, but not to give its probability."""
    curvature: np.ndarray
    """[needs, sets, sets], in order of the members' names: how firmly the weights are settled."""
    record: Record
    spare: Mapping[str, np.ndarray] = field(default_factory=dict)
    """As `weights`, for the members that take in rows, by themselves. Empty if all do."""
    settled: int = 0
    """The outputs that the other members have."""
    skew: Skew = field(default_factory=Skew)
    cut: float = 0
    """As `Target.cut`."""

    @classmethod
    def of(cls, arrays: Arrays) -> "Blend":
        """The inverse of `arrays`."""
        weights, spare = (
            {key.removeprefix(start): value for key, value in sorted(arrays.items()) if key.startswith(start)}
            for start in ("weights.", "spare.")
        )
        settled = int(arrays["settled"][0])
        skew = Skew.of(arrays["skew"]) if "skew" in arrays else Skew()
        record, cut = Record(*arrays["record"]), float(arrays.get("cut", [0])[0])
        return cls(weights, arrays["offsets"], arrays["curvature"], record, spare, settled, skew, cut)

    def arrays(self) -> Arrays:
        arrays = {"offsets": self.offsets, "curvature": self.curvature, "record": self.record.array()}
        arrays |= {f"weights.{name}": value for name, value in self.weights.items()}
        return (
            arrays
            | {f"spare.{name}": value for name, value in self.spare.items()}
            | {
                "settled": np.array([self.settled]),
                "skew": self.skew.array(),
                "cut": np.array([self.cut], float),
            }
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

    def logits(self, answers: Mapping[str, np.ndarray], has: np.ndarray, tags: bool = False) -> np.ndarray:
        """[rows, outputs], from what is `weighed` of each member.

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
        whole = total(self.weights, self.settled)
        logits[:, old] = whole - whole[:, :1] + logits[:, :1] if tags else left + log_softmax(whole)
        return logits

    def weighed_again(
        self, answers: Mapping[str, np.ndarray], labels: np.ndarray, has: np.ndarray
    ) -> "Blend":
        """With a fair sample of rows, which were answered before the members took them in."""
        known = min(answer.shape[2] for answer in answers.values())
        stack = centred_logits(np.concatenate([self._heard(answers, name, known) for name in self.weights]))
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
        """A task that was stored before a member had its later sets has no weights for them."""
        return answers[name][: self.weights[name].shape[1], :, :outputs]


def by_member(flat: np.ndarray, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    ends = np.cumsum([part.shape[1] for part in like.values()], dtype=int)
    return dict(zip(like, np.split(flat, ends, axis=1), strict=False))
