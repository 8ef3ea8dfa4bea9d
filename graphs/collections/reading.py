"""Read a collection in whichever form it is."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from mscgl.base.errors import InputError
from mscgl.base.problems import count, quoted
from mscgl.graphs.collections.collection import LINKS, Dataset
from mscgl.graphs.collections.pyg import read_graphs
from mscgl.graphs.collections.tables import read_tables
from mscgl.graphs.collections.tu import numbered_attributes, read_tu, tu_files
from mscgl.graphs.tables import find_table
from mscgl.graphs.values.numbers import Mark

Graphs: TypeAlias = str | Path | Iterable[Any]


def read_dataset(
    path: Graphs, attribute_names: Sequence[str] | None = None, decimal: Mark | None = None
) -> Dataset:
    """A TU folder or zip archive, or a folder of tables, or PyG graphs.

    `attribute_names` are a model's. Tables give them by name. TU files have no names, so where either side
    is one, they go by position. `decimal` is the decimal mark of numbers that do not show their own.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be a point or a comma, not {quoted(decimal)}")
    learned, attribute_names = (
        attribute_names,
        attribute_names and [one for one in attribute_names if not one.startswith(LINKS)],
    )
    if not isinstance(path, str | os.PathLike):
        path, dataset = "the graphs", read_graphs(path, learned)
    elif not (path := Path(path).expanduser()).exists():
        raise InputError(f"{path}: no such file or folder")
    elif path.is_dir() and (nodes := find_table(path, "nodes")):
        by_position = attribute_names and list(attribute_names) == numbered_attributes(len(attribute_names))
        dataset = read_tables(nodes, None if by_position else attribute_names, decimal, learned)
    elif tu_files(path) if path.is_dir() else path.suffix.lower() == ".zip":
        dataset = read_tu(path, decimal)
    else:
        raise InputError(
            f"{path}: expected a zip archive or a folder with NAME_graph_indicator.txt (the TU format), "
            "or a folder with nodes.csv"
        )
    if learned is not None and len(learned) != len(dataset.attribute_names):
        found = count(len(dataset.attribute_names), "attribute")
        raise InputError(f"{path}: its nodes have {found}, but the model was trained on {len(learned)}")
    return dataset
