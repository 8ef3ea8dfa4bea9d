"""A collection from a folder of the user's own tables: `nodes`, and optionally `edges` and `graphs`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, listed, quoted
from mscgl.graphs.collections.attributes import find_attributes, read_attributes
from mscgl.graphs.collections.collection import Dataset, assemble
from mscgl.graphs.data.listing import find_ids
from mscgl.graphs.data.splits import TEST, read_parts
from mscgl.graphs.tables import find_table, read_table, restore_ids
from mscgl.graphs.tables.edge_lists import ENDS, read_edge_table
from mscgl.graphs.tables.headers import header_key
from mscgl.graphs.values.labels import similar_labels
from mscgl.graphs.values.numbers import Mark

_GRAPH_ID = {"graph": "graph id"}
"""The other name that the `graph` column may have."""
_NOT_ATTRIBUTES = ("id", "graph", "label", "split")


def read_tables(
    path: Path,
    attribute_names: Sequence[str] | None,
    decimal: Mark | None,
    learned: Sequence[str] | None = None,
) -> Dataset:
    """`path` is the node table. Without `attribute_names`, each further column of it is an attribute."""
    problems = Problems()
    nodes = read_table(path, ("id", "graph"), ("label", "split"), rename=_GRAPH_ID, others=True)
    if nodes.empty:
        raise InputError(f"{path}: has no nodes")
    nodes["id"], nodes["graph"] = restore_ids(nodes["id"]), restore_ids(nodes["graph"])
    _check_keys(path, nodes[["id", "graph"]], problems)
    cells = nodes.drop(columns=list(_NOT_ATTRIBUTES), errors="ignore")
    number = next((name for name in cells if header_key(name) == "number" and "label" not in nodes), None)
    number = None if number in (attribute_names or ()) else number
    targets, cells = {"node": (path, cells[[number]])} if number else {}, cells.drop(columns=number or [])
    names, notes = find_attributes(cells) if attribute_names is None else (list(attribute_names), [])
    attributes = read_attributes(path, cells, names, decimal, problems)
    problems.raise_if_any()

    graphs = _read_graphs(path, nodes, problems)
    if unused := ["split"] * ("split" in nodes) + graphs.attrs.get("unused", []):
        notes.append(f"not used: column {listed(map(quoted, unused))}")
    owners, graph_path = find_ids(nodes["graph"], graphs["id"]), find_table(path.parent, "graphs") or path
    targets |= (
        {"graph": (graph_path, graphs[["number"]])} if "number" in graphs and "label" not in graphs else {}
    )
    numbers = {
        head: read_attributes(*one, ["number"], decimal, problems)[:, 0] for head, one in targets.items()
    }
    problems.raise_if_any()
    edges, kinds = np.empty((2, 0), dtype=np.int64), None
    if edge_path := find_table(path.parent, "edges"):
        listing = read_edge_table(edge_path, _GRAPH_ID, ["graph", "kind"])
        kinds = listing["kind"].tolist() if "kind" in listing else None
        notes += listing.attrs["notes"]
        edges = _read_edges(edge_path, listing, nodes, owners, graphs["id"], problems)
    else:
        notes.append("there is no edges table, so no node has a neighbour")
    problems.raise_if_any()
    node_labels, graph_labels = _labels(nodes), _labels(graphs)
    notes += [
        f"the labels {listed(map(quoted, group))} differ only in letter case or spaces, and are kept apart"
        for group in similar_labels(node_labels) + similar_labels(graph_labels)
    ]
    return assemble(
        owners=owners,
        edges=edges,
        attributes=attributes,
        attribute_names=names,
        node_labels=node_labels,
        graph_labels=graph_labels,
        node_ids=nodes["id"].to_numpy(),
        graph_ids=graphs["id"].to_numpy(),
        notes=notes,
        numbers=numbers,
        kinds=kinds,
        learned=learned,
        tested=read_parts(graphs, graph_path) == TEST,
    )


def _labels(table: pd.DataFrame) -> list[str]:
    return restore_ids(table["label"]).tolist() if "label" in table else [""] * len(table)


def _check_keys(path: Path, keys: pd.DataFrame, problems: Problems) -> None:
    for column in keys:
        problems.add_rows(path, keys.index[keys[column] == ""], f"{column} is empty".format)
    repeated = keys.index[keys.duplicated() & (keys["id"] != "")]
    problems.add_rows(path, repeated, lambda row: f"id {quoted(keys.at[row, 'id'])} is there twice")


def _read_graphs(node_path: Path, nodes: pd.DataFrame, problems: Problems) -> pd.DataFrame:
    path = find_table(node_path.parent, "graphs")
    if path is None:
        return pd.DataFrame({"id": nodes["graph"].drop_duplicates()})
    graphs = read_table(path, ("id",), ("label", "number", "split"), rename={"id": "graph"})
    graphs["id"] = restore_ids(graphs["id"])
    _check_keys(path, graphs[["id"]], problems)
    problems.raise_if_any()
    owners = find_ids(nodes["graph"], graphs["id"])
    strays = nodes["graph"][owners < 0].drop_duplicates()
    problems.add_rows(
        node_path, strays.index, lambda row: f"graph {quoted(strays[row])} is not in {path.name}"
    )
    empty = graphs.index[~np.isin(np.arange(len(graphs)), owners)]
    problems.add_rows(path, empty, lambda row: f"graph {quoted(graphs.at[row, 'id'])} has no node")
    return graphs


def _read_edges(
    path: Path,
    edges: pd.DataFrame,
    nodes: pd.DataFrame,
    owners: np.ndarray,
    graph_ids: pd.Series,
    problems: Problems,
) -> np.ndarray:
    """Node ids may repeat from graph to graph if each edge names its graph."""
    if edges.empty:
        return np.empty((2, 0), dtype=np.int64)
    if "graph" in edges:
        ids = nodes["id"].drop_duplicates()
        known = pd.MultiIndex.from_arrays([owners, find_ids(nodes["id"], ids)])
        graph = find_ids(edges["graph"], graph_ids)
        wanted = [pd.MultiIndex.from_arrays([graph, find_ids(edges[end], ids)]) for end in ENDS]
        pairs = np.stack([known.get_indexer(keys) for keys in wanted])
    elif nodes["id"].is_unique:
        pairs = np.stack([find_ids(edges[end], nodes["id"]) for end in ENDS])
    else:
        raise InputError(f"{path}: needs a column 'graph', since node ids repeat from graph to graph")

    def unknown(row: int) -> str:
        end = ENDS[int(pairs[0, edges.index.get_loc(row)] >= 0)]
        where = f"graph {quoted(edges.at[row, 'graph'])}" if "graph" in edges else "any graph"
        return f"{end} {quoted(edges.at[row, end])} is not a node of {where}"

    def crossing(row: int) -> str:
        one, other = graph_ids.iloc[owners[pairs[:, edges.index.get_loc(row)]]]
        return f"the edge joins two graphs, {quoted(one)} and {quoted(other)}"

    found = (pairs >= 0).all(axis=0)
    problems.add_rows(path, edges.index[~found], unknown)
    problems.add_rows(path, edges.index[found & (owners[pairs[0]] != owners[pairs[1]])], crossing)
    return pairs
