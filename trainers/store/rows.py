"""What the store keeps of a labelled row: salted hashes of its id and content, its label and its split."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mscgl.base.hashing import hashed, mixed
from mscgl.graphs.arrays import row_slices
from mscgl.graphs.splits import TEST, TRAIN, VAL
from mscgl.graphs.task import Graph, Labelled, Modality, TrainingTask

_COLUMNS = ""
"""Stands for all the columns together, and is no modality's name."""


@dataclass(frozen=True)
class Rows:
    """Every array has an entry for each row."""

    ids: np.ndarray
    """uint64, and 0 where the user gave none."""
    contents: Mapping[str, np.ndarray]
    """uint64 by input, and 0 where the row lacks it."""
    parts: np.ndarray
    labels: np.ndarray
    """Positions in the task's outputs, and -1 for a test row."""

    @classmethod
    def of(cls, graph: Graph, nodes: np.ndarray, own_ids: bool, salt: str) -> "Rows":
        """Those nodes, as training rows with no label yet."""
        ids = (
            hashed((graph.ids[node] for node in nodes), salt) if own_ids else np.zeros(len(nodes), np.uint64)
        )
        keys = {name: _keys(modality, nodes) for name, modality in graph.modalities.items()}
        if graph.columns:
            cells = (hashed((cells[node] for node in nodes), name) for name, cells in graph.columns.items())
            keys[_COLUMNS] = functools.reduce(np.add, cells)
        one, two = hashed(["one", "two"], salt)
        contents = {name: (mixed(key ^ one) + mixed(key ^ two)) * (key != 0) for name, key in keys.items()}
        return cls(ids, contents, np.full(len(nodes), TRAIN, np.int8), np.full(len(nodes), -1, np.int32))

    @classmethod
    def of_task(cls, task: TrainingTask, own_ids: bool, salt: str) -> "Rows":
        """Its training, validation and test rows, in the graph's order."""
        known = task.train + task.val + Labelled(task.tested, np.full(len(task.tested), -1))
        rows = cls.of(task.graph, known.nodes, own_ids, salt)
        rows.labels[:] = known.labels
        rows.parts[np.isin(known.nodes, task.val.nodes)], rows.parts[known.labels < 0] = VAL, TEST
        return rows

    @classmethod
    def stored(cls, arrays: Mapping[str, np.ndarray]) -> "Rows":
        """The inverse of `arrays`."""
        contents = {key[8:]: value for key, value in arrays.items() if key.startswith("content.")}
        return cls(arrays["ids"], contents, arrays["parts"], arrays["labels"])

    def arrays(self) -> dict[str, np.ndarray]:
        contents = {f"content.{name}": keys for name, keys in self.contents.items()}
        return {"ids": self.ids, "parts": self.parts, "labels": self.labels} | contents

    def some(self, places: np.ndarray) -> "Rows":
        return Rows.stored({name: array[places] for name, array in self.arrays().items()})

    def like(self, other: "Rows") -> "Rows":
        """With just the other's inputs."""
        none = np.zeros(len(self.ids), np.uint64)
        return replace(self, contents={name: self.contents.get(name, none) for name in other.contents})

    def __add__(self, other: "Rows") -> "Rows":
        theirs = other.like(self).arrays()
        return Rows.stored({name: np.append(own, theirs[name]) for name, own in self.arrays().items()})

    def content(self, inputs: set[str] | None = None) -> np.ndarray:
        """One hash for those inputs, or for all."""
        total = np.zeros(len(self.ids), np.uint64)
        for name in self.contents if inputs is None else inputs:
            total += self.contents[name] * (hashed([f".{name}"]) | np.uint64(1))
        return total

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


def _numbered(keys: np.ndarray) -> np.ndarray:
    return keys + mixed(pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)) * (keys != 0)


def _places(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    distinct, first = np.unique(known, return_index=True)
    return np.where(wanted != 0, np.append(first, -1)[pd.Index(distinct).get_indexer(wanted)], -1)


def _keys(modality: Modality, nodes: np.ndarray) -> np.ndarray:
    """Ready features go by their values, whatever type holds them."""
    if modality.keys is not None:
        return modality.keys[nodes]
    features = modality.features
    factors = mixed(np.arange(1, features.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    keys = np.ones(len(features), np.uint64)
    for part in row_slices(features):
        bits = (features[part].astype(np.float64) + 0.0).view(np.uint64)
        keys[part] += (bits ^ bits >> np.uint64(32)) @ factors
    return keys[nodes]
