"""Spread the encoding of texts and pictures over a cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import ray

from mscgl.cluster.resources import request_for, unmet
from mscgl.cluster.runtime import is_local
from mscgl.graphs.encoding import Batch, Mapper
from mscgl.graphs.errors import MscglError
from mscgl.search.resources import ResourceSettings

_AHEAD = 2
"""Batches under way for each worker, so that none waits for the driver to read pictures."""


def encoding_mapper(settings: ResourceSettings) -> Mapper:
    """A `map` that runs on the cluster's workers. On a private Ray it is the plain one, with every core."""
    if is_local():
        return map
    request = request_for(settings)

    def spread(encode: Callable[[Batch], np.ndarray], batches: Iterable[Batch]) -> Iterator[np.ndarray]:
        options = ray.remote(
            num_cpus=request.cpus, num_gpus=request.gpus, max_calls=0, max_retries=settings.retries
        )
        remote, under_way = options(encode), deque[ray.ObjectRef]()

        def oldest() -> np.ndarray:
            while not ray.wait([under_way[0]], timeout=settings.wait_seconds)[0]:
                if not request.capacity():
                    raise MscglError(f"after {settings.wait_seconds:g} s, {unmet(request)}")
            try:
                return ray.get(under_way.popleft())
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None

        for batch in batches:
            if Path(
                batch.source.encoder or ""
            ).is_absolute():  # a folder that only this machine is known to have
                yield encode(batch)
                continue
            under_way.append(remote.remote(batch))
            if len(under_way) > _AHEAD * max(1, request.capacity()):
                yield oldest()
        while under_way:
            yield oldest()

    return spread
