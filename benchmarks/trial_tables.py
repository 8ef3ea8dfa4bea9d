"""Train random architectures on many graphs, for `scripts/fit_prior.py` and `benchmarks/searchers.py`.

    python benchmarks/trial_tables.py DATA --out runs/tables

Each graph gets two files, with every trial's point, seconds and validation logits. The first has 48 brief
trials from the whole space, on up to 4,000 nodes. The second has 28 longer ones on the whole graph, without
the choices that did worst. No test label is read. With the same --out, it resumes.
"""

import argparse
import itertools
import json
import math
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from real_graphs import NAMES, load

from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.task_search import Observer, TaskSearch
from mscgl.runs.settings import run_settings
from mscgl.search.nas.journal import Journal
from mscgl.search.searchers import RandomSearch
from mscgl.trainers.gnn.regions import subgraph
from mscgl.trainers.store import ParameterStore

CPU, NODES = torch.device("cpu"), 4000
ROUNDS = {"brief": (48, 24), "long": (28, 70)}
"""The trials and the effort."""
BETTER = {
    "depth": [1, 2, 3, 4, 6, 8, 12],
    "activation": ["relu", "leaky_relu", "elu"],
    "fusion": ["late", "early"],
    "width": [32, 64, 128],
    "self_path": True,
    "residual": True,
    "degree": True,
    "learning_rate": 0.01,
}


def prepared(data: Path, name: str, kind: str, folder: Path, seed: int = 0, **options: object) -> TaskSearch:
    """A graph's search, with the other members fitted."""
    task, store = load(data, name, seed).training, ParameterStore(folder / "store")
    if kind == "brief" and len(task.graph.ids) > 1.5 * NODES:
        task = subgraph(task, NODES, np.random.default_rng(seed))
    store.prepare()
    options |= {"required": True, "effort": ROUNDS[kind][1]}
    settings = run_settings(settings={"training.refit": False, "search": options}, seed=seed)
    search = TaskSearch(
        Assignment(task, ""), settings, store, Journal(folder), Observer(), lambda one: lambda: one, math.inf
    )
    while not search.fitted:
        search.on_report(job := search.next_job(), next(job(CPU)))
    return search


def table(data: Path, name: str, kind: str, trials: int, folder: Path) -> dict[str, object]:
    space = BETTER if kind == "long" else {"width": [None, 32, 64, 128, 256]}
    search = prepared(data, name, kind, folder, rungs=[], carry=False, space=space)
    random = np.random.default_rng(len(search.whole.data().train.nodes))
    study, points, seconds, logits = search.study, [], [], []
    for point in itertools.islice(
        filter(None, map(study.admit, RandomSearch(study.space.distributions).ask(random))), trials
    ):
        started = time.process_time()
        try:
            logits.append(next(study.work(point)(CPU)).product.validation)
        except FloatingPointError:
            logits.append(np.zeros_like(search.whole.judge.others))
        points.append(point)
        seconds.append(time.process_time() - started)
    choices = {name: one.choices for name, one in study.space.distributions.items()}
    notes = {"points": points, "seconds": seconds, "statistics": study.statistics, "choices": choices}
    rows = search.whole.val
    return {
        "notes": json.dumps(notes),
        "logits": logits,
        "others": search.whole.judge.others,
        "labels": rows.labels,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--graphs", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--trials", type=int, help="in each file")
    options = parser.parse_args()
    torch.set_num_threads(1)
    options.out.mkdir(parents=True, exist_ok=True)
    for kind, name in itertools.product(ROUNDS, options.graphs):
        if not (path := options.out / f"{name}.{kind}.npz").exists():
            started = time.process_time()
            with tempfile.TemporaryDirectory() as scratch:
                np.savez(
                    path, **table(options.data, name, kind, options.trials or ROUNDS[kind][0], Path(scratch))
                )
            print(f"{path.name}: {time.process_time() - started:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main()
