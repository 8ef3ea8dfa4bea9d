"""Pin the number of threads, on which the last bits of a matrix product depend."""

import contextlib
import functools
import sys
from collections.abc import Iterator

import torch
from threadpoolctl import threadpool_limits


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Have torch use that many threads for the length of the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def all_threads(count: int) -> Iterator[None]:
    """The same for numpy too, which takes some milliseconds to arrange."""
    with threadpool_limits(count, "blas"), threads(count):
        yield


def pin_threads(count: int) -> None:
    """For torch and numpy, from now on. Quick unless something has been imported since the last call."""
    torch.set_num_threads(count)
    _pin_blas(count, len(sys.modules))


@functools.lru_cache(maxsize=1)
def _pin_blas(count: int, modules: int) -> None:
    threadpool_limits(count, "blas")
