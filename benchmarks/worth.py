"""What the search is worth on published graphs, beside one fixed network. With the same --out, it resumes.

    python benchmarks/worth.py DATA --out runs/worth [--graphs squirrel] [--rows searched deep] [--seeds 3]

Only training labels are learned or shown, as for the published figures. For squirrel, the seed is the
published split. `mixed` is a stream of five graphs in one store, and its figures are their means. Each run
is in this process, on one thread. `stock` is the published network for computers.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from measuring import kept
from real_graphs import NAMES, load
from torch_geometric.nn import GATConv

from mscgl.graphs.data.task import Task
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.stream import Observer, StreamSearch
from mscgl.runs.comparison import Spread, shown
from mscgl.runs.settings import run_settings
from mscgl.search.nas.journal import Journal
from mscgl.search.nas.study import PROBES
from mscgl.search.options import PAPER_FRAME
from mscgl.search.schedule import run_inline
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.members.registry import MEMBERS, NETWORK
from mscgl.trainers.store import ParameterStore

ROWS: dict[str, dict[str, Any]] = {
    "searched": {},
    "deep": {"search.space": PAPER_FRAME | PROBES[1] | {"self_path": True}, "search.ensemble": 1},
    "no-network": {"members": [name for name in MEMBERS.own if name != NETWORK]},
    **{
        str(size): {"search": {"most_trials": size, "patience": size, "effort": 14 * size, "required": True}}
        for size in (8, 32, 128)
    },
}
MIXED = ("minesweeper", "cora", "computers", "genres", "beauty")
STOCK_EPOCHS, TIMED_EPOCHS = 1000, 10


def learned(tasks: list[Task], row: str, seed: int, folder: Path) -> dict[str, Any]:
    settings = run_settings(settings=ROWS[row] | {"training.refit": False}, seed=seed)
    store, started = ParameterStore(folder / "store"), time.process_time()
    store.prepare()
    assignments = [Assignment(task.training, "") for task in tasks]
    run_inline(StreamSearch(assignments, settings, store, Journal(folder), Observer()), torch.device("cpu"))
    seconds = time.process_time() - started
    models = [Predictor(store.load(task.training.name)) for task in tasks]
    return {
        "Validation": fmean(model.card.validation_accuracy for model in models),
        "Test": fmean(model.measure(task).accuracy for model, task in zip(models, tasks, strict=True)),
        "Trials": fmean(model.card.trials for model in models),
        "CPU seconds": seconds,
    }


def stock(task: Task) -> float:
    """CPU seconds for Luo et al.'s GAT, scaled up from a few of its epochs, each with its validation."""
    graph, train = task.training.graph, task.training.train
    x = torch.tensor(next(iter(graph.modalities.values())).features).float()
    edges, widths = torch.tensor(graph.links.both_ways().index), (x.shape[1], 64)
    layers = torch.nn.ModuleList(GATConv(width, 64, add_self_loops=False, bias=False) for width in widths)
    norms, head = (
        torch.nn.ModuleList(torch.nn.LayerNorm(64) for _ in widths),
        torch.nn.Linear(64, len(task.training.classes)),
    )
    optimiser = torch.optim.Adam([*layers.parameters(), *norms.parameters(), *head.parameters()])

    def logits(training: bool) -> torch.Tensor:
        h = x
        for layer, norm in zip(layers, norms, strict=True):
            h = torch.dropout(norm(layer(h, edges)).relu(), 0.5, training)
        return head(h)

    for epoch in range(-2, TIMED_EPOCHS):
        if not epoch:
            started = time.process_time()
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits(True)[train.nodes], torch.tensor(train.labels)).backward()
        optimiser.step()
        with torch.no_grad():
            logits(False)
    return (time.process_time() - started) * STOCK_EPOCHS / TIMED_EPOCHS


def figures(data: Path, name: str, row: str, folder: Path, seed: int) -> dict[str, Any]:
    tasks = [load(data, one, seed) for one in (MIXED if name == "mixed" else [name])]
    return {"CPU seconds": stock(tasks[0])} if row == "stock" else learned(tasks, row, seed, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--graphs", nargs="+", choices=[*NAMES, "mixed"], default=["squirrel", "computers", "facebook"]
    )
    parser.add_argument("--rows", nargs="+", choices=[*ROWS, "stock"], default=["searched", "deep"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.graphs:
        for row in options.rows:
            measure = partial(figures, options.data, name, row)
            runs = [
                kept(options.out / f"{name}-{row}-{seed}", measure, seed) for seed in range(options.seeds)
            ]
            cells = (f"{figure} {shown(Spread.of([run[figure] for run in runs]))}" for figure in runs[0])
            print(f"| {name} | {row} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
