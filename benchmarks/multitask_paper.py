"""Figure 2 of Holtz et al. (2019), beside the paper's own figures. With the same --out, it resumes.

    python benchmarks/multitask_paper.py DATA/tu --out runs/figure-2 [--folds 10] [--sets ...] [--rows ...]

For each set, Optuna goes through a grid of weight decays on the first fold's validation graphs. Every row
then uses the best.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna

from mscgl import multitask
from mscgl.runs.comparison import Spread, shown

SETS = ("ENZYMES", "PROTEINS", "PROTEINS_full")
DECAY, DECAYS = "training.weight_decay", (1e-4, 1e-3, 1e-2)
NODE, GRAPH = {"network.heads": "node"}, {"network.heads": "graph"}
GCN = {"network.convolution": "gcn", "network.scorer": "gcn"}
ROWS: dict[str, tuple[dict[str, Any], tuple[float, ...], tuple[float, ...]]] = {
    "ours": ({}, (95.41, 69.87, 89.32), (68.14, 78.24, 76.39)),
    "tied": ({"loss.tie": 0.01}, (94.76, 65.26, 92.43), (63.72, 69.43, 71.12)),
    "graphconv": (NODE, (94.13, 70.01, 86.24), ()),
    "cheb": (NODE | {"network.convolution": "cheb"}, (94.36, 67.43, 86.73), ()),
    "gat": (NODE | {"network.convolution": "gat"}, (79.82, 66.38, 73.24), ()),
    "sage": (NODE | {"network.convolution": "mean"}, (76.84, 62.4, 71.33), ()),
    "sortpool": (GRAPH | {"network.pooling": "sort"}, (), (57.12, 75.54, 72.36)),
    "diffpool": (GRAPH | {"network.pooling": "diff"}, (), (62.53, 76.25, 74.39)),
    "sagpool": (GRAPH, (), (62.26, 71.86, 72.24)),
    "uniform": ({"loss.weights": "uniform"}, (94.36,), (61.13,)),
    "attention": ({"network.pooling": "attention"}, (96.71,), (52.67,)),
    "read-as-gcn": (GCN, (95.41,), (68.14,)),
    "read-as-summed-loss": ({"training.keep": "loss"}, (95.41,), (68.14,)),
}
"""Changes to the preset, and the paper's accuracy on nodes and on graphs, in the order of `SETS`."""


def cross_validated(data: Path, out: Path, changes: dict[str, Any], folds: int) -> list[dict[str, Any]]:
    """The records of the first folds."""
    folder = out / data.stem / "-".join(map(str, changes.values()))
    settings = changes | {"first_folds": folds}
    multitask.cv(data, folder, preset="paper", settings=settings, address="none", quiet=True)
    return [json.loads(path.read_text()) for path in sorted(folder.glob("folds/*.json"))[:folds]]


def best_decay(data: Path, out: Path) -> float:
    def objective(trial: optuna.Trial) -> float:
        (record,) = cross_validated(data, out, {DECAY: trial.suggest_categorical(DECAY, DECAYS)}, 1)
        last = record["curves"][-50:]
        return fmean(epoch[f"{head}_val_accuracy"] for epoch in last for head in ("node", "graph"))

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.GridSampler({DECAY: DECAYS}, 0))
    study.optimize(objective)
    return study.best_params[DECAY]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with ENZYMES.zip, PROTEINS.zip, PROTEINS_full.zip")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--folds", type=int, default=10, help="run only the first of the ten")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print("| Set | Row | Decay | Nodes | The paper's | Graphs | The paper's |\n" + "|---" * 7 + "|")
    for name in options.sets:
        data, place = options.data / f"{name}.zip", SETS.index(name)
        decay = best_decay(data, options.out)
        for row in options.rows:
            changes, *published = ROWS[row]
            if all(len(figures) <= place for figures in published):
                continue
            records = cross_validated(data, options.out, {DECAY: decay} | changes, options.folds)
            cells = [name, row, decay]
            for head, figures in zip(("node", "graph"), published, strict=True):
                cells.append(shown(Spread.of([record[f"{head}_accuracy"] for record in records])))
                cells.append(figures[place] if figures else "-")
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
