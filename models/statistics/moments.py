"""Sums of rows' features, class by class, and the Gaussians that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from mscgl.base.hashing import mixed
from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.task import Modality
from mscgl.models.linear.scaling import Scaling, normalize
from mscgl.models.linear.sums import class_sums, widened

WIDEST = 768
_FARTHEST = 1e6
_PLAIN = ("unit", "counts", "sums")
_BORROWED_ROWS = 3000
"""The pooled covariance counts as this many rows beside a task's own."""
_LEAST_SHRINKAGE, _MORE_SHRINKAGE = 0.03, 0.8


class Frame:
    """A modality's features, centred, and projected in the same way for every task if they are wide.

    The projection adds each column to one of the first few hundred, with a sign that follows from its place
    (Charikar et al., 2002). So a column of large numbers drowns no more than one other.
    """

    def __init__(self, scaling: Scaling) -> None:
        self.scaling, columns = scaling, np.arange(len(scaling.scale))
        places, scale = columns % WIDEST, scaling.scale.astype(np.float64)
        self.unit = np.sqrt(np.bincount(places, scale**2))
        signs = 1 - 2.0 * (mixed(columns.astype(np.uint64)) & np.uint64(1))
        values = (signs * scale / self.unit[places]).astype(np.float32)
        self._projection = sparse.csr_array((values, (columns, places))) if len(columns) > WIDEST else None

    def points(self, modality: Modality, rows: np.ndarray, tamed: bool = True) -> np.ndarray:
        """[rows, width] in the frame's `unit`. Wild rows are shortened if `tamed`."""
        read = self.scaling.read if tamed else self.scaling.standardised
        x = read(modality, rows).clip(-_FARTHEST, _FARTHEST)
        return x if self._projection is None else x @ self._projection


@dataclass(frozen=True)
class Moments:
    """Of centred features in their own `unit`, so that no offset or scale is lost in rounding."""

    unit: np.ndarray
    """[width]."""
    counts: np.ndarray
    """[classes]."""
    sums: np.ndarray
    """[classes, width]."""
    squares: np.ndarray
    """[width, width]: Σ x xᵀ."""

    @classmethod
    def empty(cls, unit: np.ndarray) -> "Moments":
        return cls(unit, np.zeros(0, np.int64), np.zeros((0, len(unit))), np.zeros((len(unit),) * 2))

    @classmethod
    def of(cls, arrays: Arrays, name: str) -> "Moments":
        """The inverse of `arrays`."""
        unit, counts, sums = (arrays[f"{part}.{name}"] for part in _PLAIN)
        squares, upper = np.empty((len(unit),) * 2), ~np.tri(len(unit), k=-1, dtype=bool)
        squares[upper] = squares.T[upper] = arrays[f"squares.{name}"]
        return cls(unit, counts, sums, squares)

    def arrays(self, name: str) -> Arrays:
        values = self.unit, self.counts, self.sums.astype(np.float32)
        upper = self.squares[~np.tri(len(self.unit), k=-1, dtype=bool)].astype(np.float32)
        return {f"{part}.{name}": one for part, one in zip(_PLAIN, values, strict=True)} | {
            f"squares.{name}": upper
        }

    def counting(self, points: np.ndarray, labels: np.ndarray, classes: int, sign: int = 1) -> "Moments":
        """With those rows added, or taken away."""
        return replace(
            self,
            counts=widened(self.counts, classes) + sign * np.bincount(labels, minlength=classes),
            sums=widened(self.sums.T, classes).T + sign * class_sums(points, labels, classes),
            squares=self.squares + sign * (points.T @ points),
        )

    @property
    def means(self) -> np.ndarray:
        """A class with no row is at the centre."""
        return self.sums / self.counts.clip(1)[:, None] * (self.counts > 0)[:, None]

    @property
    def freedom(self) -> int:
        return int(self.counts.sum() - np.count_nonzero(self.counts))


class Gaussians:
    """One task's classes, each a Gaussian about its mean, all with the same covariance."""

    def __init__(self, means: np.ndarray, covariance: np.ndarray, unit: np.ndarray) -> None:
        root = linalg.cholesky(covariance, lower=True, check_finite=False)
        self.log_volume = float(np.log(root.diagonal() * unit).sum())
        self._whitening = linalg.lapack.dtrtri(root, lower=1)[0].T.astype(np.float32)
        self._means = means.astype(np.float32) @ self._whitening
        self._lengths = np.square(self._means).sum(axis=1)
        self._directions = normalize(means).astype(np.float32)

    def cosines(self, points: np.ndarray) -> np.ndarray:
        """[rows, classes], as seen from the task's centre."""
        return normalize(points).astype(np.float32) @ self._directions.T

    def distances(self, points: np.ndarray) -> np.ndarray:
        """[rows, classes]: squared Mahalanobis distances."""
        white = points @ self._whitening
        return (np.square(white).sum(axis=1, keepdims=True) - 2 * white @ self._means.T + self._lengths).clip(
            0
        )


def discriminants(tasks: Sequence[Moments]) -> list[Gaussians]:
    """Regularised discriminant analysis (Friedman, 1989), with a covariance for each task.

    It is drawn towards that of all the tasks, and towards the diagonal where rows are few for the width.
    """
    freedoms = np.array([task.freedom for task in tasks])
    unit = np.sqrt(np.average([task.unit**2 for task in tasks], 0, freedoms + 1))
    scatters = [task.squares - task.means.T @ task.sums for task in tasks]
    factors = [task.unit / unit for task in tasks]
    pooled = sum(one * np.outer(by, by) for one, by in zip(scatters, factors, strict=True))
    borrowed = pooled * (_BORROWED_ROWS / max(1, freedoms.sum()))
    shrinkage = _LEAST_SHRINKAGE + _MORE_SHRINKAGE * len(unit) / (len(unit) + freedoms.sum())
    found = []
    for task, scatter, factor in zip(tasks, scatters, factors, strict=True):
        covariance = (scatter + borrowed / np.outer(factor, factor)) / (task.freedom + _BORROWED_ROWS)
        covariance.flat[:: len(unit) + 1] += shrinkage / factor**2
        found.append(Gaussians(task.means, covariance, task.unit))
    return found
