"""Print the accuracy tables of docs/benchmarks.md. Run again with the same --out, it resumes.

python benchmarks/multitask_tables.py DATA/tu --out runs/multitask
"""

import argparse
import itertools
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import scipy.sparse
import torch
from sklearn.ensemble import ExtraTreesClassifier

from mscgl import multitask
from mscgl.base.files import write_json
from mscgl.graphs.collections.collection import Collection
from mscgl.graphs.collections.folds import split
from mscgl.graphs.collections.reading import read_dataset
from mscgl.multitask.settings import settings_for
from mscgl.runs.comparison import Spread, shown
from mscgl.trainers.metrics import measure
from mscgl.trainers.multitask.model import MultitaskModel, train

FOLDS = 10
PUBLISHED = {"ENZYMES": (95.41, 68.14), "PROTEINS": (70.01, 78.24), "PROTEINS_full": (92.43, 76.39)}
"""The best node and graph accuracy in the main table of Holtz et al. 2019."""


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


def trained(graphs: Collection, classes: dict[str, int]) -> MultitaskModel:
    epochs = train(graphs, classes, settings_for(), torch.device("cpu"))
    try:
        while True:
            next(epochs)
    except StopIteration as end:
        return end.value


def calibration(data: Path) -> None:
    """Print the default model's confidence on all folds' test graphs, without its temperatures and with."""
    dataset = read_dataset(data)
    sizes = {head: len(names) for head, names in dataset.classes.items()}
    folds = [split(dataset.graphs, FOLDS, fold, seed=0) for fold in range(FOLDS)]
    models = [(trained(training, sizes), test) for training, test in folds]
    row("Labels of", "Calibrated", "Accuracy", "Mean confidence", "Calibration error")
    row(*["---"] * 5)
    for (head, names), calibrated in itertools.product(dataset.classes.items(), (False, True)):
        chosen = [(model if calibrated else replace(model, powers={}), test) for model, test in models]
        values = np.concatenate([model.probabilities(test)[head] for model, test in chosen])
        labels = [names[label] for _, test in models for label in test.labels(head)]
        found = measure(names, values.argmax(axis=1), values.max(axis=1), labels)
        figures = found.accuracy, 100 * values.max(axis=1).mean(), found.calibration_error
        row(f"{head}s", "yes" if calibrated else "no", *(f"{figure:.1f}" for figure in figures))


def spread(values: list[float | None]) -> str:
    return shown(Spread.of(values))


def row(*cells: object) -> None:
    print("|", " | ".join("-" if cell is None else str(cell) for cell in cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with ENZYMES.zip, PROTEINS.zip, PROTEINS_full.zip")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", choices=["accuracy", "calibration"], help="print one table")
    parser.add_argument("--sets", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--address")
    arguments = parser.parse_args()

    def run(name: str, preset: str, changes: dict[str, Any]) -> dict[str, Any]:
        data = arguments.data / f"{name}.zip"
        out = arguments.out / name / "-".join([preset, *map(str, changes.values())])
        multitask.cv(data, out, preset=preset, settings=changes, address=arguments.address, quiet=True)
        return json.loads((out / "results.json").read_text())

    def scores(results: dict[str, Any]) -> tuple[str, str]:
        return spread(results["node_accuracy"]), spread(results["graph_accuracy"])

    def accuracy() -> None:
        row("Data", "Model", "Nodes", "Graphs", "CPU seconds a fold")
        row(*["---"] * 5)
        for name in arguments.sets:
            default = run(name, "default", {})
            row(name, "Default", *scores(default), round(fmean(default["seconds"])))
            row("", "Its networks alone", "", spread(default["graph_accuracy_without_kernel"]), "")
            trees = extra_trees(arguments.data / f"{name}.zip", arguments.out / name / "trees.json")
            row("", "Extra trees", *scores(trees), "")
            row("", "The paper's best", *PUBLISHED[name], "")

    tables = {"accuracy": accuracy, "calibration": partial(calibration, arguments.data / "ENZYMES.zip")}
    for name, table in tables.items():
        if arguments.only in (None, name):
            table()
            print()


if __name__ == "__main__":
    main()
