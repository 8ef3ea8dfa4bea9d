"""What the store keeps of a labelled row: salted hashes of its id and content, its label and its split."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mscgl.base.hashing import hashed, mixed, stamped
from mscgl.graphs.data.columns import Column, fit_columns
from mscgl.graphs.data.duplicates import ROOT, feature_keys
from mscgl.graphs.data.splits import TEST, TRAIN, VAL
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask

_COLUMNS = ""
"""Stands for all the columns together, and is no modality's name."""
_NODE = "/"
"""Stands for the id with the columns, where a graph's nodes have no other content."""
_LINK_BITS = np.uint64(36)
_LATER = {
    "tags": np.uint64,
    "links": np.uint64,
    "keys": np.uint64,
    "counted": bool,
    "former": np.uint64,
    "intake": np.int32,
}


@dataclass(frozen=True)
class Rows:
    """Every array has an entry for each row. Those from `keys` on are zeros unless they are given."""

    ids: np.ndarray
    """uint64, and 0 where the user gave none."""
    contents: Mapping[str, np.ndarray]
    """uint64 by input, and 0 where the row lacks it."""
    parts: np.ndarray
    """None for a row that an update added, so that a relearn may put it in any."""
    labels: np.ndarray
    """Positions in the task's outputs, and -1 for a row that is kept for testing."""
    keys: np.ndarray = None  # type: ignore[assignment]
    """As `Keys.hashes`."""
    counted: np.ndarray = None  # type: ignore[assignment]
    """Whether it is in the members' sums."""
    former: np.ndarray = None  # type: ignore[assignment]
    """Not 0 for an earlier form of a row, which has its id here instead."""
    intake: np.ndarray = None  # type: ignore[assignment]
    """The number of the update that gave it its label, or 0."""
    links: np.ndarray = None  # type: ignore[assignment]
    """As `link_keys` gives them."""
    tags: np.ndarray = None  # type: ignore[assignment]
    """As `tag_keys` gives them."""

    def __post_init__(self) -> None:
        for name, kind in _LATER.items():
            if getattr(self, name) is None:
                shape = (len(self.ids), ROOT + 1) if name == "keys" else len(self.ids)
                object.__setattr__(self, name, np.zeros(shape, kind))

    @classmethod
    def of(
        cls, graph: Graph, nodes: np.ndarray, own_ids: bool, salt: str, columns: Sequence[Column] | None
    ) -> "Rows":
        """Those nodes, as training rows with no label yet. With no `columns`, cells go by their spelling.

        A row of another time is another row. One with no content is as old as its graph's latest link.
        """
        ids = (
            hashed((graph.ids[node] for node in nodes), salt) if own_ids else np.zeros(len(nodes), np.uint64)
        )
        keys = {
            name: (feature_keys(one.features) if one.keys is None else one.keys)[nodes]
            for name, one in graph.modalities.items()
        }
        if columns is None:
            cells = [hashed((cells[node] for node in nodes), name) for name, cells in graph.columns.items()]
        else:
            cells = [column.hashes(column.cells(graph, nodes)) for column in columns]
        if cells:
            keys[_COLUMNS] = functools.reduce(np.add, cells)
        if not graph.modalities:
            keys[_NODE] = hashed(graph.ids[node] for node in nodes) + keys.get(_COLUMNS, np.uint64(0))
        times = np.full(len(nodes), np.inf if graph.modalities else graph.links.latest)
        times = times if graph.times is None else graph.times[nodes]
        contents = {name: salted(stamped(key, times), salt) for name, key in keys.items()}
        parts, labels = np.full(len(nodes), TRAIN, np.int8), np.full(len(nodes), -1, np.int32)
        return cls(stamped(ids, times), contents, parts, labels)

    @classmethod
    def of_task(cls, task: TrainingTask, own_ids: bool, salt: str, refit: bool) -> "Rows":
        """Its training, validation and test rows, in the graph's order."""
        graph, known = (
            task.graph,
            task.train + task.val + Labelled(task.tested, np.full(len(task.tested), -1)),
        )
        rows = cls.of(graph, known.nodes, own_ids, salt, fit_columns(graph.columns))
        rows.labels[:] = known.labels
        rows.parts[np.isin(known.nodes, task.val.nodes)], rows.parts[known.labels < 0] = VAL, TEST
        return replace(
            rows,
            contents={name: one for name, one in rows.contents.items() if name != _NODE or graph.linked},
            counted=np.isin(rows.parts, (TRAIN, VAL) if refit else TRAIN),
            links=link_keys(graph, known.nodes, salt),
            tags=tag_keys(known) * (known.labels >= 0),
        )

    @classmethod
    def stored(cls, arrays: Mapping[str, np.ndarray]) -> "Rows":
        """The inverse of `arrays`."""
        contents = {key[8:]: value for key, value in arrays.items() if key.startswith("content.")}
        return cls(contents=contents, **{key: one for key, one in arrays.items() if "." not in key})

    def arrays(self) -> dict[str, np.ndarray]:
        contents = {f"content.{name}": keys for name, keys in self.contents.items()}
        return {name: one for name, one in vars(self).items() if name != "contents"} | contents

    def some(self, places: np.ndarray) -> "Rows":
        return Rows.stored({name: array[places] for name, array in self.arrays().items()})

    def like(self, other: "Rows") -> "Rows":
        """With just the other's inputs."""
        none = np.zeros(len(self.ids), np.uint64)
        return replace(self, contents={name: self.contents.get(name, none) for name in other.contents})

    def __add__(self, other: "Rows") -> "Rows":
        theirs = other.like(self).arrays()
        return Rows.stored({name: np.concatenate([own, theirs[name]]) for name, own in self.arrays().items()})

    def content(self, inputs: set[str] | None = None) -> np.ndarray:
        """One hash for those inputs, or for all."""
        total = np.zeros(len(self.ids), np.uint64)
        for name in self.contents if inputs is None else inputs:
            total += self.contents.get(name, np.uint64(0)) * (hashed([f".{name}"]) | np.uint64(1))
        return total

    @property
    def modalities(self) -> set[str]:
        """The inputs that say which thing a row is. A price may change, so columns do only by themselves."""
        return self.contents.keys() - {_COLUMNS} or set(self.contents)

    def shares_key(self, others: "Rows") -> np.ndarray:
        """Whether each of the others is of one group with a row here. Without keys, equal rows are."""
        if not self.keys.any():
            return self.by_content(others) >= 0
        theirs = others.keys[:, :ROOT]
        return ((theirs != 0) & np.isin(theirs, self.keys[:, :ROOT])).any(axis=1)

    def relinked(self, before: "Rows") -> np.ndarray:
        """Whether each has other links than it had, and no fewer, which would be only a part of them."""
        return (self.links != before.links) & (self.links >> _LINK_BITS >= before.links >> _LINK_BITS)

    def by_id(self, others: "Rows") -> np.ndarray:
        """The place here of each of the others, or -1."""
        return _places(self.ids, others.ids)

    def by_content(self, others: "Rows", in_turn: bool = False) -> np.ndarray:
        """The same, by the modalities that both have, or if there are none by their columns.

        `in_turn` matches the second of some equal rows with the second, and so on.
        """
        common = self.contents.keys() & others.contents.keys()
        both = [rows.content(common - {_COLUMNS} or common) for rows in (self, others)]
        return _places(*(map(_numbered, both) if in_turn else both))


def tag_keys(rows: Labelled) -> np.ndarray:
    """For each row, a hash of the outputs that it has as tags, or 0."""
    keys = np.zeros(len(rows.nodes), np.uint64)
    if rows.values is not None:
        places, tags = rows.values.nonzero()
        np.add.at(keys, places, mixed(tags.astype(np.uint64)))
    return keys


def link_keys(graph: Graph, nodes: np.ndarray, salt: str) -> np.ndarray:
    """For each node, the number of its links, and in the low bits a hash of their other ends and weights."""
    links, sums = graph.links, np.zeros(len(graph.ids), np.uint64)
    if graph.linked:
        ids = hashed(graph.ids, salt)
        for own, other in (links.index, links.index[::-1]):
            np.add.at(
                sums, own, ids[other] if links.weight is None else mixed(stamped(ids[other], links.weight))
            )
    sizes = np.bincount(links.index.ravel(), minlength=len(sums)).astype(np.uint64)
    return (sizes << _LINK_BITS | sums % (np.uint64(1) << _LINK_BITS))[nodes]


def _numbered(keys: np.ndarray) -> np.ndarray:
    return keys + mixed(pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)) * (keys != 0)


def _places(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    distinct, first = np.unique(known, return_index=True)
    return np.where(wanted != 0, np.append(first, -1)[pd.Index(distinct).get_indexer(wanted)], -1)


def salted(keys: np.ndarray, salt: str) -> np.ndarray:
    """0 stays 0."""
    one, two = hashed(["one", "two"], salt)
    return (mixed(keys ^ one) + mixed(keys ^ two)) * (keys != 0)
