"""Choose among the finalists, each blended with the linear path as it would be stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from mscgl.graphs.task import TrainingTask
from mscgl.search.jobs import Finalist
from mscgl.trainers.linear import LinearFit
from mscgl.trainers.scoring import Score, blend, decision_offsets, score
from mscgl.trainers.store.weights import Arrays

_LEAST_WEIGHT = 0.01
"""Keeps the classes in their order when a few validation nodes happen to speak against every model."""


@dataclass(frozen=True)
class Winner:
    """Its place among the finalists, all of its own weights, and its validation accuracy."""

    place: int
    own: Arrays
    accuracy: float


def choose_winner(task: TrainingTask, finalists: Sequence[Finalist], linear: LinearFit | None) -> Winner:
    """The finalist whose blend has the lowest validation loss.

    The blend's weights are fitted by likelihood, so they also calibrate the confidence, and a network that
    adds nothing to the linear path gets next to no weight.
    """
    labels = torch.tensor(task.val.labels)

    def blended(finalist: Finalist) -> tuple[Score, torch.Tensor, torch.Tensor]:
        members = torch.from_numpy(np.stack([finalist.validation, *([linear.validation] if linear else [])]))
        weights = blend(members, labels).float().clamp(min=_LEAST_WEIGHT)
        logits = torch.tensordot(weights, members, dims=1)
        return score(logits, labels), weights, logits

    place, (_, weights, logits) = min(enumerate(map(blended, finalists)), key=lambda item: item[1][0].loss)
    counts = torch.tensor(np.bincount(task.train.labels, minlength=len(task.classes)))
    offsets = decision_offsets(logits, labels, counts)
    own = finalists[place].own | (linear.arrays if linear else {})
    own |= {"blend": weights.numpy(), "offsets": offsets.numpy()}
    return Winner(place, own, score(logits + offsets, labels).accuracy)
