"""A task folder that has been read and checked, but not yet encoded."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from mscgl.base.files import content_key
from mscgl.base.problems import count
from mscgl.graphs.pictures import PictureError, inspect_pictures, is_url, locate
from mscgl.graphs.splits import Split

Kind = Literal["text", "image"]
KINDS: tuple[Kind, ...] = ("text", "image")


@dataclass(frozen=True)
class Items:
    """A column that an encoder will turn into features."""

    kind: Kind
    values: list[str]
    """For each node its text, or the path of its picture."""
    keys: list[bytes]
    """The content key of each value; empty where the node has none."""

    @property
    def missing(self) -> np.ndarray:
        return np.array([not key for key in self.keys], dtype=bool)

    @property
    def gaps(self) -> str:
        """A note that counts the nodes with none."""
        noun = "picture" if self.kind == "image" else "text"
        return f"no {noun} for {self.keys.count(b''):,} of {count(len(self.keys), 'node')}"


def text_items(cells: pd.Series) -> Items:
    """Line ends and accents take one form, whichever system saved them."""
    texts = [unicodedata.normalize("NFC", cell).replace("\r\n", "\n") for cell in cells.tolist()]
    return Items("text", texts, [content_key(text.encode()) if text else b"" for text in texts])


def picture_items(cells: Sequence[str], folder: Path) -> tuple[Items, dict[int, str]]:
    """The pictures, and by position what is wrong with those that cannot be used, which count as missing."""
    distinct = [cell for cell in dict.fromkeys(cells) if cell and not is_url(cell)]
    outcomes = dict(zip(distinct, inspect_pictures([locate(folder, cell) for cell in distinct]), strict=True))
    outcomes[""] = b""
    address = PictureError("is a URL; `mscgl import table --download` fetches those")
    found = [outcomes.get(cell, address) for cell in cells]
    keys = [key if isinstance(key, bytes) else b"" for key in found]
    paths = [locate(folder, cell) if key else "" for cell, key in zip(cells, keys, strict=True)]
    faults = {at: str(error) for at, error in enumerate(found) if isinstance(error, PictureError)}
    return Items("image", paths, keys), faults


class ModalitySummary(NamedTuple):
    width: int | None
    """None for what is still to be encoded."""
    missing: int


@dataclass(frozen=True)
class RawGraph:
    """The nodes and edges of a folder."""

    folder: Path
    ids: list[str]
    edges: np.ndarray
    """As `Graph.edges`."""
    ready: dict[str, np.ndarray]
    """The .npy files, memory-mapped, by modality."""
    to_encode: dict[str, Items]
    notes: list[str]
    """What the user should know, though it stops nothing."""
    links: Mapping[str, np.ndarray] = field(default_factory=dict, kw_only=True)
    """As `Graph.links`."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict, kw_only=True)
    """As `Graph.columns`."""
    labels: Sequence[str] | None = field(default=None, kw_only=True)
    """Each node's label, "" where it has none. None if there is no such column."""
    parts: np.ndarray | None = field(default=None, kw_only=True)
    """[nodes] int8: the split that the user gave, as the part numbers of `splits`. None if there is none."""
    own_ids: bool = field(default=True, kw_only=True)
    """False where the ids are only row numbers, which say nothing of a row in another file."""

    @property
    def modalities(self) -> dict[str, ModalitySummary]:
        ready = {name: ModalitySummary(features.shape[1], 0) for name, features in self.ready.items()}
        raw = {name: ModalitySummary(None, items.keys.count(b"")) for name, items in self.to_encode.items()}
        return dict(sorted((ready | raw).items()))


@dataclass(frozen=True)
class RawTask(RawGraph):
    """A graph with its labels."""

    name: str
    split: Split
    fingerprint: str
    """A digest of the content, which neither the seed, the path nor the way of saving the tables changes."""


def task_fingerprint(graph: RawGraph, labels: pd.Series, parts: np.ndarray, ready: dict[str, bytes]) -> str:
    """`RawTask.fingerprint`, given the digests of the ready features."""
    digests = ready | {name: b"\0".join(items.keys) for name, items in graph.to_encode.items()}
    names = sorted(digests)
    return fingerprint(
        [graph.ids, graph.edges, labels.tolist(), parts, names, *map(digests.__getitem__, names)]
    )


def fingerprint(parts: Iterable[bytes | np.ndarray | Sequence[str]]) -> str:
    """One digest of several things, none of which can run into the next."""
    keys = []
    for part in parts:
        if isinstance(part, np.ndarray):
            keys.append(content_key(np.ascontiguousarray(part, dtype="<i8").reshape(-1).view(np.uint8).data))
        elif isinstance(part, bytes):
            keys.append(content_key(part))
        else:
            lengths = np.fromiter(map(len, part), dtype="<i8")
            keys += [content_key(lengths.tobytes()), content_key("".join(part).encode())]
    return content_key(b"".join(keys)).hex()
