"""Add up rows by their class."""

from typing import TypeVar

import numpy as np
from scipy import sparse

Matrix = TypeVar("Matrix", np.ndarray, sparse.csr_array)


def class_sums(x: Matrix, labels: np.ndarray, classes: int, rows: np.ndarray | None = None) -> Matrix:
    """[classes, features], over those rows or all. It is sparse if x is."""
    rows = np.arange(len(labels)) if rows is None else rows
    places = np.array([labels[rows], rows], np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), places), (classes, x.shape[0])) @ x


def one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(classes)).astype(np.float32)


def widened(matrix: np.ndarray, classes: int) -> np.ndarray:
    """With zeros for new classes, along the last axis."""
    return np.pad(matrix, [(0, 0)] * (matrix.ndim - 1) + [(0, classes - matrix.shape[-1])])
