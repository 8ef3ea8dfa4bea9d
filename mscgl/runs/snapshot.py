"""A run as one commit left it: its tasks, loaded when first needed, each with its view of a graph."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from mscgl.base.configuration import Overrides, as_mapping
from mscgl.base.hashing import hashed
from mscgl.base.problems import count
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.known import Known
from mscgl.graphs.data.raw import RawGraph, picked
from mscgl.graphs.data.task import Graph
from mscgl.graphs.encoders.features import Mapper, Progress, encode_graph, silent
from mscgl.graphs.folders.reading import read_task
from mscgl.graphs.folders.streams import task_folders, task_name
from mscgl.runs.reader import Reader
from mscgl.runs.recorded import Recorded
from mscgl.runs.settings import run_settings
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.manifest import Manifest

if TYPE_CHECKING:
    from mscgl.trainers.inference.explaining import Examples
    from mscgl.trainers.inference.predictor import Predictor
    from mscgl.trainers.inference.routing import Router

Value = TypeVar("Value")


@dataclass(frozen=True)
class Encoding:
    """How one call encodes, and what it has encoded, which tasks with the same encoders share."""

    mapper: Mapper = map
    progress: Progress = silent
    done: dict[Hashable, tuple[RawGraph, Graph]] = field(default_factory=dict)
    """By its texts and pictures or, with ready features, by the `id` of the raw graph, which is held."""


class Snapshot:
    """With `serving`, no path is opened, no URL fetched and no row cached."""

    def __init__(
        self,
        store: ParameterStore,
        known: Path | None,
        overrides: Overrides,
        serving: bool,
        earlier: "Snapshot | None" = None,
        version: int | None = None,
    ) -> None:
        self.store = store
        self.manifest = store.manifest() if version is None else store.version(version)
        self.serving = serving
        self.settings = run_settings(settings=overrides, run=store.folder.parent)
        self.cards = {task.card.name: task.card for task in self.manifest.tasks}
        data = {key[5:]: value for key, value in as_mapping(overrides).items() if key.startswith("data.")}
        self.reader = Reader(self.cards, data, self.settings.encoders, not serving, self._has_ids)
        self.known_folders = {task_name(folder): folder for folder in task_folders(known)} if known else {}
        if len(self.known_folders) == len(self.cards) == 1:
            self.known_folders = dict(zip(self.cards, self.known_folders.values(), strict=True))
        self._memory = machine_memory(self.settings.scale)
        held = earlier._held if earlier else {}
        self._held: dict[tuple[str, str], Any] = {
            key: value
            for key, value in list(held.items())
            if earlier and _same(key[1], earlier.manifest, self.manifest)
        }

    def predictor(self, task: str) -> "Predictor":
        from mscgl.trainers.inference.predictor import Predictor

        return self._once("predictor", task, lambda: Predictor(self.store.load(task, self.manifest)))

    def recorded(self, task: str) -> Recorded:
        return self._once("rows", task, lambda: Recorded.of(self.store, task, self.manifest))

    def known(self, task: str) -> Known | None:
        """The task's old rows, if they were given."""

        def read() -> Known:
            raw = read_task(self.known_folders[task], self.reader.settings(task), self.settings.seed)
            return Known(replace(raw, name=task), self.recorded(task).usable_labels(raw, fill=True))

        return self._once("known", task, read) if task in self.known_folders else None

    def examples(self, task: str) -> "Examples | None":
        """The task's old labelled rows, if they were given."""
        from mscgl.trainers.inference.explaining import Examples

        def index(known: Known) -> Examples:
            nodes = np.flatnonzero(np.array(known.labels, object) != "")
            graph, renamed = self.encode(task, known.rows(nodes), Encoding()), self.cards[task].renamed
            labels = [renamed.get(label, label) for label in picked(known.labels, nodes)]
            return Examples(self.predictor(task), graph, labels)

        known = self.known(task)
        return self._once("examples", task, functools.partial(index, known)) if known else None

    @functools.cached_property
    def router(self) -> "Router":
        from mscgl.trainers.inference.routing import Router

        return Router({name: self.predictor(name) for name in self.cards})

    def encode(self, task: str, raw: RawGraph, encoding: Encoding, cache: bool = True) -> Graph:
        """As the task's own rows were."""
        sources, encoders = self.cards[task].sources, self.settings.encoders
        return encode_graph(raw, sources, encoders, encoding.mapper, encoding.progress, cache)

    def context(
        self, task: str, raw: RawGraph, encoding: Encoding, notes: list[str], labelled: bool = True
    ) -> GraphContext:
        """The rows, followed by the known ones that they need, with the labels that may be looked at.

        Unless `labelled`, those are none of the rows' own.
        """
        card, predictor = self.cards[task], self.predictor(task)
        contents = (b"\0".join(items.keys) for items in raw.to_encode.values())
        key = (id(raw) if raw.ready else len(raw.ids), *raw.to_encode, *contents, *card.sources.items())
        if key not in encoding.done:
            cache = not self.serving and len(raw.ids) > 1  # it would slow one row down by a tenth
            encoding.done[key] = raw, self.encode(task, raw, encoding, cache)
        own = {name: getattr(raw, name) for name in ("ids", "links", "columns", "times", "users")}
        graph = replace(encoding.done[key][1], **own)
        if not card.linked:
            return predictor.context(graph, memory=self._memory)
        labels = [""] * len(raw.ids)
        if labelled and raw.labels is not None and (len(raw.links) or task in self.known_folders):
            labels = self.recorded(task).usable_labels(raw)
        if known := self.known(task):
            joined = known.join(raw, predictor.reach)
            old = self.encode(task, known.rows(joined.old), Encoding(encoding.mapper))
            for part in (graph, old):
                predictor.check(part)
            graph = replace(graph.followed_by(old), links=joined.links)
            labels += joined.labels
            notes += joined.notes
        elif raw.outside:
            notes.append(
                f"{count(len(raw.outside), 'link')} to other rows, left out; --known STREAM would follow them"
            )
        return predictor.context(graph, predictor.labelled(labels), self._memory)

    def _has_ids(self, task: str, ids: Sequence[str]) -> np.ndarray:
        known = self._once(
            "ids", task, lambda: pd.Index(np.setdiff1d(self.recorded(task).rows.ids, np.uint64(0)))
        )
        return known.get_indexer(hashed(ids, self.manifest.salt)) >= 0

    def _once(self, kind: str, task: str, make: Callable[[], Value]) -> Value:
        if (kind, task) not in self._held:
            self._held[kind, task] = make()
        return self._held[kind, task]


def _same(task: str, one: Manifest, other: Manifest) -> bool:
    return (
        task in other.names
        and one.task(task) == other.task(task)
        and one.checksum(task) == other.checksum(task)
    )
