"""Test accuracy and CPU time on real catalogues, with default settings, beside TF-IDF with a linear SVM.

    python benchmarks/catalogues.py DATA/catalogues --out FOLDER [--only ROW...] [--address none]

Each row is one `import table` and one `learn`. A row whose figures are in FOLDER already is not run again.
CPU seconds are those of all processes, Ray's too, and include encoding what the feature cache lacks.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from measuring import run_mscgl

import mscgl
from mscgl.graphs.encoders.features import encode_task
from mscgl.graphs.encoders.settings import NO_ENCODER, EncoderSettings
from mscgl.trainers.baselines.tfidf import yardstick

BIGBASKET = {"file": "bigbasket.csv", "task": "category", "label": "type", "text": "product"}
BEAUTY = {"file": "beauty.csv", "task": "department", "label": "kind", "text": "title"}
BEAUTY |= {"edges": "beauty-links.csv", "column": "brand"}
ROWS: dict[str, dict[str, Any]] = {
    "bigbasket": BIGBASKET,
    "bigbasket-columns": BIGBASKET | {"column": ["brand", "sale_price", "market_price", "rating"]},
    "food-german": {"file": "food-german.csv", "label": "category", "text": "name"},
    "beauty": BEAUTY,
    "instacart": {"file": "instacart.csv", "task": "department", "label": "aisle", "text": "name"},
    "fashion": {
        "file": "fashion/products.csv",
        "task": "department",
        "label": "kind",
        "text": "title",
        "image": "photo",
    },
    "beauty-5-labels": BEAUTY | {"labels": 5},
}


def imported(data: Path, row: str, out: Path) -> Path:
    """The stream of a row of `ROWS`."""
    options = dict(ROWS[row])
    path, labels = data / options.pop("file"), options.pop("labels", None)
    if labels:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        pool = table[table["split"] != "test"]
        rank = pool.groupby([options["task"], options["label"]]).cumcount()
        table.loc[pool.index, "split"] = np.select([rank < labels - 2, rank < labels], ["train", "val"], "")
        table.loc[table["split"] == "", options["label"]] = ""
        out.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(path := out.with_suffix(".csv"), index=False)
    if "edges" in options:
        options["edges"] = data / options["edges"]
    return mscgl.import_table(path, out, id="id", overwrite=True, **options).stream


def tfidf(stream: Path) -> tuple[float, float]:
    """Its mean test accuracy, and its CPU seconds."""
    plain = EncoderSettings(text=NO_ENCODER, image=NO_ENCODER)
    tasks = [encode_task(raw, plain) for raw in mscgl.check(stream, quiet=True)]
    started, accuracies = time.process_time(), []
    for task in tasks:
        predicted = yardstick(task.training)(task.training.graph, task.test_nodes)
        accuracies.append(100 * np.mean(np.array(task.training.classes)[predicted] == task.test_labels))
    return fmean(accuracies), time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--address")
    options = parser.parse_args()
    print(
        "| Catalogue | mscgl | TF-IDF | CPU s, mscgl | CPU s, TF-IDF | MB a task |\n|---|---|---|---|---|---|"
    )
    for row in options.only:
        folder = options.out / f"{row}-{options.seed}"
        if not (record := folder / "figures.json").exists():
            started, stream = time.process_time(), imported(options.data, row, folder / "stream")
            seconds, where = (
                time.process_time() - started,
                [f"--address={options.address}"] * bool(options.address),
            )
            seconds += run_mscgl(
                "learn", stream, "--out", folder / "run", "--seed", options.seed, *where
            ).cpu_seconds
            run, (rival, rival_seconds) = mscgl.load(folder / "run"), tfidf(stream)
            size = sum(path.stat().st_size for path in run.store.folder.iterdir()) / len(run.tasks) / 1e6
            record.write_text(json.dumps([run.results.ap, rival, seconds, rival_seconds, size]))
        print(
            f"| {row} |",
            " | ".join(f"{figure:.1f}" for figure in json.loads(record.read_text())),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
