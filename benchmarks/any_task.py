"""Test accuracy with no task named, beside that with the task given and beside one TF-IDF model of all rows.

    python -m benchmarks.any_task DATA [CASE ...] [--set KEY=VALUE ...]

DATA holds `catalogues/` and `movie-eras/`, as docs/benchmarks.md describes. Every task is learned by itself.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd

import mscgl
from mscgl.base.terminal import Terminal
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask
from mscgl.runs.comparison import Spread, shown
from mscgl.trainers.baselines.tfidf import yardstick

CATALOGUES = {
    "instacart": {"task": "department", "label": "aisle", "text": "name"},
    "bigbasket": {"task": "category", "label": "type", "text": "product"},
}
CASES = (*CATALOGUES, "cora", "movie-eras")
Figures = dict[str, str]


def catalogue(path: Path, folder: Path, settings: Sequence[str]) -> Figures:
    """The departments' test rows, as one table."""
    columns, table = CATALOGUES[path.stem], _read(path)
    mscgl.import_table(table, folder / "stream", id="id", **columns)
    run = mscgl.learn(folder / "stream", folder / "run", settings=settings, address="none", quiet=True)
    test = table[table["split"] == "test"]
    labels, rows = test[columns["label"]].to_numpy(), test[["id", columns["task"], columns["text"]]]
    figures = _both_ways(run, rows, labels) | {"one TF-IDF model": f"{_one_model(table, columns):.1f}"}
    return figures | _unfamiliar(run, rows, columns)


def eras(stream: Path, folder: Path, settings: Sequence[str]) -> Figures:
    """Tasks that share their classes' names. Each period is answered on its own graph."""
    run = mscgl.learn(stream, folder / "run", settings=settings, address="none", quiet=True)
    nodes = pd.concat(_read(stream / task / "nodes.csv") for task in run.tasks)
    return _both_ways(run, stream, nodes["label"].to_numpy(), (nodes["split"] == "test").to_numpy())


def cora(data: Path, folder: Path, settings: Sequence[str], seeds: int = 3) -> Figures:
    """LLM4GCL's protocol: three tasks of two classes, each followed by a test on all the classes so far."""
    table, links = _read(data / "cora.csv"), _read(data / "cora-links.csv")
    order = table["topic"].value_counts().index[:6]
    table = table.assign(step=order.get_indexer(table["topic"]) // 2).query("step >= 0")
    accuracy = np.empty((seeds, 3))
    for seed in range(seeds):
        split, stream = _cora_split(table["topic"], np.random.default_rng(seed)), folder / f"stream-{seed}"
        rows = table.assign(split=split, topic=table["topic"].where(split != "", ""))
        for step in range(3):
            own, seen = rows[rows["step"] == step], rows[rows["step"] <= step]
            columns = {"id": "id", "task": "step", "label": "topic", "text": "text"}
            mscgl.import_table(own, stream, edges=_among(links, own), **columns)
            run = mscgl.learn(
                stream, folder / f"run-{seed}", settings=settings, seed=seed, address="none", quiet=True
            )
            answers = run.predict(seen[["id", "text"]], any_task=True, edges=_among(links, seen))
            right = answers["prediction"].to_numpy() == seen["topic"].to_numpy()
            accuracy[seed, step] = 100 * right[seen["split"] == "test"].mean()
    return {
        "none named, mean of the three steps": shown(Spread.of(accuracy.mean(axis=1))),
        "none named, after the last": shown(Spread.of(accuracy[:, -1])),
    }


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _both_ways(
    run: mscgl.Run, rows: pd.DataFrame | Path, labels: np.ndarray, tested: np.ndarray | slice = slice(None)
) -> Figures:
    given, chosen = (run.predict(rows, any_task=any_task)[tested] for any_task in (False, True))
    shares = {
        "task given": given["prediction"] == labels[tested],
        "none named": chosen["prediction"] == labels[tested],
        "none named, mean confidence": chosen["confidence"],
        "none named, right task": chosen["task"] == given["task"],
    }
    return {name: f"{100 * share.mean():.1f}" for name, share in shares.items()}


def _unfamiliar(run: mscgl.Run, rows: pd.DataFrame, columns: dict[str, str]) -> Figures:
    """The rows as they are, each under a department that is not its own, and with random letters for text."""
    random, (places, tasks) = np.random.default_rng(0), pd.factorize(rows[columns["task"]])
    others = tasks[(places + random.integers(1, len(tasks), len(rows))) % len(tasks)]
    letters = ["".join(random.choice(list(ascii_lowercase + "    "), 24)) for _ in range(500)]
    tables = {
        "ordinary rows": rows,
        "another department's": rows.assign(**{columns["task"]: others}),
        "random letters": rows.head(len(letters)).assign(**{columns["text"]: letters[: len(rows)]}),
    }
    figures = {}
    for name, table in tables.items():
        means = 100 * run.predict(table, accept=0.95)[["unfamiliar", "accepted", "confidence"]].mean()
        figures[f"{name}: marked, accepted, confidence"] = ", ".join(map("{:.1f}".format, means))
    return figures


def _one_model(table: pd.DataFrame, columns: dict[str, str]) -> float:
    labels, classes = pd.factorize(table[columns["label"]], sort=True)
    graph = Graph(table["id"].tolist(), {}, texts=table[columns["text"]].tolist())
    train, val, test = (np.flatnonzero(table["split"] == part) for part in ("train", "val", "test"))
    task = TrainingTask(
        "all", graph, tuple(classes), Labelled(train, labels[train]), Labelled(val, labels[val])
    )
    return 100 * float(np.mean(yardstick(task)(graph, test) == labels[test]))


def _cora_split(topics: pd.Series, random: np.random.Generator) -> np.ndarray:
    """100, 50 and 100 nodes of each class, or 50%, 10% and 40% of a small one. The rest have no label."""
    split = np.full(len(topics), "", object)
    for _, rows in sorted(topics.groupby(topics).indices.items()):
        ends = [100, 150, 250] if len(rows) >= 250 else [int(share * len(rows)) for share in (0.5, 0.6, 1)]
        for name, part in zip(
            ("train", "val", "test"), np.split(random.permutation(rows), ends), strict=False
        ):
            split[part] = name
    return split


def _among(links: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    return links[links.isin(set(rows["id"])).all(axis=1)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args(arguments)
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    for case in options.cases or CASES:
        with tempfile.TemporaryDirectory() as name, Terminal() as terminal:
            if case == "cora":
                figures = cora(options.data / "catalogues", Path(name), options.set)
            elif case == "movie-eras":
                figures = eras(options.data / case, Path(name), options.set)
            else:
                figures = catalogue(options.data / "catalogues" / f"{case}.csv", Path(name), options.set)
            terminal.table([case, "%"], figures.items())


if __name__ == "__main__":
    main()
