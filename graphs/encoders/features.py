"""From texts and pictures to features, through the cache. Only a cache miss imports torch."""

import io
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from PIL import Image

from mscgl.base.errors import InputError
from mscgl.base.files import MIB, content_key
from mscgl.graphs.arrays import as_floats, zeros
from mscgl.graphs.encoders.cache import FeatureCache
from mscgl.graphs.encoders.files import pin
from mscgl.graphs.encoders.settings import EncoderSettings
from mscgl.graphs.pictures import PictureError, read_picture
from mscgl.graphs.raw import Items, Kind, RawGraph, RawTask
from mscgl.graphs.task import Graph, Modality, Source, Task

__all__ = [
    "Batch",
    "EncoderSettings",
    "Mapper",
    "Progress",
    "encode_batch",
    "encode_graph",
    "encode_items",
    "encode_task",
    "release_encoders",
    "source_for",
]

_BATCH_BYTES = 64 * MIB


@dataclass(frozen=True)
class Batch:
    """One unit of work, which any machine can do without the user's files."""

    kind: Kind
    source: Source
    items: list[str] | list[bytes]
    """Texts, or the bytes of picture files."""


Mapper = Callable[[Callable[[Batch], np.ndarray], Iterable[Batch]], Iterable[np.ndarray]]
"""Like `map`: results in order. Batches are made as they are taken, so take only a few ahead."""
Progress = Callable[[str, int, int], None]
"""Called with a description, the items done, and their total."""


def silent(description: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def encode_batch(batch: Batch) -> np.ndarray:
    """[items, width] in half precision. The encoder stays loaded in the calling process."""
    from mscgl.graphs.encoders.networks import encode

    return encode(batch.kind, batch.source, batch.items)


def release_encoders() -> None:
    """Free the encoders that this process has loaded, if any."""
    if encoders := sys.modules.get("mscgl.graphs.encoders.networks"):
        encoders.release()


def source_for(kind: str, settings: EncoderSettings) -> Source:
    """The configured encoder, pinned to its present version."""
    if kind == "text":
        return pin(settings.text).model_copy(update={"max_tokens": settings.max_tokens})
    return pin(settings.image, owner="timm")


def encode_task(
    raw: RawTask, settings: EncoderSettings, mapper: Mapper = map, progress: Progress = silent
) -> Task:
    """A task to learn, by the configured encoders."""
    sources = dict.fromkeys(raw.ready, Source()) | {
        name: source_for(name, settings) for name in raw.to_encode
    }
    return raw.split.task(raw.name, encode_graph(raw, sources, settings, mapper, progress))


def encode_graph(
    raw: RawGraph,
    sources: Mapping[str, Source],
    settings: EncoderSettings,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Graph:
    """Exactly the modalities in `sources`, each by the encoder and version named there."""
    absent = [
        f"{raw.folder}: the task was learned with "
        + (
            f"a column {name!r}, which the nodes table lacks"
            if source.encoder
            else f"{name}.npy, which is absent"
        )
        for name, source in sources.items()
        if name not in (raw.to_encode if source.encoder else raw.ready)
    ]
    if absent:
        raise InputError("\n".join(absent))
    modalities = {
        name: encode_items(raw.to_encode[name], source, settings, mapper, progress)
        if source.encoder
        else Modality(as_floats(raw.ready[name], settings.cache_folder), source)
        for name, source in sorted(sources.items())
    }
    texts = raw.to_encode["text"].values if "text" in sources and sources["text"].encoder else None
    return Graph(raw.ids, modalities, raw.edges, raw.links, texts, raw.columns)


def encode_items(
    items: Items, source: Source, settings: EncoderSettings, mapper: Mapper = map, progress: Progress = silent
) -> Modality:
    """One column's features. Equal items are encoded once, and each batch is cached as soon as it is done."""
    cache = FeatureCache(settings.cache_folder, items.kind, source)
    rows = defaultdict(list)
    for row, key in enumerate(items.keys):
        rows[key].append(row)
    rows.pop(b"", None)
    nodes = len(items.keys)
    hashes = np.frombuffer(b"".join(key[:8] or bytes(8) for key in items.keys), "<u8")
    if not rows:
        features = zeros((nodes, _width(items.kind, source, cache)), np.float16, settings.cache_folder)
        return Modality(features, source, items.missing, hashes)

    wanted = set(rows)

    def encoded() -> Iterator[tuple[list[bytes], np.ndarray]]:
        """Runs once the cache has given all it has."""
        todo = [(key, items.values[places[0]]) for key, places in rows.items() if key in wanted]
        if not todo:
            return
        description, done = (
            f"Encoding {'text' if items.kind == 'text' else 'pictures'}",
            len(rows) - len(todo),
        )
        progress(description, done, len(rows))
        sent: deque[list[bytes]] = deque()
        for block in mapper(encode_batch, _batches(items.kind, source, todo, settings.batch_size, sent)):
            keys = sent.popleft()
            cache.add(keys, block)
            done += len(keys)
            progress(description, done, len(rows))
            yield keys, block

    blocks = chain(cache.find(wanted), encoded())
    first = next(blocks)
    features = zeros((nodes, first[1].shape[1]), np.float16, settings.cache_folder)
    for keys, block in chain([first], blocks):
        places = [rows[key] for key in keys]
        features[list(chain(*places))] = block.repeat([len(some) for some in places], axis=0)
    missing = items.missing
    return Modality(features, source, missing if missing.any() else None, hashes)


def _batches(
    kind: Kind, source: Source, todo: Sequence[tuple[bytes, str]], size: int, sent: deque[list[bytes]]
) -> Iterator[Batch]:
    """The work in batches, whose keys are added to `sent`. Texts of like length go together."""
    if kind == "text":
        todo = sorted(todo, key=lambda item: len(item[1]))
    keys, contents, held = [], [], 0
    for number, (key, value) in enumerate(todo, 1):
        keys.append(key)
        contents.append(value if kind == "text" else _unchanged_picture(value, key))
        held += len(contents[-1])
        if len(keys) == size or held > _BATCH_BYTES or number == len(todo):
            sent.append(keys)
            yield Batch(kind, source, contents)  # type: ignore[arg-type]
            keys, contents, held = [], [], 0


def _unchanged_picture(path: str, key: bytes) -> bytes:
    try:
        content = read_picture(path)
    except PictureError as error:
        raise InputError(f"{path}: {error}") from None
    if content_key(content) != key:
        raise InputError(f"{path}: changed while it was being read; run the command again")
    return content


def _width(kind: Kind, source: Source, cache: FeatureCache) -> int:
    """With nothing to encode, the width comes from a blank item, which is cached like any other."""
    key = content_key(b"")
    for _, features in cache.find({key}):
        return features.shape[1]
    blank = io.BytesIO()
    Image.new("RGB", (1, 1)).save(blank, "PNG")
    features = encode_batch(Batch(kind, source, ["."] if kind == "text" else [blank.getvalue()]))
    cache.add([key], features)
    return features.shape[1]
