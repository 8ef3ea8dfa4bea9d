"""The ways in which a row can hear its neighbours. Models read a graph's links through these alone."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from mscgl.graphs.data.links import Links

Direction = Literal["both", "in", "out"]
DECAYS = (1 / 3, 1 / 12, 1 / 48)
"""Half-lives, as shares of the time that a graph's links span."""


class Relation(NamedTuple):
    """By default all links count alike, both ways, and a pair counts once."""

    kind: str | None = None
    direction: Direction = "both"
    """With `in`, a row hears the sources of the links that point to it."""
    unit: float = 0
    """If not 0, a link counts its weight over this, where that is above 0. So its sign picks the links."""
    half_life: float = 0
    """If not 0, a link's part halves at that age."""
    earlier: bool = False
    """Where rows have times: whether a row hears only earlier ones, and none of its own time."""

    @property
    def plain(self) -> bool:
        """Whether each neighbour counts 1."""
        return not (self.unit or self.half_life)

    def adjacency(self, links: Links, nodes: int, times: np.ndarray | None = None) -> sparse.csr_array:
        """[nodes, nodes]: how much each row hears each column. None hears itself, nor anything later."""
        rows, columns, values, _ = self.entries(links, times)
        matrix = sparse.csr_array((values, (rows, columns)), (nodes, nodes))
        if self.plain:
            matrix.data[:] = 1
        return matrix

    def entries(self, links: Links, times: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """For each time that a link is heard: who hears it, whom, how much, and its age or NaN."""
        if self.kind is not None:
            links = links.some(links.of_kind(self.kind))
        values = np.ones(len(links), np.float32)
        if self.unit:
            values = (values if links.weight is None else links.weight) / np.float32(self.unit)
            links, values = links.some(values > 0), values[values > 0]
        index = links.index.astype(np.int32)
        ways = {"both": [index, index[::-1]], "in": [index[::-1]], "out": [index]}[self.direction]
        (rows, columns), values = np.hstack(ways), np.tile(values, len(ways))
        ages = np.broadcast_to(np.nan, len(rows))
        if links.time is not None:
            now = links.latest if times is None else np.minimum(times[rows], links.latest)
            ages = now - np.tile(np.where(np.isfinite(links.time), links.time, np.nan), len(ways))
            if self.half_life:
                values *= np.exp2(-(np.nan_to_num(ages) / self.half_life).clip(0, 40))
        if times is None:
            return rows, columns, values, ages
        heard = (np.less if self.earlier else np.less_equal)(times[columns], times[rows]) & ~(ages < 0)
        return tuple(part[heard] for part in (rows, columns, values, ages))


ALL, EARLIER = Relation(), Relation(earlier=True)


def partition(
    links: Links, kinds: bool = False, directions: bool = False, weights: bool = False, decay: float = 0
) -> list[Relation]:
    """Relations that share out the links, by as much of what is asked for as those have."""
    names: list[str | None] = [*links.kinds] if kinds and len(links.kinds) > 1 else [None]
    ways: list[Direction] = ["in", "out"] if directions and links.directed else ["both"]
    units = [0.0]
    if weights and links.weight is not None and (unit := _rounded(np.abs(links.weight).mean())):
        units = [sign * unit for sign in (1, -1) if (sign * links.weight > 0).any()]
    half_life = 0.0
    if decay and links.time is not None and len(known := links.time[np.isfinite(links.time)]):
        half_life = _rounded(decay * (links.latest - np.quantile(known, 0.02)))
    return [Relation(*each, half_life) for each in itertools.product(names, ways, units)]


def traits(relations: Sequence[Relation]) -> dict[str, Any]:
    """What a `partition` goes by."""
    return {
        "kinds": any(one.kind is not None for one in relations),
        "directions": any(one.direction != "both" for one in relations),
        "weights": any(one.unit for one in relations),
        "half_life": max((one.half_life for one in relations), default=0),
    }


def telling(links: Links) -> list[Relation]:
    """The relations that may say more than all the links do together, each by one more trait."""
    by_kind = sorted(partition(links, kinds=True), key=lambda one: -links.of_kind(one.kind or "").sum())
    found = [
        *partition(links, directions=True),
        *by_kind,
        *partition(links, directions=True, weights=True),
        *partition(links, directions=True, decay=DECAYS[1]),
    ]
    return [relation for relation in dict.fromkeys(found) if relation != ALL]


def stored_relations(spec: Mapping[str, Any]) -> list[Relation]:
    """From a member's spec."""
    return [*map(Relation, spec.get("kinds", ())), *(Relation(*one) for one in spec.get("relations", ()))]


def _rounded(size: float) -> float:
    """To a power of 2, so that a graph that has grown a little has the same."""
    return float(2 ** np.round(np.log2(size))) if size > 0 else 0.0
