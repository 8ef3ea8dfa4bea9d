""".npy files of features, which the user may save again at any moment.

They are therefore read and never mapped: a mapped file changes under its reader, or ends it with a bus error.
"""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.files import MIB
from mscgl.graphs.data.arrays import check_shape, mapped, row_slices, scan

SMALL = 16 * MIB
"""The bytes of an array that is copied into memory at once."""


class FeatureFile:
    """One version of a file, whose rows are read as they are asked for. It holds nothing open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version: tuple[int, int, int] | None = None
        with self._opened() as file:
            first = np.lib.format.read_magic(file) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
            self.shape, self._by_column, self.dtype = header(file)
            check_shape(self, str(path))
            self._start, self.nbytes = file.tell(), math.prod(self.shape) * self.dtype.itemsize
            if not 0 <= self.nbytes <= file.seek(0, os.SEEK_END) - self._start:
                raise ValueError("the file is cut short")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        (first, end, _), width = rows.indices(len(self)), self.shape[1]
        if self._by_column:
            runs, starts = np.empty((width, end - first), self.dtype), first + len(self) * np.arange(width)
        else:
            runs, starts = np.empty((1, (end - first) * width), self.dtype), np.array([first * width])
        with self._opened() as file:
            for run, start in zip(runs, starts.tolist(), strict=True):
                file.seek(self._start + start * self.dtype.itemsize)
                file.readinto(run.view(np.uint8))  # type: ignore[attr-defined]
        return np.ascontiguousarray(runs.T) if self._by_column else runs.reshape(-1, width)

    def copy(self) -> np.ndarray:
        """The whole array. A large one is mapped from a nameless temporary file."""
        if self.nbytes <= SMALL:
            return self[:]
        return mapped((self[rows] for rows in row_slices(self)), self.shape, self.dtype, None)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as file:
                self._version = self._version or _version(file)
                yield file
                if _version(file) != self._version:
                    raise _changed(self.path)
        except InputError:
            raise
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{self.path}: cannot be read as a .npy array of numbers: {error}") from None


class Ready(Mapping[str, np.ndarray]):
    """Features by modality. A file is copied when it is first used, and must still have its digest."""

    def __init__(self, held: Mapping[str, np.ndarray | FeatureFile], digests: Mapping[str, bytes]) -> None:
        self.held, self.digests = dict(held), digests

    def __getitem__(self, name: str) -> np.ndarray:
        if isinstance(features := self.held[name], FeatureFile):
            path, features = features.path, FeatureFile(features.path).copy()
            if scan(features)[0] != self.digests[name]:
                raise _changed(path)
            self.held[name] = features
        return features

    def __contains__(self, name: object) -> bool:
        return name in self.held

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)


def _version(file: BinaryIO) -> tuple[int, int, int]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


def _changed(path: Path) -> InputError:
    return InputError(f"{path}: changed while it was being read; run the command again")
