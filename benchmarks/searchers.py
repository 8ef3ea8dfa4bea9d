"""The controller against random search and TPE, on a table of trained architectures.

    python benchmarks/searchers.py TASK_FOLDER TABLE.json

The table holds the validation score of every architecture of a small space, on a sample of the task. It is
made once and kept. Each searcher then runs the product's study on look-ups, with no usual architectures to
start from. For the controller's prior, an earlier task is another sample, with 24 random trials. The last
line is the share of random search's trials in which the controller reaches the same mean score.
"""

import argparse
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from mscgl.graphs.data.task import TrainingTask
from mscgl.graphs.encoders.features import encode_task
from mscgl.graphs.folders.reading import read_task
from mscgl.models.gnn.architecture import Architecture
from mscgl.runs.settings import run_settings
from mscgl.search.controller import PriorStudy
from mscgl.search.nas.space import ArchitectureSpace
from mscgl.search.ranking import rewards
from mscgl.search.schedule import run_inline
from mscgl.search.searchers import searcher_for
from mscgl.search.settings import SearcherSettings
from mscgl.search.study import Study
from mscgl.search.trial import Point, Report, Trial
from mscgl.trainers.gnn.batches import batches_for
from mscgl.trainers.gnn.growth import GrowingNetwork
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.judging import Judge
from mscgl.trainers.gnn.loop import Training
from mscgl.trainers.gnn.regions import subgraph

SPACE = {"depth": [1, 2, 4, 8], "fusion": "early", "width": 16, "norm": ["none", "batch"], "degree": False}
SPACE |= {
    "dropout": [0.5, 0.05],
    "weight_decay": None,
    "correlation": ["const", "gat"],
    "aggregation": "mean",
    "activation": "relu",
}
SETTINGS = run_settings(settings={"search.space": SPACE, "training.check_every": 20})
NODES, TRIALS = 2000, 40


def trained(task: TrainingTask, inputs: Inputs, architecture: Architecture) -> float:
    torch.manual_seed(0)
    settings, blocks = (
        SETTINGS.training.model_copy(update=architecture.rates()),
        [None for _ in architecture.slots()],
    )
    network = GrowingNetwork(
        architecture,
        blocks,
        inputs.widths,
        len(task.classes),
        SETTINGS.model,
        SETTINGS.store,
        True,
        settings.dropout,
    )
    train, val = (
        batches_for(architecture, inputs, task.train),
        batches_for(architecture, inputs, task.val, task.train),
    )
    return max(check.merit for check in Training(network, train, val, settings, Judge("loss")).run().curve)


def make_table(task: TrainingTask, space: ArchitectureSpace) -> dict[str, dict[str, float]]:
    choices = [each.choices for each in space.distributions.values()]
    points = (dict(zip(space.distributions, values, strict=True)) for values in itertools.product(*choices))
    every, random = list(dict.fromkeys(map(space.decode, points))), np.random.default_rng(0)
    table = {}
    for name, count in (("task", len(every)), ("earlier", 24)):
        sample = subgraph(task, NODES, random)
        inputs, chosen = Inputs(sample.graph), random.permutation(len(every))[:count]
        table[name] = {
            json.dumps(space.encode(every[at])): trained(sample, inputs, every[at]) for at in chosen
        }
    return table


class Unkept:
    def trials(self) -> list[Trial]:
        return []

    def add(self, trial: Trial) -> Trial:
        return trial


def best_so_far(
    space: ArchitectureSpace, scores: dict[str, float], method: str, seed: int, prior: Sequence[PriorStudy]
) -> np.ndarray:
    class Lookups(Study):
        def admit(self, point: Point) -> Point:
            return space.encode(space.decode(point))

    def look_up(point: Point) -> Iterator[Report]:
        yield Report(scores[json.dumps(point)], last=True)

    searcher = searcher_for(space.distributions, SearcherSettings(), method, seed, prior)
    study = Lookups(searcher, lambda point: lambda device: look_up(point), Unkept(), TRIALS, seed)
    run_inline(study, torch.device("cpu"))
    return np.maximum.accumulate([trial.standings[-1] for trial in study.ended])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    torch.set_num_threads(1)
    task = encode_task(read_task(options.task, SETTINGS.data, 0), SETTINGS.encoders).training
    space = ArchitectureSpace(list(task.graph.modalities), SETTINGS, first=True)
    if not options.table.exists():
        options.table.write_text(json.dumps(make_table(task, space)))
    table = json.loads(options.table.read_text())
    earlier = [
        Trial(number=0, status="finished", point=json.loads(point), standings=(score,))
        for point, score in table["earlier"].items()
    ]
    rows: dict[str, tuple[str, list[PriorStudy]]] = {
        name: (name, []) for name in ("random", "tpe", "controller")
    }
    rows["controller with a prior"] = "controller", [PriorStudy(1, rewards(earlier))]
    print(f"{len(table['task'])} architectures, the best {max(table['task'].values()):.2f}")
    needed, goal = {}, None
    for name, (method, prior) in rows.items():
        runs = np.array(
            [best_so_far(space, table["task"], method, seed, prior) for seed in range(options.seeds)]
        )
        goal = goal or runs[:, -1].mean()
        needed[name] = 1 + np.searchsorted(runs.mean(axis=0), goal - 1e-9)
        figures = (
            f"{count}: {runs[:, count - 1].mean():.2f} ± {runs[:, count - 1].std():.2f}"
            for count in (10, 20, TRIALS)
        )
        print(
            f"{name}: after {', '.join(figures)}; level with random's {TRIALS} after {needed[name]}",
            flush=True,
        )
    print(f"{needed['controller'] / TRIALS:.2f}")


if __name__ == "__main__":
    main()
