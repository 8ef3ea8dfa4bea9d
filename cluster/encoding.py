"""Take encoders to the workers, which then need neither their folders nor the model hub."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import filelock
import numpy as np
import ray

from mscgl.base.files import replacing
from mscgl.cluster.runtime import is_local
from mscgl.cluster.tasks import spread
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.features import Encoded, EncoderSettings, Mapper, Parcel
from mscgl.graphs.encoders.files import COPIES, encoder_folder, in_folder, needed_files
from mscgl.search.resources import ResourceSettings


def encoding_mapper(settings: ResourceSettings) -> Mapper:
    """A `map` that runs on the cluster's workers. On a private Ray it is the plain one, with every core."""
    if is_local():
        return map
    packed = functools.cache(_Encoder.pack)

    def mapper(encode: Callable[[Parcel], Encoded], parcels: Iterable[Parcel]) -> Iterator[Encoded]:
        rest = iter(parcels)
        first = next(rest)  # all are for one encoder
        function = functools.partial(_encode, packed(first.source), encode)
        return spread(function, chain([first], rest), settings)

    return mapper


@dataclass(frozen=True)
class _Encoder:
    """An encoder's files in the object store, from which each machine fetches them once, into its cache."""

    source: Source
    digest: str | None
    files: dict[str, ray.ObjectRef]

    @classmethod
    def pack(cls, source: Source) -> "_Encoder":
        folder = encoder_folder(source)
        files = {
            path.relative_to(folder).as_posix(): ray.put(np.fromfile(path, np.uint8))
            for path in needed_files(folder, source)
        }
        return cls(source, in_folder(source, folder).revision, files)

    def unpack(self) -> None:
        """Loading the copy checks it against the digest."""
        folder = (EncoderSettings().cache_folder / "encoders" / str(self.digest)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            for name, reference in self.files.items():
                if not (folder / name).exists():
                    with replacing(folder / name) as temporary:
                        ray.get(reference).tofile(temporary)
        COPIES[self.source] = self.source.model_copy(update={"encoder": str(folder), "revision": self.digest})


def _encode(encoder: _Encoder, encode: Callable[[Parcel], Encoded], parcel: Parcel) -> Encoded:
    encoder.unpack()
    return encode(replace(parcel, gpu=parcel.gpu and bool(ray.get_gpu_ids())))
