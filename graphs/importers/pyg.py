"""PyG `Data` objects as tasks. Only their attributes are read, so PyG itself is not imported."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, listed, quoted
from mscgl.graphs.data.arrays import check_shape, first_fault, scan
from mscgl.graphs.data.raw import RawGraph, RawTask, cell_list
from mscgl.graphs.data.relations import KINDS_LEARNED, KINDS_READ, by_kind, undirected
from mscgl.graphs.data.splits import NONE, PART_NAMES
from mscgl.graphs.tables import TEXT
from mscgl.graphs.tables.cells import cell_text
from mscgl.graphs.values.labels import group_names_of

_USED = {"y", "edge_index", "edge_type", "name", "ids", "group", "class_names", "num_nodes"}
_USED |= {f"{part}_mask" for part in PART_NAMES.values()}


def read_data(stream: Iterable[Any], seed: int, taken: Mapping[str, str] | None = None) -> list[RawTask]:
    """Check a list of `Data` as `read_stream` checks folders, with the same result, fingerprints included.

    `x` is the modality `features`, and each `x_NAME` the modality NAME. `y` holds class numbers, negative or
    NaN where unlabelled. Optional: `edge_index`, `edge_type`, `train_mask`, `val_mask`, `test_mask`, `name`,
    `ids`, `group` and `class_names`. `taken` has the fingerprints of a run's tasks by name.
    """
    problems, tasks, stream = Problems(), [], list(stream)
    names = [str(getattr(data, "name", None) or "") for data in stream]
    for number, (data, name) in enumerate(zip(stream, names, strict=True), 1):
        with problems.collecting():
            if name and name in names[: number - 1]:
                raise InputError(f"two Data objects are named {quoted(name)}")
            tasks.append(_read_task(data, name or f"task-{number}", seed))
    problems.raise_if_any()
    if not tasks:
        raise InputError("the list of Data objects is empty")
    names = _all_named(tasks, names, taken or {})
    return [replace(task, name=name, folder=Path(name)) for task, name in zip(tasks, names, strict=True)]


def read_data_graph(data: Any) -> RawGraph:
    """A `Data` to predict for, as `read_graph` gives a folder. Unfit labels and masks are dropped."""
    graph = _read_graph(data, "Data", KINDS_READ)[0]
    with suppress(InputError):
        graph = _labelled(graph, data.to_dict(), "Data")
    return graph


def _all_named(tasks: list[RawTask], given: list[str], taken: Mapping[str, str]) -> list[str]:
    """An unnamed graph keeps the name that it was learned under, and another gets the next free `task-N`.

    Where the list is the run's whole stream again, a graph that has changed keeps the name of its place.
    """
    names = list(given)
    for at, task in enumerate(tasks):
        same = [name for name, held in taken.items() if held in (task.fingerprint, task.bare_fingerprint)]
        same.sort(key=lambda name: name != task.name)
        names[at] = names[at] or next((name for name in same if name not in names), "")
    in_place = any(name == task.name and name in taken for name, task in zip(names, tasks, strict=True))
    reserved = {} if in_place and len(tasks) >= len(taken) else taken
    for at in range(len(tasks)):
        free = (f"task-{number}" for number in count(at + 1))
        names[at] = names[at] or next(n for n in free if n not in names and n not in reserved)
    return names


def _array(value: Any) -> np.ndarray:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    tensor = value.detach().cpu().to_dense()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()


def _read_graph(data: Any, where: str, most_kinds: int) -> tuple[RawGraph, dict[str, bytes]]:
    if (
        not hasattr(data, "to_dict")
        or hasattr(data, "node_types")
        or isinstance(data, pd.DataFrame | pd.Series)
    ):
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
    pairs, links = _pairs(_array(values.get("edge_index", [])), nodes, where), {}
    if "edge_type" in values:
        kinds = _array(values["edge_type"]).ravel()
        if len(kinds) != pairs.shape[1]:
            raise InputError(f"{where}.edge_type: has {len(kinds):,} kinds for {pairs.shape[1]:,} edges")
        links = by_kind(pairs, pd.Series(kinds).astype(TEXT).fillna(""), nodes, most_kinds)
    edges = undirected(pairs, nodes)
    unused = [key for key in sorted(values) if key not in _USED and key not in keys.values()]
    notes = [f"attributes not used: {listed(map(quoted, unused))}"] if unused else []
    graph = RawGraph(Path(where), ids, edges, ready, {}, notes, links=links, own_ids="ids" in values)
    return replace(graph, group_names=_group_names(values, nodes, where)), digests


def _group_names(values: dict[str, Any], nodes: int, where: str) -> list[str] | None:
    """As in `y`, a negative number or NaN stands for none."""
    if "group" not in values:
        return None
    groups = _array(values["group"]).ravel()
    if len(groups) != nodes:
        raise InputError(f"{where}.group: expected one for each of {nodes:,} nodes, found {len(groups):,}")
    groups = np.where(groups >= 0, groups.astype(object), "") if groups.dtype.kind in "if" else groups
    return group_names_of([cell_text(group) for group in groups.tolist()])


def _pairs(pairs: np.ndarray, nodes: int, where: str) -> np.ndarray:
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
    return pairs


def _read_task(data: Any, name: str, seed: int) -> RawTask:
    graph, digests = _read_graph(data, name, KINDS_LEARNED)
    return RawTask.of(_labelled(graph, data.to_dict(), name), name, digests, seed, name)


def _labelled(graph: RawGraph, values: dict[str, Any], name: str) -> RawGraph:
    nodes = len(graph.ids)
    labels = cell_list(_labels(values, nodes, name))
    parts = np.full(nodes, NONE, np.int8)
    for part, key in ((part, f"{word}_mask") for part, word in PART_NAMES.items()):
        mask = _array(values.get(key, np.zeros(nodes, bool)))
        if mask.shape != (nodes,) or not np.isin(mask, (0, 1)).all():
            raise InputError(f"{name}.{key}: expected {nodes:,} booleans, found {mask.dtype} {mask.shape}")
        if (both := (mask != 0) & (parts != NONE)).any():
            raise InputError(f"{name}.{key}: node {both.argmax()} is in another mask too")
        parts[mask != 0] = part
    return replace(graph, labels=labels, parts=parts if parts.any() else None)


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
