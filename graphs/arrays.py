"""Feature arrays that may be larger than the memory.

A mapped one is handed out as a plain view, because Ray shares those between processes and copies a subclass.
"""

import hashlib
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from mscgl.base.errors import InputError
from mscgl.base.files import MIB

IN_MEMORY = 256 * MIB
"""A larger array is mapped from a file."""
_BLUR = 0.002
_FLOATS = (np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64))


def row_slices(features: np.ndarray) -> Iterator[slice]:
    """Slices of a few million numbers each."""
    step = max(1, 4 * MIB // max(1, features.shape[1]))
    return (slice(start, start + step) for start in range(0, len(features), step))


def open_features(path: Path) -> np.ndarray:
    """Map a .npy file. Mapping reads the header alone, and never unpickles."""
    try:
        features = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path}: cannot be read as a .npy array of numbers: {error}") from None
    check_shape(features, str(path))
    return np.asarray(features)


def check_shape(features: np.ndarray, where: str) -> None:
    if features.dtype.kind not in "fiub":
        raise InputError(f"{where}: holds {features.dtype.name}; features are real numbers")
    if features.ndim != 2 or not features.shape[1]:
        raise InputError(f"{where}: has shape {features.shape}; features are [nodes, width]")


def scan(features: np.ndarray) -> tuple[bytes, np.ndarray]:
    """In one pass, a digest of the array and the rows that are not finite in single precision."""
    digest = hashlib.blake2b(f"{features.dtype.str}{features.shape}".encode())
    faulty = np.zeros(len(features), bool)
    for rows in row_slices(features):
        chunk = np.ascontiguousarray(features[rows])
        digest.update(chunk.data)
        with np.errstate(over="ignore"):
            finite = np.isfinite(chunk.astype(np.float32) if chunk.itemsize > 4 else chunk)
        faulty[rows] = ~finite.all(axis=1)
    return digest.digest(), np.flatnonzero(faulty)


def first_fault(row: np.ndarray) -> str:
    """Describe the first value of a row that `scan` refused."""
    column = int(np.argmin(np.abs(row.astype(np.float64)) <= np.finfo(np.float32).max))
    value = "NaN" if np.isnan(row[column]) else f"{row[column]:g}"
    return f"holds {value} in column {column}; features must be finite 32-bit numbers"


def zeros(shape: tuple[int, int], dtype: DTypeLike, folder: Path) -> np.ndarray:
    """An array of zeros. A large one lives in a nameless file in `folder`, which goes when it does."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= IN_MEMORY:
        return np.zeros(shape, dtype)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.asarray(np.memmap(file, dtype=dtype, mode="w+", shape=shape))


def as_floats(features: np.ndarray, folder: Path) -> np.ndarray:
    """The array itself if torch can use it as it is; else, as for integers, a single-precision copy."""
    if features.dtype in _FLOATS and features.flags.c_contiguous:
        return features
    floats = zeros((len(features), features.shape[1]), np.float32, folder)
    for rows in row_slices(features):
        floats[rows] = features[rows]
    return floats


def in_half_precision(features: np.ndarray, folder: Path) -> np.ndarray:
    """A copy of half the size, or the array itself if that would overflow or blur a column, such as years."""
    if features.dtype == np.float16:
        return features
    half = zeros((len(features), features.shape[1]), np.float16, folder)
    for rows in row_slices(features):
        with np.errstate(over="ignore"):
            half[rows] = exact = features[rows]
        error, spread = np.abs(half[rows] - exact).max(axis=0), np.ptp(exact, axis=0)
        if not np.isfinite(error).all() or ((error > _BLUR * spread) & (spread > 0)).any():
            return features
    return half
