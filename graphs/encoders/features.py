"""From texts and pictures to features, through the cache."""

import functools
import io
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from mscgl.base.devices import usable_device
from mscgl.base.errors import InputError
from mscgl.base.files import MIB, content_key
from mscgl.graphs.data.arrays import as_floats, zeros
from mscgl.graphs.data.pictures import PictureError, read_picture
from mscgl.graphs.data.raw import KINDS, Items, Kind, RawGraph, RawTask, text_items
from mscgl.graphs.data.targets import Numbers
from mscgl.graphs.data.task import FIELD_BREAK, Graph, Modality, Source, Task
from mscgl.graphs.encoders.cache import FeatureCache, feature_space
from mscgl.graphs.encoders.settings import NO_ENCODER, EncoderSettings
from mscgl.graphs.encoders.sources import source_for

__all__ = [
    "Encoded",
    "EncoderSettings",
    "Mapper",
    "Parcel",
    "Progress",
    "encode_graph",
    "encode_items",
    "encode_names",
    "encode_parcel",
    "encode_task",
    "release_encoders",
    "silent",
    "source_for",
]

_PARCEL_BYTES = 64 * MIB


@dataclass(frozen=True)
class Parcel:
    """One unit of work, which any machine can do without the user's files."""

    kind: Kind
    source: Source
    items: list[Any]
    """Texts, or the bytes of picture files."""
    precision: str = "float32"
    """A machine that cannot hold this one uses float32."""
    gpu: bool = True


class Encoded(NamedTuple):
    features: np.ndarray
    """[items, width] in half precision."""
    precision: str
    """What they were computed in."""


Mapper = Callable[[Callable[[Parcel], Encoded], Iterable[Parcel]], Iterable[Encoded]]
"""Like `map`: results in order. Parcels are made as they are taken, so take only a few ahead."""
Progress = Callable[[str, int, int], None]
"""Called with a description, the items done, and their total."""


def silent(description: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def encode_parcel(parcel: Parcel) -> Encoded:
    """The encoder stays loaded in the calling process."""
    from mscgl.graphs.encoders.networks import encode

    precision = parcel.precision if parcel.precision == _precision(parcel.gpu) else "float32"
    device = usable_device(parcel.gpu)
    return Encoded(encode(parcel.kind, parcel.source, parcel.items, device, precision), precision)


def release_encoders() -> None:
    """Free the encoders that this process has loaded, if any."""
    if encoders := sys.modules.get("mscgl.graphs.encoders.networks"):
        encoders.release()


def encode_task(
    raw: RawTask,
    settings: EncoderSettings,
    mapper: Mapper = map,
    progress: Progress = silent,
    chosen: Mapping[str, Source] | None = None,
) -> Task:
    """A task to learn, by the `chosen` encoders or else the configured ones."""
    sources = dict.fromkeys(raw.ready, Source()) | dict(
        chosen or {name: source_for(name, settings) for name in raw.to_encode}
    )
    task = raw.split.task(raw.name, encode_graph(raw, sources, settings, mapper, progress))
    if "text" not in raw.to_encode or raw.kind.type is Numbers:
        return task
    names = encode_names(task.training.classes, sources["text"], settings, mapper)
    return replace(task, training=replace(task.training, names=names))


def encode_names(
    classes: Sequence[str], source: Source, settings: EncoderSettings, mapper: Mapper = map
) -> Graph:
    """A node for each class, whose text is its name."""
    items = text_items(pd.Series(classes, dtype=object))
    text = encode_items(items, source, settings, mapper)
    return Graph(list(classes), {"text": text}, texts=items.values)


def encode_graph(
    raw: RawGraph,
    sources: Mapping[str, Source],
    settings: EncoderSettings,
    mapper: Mapper = map,
    progress: Progress = silent,
    cache: bool = True,
) -> Graph:
    """Exactly the modalities in `sources`, each by the encoder and version named there.

    Where some other input is there, an absent column of texts or pictures is missing in every row.
    """
    present = {name for name in sources if name in (raw.to_encode if sources[name].encoder else raw.ready)}
    absent = [
        f"{raw.folder}: the task was learned with "
        + (
            f"a column {name!r}, which the nodes table lacks"
            if source.encoder
            else f"{name}.npy, which is absent"
        )
        for name, source in sources.items()
        if name not in present and not (source.encoder and (present or raw.columns))
    ]
    if absent:
        raise InputError("\n".join(absent))
    columns = {
        kind: raw.to_encode.get(kind) or Items(kind, [""] * len(raw.ids), [b""] * len(raw.ids))
        for kind in KINDS
        if kind in sources and sources[kind].encoder
    }
    modalities = {
        name: encode_items(columns[name], source, settings, mapper, progress, cache)  # type: ignore[index]
        if source.encoder
        else Modality(as_floats(raw.ready[name], settings.cache_folder), source)
        for name, source in sorted(sources.items())
    }
    texts = columns["text"].values if "text" in columns else None
    return Graph(raw.ids, modalities, raw.links, texts, raw.columns, raw.times, raw.users)


def encode_items(
    items: Items,
    source: Source,
    settings: EncoderSettings,
    mapper: Mapper = map,
    progress: Progress = silent,
    cache: bool = True,
) -> Modality:
    """One column's features. Equal items are encoded once, and each parcel is cached as soon as it is done.

    Without `cache`, the feature cache is neither read nor written.
    """
    missing = items.missing if b"" in items.keys else None
    if source.encoder == NO_ENCODER:
        return Modality(np.zeros((len(items.keys), 0), np.float16), source, missing, items.hashes)
    if source.first_field:
        firsts = text_items(
            pd.Series([text.partition(FIELD_BREAK)[0] for text in items.values], dtype=object)
        )
        found = encode_items(
            firsts, source.model_copy(update={"first_field": False}), settings, mapper, progress, cache
        )
        return replace(found, source=source, keys=items.hashes)
    rows = defaultdict(list)
    for row, key in enumerate(items.keys):
        rows[key].append(row)
    rows.pop(b"", None)
    empty = Parcel(items.kind, source, [], _precision(settings.gpu), settings.gpu)
    kept = FeatureCache(settings.cache_folder) if cache else None
    distinct = {key: items.values[places[0]] for key, places in rows.items()}
    blocks = _blocks(distinct, empty, kept, settings.batch_size, mapper, progress)
    first = next(blocks, None)
    width = first[1].shape[1] if first else _width(items.kind, source, settings.gpu)
    features = zeros((len(items.keys), width), np.float16, settings.cache_folder)
    for keys, block in chain([first] if first else [], blocks):
        places = [rows[key] for key in keys]
        features[list(chain(*places))] = block.repeat([len(some) for some in places], axis=0)
    return Modality(features, source, missing, items.hashes)


def _blocks(
    todo: dict[bytes, Any],
    empty: Parcel,
    cache: FeatureCache | None,
    size: int,
    mapper: Mapper,
    progress: Progress,
) -> Iterator[tuple[list[bytes], np.ndarray]]:
    """Keys and their features: first all that the cache has, then the rest."""
    total, space = len(todo), functools.partial(feature_space, empty.kind, empty.source)
    if cache:
        for precision in dict.fromkeys([empty.precision] if mapper is map else [empty.precision, "float32"]):
            for keys, block in cache.find(space(precision), list(todo)):
                for key in keys:
                    del todo[key]
                yield keys, block
    if not todo:
        return
    description, done = f"Encoding {'text' if empty.kind == 'text' else 'pictures'}", total - len(todo)
    progress(description, done, total)
    sent: deque[list[bytes]] = deque()
    for block, precision in mapper(encode_parcel, _parcels(empty, list(todo.items()), size, sent)):
        keys = sent.popleft()
        if cache:
            cache.add(space(precision), keys, block)
        done += len(keys)
        progress(description, done, total)
        yield keys, block


def _parcels(
    empty: Parcel, todo: list[tuple[bytes, Any]], size: int, sent: deque[list[bytes]]
) -> Iterator[Parcel]:
    """The work in parcels, whose keys are added to `sent`. Texts of like length go together."""
    if empty.kind == "text":
        todo.sort(key=lambda item: len(item[1]))
    keys, contents, held = [], [], 0
    for number, (key, value) in enumerate(todo, 1):
        keys.append(key)
        contents.append(value if empty.kind == "text" else _unchanged_picture(value, key))
        held += len(contents[-1])
        if len(keys) == size or held > _PARCEL_BYTES or number == len(todo):
            sent.append(keys)
            yield replace(empty, items=contents)
            keys, contents, held = [], [], 0


def _unchanged_picture(path: str | bytes, key: bytes) -> bytes:
    if isinstance(path, bytes):
        return path
    try:
        content = read_picture(path)
    except PictureError as error:
        raise InputError(f"{path}: {error}") from None
    if content_key(content) != key:
        raise InputError(f"{path}: changed while it was being read; run the command again")
    return content


def _precision(gpu: bool) -> str:
    from mscgl.graphs.encoders.precision import best_precision

    return best_precision(usable_device(gpu))


@functools.cache
def _width(kind: Kind, source: Source, gpu: bool) -> int:
    """With nothing to encode, the width comes from a blank item."""
    blank = io.BytesIO()
    Image.new("RGB", (1, 1)).save(blank, "PNG")
    items = ["." if kind == "text" else blank.getvalue()]
    return encode_parcel(Parcel(kind, source, items, _precision(gpu), gpu)).features.shape[1]
