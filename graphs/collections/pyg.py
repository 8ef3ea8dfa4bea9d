"""A collection from PyG `Data` objects. Only their attributes are read."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mscgl.base.errors import InputError
from mscgl.graphs.collections.collection import Dataset, assemble, offsets_of
from mscgl.graphs.collections.tu import numbered_attributes
from mscgl.graphs.data.splits import SPELLINGS, TEST
from mscgl.graphs.data.tensors import as_array
from mscgl.graphs.tables.cells import cell_text


def read_graphs(graphs: Iterable[Any], attribute_names: Sequence[str] | None) -> Dataset:
    """`y` is the graphs' label if each has one, and else the nodes'. `node_y` and `graph_y` say which."""
    graphs = [graphs] if hasattr(graphs, "to_dict") else list(graphs)
    if not graphs or not all(hasattr(one, "edge_index") and one.num_nodes for one in graphs):
        raise InputError("expected a folder, a zip archive, or a list of PyG Data that each have nodes")
    sizes, each = np.array([one.num_nodes for one in graphs]), [one.to_dict() for one in graphs]
    starts = offsets_of(sizes)

    def joined(key: str, lengths: np.ndarray) -> np.ndarray | None:
        if not any(key in one for one in each):
            return None
        parts = [np.atleast_1d(as_array(one.get(key, []))) for one in each]
        if wrong := [at for at, part in enumerate(parts) if len(part) != lengths[at]]:
            raise InputError(
                f"graph {wrong[0]}: `{key}` has {len(parts[wrong[0]])} rows, not {lengths[wrong[0]]}"
            )
        if len({part.shape[1:] for part in parts if len(part)}) > 1:
            raise InputError(f"the graphs' `{key}` differ in width")
        return np.concatenate([part for part in parts if len(part)] or parts)

    ends = [as_array(one.get("edge_index", [])).reshape(2, -1).astype(np.int64) for one in each]
    if outside := [at for at, pairs in enumerate(ends) if ((pairs < 0) | (pairs >= sizes[at])).any()]:
        raise InputError(f"graph {outside[0]}: `edge_index` is outside its {sizes[outside[0]]} nodes")
    lengths = {"node": sizes, "graph": np.ones_like(sizes)}
    of_y = "graph" if all(as_array(one.get("y", 0)).size == 1 for one in each) else "node"
    labels, numbers = {}, {}
    for head, counts in lengths.items():
        y = joined(f"{head}_y", counts)
        y = joined("y", counts) if y is None and head == of_y else y
        if y is not None and y.size != counts.sum():
            raise InputError(f"expected one label for each {head}, found the shape {y.shape[1:]}")
        if y is not None and y.dtype.kind == "f" and (np.nan_to_num(y) % 1).any():
            numbers[head], y = y.ravel().astype(float), None
        labels[head] = [""] * counts.sum() if y is None else [cell_text(one) for one in y.ravel().tolist()]
    x, kinds = joined("x", sizes), joined("edge_type", np.array([pairs.shape[1] for pairs in ends]))
    x = np.empty((starts[-1], 0)) if x is None else x.reshape(len(x), -1).astype(float)
    if np.isinf(x).any() or any(np.isinf(one).any() for one in numbers.values()):
        raise InputError("`x` and `y` must be finite, or NaN where they are missing")
    return assemble(
        owners=np.repeat(np.arange(len(sizes)), sizes),
        edges=np.hstack([pairs + start for pairs, start in zip(ends, starts, strict=False)]),
        attributes=x,
        attribute_names=numbered_attributes(x.shape[1]),
        node_labels=labels["node"],
        graph_labels=labels["graph"],
        node_ids=np.concatenate([np.arange(size) for size in sizes]),
        graph_ids=np.arange(len(sizes)),
        numbers=numbers,
        kinds=None if kinds is None else [cell_text(kind) for kind in kinds.ravel().tolist()],
        learned=attribute_names,
        tested=np.array([SPELLINGS.get(str(one.get("split")).lower()) == TEST for one in each]),
    )
