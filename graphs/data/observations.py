"""Rows with times. An id that returns at a later time is a new observation of the same node."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.graphs.data.arrays import Lists
from mscgl.graphs.data.links import Links

_MOST = 300_000_000
"""Links or interactions, once each is counted for every observation that it belongs to."""


class Observations:
    """Links and interactions name a node, and so arrive at its first row."""

    def __init__(self, ids: Sequence[str], times: np.ndarray) -> None:
        self._nodes, self._times = pd.factorize(np.array(ids, object))[0], times
        self._ranks = np.unique(times, return_inverse=True)[1]
        order = np.lexsort((self._ranks, self._nodes))
        self._rows = Lists(self._nodes[order], order, len(ids))
        self._keys = self._nodes[order] * len(ids) + self._ranks[order]

    def since(self, rows: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        """[2, n]: a position among the rows, and each observation of its node from that time on."""
        if (total := np.diff(self._rows.starts)[self._nodes[rows]].sum()) > _MOST:
            raise InputError(
                f"ids return so often that their links count {total:,} times, past the limit of {_MOST:,}; "
                "make a task of each period"
            )
        pairs = self._rows.pairs(self._nodes[rows])
        return pairs if times is None else pairs[:, times[pairs[0]] <= self._times[pairs[1]]]

    def linked(self, links: Links) -> Links:
        """From each observation to the other node's latest by then. One that came later stays as it is."""
        if self._nodes.max() + 1 == len(self._nodes):
            return links
        latest = self._rows.values[self._rows.starts[self._nodes + 1] - 1]
        last = links.some(np.minimum(*self._times[latest[links.index]]) < _or_earliest(links))
        parts = [last.renumbered(latest)]
        for side in (0, 1):
            places, own = self.since(links.index[side], links.time)
            other = self._nodes[links.index[1 - side, places]]
            at = np.searchsorted(self._keys, other * len(self._nodes) + self._ranks[own], "right") - 1
            index = np.stack([own, self._rows.values[at]])[:: 1 - 2 * side]
            parts.append(replace(links.some(places), index=index).some(at >= self._rows.starts[other]))
        return Links.joined(parts).tidy(links.directed)


def _or_earliest(links: Links) -> np.ndarray | float:
    return -np.inf if links.time is None else links.time
