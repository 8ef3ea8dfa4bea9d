"""Pin the number of threads, on which the last bits of a matrix product depend."""

import contextlib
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
