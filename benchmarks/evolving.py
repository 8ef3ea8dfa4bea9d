"""Graphs with direction, weight and time, and graphs that grow. With the same --out, it resumes.

    python benchmarks/evolving.py DATA --out runs/evolving [--cases traders snapshots] [--seeds 3]

Everything runs in this process with default settings, but for the ten million interactions.
"""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from measuring import print_cases, run_mscgl
from real_graphs import benchmark_graph
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data

import mscgl

Figures = Iterator[tuple[str, float]]


def learned(stream: Any, out: Path, seed: int, **settings: Any) -> tuple[mscgl.Run, float]:
    """With its CPU seconds."""
    started = time.process_time()
    run = mscgl.learn(stream, out, seed=seed, settings=settings, address="none", quiet=True)
    return run, time.process_time() - started


def traders(data: Path, out: Path, seed: int) -> Figures:
    """Learn one half year, and answer the next, from 2012-07 on."""
    ratings = pd.read_csv(data / "published/traders/ratings.csv", dtype=str)
    files = sorted((data / "published/traders").glob("20*.csv"))
    areas, seconds = defaultdict(list), defaultdict(list)

    def before(file: Path) -> pd.DataFrame:
        return ratings[ratings["time"] < file.stem]

    for file, following in pairwise(files):
        task = out / file.stem
        mscgl.import_table(file, task, column="days", edges=before(file), directed=True)
        runs = {"each a task": learned(task, out / "stream", seed)}
        runs["trees alone, on the last half year"] = learned(
            task, out / f"trees-{file.stem}", seed, members=["trees"]
        )
        runs["searched anew each time"] = learned(task, out / f"anew-{file.stem}", seed)
        if file == files[0]:
            shutil.copytree(out / f"anew-{file.stem}", out / "updated")
        else:
            started = time.process_time()
            mscgl.update(out / "updated", file, edges=before(file))
            runs["one task, by update"] = mscgl.load(out / "updated"), time.process_time() - started
        table = pd.read_csv(following)
        for name, (run, spent) in runs.items() if file != files[0] else ():
            said = run.predict(
                table.drop(columns="label"), run.tasks[-1], edges=before(following), probabilities=True
            )
            rated = table["label"].notna()
            areas[name].append(
                100 * roc_auc_score(table["label"][rated] == "trusted", said["p(trusted)"][rated])
            )
            seconds[name].append(spent)
    for name in areas:
        yield f"traders, {name}: ROC AUC", fmean(areas[name])
        yield f"traders, {name}: CPU seconds a half year", fmean(seconds[name])


def arriving(data: Path, name: str, seed: int) -> Callable[[float, float], Data]:
    """Gives the graph of the first share of the nodes, in which those from some share on have labels."""
    links, x, y = benchmark_graph(data / "npz" / f"{name}.npz")
    order = np.random.default_rng(seed).permutation(len(y))

    def first(share: float, since: float = 0) -> Data:
        rows = order[: round(share * len(order))]
        part, among = np.arange(len(rows)) % 4, links[rows][:, rows]
        labels = np.where(np.arange(len(rows)) >= round(since * len(order)), y[rows], -1)
        masks = {"train_mask": part < 2, "val_mask": part == 2, "test_mask": part == 3}
        edges = np.stack(among.nonzero())
        return Data(x=x[rows].toarray(), y=labels, edge_index=edges, ids=rows, name=f"{share:.2f}", **masks)

    return first


def snapshots(data: Path, out: Path, seed: int) -> Figures:
    """A third of the nodes, two thirds, and all."""
    for name in ("cora", "amazon_computers"):
        first = arriving(data, name, seed)
        results = learned([first(share / 3) for share in (1, 2, 3)], out / name, seed)[0].results
        sizes = np.diff([0, *results.network_parameters])
        yield f"{name}, first snapshot: its networks, in thousands", sizes[0] / 1000
        yield f"{name}, later snapshots: networks added by each, in thousands", sizes[1:].mean() / 1000
        yield f"{name}, later snapshots: accuracy", fmean(results.accuracy[-1][1:])
        alone = [learned([first(share / 3)], out / f"{name}-{share}", seed)[0].results.ap for share in (2, 3)]
        yield f"{name}, later snapshots: accuracy, each learned alone", fmean(alone)
        yield f"{name}, all the nodes at once: accuracy", alone[-1]


def updates(data: Path, out: Path, seed: int) -> Figures:
    """Each update has the graph so far, and only its own nodes' labels."""
    first = arriving(data, "amazon_computers", seed)
    run, whole = learned([first(0.5)], out / "run", seed)[0], first(1)

    def accuracy() -> float:
        return 100 * np.mean(
            (run.predict(whole, "0.50")["prediction"].astype(int) == whole.y)[whole.test_mask]
        )

    yield "amazon_computers, half of the nodes: accuracy on the whole graph", accuracy()
    started = time.process_time()
    for step in range(5, 10):
        run.update(first((step + 1) / 10, since=step / 10), "0.50")
    yield "amazon_computers, the rest in five updates: CPU seconds each", (time.process_time() - started) / 5
    yield "amazon_computers, the rest in five updates: accuracy", accuracy()


def generated(data: Path, out: Path, seed: int) -> Figures:
    """Features that say nothing, on 3,000 nodes with 24,000 links."""
    random = np.random.default_rng(seed)
    pairs, weights = np.unique(random.integers(3000, size=(2, 24_000)), axis=1), random.normal(size=24_000)
    weights, x = weights[: pairs.shape[1]], random.normal(size=(3000, 8))
    out_degree, in_degree = (np.bincount(end, minlength=3000) for end in pairs)
    graphs = {
        "in-degree above out-degree": Data(x=x, edge_index=pairs, y=in_degree > out_degree),
        "the sign of summed weights": Data(
            x=x, edge_index=pairs, edge_weight=weights, y=np.bincount(pairs[1], weights) > 0
        ),
    }
    for name, graph in graphs.items():
        yield f"{name}: accuracy", learned([graph], out / name, seed)[0].results.ap


def interactions(data: Path, out: Path, seed: int) -> Figures:
    """200,000 items with no features, and a million users, one of whom has seen every item."""
    random, items, size = np.random.default_rng(seed), 200_000, 9_800_000
    users, seen = (1e6 * random.random(size) ** 2).astype(int), (items * random.random(size) ** 2).astype(int)
    seen = np.where(random.random(size) < 0.3, seen - seen % 10 + users % 10, seen)
    log = {"source": np.append(users, [-1] * items), "target": np.append(seen, np.arange(items))}
    pd.DataFrame(log | {"time": random.integers(1.6e9, 1.7e9, size + items)}).to_csv(
        out / "log.csv", index=False
    )
    pd.DataFrame({"id": np.arange(items), "label": np.arange(items) % 10}).to_csv(
        out / "items.csv", index=False
    )
    costs = {
        "import": run_mscgl(
            "import", "table", out / "items.csv", "--interactions", out / "log.csv", "--out", out / "task"
        ),
        "learn": run_mscgl("learn", out / "task", "--out", out / "run", "--seed", seed, "--address", "none"),
    }
    for verb, cost in costs.items():
        yield f"10 million interactions, {verb}: CPU seconds", cost.cpu_seconds
        yield f"10 million interactions, {verb}: GiB", cost.peak_bytes / 2**30
    yield "10 million interactions: accuracy", mscgl.load(out / "run").results.ap


CASES = {case.__name__: case for case in (traders, snapshots, updates, generated, interactions)}


if __name__ == "__main__":
    print_cases(__doc__, CASES)
