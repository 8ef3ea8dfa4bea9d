"""A `map` over the cluster's machines, as Ray tasks."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import ray

from mscgl.base.errors import MscglError
from mscgl.cluster.resources import CAPACITY_SECONDS, request_for, waited_in_vain
from mscgl.cluster.sharing import share
from mscgl.search.resources import ResourceSettings

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 2
"""Items under way for each worker, so that none waits for the driver to make the next."""


def spread(
    function: Callable[[Item], Result], items: Iterable[Item], resources: ResourceSettings
) -> Iterator[Result]:
    """Each item's result, in order. Items are taken only a few ahead of the results, which bounds the memory.

    The function is pickled once, with all that it holds, and reaches each worker once. An item whose process
    or machine dies is done again; an error that the function raises is raised here.
    """
    request, shared = request_for(resources), share(function)
    remote = ray.remote(
        num_cpus=request.cpus,
        num_gpus=request.gpus,
        max_calls=0,  # with GPUs, Ray would otherwise start a process for each item
        max_retries=resources.retries,
        # No trial should inherit a process that is tied to one GPU.
        runtime_env={"env_vars": {"MSCGL_ROLE": "task"}} if request.gpus else {},
    )(_call)

    def result(call: Any) -> Result:
        try:
            for begun in (False, True):
                while not ray.wait([call], timeout=resources.wait_seconds)[0]:
                    if not (begun and request.capacity()):
                        raise waited_in_vain(resources, request)
                found = ray.get(next(call))
            return found
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise MscglError(f"work on the cluster failed: {str(error).splitlines()[0]}") from None

    under_way, workers, counted = deque[Any](), 1, -float("inf")
    try:
        for item in items:
            under_way.append(remote.remote(shared, item, request.cpus))
            if time.monotonic() - counted > CAPACITY_SECONDS:
                workers, counted = max(1, request.capacity()), time.monotonic()
            while len(under_way) >= (resources.workers or _AHEAD * workers + 1):
                yield result(under_way.popleft())
        while under_way:
            yield result(under_way.popleft())
    finally:
        for reference in under_way if ray.is_initialized() else ():
            ray.cancel(reference)


def _call(shared: Callable[[], Callable[[Any], Any]], item: Any, cpus: int) -> Iterator[Any]:
    """It first says that it has begun, which tells slow work from work that waits for a core."""
    yield None
    from mscgl.trainers.threads import pin_threads

    function = shared()
    pin_threads(cpus)
    yield function(item)
