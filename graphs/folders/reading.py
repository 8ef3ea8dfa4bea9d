"""Reading and checking task folders. Nothing here needs an encoder or imports torch."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import SHOWN, Problems, count, listed, quoted
from mscgl.graphs.arrays import first_fault, open_features, scan
from mscgl.graphs.edges import read_edges
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.folders.streams import candidate_folders, nodes_table, task_folders, visible
from mscgl.graphs.raw import KINDS, Items, RawGraph, RawTask, picture_items, task_fingerprint, text_items
from mscgl.graphs.splits import NONE, SPELLINGS, split_labels, tidy_labels
from mscgl.graphs.tables import find_table, read_table, restore_ids
from mscgl.graphs.tables.headers import MissingColumnError
from mscgl.graphs.task import Source

__all__ = [
    "DataSettings",
    "RawGraph",
    "RawTask",
    "read_graph",
    "read_stream",
    "read_task",
    "task_folders",
    "task_name",
]


def task_name(folder: Path) -> str:
    """The folder's own name, also when it is given as `.`. A link keeps the link's name."""
    return Path(os.path.abspath(folder)).name  # noqa: PTH100


def read_stream(stream: Path, settings: DataSettings, seed: int) -> list[RawTask]:
    """Every task of a stream, or one error with the problems of them all."""
    problems, tasks = Problems(), []
    for folder in candidate_folders(Path(stream)):
        with problems.collecting():
            tasks.append(read_task(folder, settings, seed))
    problems.raise_if_any()
    return tasks


def read_task(folder: Path, settings: DataSettings, seed: int) -> RawTask:
    """A folder to learn from. `seed` decides the split where the table does not."""
    reading = _Reading(Path(folder), settings, ["label", "split"])
    graph, problems = reading.graph(None), reading.problems
    for name, items in list(graph.to_encode.items()):
        if not any(items.keys):
            del graph.to_encode[name]
    if not graph.modalities and not problems.lines:
        problems.add(
            f"{reading.path}: the nodes have no features: no text, no pictures, and no .npy file beside it"
            + reading.other_columns("text")
        )
    if "label" not in reading.nodes:
        problems.add(f"{reading.path}: no column {settings.columns.label!r}{reading.other_columns('label')}")
    else:
        labels = tidy_labels(reading.nodes["label"], settings.merge_similar_labels, graph.notes)
        with problems.collecting():
            parts = read_parts(reading.nodes, reading.path)
            split = split_labels(graph.ids, labels, parts, seed, str(reading.path), graph.notes)
    problems.raise_if_any()
    fingerprint = task_fingerprint(graph, labels, parts, reading.digests)
    return RawTask(**vars(graph), name=task_name(folder), split=split, fingerprint=fingerprint)


def read_graph(folder: Path, settings: DataSettings, sources: Mapping[str, Source] | None = None) -> RawGraph:
    """A folder to predict for. Labels are not looked at, nor, given a model's `sources`, other modalities."""
    reading = _Reading(Path(folder), settings, [])
    graph = reading.graph(sources)
    reading.problems.raise_if_any()
    return graph


def check_ids(ids: pd.Series, path: Path, problems: Problems) -> None:
    """Every node needs an id of its own."""
    problems.add_rows(path, ids.index[ids == ""], lambda _: "the id is empty")
    problems.add_rows(
        path,
        ids.index[ids.duplicated() & (ids != "")],
        lambda row: f"duplicate id {quoted(ids[row])}, first used in row {(ids == ids[row]).idxmax()}",
    )


def read_parts(nodes: pd.DataFrame, path: Path) -> np.ndarray:
    """The `split` column as part numbers."""
    if "split" not in nodes:
        return np.full(len(nodes), NONE, np.int8)
    parts = nodes["split"].str.lower().map(SPELLINGS)
    problems = Problems()
    problems.add_rows(
        path,
        nodes.index[parts.isna()],
        lambda row: f"split {quoted(nodes.at[row, 'split'])} is not train, val, test or empty",
    )
    problems.raise_if_any()
    return parts.to_numpy(np.int8)


def report_pictures(
    causes: Mapping[int, str], path: Path, settings: DataSettings, problems: Problems, notes: list[str]
) -> None:
    """Pictures that cannot be used, by row: problems, or notes if the user chose to go on without them."""
    if causes and settings.unreadable_pictures_as_missing:
        notes.append(f"{count(len(causes), 'unreadable picture')}, treated as missing")
        notes += [f"{path.name}, row {row}: {causes[row]}" for row in list(causes)[:SHOWN]]
    elif causes:
        problems.add_rows(path, list(causes), causes.__getitem__)
        problems.add(f"{path}: to go on without these pictures, set data.unreadable_pictures_as_missing=true")


class _Reading:
    """One folder's nodes table, and what has been found wrong with the folder so far."""

    def __init__(self, folder: Path, settings: DataSettings, extra: Sequence[str]) -> None:
        self.folder, self.settings, self.path = folder, settings, nodes_table(folder)
        self.problems = Problems()
        self.notes: list[str] = []
        self.digests: dict[str, bytes] = {}
        self.rename = settings.columns.model_dump()
        try:
            self.nodes = read_table(
                self.path, ["id"], [*KINDS, *extra], rename=self.rename, untrimmed=["label"]
            )
        except MissingColumnError as error:
            raise InputError(f"{error}; to use another column, set data.columns.id=NAME") from None
        if self.nodes.empty:
            raise InputError(f"{self.path}: has a header and no rows")
        if extra and self.nodes.attrs["unused"]:
            self.notes.append(f"columns not used: {listed(map(quoted, self.nodes.attrs['unused']))}")
        self.ids = restore_ids(self.nodes["id"])
        check_ids(self.ids, self.path, self.problems)

    def other_columns(self, name: str) -> str:
        others = listed(map(quoted, self.nodes.attrs["unused"]))
        return f"; to use one of {others}, set data.columns.{name}=NAME" if others else ""

    def graph(self, sources: Mapping[str, Source] | None) -> RawGraph:
        files = {
            path.stem.lower() if path.stem.lower() in KINDS else path.stem: path
            for path in visible(self.folder)
            if path.suffix.lower() == ".npy"
        }
        kinds = [kind for kind in KINDS if kind in self.nodes]
        if sources is None:
            self.notes += [f"{files[k].name} is used instead of the {k} column" for k in kinds if k in files]
            kinds = [kind for kind in kinds if kind not in files]
        else:
            files = {
                name: path for name, path in files.items() if name in sources and not sources[name].encoder
            }
            kinds = [kind for kind in kinds if kind in sources and sources[kind].encoder]
        ready, edges = {}, np.empty((2, 0), np.int64)
        with self.problems.collecting():
            edges = self._edges()
            self.notes += [] if edges.size else ["no edges, so each node stands alone"]
        for name, path in files.items():
            with self.problems.collecting():
                ready[name] = self._ready(name, path)
        to_encode: dict[str, Items] = {kind: self._items(kind) for kind in kinds}
        return RawGraph(self.folder, self.ids.tolist(), edges, ready, to_encode, self.notes)

    def _edges(self) -> np.ndarray:
        if path := find_table(self.folder, "edges"):
            try:
                return read_edges(path, self.ids, self.rename, self.problems)
            except MissingColumnError as error:
                raise InputError(f"{error}; to use others, set data.columns.source and .target") from None
        for path in visible(self.folder):
            if path.name.lower().partition(".")[0] in ("edge", "edges"):
                raise InputError(f"{path}: edges are read from edges.csv, .tsv, .jsonl, .parquet or .xlsx")
        return np.empty((2, 0), np.int64)

    def _ready(self, name: str, path: Path) -> np.ndarray:
        features = open_features(path)
        if len(features) != len(self.ids):
            raise InputError(
                f"{path}: has {count(len(features), 'row')}, but {self.path.name} has {len(self.ids):,}"
            )
        self.digests[name], faulty = scan(features)
        self.problems.add_rows(
            path,
            faulty,
            lambda at: (
                f"id {quoted(self.ids.iloc[at])} ({self.path.name} row {self.ids.index[at]}) "
                + first_fault(features[at])
            ),
        )
        return features

    def _items(self, kind: str) -> Items:
        cells = self.nodes[kind]
        if kind == "text":
            items = text_items(cells)
        else:
            items, faults = picture_items(cells.tolist(), self.folder.absolute())
            causes = {
                cells.index[at]: f"picture {quoted(cells.iloc[at])} {why}" for at, why in faults.items()
            }
            report_pictures(causes, self.path, self.settings, self.problems, self.notes)
        if not all(items.keys):
            self.notes.append(items.gaps)
        return items
