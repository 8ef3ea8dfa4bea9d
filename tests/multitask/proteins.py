"""Small made-up collections, in memory and as files."""

import numpy as np
import pandas as pd

from mscgl.graphs.collections.collection import assemble

SMALL = {"members": 1, "network.width": 16, "network.layers": 1, "training.epochs": 3}
"""Overrides for a model that trains in a moment."""
LEARNS = SMALL | {"training.epochs": 20, "training.batch_size": 16, "training.learning_rate": 0.02}


def make_parts(graphs=40, seed=0, nodes=(4, 10), density=2):
    """The sign of attribute 0 gives a node's label, and the level of attribute 1 its graph's.

    The last two graphs are the awkward ones: a single node, and three nodes with no edge.
    """
    random = np.random.default_rng(seed)
    sizes = [*random.integers(*nodes, graphs - 2), 1, 3]
    owners = np.repeat(np.arange(graphs), sizes)
    starts = np.cumsum(sizes) - sizes
    edges = np.hstack(
        [s + random.integers(0, n, (2, density * n)) for s, n in zip(starts[:-2], sizes[:-2], strict=True)]
    )
    signs, kinds = random.choice([-1, 1], len(owners)), np.arange(graphs) % 2
    attributes = random.normal(0, 0.2, (len(owners), 3)) + np.c_[signs, 2 * kinds[owners], 0 * signs]
    return {
        "owners": owners,
        "edges": edges,
        "attributes": attributes.round(3),
        "node_labels": [str(sign) for sign in signs],
        "graph_labels": [str(kind + 1) for kind in kinds],
    }


def make_dataset(graphs=40, seed=0, **changes):
    parts = make_parts(graphs, seed) | changes
    names = [f"x{at}" for at in range(parts["attributes"].shape[1])]
    ids = {"node_ids": np.arange(len(parts["owners"])), "graph_ids": np.arange(len(parts["graph_labels"]))}
    return assemble(**parts, **ids, attribute_names=names)


def write_tu(folder, graphs=40, seed=0, **changes):
    """A part given as None has no file."""
    parts = make_parts(graphs, seed) | changes
    attributes = parts["attributes"]
    files = {
        "graph_indicator": parts["owners"] + 1,
        "A": [f"{source}, {target}" for source, target in parts["edges"].T + 1],
        "node_attributes": None if attributes is None else [", ".join(map(str, row)) for row in attributes],
        "node_labels": parts["node_labels"],
        "graph_labels": parts["graph_labels"],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        if lines is not None:
            (folder / f"SET_{name}.txt").write_text("".join(f"{line}\n" for line in lines))
    return folder


def make_tables(graphs=40, seed=0):
    parts = make_parts(graphs, seed)
    ids = np.array([f"n{row}" for row in range(len(parts["owners"]))])
    nodes = pd.DataFrame({"id": ids, "graph": [f"g{owner}" for owner in parts["owners"]]})
    nodes["label"], nodes[["x0", "x1", "x2"]] = parts["node_labels"], parts["attributes"]
    return {
        "nodes": nodes,
        "edges": pd.DataFrame({"source": ids[parts["edges"][0]], "target": ids[parts["edges"][1]]}),
        "graphs": pd.DataFrame({"id": [f"g{n}" for n in range(graphs)], "label": parts["graph_labels"]}),
    }


def write_tables(folder, tables, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False, **options)
    return folder
