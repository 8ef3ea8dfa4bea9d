"""A graph's links, with their kinds, direction, weights and times."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mscgl.base.settings import Settings
from mscgl.graphs.values.labels import loose_label

KINDS_LEARNED = 8
"""The kinds of link that a task keeps apart. The rarer ones join those with no kind, under the name ""."""
KINDS_READ = 256
"""The same for a graph to predict for, whose commonest kinds need not be the task's."""
SHARED_USERS = "shared users"
"""The kind of the links that interactions make. Their weight is how alike two rows' users are."""
_ABSENT = {"kind": 0, "weight": 1, "time": -np.inf}


class LinkReading(Settings):
    """What a task reads of a graph's links, beside their ends and kinds."""

    directed: bool = False
    weighted: bool = False
    timed: bool = False
    least_likeness: float = 0
    """Of the links that shared users make. A few rows by themselves have only weaker ones."""


@dataclass(frozen=True, eq=False)
class Links:
    """Every array has an entry for each link. `tidy` gives them the one form that a graph holds."""

    index: np.ndarray = field(default_factory=lambda: np.empty((2, 0), np.int64))
    """[2, links] row numbers: the sources, and the targets."""
    kind: np.ndarray | None = None
    """Positions in `kinds`."""
    weight: np.ndarray | None = None
    time: np.ndarray | None = None
    """−∞ for a link that has none."""
    kinds: tuple[str, ...] = ()
    directed: bool = False
    latest: float = -np.inf
    """The time of the latest link, also in a part of the graph that lacks that link."""

    def __len__(self) -> int:
        return self.index.shape[1]

    @classmethod
    def listed(
        cls,
        pairs: np.ndarray,
        kinds: pd.Series | None = None,
        weight: np.ndarray | None = None,
        time: np.ndarray | None = None,
    ) -> "Links":
        """From source to target. NaN stands for no weight or time."""
        codes, names = (None, ()) if kinds is None else pd.factorize(kinds, sort=True)
        weight = None if weight is None else np.where(np.isnan(weight), 1, weight).astype(np.float32)
        time = None if time is None else np.where(np.isnan(time), -np.inf, time)
        return cls(pairs, codes, weight, time, tuple(names), directed=True)

    @classmethod
    def of(cls, pairs: np.ndarray, kind: str = "") -> "Links":
        """Undirected ones, of one kind."""
        links = cls(undirected(pairs))
        return replace(links, kind=np.zeros(len(links), np.int16), kinds=(kind,)) if kind else links

    @classmethod
    def joined(cls, parts: Sequence["Links"]) -> "Links":
        """Beside directed links, an undirected one goes both ways."""
        latest, directed = max(part.latest for part in parts), any(part.directed for part in parts)
        parts = [part.both_ways() if directed else part for part in parts if len(part)] or parts[:1]
        if any(part.kinds for part in parts):
            kinds = tuple(sorted({name for part in parts for name in part.kinds or [""]}))
            parts = [part._renamed(part.kinds or [""], kinds) for part in parts]
        details = {
            name: np.concatenate([part._details.get(name, np.full(len(part), absent)) for part in parts])
            for name, absent in _ABSENT.items()
            if any(name in part._details for part in parts)
        }
        index = np.hstack([part.index for part in parts])
        return cls(index, **details, kinds=parts[0].kinds, directed=directed, latest=latest)

    @cached_property
    def edges(self) -> np.ndarray:
        """[2, edges]: each linked pair once, lower row first, sorted."""
        return undirected(self.index) if self.directed or self._details else self.index

    @property
    def by_kind(self) -> dict[str, np.ndarray]:
        """Each kind's `edges`."""
        return {name: undirected(self.index[:, self.kind == at]) for at, name in enumerate(self.kinds)}

    @property
    def reading(self) -> LinkReading:
        """All that these have."""
        likeness = self.weight[self.of_kind(SHARED_USERS)] if self.weight is not None else ()
        return LinkReading(
            directed=self.directed,
            weighted=self.weight is not None,
            timed=self.time is not None,
            least_likeness=np.min(likeness) if len(likeness) else 0,
        )

    def of_kind(self, name: str) -> np.ndarray:
        """[links] bool."""
        return (
            self.kind == self.kinds.index(name)
            if self.kind is not None and name in self.kinds
            else np.zeros(len(self), bool)
        )

    def some(self, places: np.ndarray) -> "Links":
        details = {name: values[places] for name, values in self._details.items()}
        return replace(self, index=self.index[:, places], **details)

    def renumbered(self, position: np.ndarray) -> "Links":
        """Each end at its position. A link with an end at −1 is left out."""
        index = position[self.index]
        return replace(self, index=index).some((index >= 0).all(axis=0))

    def among(self, rows: np.ndarray, nodes: int) -> "Links":
        """Those that join two of the rows, numbered by position among them."""
        if not len(self):
            return self
        position = np.full(nodes, -1)
        position[rows] = np.arange(len(rows))
        return self.renumbered(position).tidy(self.directed)

    def both_ways(self) -> "Links":
        """As directed ones."""
        if self.directed:
            return self
        twice = self.some(np.tile(np.arange(len(self)), 2))
        return replace(twice, index=np.hstack([self.index, self.index[::-1]]), directed=True)

    def tidy(self, directed: bool | None) -> "Links":
        """Sorted, with no repeats and no self-loops. Unless `directed`, the lower row comes first.

        None keeps the direction if some pairs are listed both ways, and the listing is not symmetric.
        """
        if directed is None:
            plain = replace(self, weight=None, time=None)
            mutual = len(plain.tidy(True)) > len(plain.tidy(False))
            directed = mutual and len(self.tidy(True)) < 2 * len(self.tidy(False))
        links = self.both_ways() if directed else self
        first, second = links.index if directed else (links.index.min(axis=0), links.index.max(axis=0))
        nodes, kinds = int(links.index.max(initial=0)) + 1, max(1, len(links.kinds))
        keys = (first.astype(np.int64) * nodes + second) * kinds + (0 if links.kind is None else links.kind)
        columns = [keys, *(values for values in (links.time, links.weight) if values is not None)]
        if len(columns) == 1:
            keys = np.sort(keys[first != second])
            links, keys = Links(), keys[np.diff(keys, prepend=-1) > 0]
        else:
            order = np.lexsort(columns[::-1])
            new = (first != second)[order]
            new[1:] &= np.any([one[order][1:] != one[order][:-1] for one in columns], axis=0)
            links, keys = links.some(order[new]), keys[order[new]]
        return Links(
            np.stack(np.divmod(keys // kinds, nodes)),
            None if self.kind is None else (keys % kinds).astype(np.int16),
            links.weight,
            links.time,
            self.kinds,
            directed,
            self.latest if self.time is None else self.time.max(initial=self.latest),
        )

    def commonest(self, most: int) -> "Links":
        """With so many kinds apart, each under its commonest spelling, and no detail that says nothing."""
        weight = None if self.weight is None or (self.weight == 1).all() else self.weight
        time = self.time if self.time is not None and np.isfinite(self.time).any() else None
        links, spellings = replace(self, weight=weight, time=time), defaultdict(list)
        sizes = (
            np.bincount(self.kind[self.index[0] != self.index[1]])
            if self.kind is not None
            else np.zeros(0, int)
        )
        for code in np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), 4 * KINDS_READ)]:
            spellings[loose_label(self.kinds[code])].append(code)
        kept = [codes for key, codes in spellings.items() if key][:most]
        if not kept:
            return replace(links, kind=None, kinds=())
        spelt = {code: self.kinds[codes[0]] for codes in kept for code in codes}
        kinds = {*spelt.values(), *[""] * bool(len(spelt) < np.count_nonzero(sizes))}
        return links._renamed([spelt.get(code, "") for code in range(len(self.kinds))], tuple(sorted(kinds)))

    def read_as(self, kinds: Collection[str], reading: LinkReading) -> "Links":
        """As a task was learned. A kind that it lacks counts as the kind ""."""
        links = self
        if reading.least_likeness and self.weight is not None:
            links = self.some(~self.of_kind(SHARED_USERS) | (self.weight >= reading.least_likeness))
        learned = {loose_label(kind): kind for kind in kinds}
        names = [learned.get(loose_label(kind), "") for kind in links.kinds or [""]]
        links = links._renamed(names, tuple(sorted({*names, *kinds})))
        links = replace(
            links,
            weight=links.weight if reading.weighted else None,
            time=links.time if reading.timed else None,
        )
        counted = reading.weighted or reading.timed  # elsewhere, a link that is there twice counts once
        return links.tidy(reading.directed) if counted and links.directed != reading.directed else links

    @property
    def _details(self) -> dict[str, np.ndarray]:
        return {name: values for name in _ABSENT if (values := getattr(self, name)) is not None}

    def _renamed(self, names: Sequence[str], kinds: tuple[str, ...]) -> "Links":
        """`names` are those that its own kinds get."""
        places = {name: place for place, name in enumerate(kinds)}
        codes = np.array([places.get(name, 0) for name in names], np.int32)
        return replace(
            self, kind=codes.repeat(len(self)) if self.kind is None else codes[self.kind], kinds=kinds
        )


@dataclass(frozen=True)
class Outside:
    """Links with one end in another graph."""

    ids: Sequence[str] = ()
    links: Links = field(default_factory=Links)
    """An end below 0 is the bitwise complement of a position in `ids`."""

    def __len__(self) -> int:
        return len(self.links)

    def __add__(self, other: "Outside") -> "Outside":
        index = other.links.index
        later = replace(other.links, index=np.where(index < 0, index - len(self.ids), index))
        return Outside([*self.ids, *other.ids], Links.joined([self.links, later]))

    def attached(self, own: np.ndarray, others: np.ndarray) -> Links:
        """Given a position, or −1, for each row and for each of `ids`."""
        return self.links.renumbered(np.concatenate([own, others[::-1]]))


def undirected(pairs: np.ndarray) -> np.ndarray:
    """[2, n] row numbers as `Links.edges`."""
    return Links(pairs).tidy(directed=False).index
