"""Build on earlier tasks: their logits are further inputs, which are folded into a task's own weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mscgl.base.hashing import plain
from mscgl.graphs.data.targets import Classes
from mscgl.graphs.data.task import Labelled
from mscgl.models.linear import ridge
from mscgl.models.linear.logistic import centred_logits, tempered_loss, weigh

_PENALTIES = (0.1, 1.0, 10.0)
_LEAST_GAIN = 3
"""Nats over all the rows. Less is chance."""


@dataclass(frozen=True)
class Transfer:
    """logits = keep · own + earlier · mixing + bias."""

    keep: float
    mixing: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray


def transfer(
    own: np.ndarray,
    earlier: np.ndarray,
    held: Labelled,
    outputs: Sequence[str],
    classes: Sequence[str],
) -> Transfer | None:
    """The best use of `earlier` logits beside a member's `own` held-out ones, or None if they add nothing.

    Each of their `outputs` speaks for the class of its name, and for whichever a ridge regression finds.
    """
    names = np.array([plain(name) for name in outputs])
    same = (names[:, None] == np.array(list(map(plain, classes)))).astype(np.float32)
    same /= same.sum(axis=0).clip(1)
    centre = earlier.mean(axis=0)
    scale = np.sqrt(earlier.var(axis=0).sum()).clip(1e-6)
    x, labels = (earlier - centre) / scale, held.labels
    rows = Labelled(np.arange(len(labels)), labels, held.groups)
    fits = (ridge.fit(x.__getitem__, rows, rows, len(classes), penalty) for penalty in _PENALTIES)
    found, found_held = min(fits, key=lambda fit: tempered_loss(fit[1], labels))

    three = np.stack([own, (earlier - centre) @ same, found_held])
    weights = weigh(centred_logits(three), labels)[0]
    gain = tempered_loss(own, labels) - Classes.loss(np.tensordot(weights, three, 1), labels)
    if gain * len(labels) < _LEAST_GAIN:
        return None
    keep, by_name, by_ridge = shares = (weights / weights.sum()).astype(np.float32)
    mixing = by_name * same + by_ridge * found / scale
    bias = (1 - keep) * own.mean() - centre @ mixing
    return Transfer(keep, mixing, bias, np.tensordot(shares, three, 1) + (1 - keep) * own.mean())
