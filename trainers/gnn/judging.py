"""Judge a network's validation logits by what they add to the other members' blend."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mscgl.graphs.data.targets import Classes, Target
from mscgl.models.linear.logistic import centred_logits, log_softmax, weigh
from mscgl.trainers.metrics import balanced_accuracy, macro_f1, roc_auc
from mscgl.trainers.settings import Metric

_OWN_SHARE = 0.1
"""Of the merit, for the network alone. It ranks the networks that add nothing yet."""
_CHANCE = 3.0
"""The log-likelihood that a useless network gains by its weight and by the choice of its best epoch."""

METRICS: dict[Metric, Callable[[np.ndarray, np.ndarray], float]] = {
    "loss": lambda logits, labels: 100 * math.exp(-Classes.loss(logits, labels)),
    "accuracy": lambda logits, labels: 100 * float(np.mean(logits.argmax(axis=1) == labels)),
    "balanced_accuracy": lambda logits, labels: balanced_accuracy(labels, logits.argmax(axis=1)),
    "macro_f1": lambda logits, labels: macro_f1(labels, logits.argmax(axis=1)),
    "roc_auc": lambda logits, labels: roc_auc(labels, log_softmax(logits)) or 0.0,
    "accuracy and loss": lambda *both: (METRICS["accuracy"](*both) + METRICS["loss"](*both)) / 2,
}
"""Each from 0 to 100, and higher is better. exp(−loss) is the true class's typical probability."""


class Check(NamedTuple):
    """One look at the validation nodes."""

    epoch: int
    train_loss: float
    accuracy: float
    loss: float
    merit: float
    """What epochs and trials are ranked by: higher is better."""
    gain: float = 0.0
    """The share of the other members' loss that the network takes away, less what chance would."""


def gain(before: float, after: float, rows: int) -> float:
    """The share of a mean loss that was taken away, less what chance would."""
    return max(0.0, before - after - _CHANCE / rows) / max(before, 1e-9)


@dataclass(frozen=True, eq=False)
class Judge:
    """Logits count at their best weight, so mere over-confidence is not punished."""

    metric: Metric
    others: np.ndarray | None = None
    """The other members' logits for the same rows, if they have any."""
    to_beat: float = 0.0
    """The other members' loss."""
    target: Target | None = None
    """What its accuracy is, if not that of classes."""

    def __call__(self, logits: np.ndarray, labels: np.ndarray) -> tuple[float, float, float, float]:
        """A check's accuracy, loss, merit and gain. It may raise FloatingPointError."""
        if not np.isfinite(logits).all():
            raise FloatingPointError("the outputs are not finite")
        metric = METRICS[self.metric if labels.ndim == 1 else "loss"]
        alone = both = _blended([logits], labels)
        merit = metric(alone, labels)
        if self.others is not None:
            both = _blended([self.others, logits], labels)
            merit = _OWN_SHARE * merit + (1 - _OWN_SHARE) * metric(both, labels)
        gained = gain(self.to_beat, Classes.loss(both, labels), len(labels))
        accuracy = (
            self.target.score(alone, labels, np.zeros(len(labels), bool))
            if self.target
            else METRICS["accuracy"](logits, labels)
        )
        return accuracy, Classes.loss(alone, labels), merit, gained


def _blended(members: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    stack = centred_logits(np.stack(members))
    return np.tensordot(weigh(stack, labels)[0].clip(1e-6).astype(np.float32), stack, 1)
