"""Measures of one task's predictions, and of a stream's."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy import sparse

from mscgl.base.settings import Settings

DENSE_CLASSES = 200
_Z = 1.96
_CALIBRATION_BINS = 10
_COVERAGE_POINTS = 50
_PERIODS, _PERIOD_ROWS = 8, 20
Matrix = Sequence[Sequence[float | None]]
"""Row i: the accuracy on tasks 0..i after learning task i, or None where it was not measured."""


class Measurement(Settings):
    """One task's results on its test nodes. Rates are in percent."""

    accuracy: float
    metric: str = "accuracy"
    """What that is: for tags `micro-F1`, and for numbers `R²`. Those have only `figures` besides."""
    figures: dict[str, float] = {}  # noqa: RUF012
    """The measures of paths, tags or numbers, by name."""
    size: int = 0
    """The rows, where there are no `confusions` to count."""
    interval: tuple[float, float] | None = None
    """The accuracy's, at 95%. A group of rows counts as one draw."""
    unseen: float | None = None
    """The share of rows whose class had not been learned, which count as errors."""
    balanced_accuracy: float | None = None
    """The mean of the classes' recalls."""
    macro_f1: float | None = None
    roc_auc: float | None = None
    """The mean over the classes, each against the rest. None for very many classes."""
    calibration_error: float | None = None
    """|accuracy − confidence| within each of ten bins of confidence, weighted by the bin's nodes."""
    classes: tuple[str, ...] = ()
    """The task's classes, then any label that only test nodes have."""
    confusions: tuple[tuple[int, int, int], ...] = ()
    """The cells of the confusion matrix that are not zero: true class, predicted class, nodes."""
    confusion: tuple[tuple[int, ...], ...] | None = None
    """The whole matrix, up to 200 classes. Rows are true classes, and columns predicted ones."""
    coverage: tuple[tuple[float, float, float], ...] = ()
    """Some confidences, each with the share of nodes that reach it and the precision among them."""
    accepted: tuple[tuple[int, int, int], ...] | None = None
    """As `confusions`, for the nodes that `--accept 0.95` accepted."""
    over_time: tuple[tuple[float, int, float], ...] = ()
    """Where rows have times: for some periods, when each starts, its rows and its accuracy."""

    @property
    def rows(self) -> int:
        return self.size or sum(rows for *_, rows in self.confusions)

    @property
    def acceptance(self) -> tuple[float | None, float | None]:
        """The share of nodes that were accepted, and the precision among them."""
        if self.accepted is None:
            return None, None
        taken = sum(rows for *_, rows in self.accepted)
        right = sum(rows for true, predicted, rows in self.accepted if true == predicted)
        return 100 * taken / self.rows, 100 * right / taken if taken else None


def measure(
    classes: Sequence[str],
    predicted: np.ndarray,
    confidence: np.ndarray,
    labels: Sequence[str],
    probabilities: np.ndarray | None = None,
    copies: np.ndarray | None = None,
    accepted: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> Measurement:
    """`predicted` holds positions in `classes`, for the nodes whose true `labels` are given."""
    names = (*classes, *sorted(set(labels) - set(classes)))
    position = {name: index for index, name in enumerate(names)}
    true = np.array([position[label] for label in labels])
    right, counts = true == predicted, _counts(true, predicted, len(names))
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    order = np.argsort(-confidence, kind="stable")
    taken = np.unique(np.linspace(1, len(true), _COVERAGE_POINTS + 1)[1:].astype(int))
    hits = right[order].cumsum()
    curve = np.array([confidence[order][taken - 1], 100 * taken / len(true), 100 * hits[taken - 1] / taken])
    return Measurement(
        accuracy=100 * right.mean(),
        interval=interval(right, copies),
        unseen=100 * np.mean(true >= len(classes)),
        accepted=None
        if accepted is None
        else _cells(_counts(true[accepted], predicted[accepted], len(names))),
        balanced_accuracy=balanced_accuracy(true, predicted),
        macro_f1=macro_f1(true, predicted),
        roc_auc=None if probabilities is None else roc_auc(true, probabilities),
        calibration_error=100 * np.abs(np.bincount(bins, right - confidence)).sum() / len(true),
        classes=names,
        confusions=_cells(counts),
        confusion=counts.toarray().tolist() if len(names) <= DENSE_CLASSES else None,
        coverage=curve.T.round(4).tolist(),
        over_time=() if times is None else over_time(right, times),
    )


def over_time(right: np.ndarray, times: np.ndarray) -> list[tuple[float, int, float]]:
    """Periods of about equally many rows, which never part rows of one time."""
    right, times = right[np.isfinite(times)], times[np.isfinite(times)]
    starts = np.unique(np.sort(times)[:: max(_PERIOD_ROWS, -(-len(times) // _PERIODS))])
    periods = np.searchsorted(starts, times, "right") - 1
    sizes = np.bincount(periods)
    return list(
        zip(
            starts.tolist(), sizes.tolist(), (100 * np.bincount(periods, right) / sizes).tolist(), strict=True
        )
    )


def copies(groups: np.ndarray) -> np.ndarray:
    """[rows]: the size of each one's group."""
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[places]


def interval(right: np.ndarray, copies: np.ndarray | None = None) -> tuple[float, float]:
    """Wilson's (1927), in percent, for as many draws as the groups' sizes are worth (Kish, 1965)."""
    share, slack = right.mean(), _Z**2 * (1 if copies is None else copies.mean()) / len(right)
    half = np.sqrt(slack * share * (1 - share) + slack**2 / 4)
    low, high = np.clip(100 * (share + slack / 2 + np.array([-half, half])) / (1 + slack), 0, 100).tolist()
    return low, high


def confusion(true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are true classes, and columns predicted ones."""
    return _counts(true, predicted, classes).toarray()


def balanced_accuracy(true: np.ndarray, predicted: np.ndarray) -> float:
    sizes = np.bincount(true)
    return 100 * float(np.mean(np.bincount(true, true == predicted)[sizes > 0] / sizes[sizes > 0]))


def macro_f1(true: np.ndarray, predicted: np.ndarray) -> float:
    either = np.bincount(np.concatenate([true, predicted]))
    hits = np.bincount(true, true == predicted, len(either))
    return 100 * float(np.mean(2 * hits[either > 0] / either[either > 0]))


def roc_auc(true: np.ndarray, probabilities: np.ndarray) -> float | None:
    """By the ranks of each class's nodes (Mann and Whitney, 1947). None if the nodes are of one class."""
    areas = []
    for label, column in enumerate(probabilities.T):
        own, others = column[true == label], np.sort(column[true != label])
        if len(own) and len(others):
            below = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
            areas.append(below.mean() / (2 * len(others)))
    return 100 * fmean(areas) if areas else None


def _counts(true: np.ndarray, predicted: np.ndarray, classes: int) -> sparse.coo_array:
    counts = sparse.coo_array((np.ones(len(true), int), (true, predicted)), (classes, classes))
    counts.sum_duplicates()
    return counts


def _cells(counts: sparse.coo_array) -> Any:
    return np.transpose([counts.row, counts.col, counts.data]).tolist()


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
