"""Standardise a task's features, so that no single row can upset the others."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mscgl.graphs.data.arrays import row_slices
from mscgl.graphs.data.task import Modality

_SAMPLE_NUMBERS = 2**22
_TAIL = 0.02
"""The share of rows at either end that the usual range leaves out."""
_SPARSE_BELOW = 0.2
ABSURD = 8
"""A row this many times longer than the limit is taken for an error, and fades."""


@dataclass(frozen=True)
class Scaling:
    """x ↦ (x − mean) / scale for each column, with a row shortened to at most `limit`."""

    mean: np.ndarray
    scale: np.ndarray
    limit: float = np.inf

    @classmethod
    def fit(cls, modality: Modality) -> "Scaling":
        """From the nodes that have the modality, with wild values clipped, in bounded memory.

        A constant column gets scale 1. The columns of sparse features, such as word counts, share one
        scale, since dividing a rare word by its own deviation would make it outweigh all the others.
        """
        features, width = modality.features, modality.features.shape[1]
        present = np.ones(len(features), bool) if modality.missing is None else ~modality.missing
        if not (count := int(present.sum())):
            return cls(np.zeros(width), np.ones(width, np.float32))
        step = 1 + count // max(1000, _SAMPLE_NUMBERS // width)
        sample = features[np.flatnonzero(present)[::step]].astype(np.float64)
        origin, low, high = _usual_range(sample)

        filled, total, squares = 0, np.zeros(width), np.zeros(width)
        for part in row_slices(features):
            rows = features[part][present[part]].astype(np.float64)
            filled += int(np.count_nonzero(rows))
            rows = rows.clip(low, high) - origin  # sums about the median do not cancel
            total += rows.sum(axis=0)
            squares += np.einsum("ij,ij->j", rows, rows)
        deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        varies = deviation > np.maximum(1e-30, 1e-14 * np.abs(origin))
        if varies.any() and filled < _SPARSE_BELOW * count * width:
            pooled = np.sqrt(np.mean(deviation[varies] ** 2))
            deviation = np.maximum(pooled, deviation / 4)  # a price among word counts must not drown them
        mean, scale = origin + total / count, np.where(varies, deviation, 1).astype(np.float32)
        lengths = np.sort(np.linalg.norm((sample - mean) / scale, axis=1))
        return cls(mean, scale, 1.5 * max(lengths[-1 - _tail(len(lengths))], np.sqrt(width), 3))

    def standardised(self, modality: Modality, rows: np.ndarray | slice) -> np.ndarray:
        """Before any row is shortened. A node that lacks the modality gets zeros, the task's mean."""
        x = modality.features[rows]
        exact = np.float32 if x.dtype == np.float16 else self.mean.dtype
        with np.errstate(over="ignore"):
            x = (np.subtract(x, self.mean, dtype=exact) / self.scale).astype(np.float32, copy=False)
        if modality.missing is not None:
            x[modality.missing[rows]] = 0
        return x

    def read(self, modality: Modality, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[rows, width] float32."""
        x = self.standardised(modality, rows)
        if np.isfinite(self.limit):
            with np.errstate(over="ignore"):
                excess = np.sqrt(np.einsum("ij,ij->i", x, x)) / np.float32(self.limit)
            if len(long := np.flatnonzero(excess > 1)):
                over = excess[long, None]
                x[long] = np.nan_to_num(x[long]) / over * np.minimum(1, ABSURD / over)
        return x

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """As a member stores it."""
        return {
            f"mean.{name}": self.mean,
            f"scale.{name}": self.scale,
            f"limit.{name}": np.array([self.limit]),
        }


def normalize(x: np.ndarray, least: float = 1e-6) -> np.ndarray:
    """Rows of length 1. One shorter than `least` is only rounding error, and stays short."""
    return x / np.linalg.norm(x, axis=1, keepdims=True).clip(least)


def stored_scalings(arrays: Mapping[str, np.ndarray]) -> dict[str, Scaling]:
    """The inverse of `Scaling.arrays`, for every modality, in order of name."""
    names = sorted(key.removeprefix("mean.") for key in arrays if key.startswith("mean."))
    return {
        name: Scaling(arrays[f"mean.{name}"], arrays[f"scale.{name}"], float(arrays[f"limit.{name}"][0]))
        for name in names
    }


def _tail(rows: int) -> int:
    return 0 if rows < 8 else 1 + int(_TAIL * rows)


def _usual_range(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's median and bounds: its range without the tails, and as much again on either side.

    A column that is nearly always the same has no such range, and borrows one from all columns like it.
    """
    ordered, tail = np.sort(sample, axis=0), _tail(len(sample))
    median, low, high = ordered[len(sample) // 2], ordered[tail], ordered[-1 - tail]
    span = high - low
    rare = np.abs(sample[:, span == 0] - median[span == 0])
    span[span == 0] = 10 * np.median(rare[rare > 0]) if rare.any() else np.inf
    return median, low - span, high + span
