"""Feature arrays that may be larger than the memory.

A mapped one is handed out as a plain view, because Ray shares those between processes and copies a subclass.
"""

import hashlib
import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from mscgl.base.errors import InputError
from mscgl.base.files import MIB, is_writable, naming

Arrays = dict[str, np.ndarray]
IN_MEMORY = 256 * MIB
"""A larger array is mapped from a file."""
_BLUR = 0.002
_SAMPLE = _BATCH = 2048
_FLOATS = (np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64))


class Sliceable(Protocol):
    """An array, or a file that gives slices of one."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


class Lists:
    """Numbers, listed under the keys 0, 1, ... in the order given."""

    def __init__(self, keys: np.ndarray, values: np.ndarray, size: int) -> None:
        self.values = values[np.argsort(keys, kind="stable")]
        self.starts = np.concatenate([[0], np.bincount(keys, minlength=size).cumsum()])

    def __getitem__(self, key: int) -> np.ndarray:
        return self.values[self.starts[key] : self.starts[key + 1]]

    def pairs(self, keys: np.ndarray) -> np.ndarray:
        """[2, n]: the position among `keys`, and the number, of all that is listed under them."""
        starts, sizes = self.starts[keys], self.starts[keys + 1] - self.starts[keys]
        places = np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)
        return np.stack([np.repeat(np.arange(len(keys)), sizes), self.values[places]])


def chunks(count: int, step: int) -> Iterator[slice]:
    """Slices that cover so many places, `step` at a time, or one."""
    return (slice(start, start + max(1, step)) for start in range(0, count, max(1, step)))


def batches(rows: np.ndarray, width: int = 1, most: int = _BATCH) -> Iterator[np.ndarray]:
    """As many of the rows at a time as the memory bears, if each takes `width` numbers."""
    return (rows[part] for part in chunks(len(rows), min(most, _BATCH, 4 * MIB // width)))


def row_slices(features: Sliceable) -> Iterator[slice]:
    """Slices of a few million numbers each."""
    return chunks(features.shape[0], 4 * MIB // max(1, features.shape[1]))


def check_shape(features: Sliceable, where: str) -> None:
    if features.dtype.kind not in "fiub":
        raise InputError(f"{where}: holds {features.dtype.name}; features are real numbers")
    if len(features.shape) != 2 or features.shape[1] < 1:
        raise InputError(f"{where}: has shape {features.shape}; features are [nodes, width]")


def scan(features: Sliceable) -> tuple[bytes, np.ndarray]:
    """In one pass, a digest of the array and the rows that are not finite in single precision."""
    digest = hashlib.blake2b(f"{features.dtype.str}{features.shape}".encode())
    faulty = np.zeros(features.shape[0], bool)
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


def mapped(
    blocks: Iterable[np.ndarray], shape: tuple[int, ...], dtype: DTypeLike, folder: Path | None
) -> np.ndarray:
    """Blocks of rows as one array, in a nameless file in `folder` or TMPDIR, which goes when the array does.

    The file is written before it is mapped, so that a full disk is an error and not a signal.
    """
    with naming(folder or Path(tempfile.gettempdir())), tempfile.TemporaryFile(dir=folder) as file:
        for block in blocks:
            file.write(block.data)
        file.flush()
        return np.asarray(np.memmap(file, dtype=dtype, mode="r+", shape=shape))


def zeros(shape: tuple[int, int], dtype: DTypeLike, folder: Path) -> np.ndarray:
    """An array of zeros. A large one is mapped from a file in `folder`, if that can be written to."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= IN_MEMORY or not is_writable(folder):
        return np.zeros(shape, dtype)
    folder.mkdir(parents=True, exist_ok=True)
    nothing = np.broadcast_to(np.zeros((), dtype), shape)
    return mapped((nothing[rows].copy() for rows in row_slices(nothing)), shape, dtype, folder)


def as_floats(features: np.ndarray, folder: Path) -> np.ndarray:
    """The array itself if torch can use it as it is; else a copy, in double precision where single would
    round its values, such as timestamps.
    """
    if features.dtype in _FLOATS and features.flags.c_contiguous:
        return features
    exact = all((features[rows].astype(np.float32) == features[rows]).all() for rows in row_slices(features))
    floats = zeros((len(features), features.shape[1]), np.float32 if exact else np.float64, folder)
    for rows in row_slices(features):
        floats[rows] = features[rows]
    return floats


def in_half_precision(features: np.ndarray, folder: Path) -> np.ndarray:
    """A copy in half precision, or the array itself if that would overflow or blur a column, such as years.

    Blur is judged on a column's middle half as well as its range, which one outlier can widen.
    """
    if features.dtype == np.float16 or not len(features):
        return features
    with np.errstate(over="ignore", invalid="ignore"):
        sample = features[:: max(1, len(features) // _SAMPLE)]
        error = np.abs(sample.astype(np.float16) - sample)
        for share in (0.75, 1):
            low, high = np.quantile(sample, [1 - share, share], axis=0)
            if not ((np.quantile(error, share, axis=0) <= _BLUR * (high - low)) | (high == low)).all():
                return features
        half = zeros((len(features), features.shape[1]), np.float16, folder)
        for rows in row_slices(features):
            half[rows] = features[rows]
            if not np.isfinite(half[rows]).all():
                return features
    return half
