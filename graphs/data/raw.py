"""A task folder that has been read and checked, but not yet encoded."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mscgl.base.errors import InputError
from mscgl.base.files import content_key
from mscgl.base.hashing import mixed, stamped
from mscgl.base.problems import count, listed
from mscgl.graphs.data.duplicates import Keys, column_keys, feature_keys
from mscgl.graphs.data.interactions import shared_user_links
from mscgl.graphs.data.links import Links, Outside
from mscgl.graphs.data.npy import Ready
from mscgl.graphs.data.observations import Observations
from mscgl.graphs.data.pictures import PictureError, inspect_pictures, is_url, locate
from mscgl.graphs.data.splits import NONE, Split, split_labels
from mscgl.graphs.data.targets import CLASSES, TargetKind
from mscgl.graphs.tables import TEXT

Kind = Literal["text", "image"]
KINDS: tuple[Kind, ...] = ("text", "image")
MAX_NAME = 240
"""The bytes of a task's name, which with a number in front becomes a folder's name in the run."""


@dataclass(frozen=True)
class Items:
    """A column that an encoder will turn into features."""

    kind: Kind
    values: list[Any]
    """For each node its text, or its picture's path or bytes."""
    keys: list[bytes]
    """The content key of each value; empty where the node has none."""

    @property
    def missing(self) -> np.ndarray:
        return np.array([not key for key in self.keys], dtype=bool)

    @property
    def hashes(self) -> np.ndarray:
        """As `Modality.keys`."""
        return np.frombuffer(b"".join(key[:8] or bytes(8) for key in self.keys), "<u8")

    @property
    def gaps(self) -> str:
        """A note that counts the nodes with none."""
        noun = "picture" if self.kind == "image" else "text"
        return f"no {noun} for {self.keys.count(b''):,} of {count(len(self.keys), 'node')}"


def text_items(cells: pd.Series) -> Items:
    """Line ends and accents take one form, whichever system saved them."""
    texts = [unicodedata.normalize("NFC", cell).replace("\r\n", "\n") for cell in cells.tolist()]
    return Items("text", texts, [content_key(text.encode()) if text else b"" for text in texts])


def picture_items(cells: Sequence[str | bytes], folder: Path) -> tuple[Items, dict[int, str]]:
    """The pictures, and by position what is wrong with those that cannot be used, which count as missing.

    A cell is a path that starts from `folder`, or a picture file's bytes.
    """
    places = {
        cell: cell if isinstance(cell, bytes) else locate(folder, cell)
        for cell in dict.fromkeys(cells)
        if cell and (isinstance(cell, bytes) or not is_url(cell))
    }
    outcomes = dict(zip(places, inspect_pictures(list(places.values())), strict=True))
    address = PictureError("is a URL; `mscgl import table --download` fetches those")
    found = [outcomes.get(cell, address) if cell else b"" for cell in cells]
    keys = [key if isinstance(key, bytes) else b"" for key in found]
    values = [places[cell] if key else "" for cell, key in zip(cells, keys, strict=True)]
    faults = {at: str(error) for at, error in enumerate(found) if isinstance(error, PictureError)}
    return Items("image", values, keys), faults


def cell_list(cells: pd.Series) -> list[str]:
    """As `cells.tolist()`, but equal cells are one object, so that a category takes eight bytes a row."""
    codes, distinct = pd.factorize(cells)
    return np.asarray(distinct, dtype=object)[codes].tolist()


def picked(cells: Sequence[str] | None, rows: np.ndarray) -> list[str]:
    """Those rows' cells, which are empty where there is no column."""
    return [""] * len(rows) if cells is None else [cells[row] for row in rows.tolist()]


class ModalitySummary(NamedTuple):
    width: int | None
    """None for what is still to be encoded."""
    missing: int


@dataclass(frozen=True)
class RawGraph:
    """The nodes and edges of a folder."""

    folder: Path
    ids: list[str]
    links: Links
    ready: Mapping[str, np.ndarray]
    """The features that need no encoder, by modality."""
    to_encode: dict[str, Items]
    notes: list[str]
    """What the user should know, though it stops nothing."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict, kw_only=True)
    """As `Graph.columns`."""
    labels: Sequence[str] | None = field(default=None, kw_only=True)
    """Each node's label, "" where it has none. None if there is no such column."""
    kind: TargetKind = field(default=CLASSES, kw_only=True)
    parts: np.ndarray | None = field(default=None, kw_only=True)
    """[nodes] int8: the split that the user gave, as the part numbers of `splits`. None if there is none."""
    own_ids: bool = field(default=True, kw_only=True)
    """False where the ids are only row numbers, which say nothing of a row in another file."""
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict, kw_only=True)
    """By kind of link, each node's group, "" where it has none. `links` already joins a group's members."""
    group_names: Sequence[str] | None = field(default=None, kw_only=True)
    """Each node's `group` cell: equal ones stay in one part of a split. None if there is no such column."""
    outside: Outside = field(default_factory=Outside, kw_only=True)
    times: np.ndarray | None = field(default=None, kw_only=True)
    users: sparse.csr_array | None = field(default=None, kw_only=True)
    """Both as a `Graph` has them."""

    @property
    def edges(self) -> np.ndarray:
        return self.links.edges

    def completed(self) -> "RawGraph":
        """With the links that follow from ids that return, and from shared users."""
        links = self.links if self.times is None else Observations(self.ids, self.times).linked(self.links)
        if self.users is not None:
            links = Links.joined([links, shared_user_links(self.users, self.ids)]).tidy(links.directed)
        return replace(self, links=links)

    @property
    def modalities(self) -> dict[str, ModalitySummary]:
        held = self.ready.held if isinstance(self.ready, Ready) else self.ready
        ready = {name: ModalitySummary(features.shape[1], 0) for name, features in held.items()}
        raw = {name: ModalitySummary(None, items.keys.count(b"")) for name, items in self.to_encode.items()}
        return dict(sorted((ready | raw).items()))

    def keys(self, nodes: np.ndarray, *known: Any) -> Keys:
        """What sets those nodes together. `known` is what `Keys.of` takes of an earlier task."""
        held = self.ready.held if isinstance(self.ready, Ready) else self.ready
        contents = np.zeros(len(nodes), np.uint64)
        for name in sorted(held):
            contents = mixed(contents) + feature_keys(held[name], telling=True)[nodes]
        if "image" in self.to_encode:
            contents = mixed(contents) + self.to_encode["image"].hashes[nodes]
        if not self.modalities:
            contents = column_keys(
                [picked(self.columns[name], nodes) for name in sorted(self.columns)], nodes
            )
        texts = picked(self.to_encode["text"].values, nodes) if "text" in self.to_encode else None
        keys = Keys.of(self.group_names and picked(self.group_names, nodes), texts, contents, *known)
        return (
            keys
            if self.times is None
            else replace(keys, hashes=stamped(keys.hashes.T, self.times[nodes]).T.copy())
        )


@dataclass(frozen=True)
class RawTask(RawGraph):
    """A graph with its labels."""

    name: str
    split: Split
    fingerprint: str
    """A digest of the content, which neither the seed, the path nor the way of saving the tables changes."""
    plainer: tuple[str, str]
    """The same without direction, weights, times and users, and the first without columns and kinds too."""
    split_keys: Keys
    """Those of the nodes that are in a part of the split."""

    @classmethod
    def of(cls, graph: RawGraph, name: str, ready: Mapping[str, bytes], seed: int, where: str) -> "RawTask":
        """From a graph that has labels, and the digests of its ready features."""
        if not 0 < len(name.encode(errors="replace")) <= MAX_NAME or re.search("[\0\ud800-\udfff]", name):
            raise InputError(
                f"{graph.folder}: a task's name is UTF-8 text of up to {MAX_NAME} bytes; rename it"
            )
        labels = graph.labels or []
        column = pd.Series(labels, dtype=TEXT)
        parts = np.full(len(labels), NONE, np.int8) if graph.parts is None else graph.parts
        nodes = np.flatnonzero((column != "") & ((parts != NONE) | ~parts.any()))
        groups = np.arange(len(parts))
        keys = graph.keys(nodes)
        groups[nodes] = nodes[keys.groups()]
        split = split_labels(
            graph.ids,
            column,
            graph.parts,
            seed,
            where,
            graph.notes,
            groups=groups,
            times=graph.times,
            kind=graph.kind,
        )
        digests = {**ready, **{kind: b"\0".join(items.keys) for kind, items in graph.to_encode.items()}}
        whole = plain = bare = fingerprint([graph.ids, graph.edges, labels, parts, *_by_name(digests)])
        if graph.columns or graph.links.kinds:
            whole = plain = fingerprint([[bare], *_by_name(graph.columns), *_by_name(graph.links.by_kind)])
        links, users = graph.links, graph.users
        details = [links.index if links.directed else None, links.weight, links.time, graph.times]
        details += [] if users is None else [users.indptr, users.indices, users.data]
        if any(one is not None for one in details):
            whole = fingerprint(
                [[plain], *(b"" if one is None else one.astype("<f8").tobytes() for one in details)]
            )
        return cls(
            **vars(graph), name=name, split=split, fingerprint=whole, plainer=(bare, plain), split_keys=keys
        )

    def resplit(self, recorded: np.ndarray, seed: int, exactly: bool = False) -> "RawTask":
        """With each row in the part that a run `recorded` for it, if any, unless the user gave one.

        Unless `exactly`, a row goes with its group, and the latest rows are held out again.
        """
        notes = [note for note in self.notes if note not in self.split.notes]
        labels, where = pd.Series(self.labels, dtype=TEXT), str(self.folder)
        groups, times = (None, None) if exactly else (self.split.groups, self.times)
        split = split_labels(
            self.ids, labels, self.parts, seed, where, notes, recorded, groups, times, self.kind
        )
        kept = split.parts[np.flatnonzero(self.split.parts)] != NONE
        return replace(
            self,
            split=split,
            notes=notes,
            split_keys=replace(self.split_keys, hashes=self.split_keys.hashes[kept]),
        )


def link_notes(graph: RawGraph) -> list[str]:
    """What a task will read of its links."""
    if not len(links := graph.links):
        return ["no edges, so each node stands alone"]
    traits = {
        "a direction": links.directed,
        "weights": links.weight is not None,
        "times": links.time is not None,
    }
    notes = [f"the links have {listed(name for name in traits if traits[name])}"] * any(traits.values())
    if graph.times is not None and links.time is not None:
        late = int((links.time > graph.times[links.index].max(axis=0)).sum())
        notes += [f"later than both of their nodes, so not learned from: {count(late, 'link')}"] * bool(late)
    return notes


def _by_name(things: Mapping[str, Any]) -> list[Any]:
    return [sorted(things), *(things[name] for name in sorted(things))]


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
