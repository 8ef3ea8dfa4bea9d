"""Edges, from pairs of ids to one canonical array."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mscgl.base.problems import Problems, quoted
from mscgl.graphs.tables import TEXT, read_table, without_point_zero
from mscgl.graphs.tables.headers import EmptyTableError

ENDS = ("source", "target")


def undirected(pairs: np.ndarray, nodes: int) -> np.ndarray:
    """[2, n] row numbers as `Graph.edges`: each edge once, lower row first, sorted, no self-loops."""
    keys = np.minimum(pairs[0], pairs[1]).astype(np.int64, copy=False)
    keys *= nodes
    keys += np.maximum(pairs[0], pairs[1]).astype(np.int64, copy=False)
    keys = keys[pairs[0] != pairs[1]]
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    edges = np.empty((2, len(keys)), np.int64)
    np.divmod(keys, max(nodes, 1), out=(edges[0], edges[1]))
    return edges


def within(edges: np.ndarray, members: np.ndarray, nodes: int) -> np.ndarray:
    """The edges that join two of `members`, renumbered by position among them."""
    position = np.full(nodes, -1)
    position[members] = np.arange(len(members))
    pairs = position[edges]
    return undirected(pairs[:, (pairs >= 0).all(axis=0)], len(members))


def find_ids(cells: pd.Series, ids: pd.Series) -> np.ndarray:
    """The position of each cell among `ids`, or -1. `12.0` finds `12` where there is no `12.0`."""
    known = pa.array(ids.astype(TEXT))

    def search(values: pd.Series) -> np.ndarray:
        return np.array(pc.index_in(pa.array(values), value_set=known).fill_null(-1))

    found = search(cells)
    if (absent := found < 0).any():
        found[absent] = search(without_point_zero(cells[absent]))
    return found


def read_edge_table(path: Path, rename: Mapping[str, str]) -> pd.DataFrame:
    """The `source` and `target` columns. An empty file has no edges."""
    try:
        return read_table(path, ENDS, rename=rename)
    except EmptyTableError:
        return pd.DataFrame(columns=ENDS, dtype=TEXT)


def read_edges(path: Path, ids: pd.Series, rename: Mapping[str, str], problems: Problems) -> np.ndarray:
    """A task's edges. An end that is not among `ids` is a problem."""
    frame = read_edge_table(path, rename)
    pairs = np.stack([find_ids(frame[end], ids) for end in ENDS])
    unknown = (pairs < 0).any(axis=0)

    def cause(row: int) -> str:
        absent = [end for side, end in enumerate(ENDS) if pairs[side, frame.index.get_loc(row)] < 0]
        return "; ".join(
            f"{end} {quoted(frame.at[row, end])} is not the id of any node"
            if frame.at[row, end]
            else f"{end} is empty"
            for end in absent
        )

    if unknown.any():
        problems.add_rows(path, frame.index[unknown], cause)
        pairs = pairs[:, ~unknown]
    frame = frame.iloc[:0].copy()  # the text of ten million edges is larger than all that follows
    return undirected(pairs, len(ids))
