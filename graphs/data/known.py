"""Joining new rows to a task's old graph, in time that follows their neighbourhood alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.files import content_key
from mscgl.base.problems import count, quoted
from mscgl.graphs.data.arrays import Lists
from mscgl.graphs.data.interactions import Audience
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.raw import Items, RawGraph, RawTask, picked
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
    links: Links
    notes: list[str]


class Known:
    """A task's rows, indexed once by id, link and group. `join` changes nothing, so threads may share it."""

    def __init__(self, task: RawTask, labels: Sequence[str] | None = None) -> None:
        """`labels` are those that may be looked at; by default the training and validation rows'."""
        usable = np.isin(task.split.parts, (TRAIN, VAL))
        self.labels = labels or np.where(usable, np.array(task.labels, object), "").tolist()
        self.task, self._ready, nodes = task, dict(task.ready), len(task.ids)
        by_time = np.arange(nodes) if task.times is None else task.times.argsort(kind="stable")
        self._rows = dict(zip(picked(task.ids, by_time), by_time.tolist(), strict=True))
        self._links = Lists(task.links.index.ravel(), np.tile(np.arange(len(task.links)), 2), nodes)
        ends = task.outside.links.index.min(axis=0)
        self._awaited = Lists(~ends, np.arange(len(ends)), len(task.outside.ids))
        self._outside = defaultdict(list)
        for place, one in enumerate(task.outside.ids):
            self._outside[one].append(place)
        self._audience = None if task.users is None else Audience(task.users, task.ids)
        self._groups = {}
        for name, cells in task.groups.items():
            ring = pd.util.hash_array(np.asarray(task.ids, dtype=object), categorize=False).argsort()
            codes, values = pd.factorize(np.asarray(cells, dtype=object)[ring])
            numbers = {value: code for code, value in enumerate(values) if value}
            self._groups[loose_label(name)] = name, numbers, Lists(codes, ring, len(values))

    def join(self, new: RawGraph, hops: int) -> Joined:
        """The old rows within `hops` links of the new ones, and one link further for their degrees' sake.

        A new row that has an old row's id takes its place and its links.
        """
        same_ids = new.own_ids and self.task.own_ids
        twins = np.array([self._rows.get(one, -1) if same_ids else -1 for one in new.ids], np.int64)
        nodes, replacing = len(self.task.ids), np.flatnonzero(twins >= 0)
        parts = [replace(new.links, index=new.links.index + nodes), *self._attachments(new, twins)]
        # Until the end, the new rows are numbered after all the old ones.
        old = front = np.unique(twins[replacing])
        reached = np.concatenate([part.index[part.index < nodes] for part in parts])
        for _ in range(hops + 1):
            parts.append(self.task.links.some(np.unique(self._links.pairs(front)[1])))
            front = np.setdiff1d(np.concatenate([reached, *parts[-1].index]), old)
            old = np.concatenate([old, front])
        old = old[~np.isin(old, twins)]
        links, numbers = Links.joined(parts), np.concatenate([nodes + np.arange(len(twins)), old])
        numbers, first = np.unique(np.concatenate([numbers, twins[replacing]]), return_index=True)
        places = np.concatenate([np.arange(len(twins) + len(old)), replacing])[first]
        links = replace(links, index=places[np.searchsorted(numbers, links.index)]).tidy(links.directed)

        absent = np.array([self._row(one) < 0 for one in new.outside.ids], bool)
        lost = np.flatnonzero(absent[~new.outside.links.index.min(axis=0)])
        notes = [
            f"left out {count(len(lost), 'link')} to unknown ids, such as {quoted(new.outside.ids[at])}"
            for at in np.flatnonzero(absent)[:1]
        ]
        return Joined(old, picked(self.labels, old), links, notes)

    def rows(self, old: np.ndarray) -> RawGraph:
        """Those old rows, with no links."""
        task, rows = self.task, old.tolist()
        ready = {name: features[old] for name, features in self._ready.items()}
        to_encode = {
            name: Items(items.kind, [items.values[row] for row in rows], [items.keys[row] for row in rows])
            for name, items in task.to_encode.items()
        }
        columns = {name: picked(cells, old) for name, cells in task.columns.items()}
        times, users = (None if one is None else one[old] for one in (task.times, task.users))
        ids = picked(task.ids, old)
        return RawGraph(
            task.folder, ids, Links(), ready, to_encode, [], columns=columns, times=times, users=users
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

    def _attachments(self, new: RawGraph, twins: np.ndarray) -> Iterator[Links]:
        """To the old rows that a new one names, is named by, or shares a group or users with."""
        numbers = len(self.task.ids) + np.arange(len(new.ids))
        yield new.outside.attached(numbers, np.array([self._row(one) for one in new.outside.ids], np.int64))
        awaited = [(row, at) for row, one in enumerate(new.ids) for at in self._outside.get(one, ())]
        if awaited and new.own_ids:
            rows, places = np.transpose(awaited)
            at, found = self._awaited.pairs(places)
            links = self.task.outside.links.some(found)
            yield replace(links, index=np.where(links.index < 0, numbers[rows[at]], links.index))
        if self._audience and new.users is not None:
            links = self._audience.nearest(new.users, new.ids)
            yield replace(links, index=np.stack([numbers[links.index[0]], links.index[1]]))
        for header, cells in new.groups.items():
            if loose_label(header) not in self._groups:
                continue
            name, codes, lists = self._groups[loose_label(header)]
            pairs = [np.empty((2, 0), np.int64)]
            for row, cell in enumerate(cells):
                if cell in codes and (twins[row] < 0 or self.task.groups[name][twins[row]] != cell):
                    members = lists[codes[cell]]
                    chosen = _luck(new, row) + np.arange(min(GROUP_LINKS, len(members)))
                    pairs.append(
                        np.stack([np.full(len(chosen), numbers[row]), members[chosen % len(members)]])
                    )
            yield Links.of(np.hstack(pairs), name)


def _luck(graph: RawGraph, row: int) -> int:
    """A hash of the row's content, and not of its id, which may be only its place in the batch."""
    content = [graph.to_encode[name].keys[row] for name in sorted(graph.to_encode)]
    content += [graph.columns[name][row].encode(errors="replace") for name in sorted(graph.columns)]
    content += [graph.ready[name][row].astype("<f4").tobytes() for name in sorted(graph.ready)]
    return int.from_bytes(content_key(b"\0".join(content))[:4], "little")
