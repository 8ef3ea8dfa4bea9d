"""Print the accuracy tables of docs/multitask.md. Run again with the same --out, it resumes.

python benchmarks/multitask_tables.py DATA/tu --out runs/multitask
"""

import argparse
import itertools
import json
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.ensemble import ExtraTreesClassifier

from mscgl import multitask
from mscgl.base.files import write_json
from mscgl.graphs.collections.collection import Collection
from mscgl.graphs.collections.folds import split
from mscgl.graphs.collections.reading import read_dataset
from mscgl.runs.comparison import Spread, shown

FOLDS = 10
PUBLISHED = {"ENZYMES": (95.41, 68.14), "PROTEINS": (70.01, 78.24), "PROTEINS_full": (92.43, 76.39)}
"""The best node and graph accuracy in the main table of Holtz et al. 2019."""
NODE, GRAPH = {"network.heads": "node"}, {"network.heads": "graph"}
VARIANTS: dict[str, tuple[dict[str, Any], float | None, float | None]] = {
    "As published": ({}, 95.41, 68.14),
    "Tied heads": ({"loss.tie": 0.01}, 94.76, 63.72),
    "Uniform weights": ({"loss.weights": "uniform"}, 94.36, 61.13),
    "Global attention": ({"network.pooling": "attention"}, 96.71, 52.67),
    "Graph head only, SAGPool": (GRAPH, None, 63.47),
    "SortPool": (GRAPH | {"network.pooling": "sort"}, None, 57.12),
    "DiffPool": (GRAPH | {"network.pooling": "diff"}, None, 62.53),
    "Node head only, GCN": (NODE, 96.74, None),
    "GraphConv": (NODE | {"network.convolution": "graphconv"}, 94.13, None),
    "Cheb": (NODE | {"network.convolution": "cheb"}, 94.36, None),
    "GAT": (NODE | {"network.convolution": "gat"}, 79.82, None),
    "SAGE": (NODE | {"network.convolution": "sage"}, 76.84, None),
}
"""Changes to the paper preset, and the paper's node and graph accuracy for each on ENZYMES."""


def tree_features(graphs: Collection, head: str) -> np.ndarray:
    """A node's attributes, degree and neighbours' mean; or five statistics of the first two over a graph."""
    degree = np.diff(graphs.edge_offsets)[:, None]
    own = np.hstack([graphs.attributes, degree])
    if head == "graph":
        statistics = (np.mean, np.max, np.min, np.sum, np.std)
        parts = np.split(own, graphs.node_offsets[1:-1])
        return np.array([np.hstack([statistic(part, axis=0) for statistic in statistics]) for part in parts])
    entries = np.ones(len(graphs.neighbours)), graphs.neighbours, graphs.edge_offsets
    adjacency = scipy.sparse.csr_array(entries, (len(own), len(own)))
    return np.hstack([own, adjacency @ graphs.attributes / degree.clip(min=1)])


def extra_trees(data: Path, path: Path) -> dict[str, list[float]]:
    """The baseline's accuracies on the folds that `cv` uses."""
    if not path.exists():
        graphs = read_dataset(data).graphs
        results: dict[str, list[float]] = {"node_accuracy": [], "graph_accuracy": []}
        for fold, (head, trees) in itertools.product(range(FOLDS), (("node", 50), ("graph", 300))):
            training, test = split(graphs, FOLDS, fold, seed=0)
            forest = ExtraTreesClassifier(trees, random_state=0)
            forest.fit(tree_features(training, head), training.labels(head))
            results[f"{head}_accuracy"].append(
                100 * forest.score(tree_features(test, head), test.labels(head))
            )
        write_json(path, results)
    return json.loads(path.read_text())


def spread(values: list[float | None]) -> str:
    return shown(Spread.of(values))


def row(*cells: object) -> None:
    print("|", " | ".join("-" if cell is None else str(cell) for cell in cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with ENZYMES.zip, PROTEINS.zip, PROTEINS_full.zip")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--paper-folds", type=int, default=FOLDS, help="of the 10, for the paper preset")
    parser.add_argument("--ablation-folds", type=int, default=FOLDS, help="of the 10, for the second table")
    parser.add_argument("--paper-epochs", type=int, default=10_000, help="the most, for the paper preset")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()

    def run(name: str, preset: str, changes: dict[str, Any], folds: int) -> dict[str, Any]:
        out = arguments.out / name / "-".join([preset, *map(str, changes.values())])
        cut = {"training.epochs": arguments.paper_epochs} if preset == "paper" else {}
        options = {"settings": {"first_folds": folds} | cut | changes, "workers": arguments.workers}
        multitask.cv(arguments.data / f"{name}.zip", out, preset=preset, quiet=True, **options)
        return json.loads((out / "results.json").read_text())

    def scores(results: dict[str, Any]) -> tuple[str, str]:
        return spread(results["node_accuracy"]), spread(results["graph_accuracy"])

    defaults = {name: run(name, "default", {}, FOLDS) for name in PUBLISHED}
    row("Data", "Model", "Folds", "Nodes", "Graphs", "CPU seconds a fold")
    row(*["---"] * 6)
    for name, default in defaults.items():
        row(name, "Default", FOLDS, *scores(default), round(fmean(default["seconds"])))
        row("", "Its networks alone", FOLDS, "", spread(default["graph_accuracy_without_kernel"]), "")
        paper = run(name, "paper", {}, arguments.paper_folds)
        row("", "`--preset paper`", len(paper["seconds"]), *scores(paper), round(fmean(paper["seconds"])))
        trees = extra_trees(arguments.data / f"{name}.zip", arguments.out / name / "trees.json")
        row("", "Extra trees", FOLDS, *scores(trees), "")
        row("", "The paper's best", FOLDS, *PUBLISHED[name], "")
    print()
    row("Variant", "`--preset paper --set`", "Nodes", "The paper's", "Graphs", "The paper's")
    row(*["---"] * 6)
    for variant, (changes, paper_node, paper_graph) in VARIANTS.items():
        node, graph = scores(run("ENZYMES", "paper", changes, arguments.ablation_folds))
        row(variant, " ".join(f"`{k}={v}`" for k, v in changes.items()), node, paper_node, graph, paper_graph)


if __name__ == "__main__":
    main()
