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
from mscgl.graphs.data.interactions import users_of
from mscgl.graphs.data.links import KINDS_LEARNED, KINDS_READ, Links
from mscgl.graphs.data.raw import RawGraph, RawTask, cell_list, link_notes
from mscgl.graphs.data.splits import NONE, PART_NAMES
from mscgl.graphs.data.targets import TargetKind
from mscgl.graphs.data.targets.tags import joined
from mscgl.graphs.data.tensors import as_array
from mscgl.graphs.importers.hetero import flattened, with_weights
from mscgl.graphs.tables import TEXT
from mscgl.graphs.tables.cells import cell_text
from mscgl.graphs.values.labels import group_names_of

_USED = {"y", "edge_index", "edge_type", "edge_weight", "edge_time", "node_time", "name", "ids", "group"}
_USED |= {
    "number",
    "class_names",
    "num_nodes",
    "interactions",
    *(f"{part}_mask" for part in PART_NAMES.values()),
}


def read_data(
    stream: Iterable[Any], seed: int, taken: Mapping[str, str] | None = None, directed: bool | None = None
) -> list[RawTask]:
    """Check a list of `Data` as `read_stream` checks folders, with the same result, fingerprints included.

    docs/reference/data.md lists the attributes. `taken` has the fingerprints of a run's tasks by name.
    """
    problems, tasks, stream = Problems(), [], list(stream)
    names = [str(getattr(data, "name", None) or "") for data in stream]
    for number, (data, name) in enumerate(zip(stream, names, strict=True), 1):
        with problems.collecting():
            if name and name in names[: number - 1]:
                raise InputError(f"two Data objects are named {quoted(name)}")
            tasks.append(_read_task(data, name or f"task-{number}", seed, directed))
    problems.raise_if_any()
    if not tasks:
        raise InputError("the list of Data objects is empty")
    names = _all_named(tasks, names, taken or {})
    return [replace(task, name=name, folder=Path(name)) for task, name in zip(tasks, names, strict=True)]


def read_data_graph(data: Any) -> RawGraph:
    """A `Data` to predict for, as `read_graph` gives a folder. Unfit labels and masks are dropped."""
    graph = _read_graph(values := _values(data, "Data"), "Data", KINDS_READ, directed=True)[0]
    with suppress(InputError):
        graph = _labelled(graph, values, "Data")
    return graph


def _all_named(tasks: list[RawTask], given: list[str], taken: Mapping[str, str]) -> list[str]:
    """An unnamed graph keeps the name that it was learned under, and another gets the next free `task-N`.

    Where the list is the run's whole stream again, a graph that has changed keeps the name of its place.
    """
    names = list(given)
    for at, task in enumerate(tasks):
        same = [name for name, held in taken.items() if held in (task.fingerprint, *task.plainer)]
        same.sort(key=lambda name: name != task.name)
        names[at] = names[at] or next((name for name in same if name not in names), "")
    in_place = any(name == task.name and name in taken for name, task in zip(names, tasks, strict=True))
    reserved = {} if in_place and len(tasks) >= len(taken) else taken
    for at in range(len(tasks)):
        free = (f"task-{number}" for number in count(at + 1))
        names[at] = names[at] or next(n for n in free if n not in names and n not in reserved)
    return names


def _values(data: Any, where: str) -> dict[str, Any]:
    if not hasattr(data, "to_dict") or isinstance(data, pd.DataFrame | pd.Series):
        raise InputError(f"{where}: expected a torch_geometric Data, found {type(data).__name__}")
    if hasattr(data, "node_types"):
        return flattened(data, where)
    values = data.to_dict()
    edges = np.shape(values.get("edge_index", []))[-1]
    if "time" in values and np.shape(values["time"])[:1] in [(edges,), (data.num_nodes,)]:
        values.setdefault(
            "node_time" if len(values["time"]) == data.num_nodes else "edge_time", values.pop("time")
        )
    return with_weights(values)


def _read_graph(
    values: dict[str, Any], where: str, most_kinds: int, directed: bool | None
) -> tuple[RawGraph, dict[str, bytes]]:
    keys = {
        "features" if key == "x" else key[2:]: key for key in values if key == "x" or key.startswith("x_")
    }
    if not keys and not {"edge_index", "interactions"} & values.keys():
        raise InputError(
            f"{where}: has no features; set `x`, or `x_text`, `x_image` and so on, or `edge_index`"
        )
    ready, digests = {name: as_array(values[key]) for name, key in keys.items()}, {}
    for name, features in ready.items():
        check_shape(features, f"{where}.{keys[name]}")
        digests[name], faulty = scan(features)
        if len(faulty):
            raise InputError(f"{where}.{keys[name]}, row {faulty[0]}: {first_fault(features[faulty[0]])}")
    sizes = {keys[name]: len(features) for name, features in ready.items()}
    sizes = sizes or {"nodes": values.get("num_nodes") or _implied_nodes(values, where)}
    nodes = max(sizes.values())
    if min(sizes.values()) < max(nodes, 1):
        raise InputError(f"{where}: each modality needs one row a node, found {sizes}")
    ids = [str(one) for one in as_array(values.get("ids", np.arange(nodes))).ravel().tolist()]
    if not len(set(ids)) == len(ids) == nodes:
        raise InputError(f"{where}.ids: expected {nodes:,} distinct ids, found {len(set(ids)):,}")
    if "edge_index" not in values and ("adj_t" in values or "adj" in values):
        raise InputError(f"{where}: give the edges as `edge_index`")
    pairs = _pairs(as_array(values.get("edge_index", [])), nodes, where)
    kinds, weights, times = (
        _column(values, key, pairs.shape[1], where) for key in ("edge_type", "edge_weight", "edge_time")
    )
    named = None if kinds is None else pd.Series(kinds).astype(TEXT).fillna("")
    links = Links.listed(pairs, named, weights, times).commonest(most_kinds).tidy(directed)
    unused = [key for key in sorted(values) if key not in _USED and key not in keys.values()]
    notes = [f"attributes not used: {listed(map(quoted, unused))}"] if unused else []
    times = _column(values, "node_time", nodes, where)
    times = None if times is None else np.where(np.isnan(times), np.inf, times)
    graph = RawGraph(Path(where), ids, links, ready, {}, notes, own_ids="ids" in values, times=times)
    if "interactions" in values:
        log, names = values["interactions"]
        graph = replace(graph, users=users_of(log, names, ids, times))
    return replace(graph, group_names=_group_names(values, nodes, where)).completed(), digests


def _implied_nodes(values: dict[str, Any], where: str) -> int:
    if given := [key for key in ("y", "ids") if key in values]:
        return len(values[given[0]])
    raise InputError(f"{where}: has no features, so set `num_nodes`")


def _column(values: dict[str, Any], key: str, size: int, where: str) -> np.ndarray | None:
    """A kind, weight or time for each edge or node."""
    if key not in values:
        return None
    column, noun = as_array(values[key]).ravel(), key.partition("_")[0]
    if len(column) != size:
        raise InputError(f"{where}.{key}: has {len(column):,} values for {size:,} {noun}s")
    if key == "edge_type":
        return column
    if column.dtype.kind == "M":
        column = (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if column.dtype.kind not in "biuf" or (np.abs(column.astype(float)) > 1e30).any():
        raise InputError(f"{where}.{key}: expected finite numbers")
    return column.astype(float)


def _group_names(values: dict[str, Any], nodes: int, where: str) -> list[str] | None:
    """As in `y`, a negative number or NaN stands for none."""
    if "group" not in values:
        return None
    groups = as_array(values["group"]).ravel()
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


def _read_task(data: Any, name: str, seed: int, directed: bool | None) -> RawTask:
    graph, digests = _read_graph(values := _values(data, name), name, KINDS_LEARNED, directed)
    graph.notes.extend(link_notes(graph) if len(graph.links) else ())
    return RawTask.of(_labelled(graph, values, name), name, digests, seed, name)


def _labelled(graph: RawGraph, values: dict[str, Any], name: str) -> RawGraph:
    nodes = len(graph.ids)
    y, kind = as_array(values.get("y", [])), TargetKind()
    if y.ndim == 2 and y.shape[0] == nodes and y.shape[1] > 1 and np.isin(y, (0, 1)).all():
        tags = np.array(
            [str(one).replace(";", ",") for one in values.get("class_names", range(y.shape[1]))], object
        )
        if len(tags) != y.shape[1]:
            raise InputError(f"{name}.class_names: has {len(tags)} names for {y.shape[1]} tags")
        labels, kind = [joined(tags[row > 0]) for row in y], TargetKind(column="tags")
    elif "number" in values or (y.dtype.kind == "f" and y.size == nodes and (np.nan_to_num(y) % 1).any()):
        numbers = _column({"node_number": values.get("number", y)}, "node_number", nodes, name)
        assert numbers is not None
        labels, kind = [repr(one) * (one == one) for one in numbers.tolist()], TargetKind(column="number")
    else:
        labels = cell_list(_labels(values, nodes, name))
    parts = np.full(nodes, NONE, np.int8)
    for part, key in ((part, f"{word}_mask") for part, word in PART_NAMES.items()):
        mask = as_array(values.get(key, np.zeros(nodes, bool)))
        if mask.shape != (nodes,) or not np.isin(mask, (0, 1)).all():
            raise InputError(f"{name}.{key}: expected {nodes:,} booleans, found {mask.dtype} {mask.shape}")
        if (both := (mask != 0) & (parts != NONE)).any():
            raise InputError(f"{name}.{key}: node {both.argmax()} is in another mask too")
        parts[mask != 0] = part
    return replace(graph, labels=labels, kind=kind, parts=parts if parts.any() else None)


def _labels(values: dict[str, Any], nodes: int, where: str) -> pd.Series:
    if "y" not in values:
        raise InputError(f"{where}: has no labels `y`")
    y = as_array(values["y"])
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
