"""Loops that numba compiles."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(signature: str | None = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit` without the GIL, and through numba's cache on disk where there is a folder to write it to."""

    def decorate(loop: Callable[..., Any]) -> Any:
        try:
            return njit(signature, cache=True, nogil=True, **options)(loop)
        except (RuntimeError, OSError):
            return njit(signature, nogil=True, **options)(loop)

    return decorate
