"""Spread the encoding of texts and pictures over a cluster.

The driver hands each encoder's files to the workers, so they need neither its folder nor the model hub.
"""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import filelock
import numpy as np
import ray

from mscgl.base.errors import MscglError
from mscgl.base.files import replacing
from mscgl.cluster.resources import request_for, waited_in_vain
from mscgl.cluster.runtime import is_local
from mscgl.graphs.encoders.features import Encoded, EncoderSettings, Mapper, Parcel
from mscgl.graphs.encoders.files import encoder_folder, in_folder, needed_files
from mscgl.graphs.task import Source
from mscgl.search.resources import ResourceSettings

Encode = Callable[[Parcel], Encoded]

_AHEAD = 2
"""Batches under way for each worker, so that none waits for the driver to read pictures."""


def encoding_mapper(settings: ResourceSettings) -> Mapper:
    """A `map` that runs on the cluster's workers. On a private Ray it is the plain one, with every core."""
    if is_local():
        return map
    request, packed = request_for(settings), functools.cache(_Encoder.pack)
    remote = ray.remote(
        num_cpus=request.cpus,
        num_gpus=request.gpus,
        max_calls=0,  # with GPUs, Ray would otherwise start a process for each batch
        max_retries=settings.retries,
        runtime_env={"env_vars": {"MSCGL_ROLE": "encoder"}},  # no trial inherits a process tied to one GPU
    )(_encode)

    def result(reference: ray.ObjectRef) -> Encoded:
        while not ray.wait([reference], timeout=settings.wait_seconds)[0]:
            if not request.capacity():
                raise waited_in_vain(settings, request)
        try:
            return ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise MscglError(f"encoding failed: {str(error).splitlines()[0]}") from None

    def spread(encode: Encode, batches: Iterable[Parcel]) -> Iterator[Encoded]:
        under_way = deque[ray.ObjectRef]()
        for batch in batches:
            under_way.append(remote.remote(encode, batch, packed(batch.source), request.cpus))
            if len(under_way) > _AHEAD * max(1, request.capacity()):
                yield result(under_way.popleft())
        yield from map(result, under_way)

    return spread


@dataclass(frozen=True)
class _Encoder:
    """An encoder's files in the object store, from which each machine fetches them once, into its cache."""

    digest: str
    files: dict[str, ray.ObjectRef]

    @classmethod
    def pack(cls, source: Source) -> "_Encoder":
        folder = encoder_folder(source)
        files = {
            path.relative_to(folder).as_posix(): ray.put(np.fromfile(path, np.uint8))
            for path in needed_files(folder, source)
        }
        return cls(str(in_folder(source, folder).revision), files)

    def unpack(self) -> Path:
        folder = EncoderSettings().cache_folder / "encoders" / self.digest
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            for name, reference in self.files.items():
                if not (folder / name).exists():
                    with replacing(folder / name) as temporary:
                        ray.get(reference).tofile(temporary)
        return folder.resolve()


def _encode(encode: Encode, batch: Parcel, encoder: _Encoder, cpus: int) -> Encoded:
    """Loading the copy checks it against the digest."""
    from mscgl.trainers.threads import threads

    copy = batch.source.model_copy(update={"encoder": str(encoder.unpack()), "revision": encoder.digest})
    with threads(cpus):
        return encode(replace(batch, source=copy))
