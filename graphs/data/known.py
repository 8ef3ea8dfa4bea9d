"""Joining new rows to a task's old graph, in time that follows their neighbourhood alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.files import content_key
from mscgl.base.problems import count, quoted
from mscgl.graphs.data.raw import Items, RawGraph, RawTask, picked
from mscgl.graphs.data.relations import undirected
from mscgl.graphs.data.splits import TRAIN, VAL
from mscgl.graphs.values.labels import loose_label

GROUP_LINKS = 10
"""The most old members of a group that a new row is linked to."""


@dataclass(frozen=True)
class Joined:
    """New rows, followed by the old ones around them."""

    old: np.ndarray
    """The old rows' numbers in their task."""
    labels: list[str]
    """For each old row its label, or "" unless it may be looked at."""
    edges: np.ndarray
    links: dict[str, np.ndarray]
    """Both as a `Graph` has them."""
    notes: list[str]


class _Lists:
    """Numbers, listed under the keys 0, 1, ... in the order given."""

    def __init__(self, keys: np.ndarray, values: np.ndarray, size: int) -> None:
        self.values = values[np.argsort(keys, kind="stable")]
        self.starts = np.concatenate([[0], np.bincount(keys, minlength=size).cumsum()])

    def __getitem__(self, key: int) -> np.ndarray:
        return self.values[self.starts[key] : self.starts[key + 1]]

    def pairs(self, keys: np.ndarray) -> np.ndarray:
        """[2, n]: the position among `keys`, and the number, of all that is listed under them."""
        starts, sizes = self.starts[keys], self.starts[keys + 1] - self.starts[keys]
        places = np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)
        return np.stack([np.repeat(np.arange(len(keys)), sizes), self.values[places]])


class Known:
    """A task's rows, indexed once by id, link and group. `join` changes nothing, so threads may share it."""

    def __init__(self, task: RawTask, labels: Sequence[str] | None = None) -> None:
        """`labels` are those that may be looked at; by default the training and validation rows'."""
        usable = np.isin(task.split.parts, (TRAIN, VAL))
        self.labels = labels or np.where(usable, np.array(task.labels, object), "").tolist()
        self.task, self._ready, nodes = task, dict(task.ready), len(task.ids)
        self._rows = dict(zip(task.ids, range(nodes), strict=True))
        self._neighbours = {
            kind: _Lists(edges.ravel(), edges[::-1].ravel(), nodes)
            for kind, edges in (task.links or {"": task.edges}).items()
        }
        self._awaited = defaultdict(list)
        for row, other, kind in task.loose:
            self._awaited[other].append((row, kind))
        self._groups = {}
        for name, cells in task.groups.items():
            ring = pd.util.hash_array(np.asarray(task.ids, dtype=object), categorize=False).argsort()
            codes, values = pd.factorize(np.asarray(cells, dtype=object)[ring])
            numbers = {value: code for code, value in enumerate(values) if value}
            self._groups[loose_label(name)] = name, numbers, _Lists(codes, ring, len(values))

    def join(self, new: RawGraph, hops: int) -> Joined:
        """The old rows within `hops` links of the new ones, and one link further for their degrees' sake.

        A new row that has an old row's id takes its place and its links.
        """
        same_ids = new.own_ids and self.task.own_ids
        twins = np.array([self._rows.get(one, -1) if same_ids else -1 for one in new.ids], np.int64)
        replacing = np.flatnonzero(twins >= 0)
        found = defaultdict(list)  # by kind, [2, n] pairs of a joined row and an old row
        for kind, row, others in self._attachments(new, twins):
            found[kind].append(np.stack([np.full(len(others), row), others]))
        reached = [pairs[1] for parts in found.values() for pairs in parts]

        # `old[i]` stands in the joined row `place[i]`.
        old, place = twins[replacing], replacing
        done, size = 0, len(new.ids)
        for _ in range(hops + 1):
            for kind, neighbours in self._neighbours.items():
                at, others = neighbours.pairs(old[done:])
                found[kind].append(np.stack([place[done:][at], others]))
                reached.append(others)
            ring = np.setdiff1d(np.concatenate(reached), old)
            done, reached = len(old), []
            old, place = np.concatenate([old, ring]), np.concatenate([place, size + np.arange(len(ring))])
            size += len(ring)

        order = np.argsort(old, kind="stable")
        links = defaultdict(list, {kind: [edges] for kind, edges in (new.links or {"": new.edges}).items()})
        for kind, parts in found.items():
            rows, others = np.concatenate(parts, axis=1)
            links[kind].append(np.stack([rows, place[order[np.searchsorted(old, others, sorter=order)]]]))
        kinds = {kind: undirected(np.concatenate(links[kind], axis=1), size) for kind in sorted(links)}
        edges = undirected(np.concatenate(list(kinds.values()), axis=1), size)
        kinds = {kind: some for kind, some in kinds.items() if some.size}

        old = old[len(replacing) :]
        lost = [other for _, other, _ in new.loose if self._row(other) < 0]
        notes = [
            f"left out {count(len(lost), 'link')} to unknown ids, such as {quoted(one)}" for one in lost[:1]
        ]
        return Joined(old, picked(self.labels, old), edges, kinds if any(kinds) else {}, notes)

    def rows(self, old: np.ndarray) -> RawGraph:
        """Those old rows, with no links."""
        task, rows = self.task, old.tolist()
        ready = {name: features[old] for name, features in self._ready.items()}
        to_encode = {
            name: Items(items.kind, [items.values[row] for row in rows], [items.keys[row] for row in rows])
            for name, items in task.to_encode.items()
        }
        columns = {name: picked(cells, old) for name, cells in task.columns.items()}
        return RawGraph(
            task.folder, picked(task.ids, old), task.edges[:, :0], ready, to_encode, [], columns=columns
        )

    def named(self, ids: Sequence[str]) -> RawGraph:
        """The old rows of those ids."""
        if absent := [one for one in ids if one not in self._rows]:
            raise InputError(
                f"{self.task.folder}: has no row for {count(len(absent), 'id')}, such as {quoted(absent[0])}"
            )
        return self.rows(np.array([self._rows[one] for one in ids]))

    def _row(self, one: str) -> int:
        """The old row of that id, or -1. As in an edges table, `12.0` finds `12`."""
        return self._rows.get(one, self._rows.get(one.removesuffix(".0"), -1))

    def _attachments(self, new: RawGraph, twins: np.ndarray) -> Iterator[tuple[str, int, np.ndarray]]:
        """A kind, a new row, and the old rows that it names, is named by, or shares a group with."""
        for row, other, kind in new.loose:
            if (found := self._row(other)) >= 0:
                yield kind, row, np.array([found])
        for row, one in enumerate(new.ids if new.own_ids and self._awaited else ()):
            for other_row, kind in self._awaited.get(one, ()):
                yield kind, row, np.array([other_row])
        for header, cells in new.groups.items():
            if loose_label(header) not in self._groups:
                continue
            name, numbers, lists = self._groups[loose_label(header)]
            for row, cell in enumerate(cells):
                if cell in numbers and (twins[row] < 0 or self.task.groups[name][twins[row]] != cell):
                    members = lists[numbers[cell]]
                    chosen = _luck(new, row) + np.arange(min(GROUP_LINKS, len(members)))
                    yield name, row, members[chosen % len(members)]


def _luck(graph: RawGraph, row: int) -> int:
    """A hash of the row's content, and not of its id, which may be only its place in the batch."""
    content = [graph.to_encode[name].keys[row] for name in sorted(graph.to_encode)]
    content += [graph.columns[name][row].encode(errors="replace") for name in sorted(graph.columns)]
    content += [graph.ready[name][row].astype("<f4").tobytes() for name in sorted(graph.ready)]
    return int.from_bytes(content_key(b"\0".join(content))[:4], "little")
