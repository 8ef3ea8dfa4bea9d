"""A PyG `HeteroData` as the attributes of a `Data`: one type of node is the rows, the others users."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy import sparse

from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.tensors import as_array


def with_weights(values: dict[str, Any]) -> dict[str, Any]:
    """An `edge_attr` of one number for each edge is its weight."""
    if (
        "edge_weight" not in values
        and "edge_attr" in values
        and np.shape(values["edge_attr"])[1:] in [(), (1,)]
    ):
        values["edge_weight"] = values.pop("edge_attr")
    return values


def flattened(data: Any, where: str) -> dict[str, Any]:
    """Links among the rows have their relation as their kind. Rows get their users' mean features."""
    own = _row_type(data, where)
    values, nodes = data[own].to_dict(), data[own].num_nodes
    values |= {"num_nodes": nodes} | ({"node_time": values.pop("time")} if "time" in values else {})
    among, logs = {}, defaultdict(list)
    for (source, relation, target), store in data.edge_items():
        mirrored = (target, relation.removeprefix("rev_"), source)
        if relation.startswith("rev_") and mirrored in data.edge_types:
            continue
        if own not in (source, target):
            values[f"{source}, {relation}, {target}"] = None
            continue
        links = _links(
            with_weights(store.to_dict()), [data[one].num_nodes for one in (source, target)], where
        )
        if source == target:
            among[relation] = links
        else:
            other, way = (source, 1) if target == own else (target, -1)
            logs[other].append(Links(links.index[::way], None, links.weight, links.time))
    if among:
        links = Links.joined(list(among.values()))
        kinds = np.repeat(list(among), [len(one) for one in among.values()])
        details = {"edge_index": links.index, "edge_type": kinds, "edge_weight": links.weight}
        details["edge_time"] = (
            None if links.time is None else np.where(np.isinf(links.time), np.nan, links.time)
        )
        values |= {key: one for key, one in details.items() if one is not None}
    names: list[str] = []
    parts = []
    for other, some in logs.items():
        log, users = Links.joined(some), data[other]
        if "x" in users and "node_time" not in values:
            met = sparse.csr_array((np.ones(len(log), np.float32), log.index[::-1]), (nodes, users.num_nodes))
            values[f"x_{other}"] = met @ as_array(users.x) / met.sum(axis=1).clip(1)[:, None]
        parts.append(Links(log.index + np.array([[len(names)], [0]]), None, log.weight, log.time))
        ids = as_array(users.get("ids", np.arange(users.num_nodes))).ravel().tolist()
        names += [f"{other} {one}" for one in ids]
    return values | ({"interactions": (Links.joined(parts), names)} if parts else {})


def _row_type(data: Any, where: str) -> str:
    """The one with labels or, in a graph to answer that has none, with masks."""
    for keys in ({"y"}, {"train_mask", "val_mask", "test_mask"}):
        if len(found := [name for name, store in data.node_items() if keys & set(store.keys())]) == 1:
            return found[0]
    if len(data.node_types) == 1:
        return data.node_types[0]
    raise InputError(
        f"{where}: exactly one of the node types {listed(map(quoted, data.node_types))} must have `y`, "
        "which may be −1 for every node"
    )


def _links(values: dict[str, Any], sizes: list[int | None], where: str) -> Links:
    pairs = as_array(values.get("edge_index", np.empty((2, 0), int)))
    shaped = pairs.ndim == 2 and len(pairs) == 2 and pairs.dtype.kind in "iu" and None not in sizes
    if not shaped or ((pairs < 0) | (pairs >= np.array(sizes)[:, None])).any():
        raise InputError(
            f"{where}: an `edge_index` must be [2, edges] numbers of nodes; set each type's `num_nodes`"
        )
    details = [values.get("edge_weight"), values.get("edge_time", values.get("time"))]
    weight, time = (None if one is None else as_array(one).ravel().astype(float) for one in details)
    if any(one is not None and len(one) != pairs.shape[1] for one in (weight, time)):
        raise InputError(f"{where}: weights and times need one number for each edge")
    return Links.listed(pairs, None, weight, time)
