"""PyG `Data` objects as tasks. Only their attributes are read, so PyG itself is not imported."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, quoted
from mscgl.graphs.arrays import check_shape, first_fault, scan
from mscgl.graphs.edges import undirected
from mscgl.graphs.raw import RawGraph, RawTask, task_fingerprint
from mscgl.graphs.splits import NONE, PART_NAMES, split_labels
from mscgl.graphs.tables import TEXT


def read_data(stream: Iterable[Any], seed: int) -> list[RawTask]:
    """Check a list of `Data` as `read_stream` checks folders, with the same result, fingerprints included.

    `x` is the modality `features`, and each `x_NAME` the modality NAME. `y` holds class numbers, negative or
    NaN where unlabelled. Optional: `edge_index`, `train_mask`, `val_mask`, `test_mask`, `name`, `ids` and
    `class_names`. A task with no name is `task-1`, `task-2`, ... by its place in the list.
    """
    problems = Problems()
    tasks: dict[str, RawTask] = {}
    for number, data in enumerate(stream, 1):
        name = str(getattr(data, "name", None) or f"task-{number}")
        with problems.collecting():
            if name in tasks:
                raise InputError(f"two Data objects are named {quoted(name)}")
            tasks[name] = _read_task(data, name, seed)
    problems.raise_if_any()
    if not tasks:
        raise InputError("the list of Data objects is empty")
    return list(tasks.values())


def read_data_graph(data: Any) -> RawGraph:
    """A `Data` to predict for, as `read_graph` gives a folder. Labels and masks are not looked at."""
    return _read_graph(data, "Data")[0]


def _array(value: Any) -> np.ndarray:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    tensor = value.detach().cpu().to_dense()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()


def _read_graph(data: Any, where: str) -> tuple[RawGraph, dict[str, bytes]]:
    if not hasattr(data, "to_dict") or hasattr(data, "node_types"):
        raise InputError(f"{where}: expected a torch_geometric Data, found {type(data).__name__}")
    values = data.to_dict()
    keys = {
        "features" if key == "x" else key[2:]: key for key in values if key == "x" or key.startswith("x_")
    }
    if not keys:
        raise InputError(f"{where}: has no features; set `x`, or `x_text`, `x_image` and so on")
    ready, digests = {name: _array(values[key]) for name, key in keys.items()}, {}
    for name, features in ready.items():
        check_shape(features, f"{where}.{keys[name]}")
        digests[name], faulty = scan(features)
        if len(faulty):
            raise InputError(f"{where}.{keys[name]}, row {faulty[0]}: {first_fault(features[faulty[0]])}")
    sizes = {keys[name]: len(features) for name, features in ready.items()}
    nodes = max(sizes.values())
    if min(sizes.values()) < max(nodes, 1):
        raise InputError(f"{where}: each modality needs one row a node, found {sizes}")
    ids = [str(one) for one in _array(values.get("ids", np.arange(nodes))).ravel().tolist()]
    if not len(set(ids)) == len(ids) == nodes:
        raise InputError(f"{where}.ids: expected {nodes:,} distinct ids, found {len(set(ids)):,}")
    if "edge_index" not in values and ("adj_t" in values or "adj" in values):
        raise InputError(f"{where}: give the edges as `edge_index`")
    edges = _edges(_array(values.get("edge_index", [])), nodes, where)
    return RawGraph(Path(where), ids, edges, ready, {}, []), digests


def _edges(pairs: np.ndarray, nodes: int, where: str) -> np.ndarray:
    if not pairs.size:
        return np.empty((2, 0), np.int64)
    if pairs.ndim != 2 or len(pairs) != 2 or pairs.dtype.kind not in "iu":
        raise InputError(
            f"{where}.edge_index: expected [2, edges] integers, found {pairs.dtype} {pairs.shape}"
        )
    if (outside := ((pairs < 0) | (pairs >= nodes)).any(axis=0)).any():
        at = int(outside.argmax())
        raise InputError(
            f"{where}.edge_index, column {at}: {pairs[:, at].tolist()} is outside {nodes:,} nodes"
        )
    return undirected(pairs, nodes)


def _read_task(data: Any, name: str, seed: int) -> RawTask:
    graph, digests = _read_graph(data, name)
    values, nodes = data.to_dict(), len(graph.ids)
    labels = _labels(values, nodes, name)
    parts = np.full(nodes, NONE, np.int8)
    for part, key in ((part, f"{word}_mask") for part, word in PART_NAMES.items()):
        mask = _array(values.get(key, np.zeros(nodes, bool)))
        if mask.shape != (nodes,) or not np.isin(mask, (0, 1)).all():
            raise InputError(f"{name}.{key}: expected {nodes:,} booleans, found {mask.dtype} {mask.shape}")
        if (both := (mask != 0) & (parts != NONE)).any():
            raise InputError(f"{name}.{key}: node {both.argmax()} is in another mask too")
        parts[mask != 0] = part
    split = split_labels(graph.ids, labels, parts, seed, name, graph.notes)
    return RawTask(
        **vars(graph), name=name, split=split, fingerprint=task_fingerprint(graph, labels, parts, digests)
    )


def _labels(values: dict[str, Any], nodes: int, where: str) -> pd.Series:
    if "y" not in values:
        raise InputError(f"{where}: has no labels `y`")
    y = _array(values["y"])
    if y.shape not in ((nodes,), (nodes, 1)):
        raise InputError(f"{where}.y: expected one label for each of {nodes:,} nodes, found shape {y.shape}")
    if y.dtype.kind == "U":
        return pd.Series(y.ravel(), dtype=TEXT)
    if y.dtype.kind not in "biuf" or np.isinf(y).any() or np.nan_to_num(y % 1).any():
        raise InputError(f"{where}.y: labels must be whole numbers or text")
    codes = np.nan_to_num(y.ravel(), nan=-1).astype(np.int64)
    names = values.get("class_names")
    if names is not None and codes.max() >= len(names):
        raise InputError(f"{where}.class_names: has {len(names)} names, but y goes up to {codes.max()}")
    text = {
        code: str(code if names is None else names[code]) for code in np.unique(codes[codes >= 0]).tolist()
    }
    return pd.Series([text.get(code, "") for code in codes.tolist()], dtype=TEXT)
