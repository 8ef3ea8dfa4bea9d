"""Hand large data to trials through Ray's object store, so that it reaches each machine once."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import ray

Value = TypeVar("Value")


def share(value: Value) -> Callable[[], Value]:
    """A small, picklable function that gives the value on any worker. Its numpy arrays are read-only there.

    A worker gets the same object at each call until it asks for another, so it can memoise by identity.
    """
    return functools.partial(_fetch, ray.put(value))


@functools.lru_cache(maxsize=1)
def _fetch(reference: ray.ObjectRef) -> Any:
    return ray.get(reference)
