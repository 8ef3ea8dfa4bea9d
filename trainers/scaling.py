"""Standardise a task's features."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mscgl.graphs.task import Modality

_CHUNK = 2**22
_SPARSE_BELOW = 0.2
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Scaling:
    """x ↦ (x − mean) / scale, for each column."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, modality: Modality) -> "Scaling":
        """From the nodes that have the modality, in one pass of bounded memory.

        A constant column gets scale 1. The columns of sparse features, such as word counts, share one
        scale, since dividing a rare word by its own deviation would make it outweigh all the others.
        """
        width = modality.features.shape[1]
        count, filled, origin, total, squares = 0, 0, None, np.zeros(width), np.zeros(width)
        for rows in _present_rows(modality):
            filled += int(np.count_nonzero(rows))
            origin = rows[0].copy() if origin is None else origin  # sums about a real row do not cancel
            rows -= origin
            count += len(rows)
            total += rows.sum(axis=0)
            squares += np.einsum("ij,ij->j", rows, rows)
        if origin is None:
            return cls(np.zeros(width, np.float32), np.ones(width, np.float32))
        mean = origin + total / count
        deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        varies = deviation > _ROUNDING * np.abs(mean)
        if varies.any() and filled < _SPARSE_BELOW * count * width:
            pooled = np.sqrt(np.mean(deviation[varies] ** 2))
            deviation = np.maximum(pooled, deviation / 4)  # a price among word counts must not drown them
        return cls(mean.astype(np.float32), np.where(varies, deviation, 1).astype(np.float32))


def _present_rows(modality: Modality) -> Iterator[np.ndarray]:
    nodes, width = modality.features.shape
    step = max(1, _CHUNK // width)
    for start in range(0, nodes, step):
        rows = modality.features[start : start + step]
        if modality.missing is not None:
            rows = rows[~modality.missing[start : start + step]]
        if len(rows):
            yield rows.astype(np.float64)
