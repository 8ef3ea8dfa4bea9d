"""Judge each label by members that were fitted without it.

The store keeps no row's logits, so the members that need no search are fitted afresh, with no source models.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mscgl.graphs.data.arrays import batches
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.targets.base import Columns
from mscgl.graphs.data.task import Labelled, TrainingTask
from mscgl.trainers.members.member import Member, blended
from mscgl.trainers.metrics import copies
from mscgl.trainers.stacking.out_of_fold import stacking_rows

_FOLDS = 4
_NOISE = 0.05
"""The share of labels that is taken to be wrong. It changes no row's rank."""
_HABIT = 0.25
"""The part of a label's probability that is its share of the other rows with the same prediction.

Where two classes are often mixed up, the fault is more likely the model's than the label's.
"""
Members = Mapping[str, type[Member]]


@dataclass(frozen=True)
class Verdicts:
    """An entry for each row. Classes are positions in the task's."""

    predicted: np.ndarray
    probability: np.ndarray
    """Of the predicted class."""
    suggested: np.ndarray
    """The likeliest class but for the row's label."""
    doubt: np.ndarray
    """The probability that the label is wrong."""


def judge(task: TrainingTask, members: Members, rows: Labelled) -> Verdicts:
    """`rows` holds the training and validation rows and any others, with -1 for a label that is no class.

    If a wrong label is any other of K classes, a label of held-out probability p is wrong with the odds
    ε (1 − p) / (K − 1) against (1 − ε) p. So tasks of few and of many classes share one ranking.
    """
    classes, count = len(task.classes), len(rows.nodes)
    (predicted, suggested), (probability, own) = np.zeros((2, count), np.int64), np.zeros((2, count))
    for nodes, logits in _held_out(task, members, rows.nodes):
        places, every = np.searchsorted(rows.nodes, nodes), np.arange(len(nodes))
        chances, labels = task.target.link(logits.astype(np.float64)), rows.labels[places]
        predicted[places], probability[places] = chances.argmax(axis=1), chances.max(axis=1)
        own[places] = np.where(labels >= 0, chances[every, labels], 1 / classes)
        chances[every[labels >= 0], labels[labels >= 0]] = -1
        suggested[places] = chances.argmax(axis=1)
    weights = 1 / copies(rows.groups)
    pair = np.unique([predicted, rows.labels], axis=1, return_inverse=True)[1].ravel()
    usual = (np.bincount(pair, weights)[pair] - 1).clip(0) / np.bincount(predicted, weights)[predicted]
    own += _HABIT * (usual - own)
    against = _NOISE * (1 - own) / (classes - 1)
    return Verdicts(predicted, probability, suggested, against / (against + (1 - _NOISE) * own))


def judge_values(task: TrainingTask, members: Members, rows: Labelled) -> Columns:
    """For tags and numbers: each row's held-out `prediction`, and the `doubt` that its label is wrong."""
    parts = list(_held_out(task, members, rows.nodes))
    logits = np.vstack([part for _, part in parts])[np.concatenate([nodes for nodes, _ in parts]).argsort()]
    chances, target = task.target.link(logits), task.target
    return target.columns(chances, target.cut(logits, rows.y)) | {"doubt": target.doubt(chances, rows.y)}


def _held_out(
    task: TrainingTask, members: Members, nodes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some nodes at a time, with their logits. A large task is folded, as members hold out only a sample."""
    trained = task.train + task.val
    others = np.setdiff1d(nodes, trained.nodes)
    if len(stacking_rows(task).nodes) == len(trained.nodes):
        model = _Refitted(task, members)
        yield trained.nodes, model.out_of_fold.blended
        yield from model.answers(others)
        return
    folds = trained.folds(_FOLDS)
    for fold in range(_FOLDS):
        out = trained.nodes[folds == fold]
        train, val = (part.of(~np.isin(part.nodes, out)) for part in (task.train, task.val))
        model = _Refitted(replace(task, train=train, val=val), members)
        yield from model.answers(np.union1d(out, others[fold::_FOLDS]))


class _Refitted:
    def __init__(self, task: TrainingTask, members: Members) -> None:
        trained, rows = task.train + task.val, stacking_rows(task)
        fits = {name: member.fit(task, [], trained) for name, member in members.items()}
        has = GraphContext(task.graph, task.train).has()[rows.nodes]
        self.out_of_fold = blended(
            task, rows, has, {name: (members[name], fit) for name, fit in fits.items()}
        )
        self._members = {name: members[name](fit.weights) for name, fit in fits.items()}
        self._context = GraphContext(task.graph, trained)

    def answers(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        blend, has = self.out_of_fold.blend(), self._context.has()
        for part in batches(nodes, len(blend.offsets)):
            answers = {
                name: one.weighed(one.decision_function(self._context, part), self.out_of_fold.target)
                for name, one in self._members.items()
            }
            yield part, blend.logits(answers, has[part])
