"""Set a task's data beside what a run has recorded of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mscgl.base.hashing import mixed
from mscgl.graphs.data.duplicates import Keys
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.raw import RawGraph, RawTask, picked
from mscgl.graphs.data.splits import NONE, TEST, TRAIN, VAL
from mscgl.graphs.data.task import Graph, Modality, Source
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.manifest import Manifest, TaskRecord
from mscgl.trainers.store.rows import Rows, salted

_NO_ROWS = Rows(np.zeros(0, np.uint64), {}, np.zeros(0, np.int8), np.zeros(0, np.int32))


@dataclass(frozen=True)
class Recorded:
    """A task's card and rows. A migrated one may have no rows."""

    card: TaskCard
    rows: Rows
    salt: str

    @classmethod
    def of(cls, store: ParameterStore, task: str, manifest: Manifest | None = None) -> "Recorded":
        manifest = manifest or store.manifest()
        return cls(manifest.task(task).card, store.rows(task, manifest) or _NO_ROWS, manifest.salt)

    def hashed(self, raw: RawGraph, nodes: np.ndarray) -> Rows:
        """Those nodes as they would be recorded, without encoding anything."""
        modalities = {name: Modality(features, Source()) for name, features in raw.ready.items()}
        for name, items in raw.to_encode.items():
            modalities[name] = Modality(np.empty((len(raw.ids), 0)), Source(), keys=items.hashes)
        links = Links(latest=raw.links.latest if self.card.links.timed else -np.inf)
        graph = Graph(
            raw.ids, modalities, links, columns=raw.columns, times=raw.times if self.card.timed else None
        )
        rows = Rows.of(
            graph, nodes, raw.own_ids, self.salt, self.card.columns if self.card.cells_by_value else None
        )
        return rows.like(self.rows) if self.rows.contents else rows

    def keys(self, raw: RawGraph, nodes: np.ndarray) -> Keys:
        """Salted, and the recorded rows' where those are near-duplicates."""
        keys = raw.keys(
            nodes,
            self.card.variants,
            lambda some, key: (some != 0) & np.isin(salted(some, self.salt), self.rows.keys[:, key]),
        )
        return replace(keys, hashes=salted(keys.hashes, self.salt))

    def places(self, rows: Rows) -> np.ndarray:
        """Each row's place among the recorded ones, by its id or else by its content, or -1."""
        places = self.rows.by_id(rows)
        free = np.setdiff1d(np.flatnonzero(self.rows.former == 0), places)
        if len(free):
            found = self.rows.some(free).by_content(rows.some(places < 0), in_turn=True)
            places[places < 0] = np.append(free, -1)[found]
        return places

    def at(self, places: np.ndarray) -> Rows:
        """Those rows. At -1 stands one with no part, label or content."""
        return self._padded.some(places)

    def classes(self, rows: Rows) -> np.ndarray:
        """Their positions in the task's classes, or -1."""
        return np.append(self.card.outputs, -1)[rows.labels]

    def were(self, ids: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Whether the rows of those ids were once of those classes."""
        earlier = self.rows.some(self.rows.former != 0)
        pairs = (
            one + mixed(its.astype(np.uint64))
            for one, its in ((ids, classes), (earlier.former, self.classes(earlier)))
        )
        return np.isin(*pairs) & (ids != 0)

    def was_written(self, rows: Rows) -> np.ndarray:
        """Whether each row once had the text and picture that it has here, and has had others since."""
        earlier, inputs = self.rows.some(self.rows.former != 0), rows.modalities
        now = self.at(self.rows.by_id(rows)).content(inputs)
        return np.isin(rows.ids + rows.content(inputs), earlier.former + earlier.content(inputs)) & (
            now != rows.content(inputs)
        )

    def split(self, raw: RawTask, seed: int, exactly: bool = False) -> RawTask:
        """With classes' new names, and each row in its recorded part or, unless `exactly`, in its group's."""
        parts, nodes = np.full(len(raw.ids), NONE, np.int8), np.flatnonzero(raw.split.parts)
        parts[nodes] = self.at(self.places(self.hashed(raw, nodes))).parts
        labels = [raw.kind.type.renamed(label, self.card.renamed) for label in raw.labels or ()]
        given = raw.parts
        if (
            exactly and given is not None and self.rows.contents
        ):  # a few of its test rows may have been left out
            given = np.where((given == TEST) & (parts != TEST), NONE, given).astype(np.int8)
        return replace(raw, labels=labels, parts=given).resplit(parts, seed, exactly)

    def outdated(self, raw: RawGraph) -> tuple[np.ndarray, np.ndarray]:
        """The nodes whose label an update has since corrected, and their classes' names now."""
        nodes = np.flatnonzero(np.array(raw.labels or [], object) != "")
        names = np.array(self.card.classes, object)
        if not self.rows.former.any() or not self.card.kind.type.single:
            return nodes[:0], names[:0]
        rows, position = self.hashed(raw, nodes), self.card.positions
        given = np.array([position.get(label, -1) for label in picked(raw.labels, nodes)], np.int64)
        now = self.classes(self.at(self.rows.by_id(rows)))
        stale = self.were(rows.ids, given) & (now != given) & (now >= 0)
        return nodes[stale], names[now[stale]]

    def usable_labels(self, raw: RawGraph, fill: bool = False) -> list[str]:
        """Those that may be shown to the task: no held-out row's, and an update's in place of the input's.

        With `fill`, a row that has none gets an update's too.
        """
        labels = np.array(raw.labels or [""] * len(raw.ids), object)
        shown = (TRAIN, VAL)[: 1 + self.card.refit]
        if raw.parts is not None and raw.parts.any():
            labels[~np.isin(raw.parts, shown)] = ""
        nodes = np.flatnonzero((labels != "") | (fill and self.rows.intake.any()))
        rows = self.hashed(raw, nodes)
        found = self.at(places := self.places(rows))
        labels[nodes[(places >= 0) & ((found.labels < 0) | (found.parts == VAL) & (not self.card.refit))]] = (
            ""
        )
        updated = (found.intake > 0) & (found.ids == rows.ids) & (found.labels >= 0)
        updated &= (found.tags == 0) | (labels[nodes] == "")  # only one of a row's tags is kept
        labels[nodes[updated]] = np.array(self.card.classes, object)[self.classes(found)[updated]]
        return labels.tolist()

    @cached_property
    def _padded(self) -> Rows:
        return self.rows + Rows(np.zeros(1, np.uint64), {}, np.zeros(1, np.int8), np.full(1, -1, np.int32))


def is_unchanged(raw: RawTask, record: TaskRecord) -> bool:
    """A task does not mind if what it does not read has appeared, such as weights."""
    bare, plain = raw.plainer
    return record.card.fingerprint in ((raw.fingerprint, plain) if record.rows else (bare,))
