"""A task folder's edges, and its links to nodes elsewhere."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, quoted
from mscgl.graphs.data.raw import LooseLink
from mscgl.graphs.data.relations import by_kind, find_ids, undirected
from mscgl.graphs.folders.streams import visible
from mscgl.graphs.tables import find_table
from mscgl.graphs.tables.edge_lists import ENDS, read_edge_table


class ReadEdges(NamedTuple):
    """As the fields of `RawGraph`."""

    edges: np.ndarray
    kinds: dict[str, np.ndarray]
    loose: list[LooseLink]
    notes: list[str]


def read_links(
    folder: Path, ids: pd.Series, rename: Mapping[str, str], problems: Problems, loose: bool, most_kinds: int
) -> ReadEdges:
    """An edge's end that is not among `ids` is a problem, unless `loose`."""
    links = ReadEdges(np.empty((2, 0), np.int64), {}, [], [])
    with problems.collecting():
        if path := _edges_table(folder):
            table, pairs = _read(path, ids, rename)
            links.notes.extend(table.attrs["notes"])
            inside = (pairs[0] >= 0) & (pairs[1] >= 0)
            if loose:
                links.loose.extend(_loose(table, pairs))
            else:
                _report_unknown(path, table, pairs, ~inside, problems)
            kinds = table["kind"][inside] if "kind" in table else None
            del table  # the text of ten million edges is larger than all that follows
            pairs = pairs if inside.all() else pairs[:, inside]
            named = {} if kinds is None else by_kind(pairs, kinds, len(ids), most_kinds)
            links = ReadEdges(undirected(pairs, len(ids)), named, links.loose, links.notes)
    with problems.collecting():
        if path := find_table(folder, "outside"):
            table, pairs = _read(path, ids, rename)
            links.notes.extend(table.attrs["notes"])
            links.loose.extend(_loose(table, pairs))
    return links


def _edges_table(folder: Path) -> Path | None:
    if path := find_table(folder, "edges"):
        return path
    for path in visible(folder):
        if path.name.lower().partition(".")[0] in ("edge", "edges"):
            raise InputError(f"{path}: edges are read from edges.csv, .tsv, .jsonl, .parquet or .xlsx")
    return None


def _read(path: Path, ids: pd.Series, rename: Mapping[str, str]) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and [2, rows] positions of its ends among `ids`, or -1."""
    table = read_edge_table(path, rename)
    ends = pd.concat([table[end] for end in ENDS], ignore_index=True)
    return table, find_ids(ends, ids).reshape(2, -1)


def _loose(table: pd.DataFrame, pairs: np.ndarray) -> list[LooseLink]:
    """The edges that have exactly one end here."""
    loose: list[LooseLink] = []
    for own, other in ((0, 1), (1, 0)):
        chosen = (pairs[own] >= 0) & (pairs[other] < 0) & (table[ENDS[other]] != "").to_numpy(bool)
        kinds = table["kind"][chosen].tolist() if "kind" in table else [""] * int(chosen.sum())
        loose += zip(pairs[own, chosen].tolist(), table[ENDS[other]][chosen].tolist(), kinds, strict=True)
    return loose


def _report_unknown(
    path: Path, table: pd.DataFrame, pairs: np.ndarray, unknown: np.ndarray, problems: Problems
) -> None:
    def cause(row: int) -> str:
        absent = [end for side, end in enumerate(ENDS) if pairs[side, table.index.get_loc(row)] < 0]
        return "; ".join(
            f"{end} {quoted(table.at[row, end])} is not the id of any node"
            if table.at[row, end]
            else f"{end} is empty"
            for end in absent
        )

    problems.add_rows(path, table.index[unknown], cause)
