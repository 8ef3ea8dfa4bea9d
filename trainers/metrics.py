"""Measures of one task's predictions, and of a stream's."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from mscgl.base.settings import Settings

_CALIBRATION_BINS = 10
Matrix = Sequence[Sequence[float | None]]
"""Row i: the accuracy on tasks 0..i after learning task i, or None where it was not measured."""


class Measurement(Settings):
    """One task's results on its test nodes. Rates are in percent."""

    accuracy: float
    balanced_accuracy: float
    """The mean of the classes' recalls."""
    calibration_error: float
    """|accuracy − confidence| within each of ten bins of confidence, weighted by the bin's nodes."""
    classes: tuple[str, ...]
    """The task's classes, then any label that only test nodes have."""
    confusion: tuple[tuple[int, ...], ...]
    """Rows are true classes, and columns predicted ones."""


def measure(
    classes: Sequence[str], predicted: np.ndarray, confidence: np.ndarray, labels: Sequence[str]
) -> Measurement:
    """`predicted` holds positions in `classes`, for the nodes whose true `labels` are given."""
    names = (*classes, *sorted(set(labels) - set(classes)))
    position = {name: index for index, name in enumerate(names)}
    true = np.array([position[label] for label in labels])
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (true, predicted), 1)
    right, sizes = true == predicted, confusion.sum(axis=1)
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return Measurement(
        accuracy=100 * right.mean(),
        balanced_accuracy=100 * np.mean(confusion.diagonal()[sizes > 0] / sizes[sizes > 0]),
        calibration_error=100 * np.abs(np.bincount(bins, right - confidence)).sum() / len(true),
        classes=names,
        confusion=confusion.tolist(),
    )


def latest(accuracy: Matrix) -> list[float | None]:
    """Each task's most recent measurement."""
    return [next(reversed(_measured(accuracy, task, task)), None) for task in range(len(accuracy))]


def average_performance(accuracy: Matrix) -> float | None:
    """AP: the mean of each task's latest accuracy."""
    known = [value for value in latest(accuracy) if value is not None]
    return fmean(known) if known else None


def average_forgetting(accuracy: Matrix) -> float | None:
    """AF: the mean of latest minus first accuracy, over the tasks that were measured again."""
    changes = [
        again[-1] - first
        for task, row in enumerate(accuracy)
        if (first := row[task]) is not None and (again := _measured(accuracy, task, task + 1))
    ]
    return fmean(changes) if changes else None


def _measured(accuracy: Matrix, task: int, since: int) -> list[float]:
    return [value for row in accuracy[since:] if (value := row[task]) is not None]
