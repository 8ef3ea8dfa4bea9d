"""What updates and earlier tasks are worth, on tasks of real catalogues.

    python benchmarks/growing.py DATA/catalogues [--seeds 3] [--on val]

Updates: half of a task's rows and two of its classes arrive in ten updates, against learning all at once.
Transfer: a task of five labels a class follows one with other rows of its classes, with sharing on and off.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from catalogues import ROWS

import mscgl

TASKS = [
    ("bigbasket", "Snacks & Branded Foods"),
    ("bigbasket", "Cleaning & Household"),
    ("instacart", "dairy eggs"),
    ("food-german", None),
]


def learn(table: pd.DataFrame, name: str, folder: Path, **settings: str) -> mscgl.Run:
    stream = mscgl.import_table(table.assign(task=name), folder / name, id="id")
    return mscgl.learn(stream, folder / "run", settings=settings, address="none", quiet=True)


def right(run: mscgl.Run, held: pd.DataFrame) -> np.ndarray:
    return (
        run.predict(held[["id", "text"]], run.tasks[-1])["prediction"].to_numpy() == held["label"].to_numpy()
    )


def updates(
    pool: pd.DataFrame, held: pd.DataFrame, folder: Path, random: np.random.Generator
) -> dict[str, float]:
    sizes = pool["label"].value_counts()
    late = random.choice(sizes.index[: len(sizes) // 2], 2, replace=False)
    started, whole = time.process_time(), learn(pool, "task", folder / "whole")
    learning = time.process_time() - started
    first = (random.random(len(pool)) < 0.5) & ~pool["label"].isin(late)
    run, rest = learn(pool[first], "task", folder / "grown"), pool[~first].sample(frac=1, random_state=random)
    shutil.rmtree(folder / "grown" / "task")
    figures, new = {}, held["label"].isin(late).to_numpy()
    figures["before"] = 100 * right(run, held).mean()
    for part in np.array_split(np.arange(len(rest)), 10):
        run.update(rest.iloc[part])
    for name, one in {"updated": run, "at once": whole}.items():
        hits = right(one, held)
        figures |= {name: 100 * hits.mean(), f"{name}, new classes": 100 * hits[new].mean()}
    started = time.process_time()
    whole.update(held[:50].drop(columns="split"))
    return figures | {"CPU of 50 rows, % of learning": 100 * (time.process_time() - started) / learning}


def transfer(
    pool: pd.DataFrame, held: pd.DataFrame, folder: Path, random: np.random.Generator
) -> dict[str, float]:
    pool = pool.sample(frac=1, random_state=random).drop_duplicates("text")
    rank = pool.groupby("label").cumcount()
    few = pool[rank < 5].assign(split=np.where(rank[rank < 5] < 3, "train", "val"))
    earlier = pool[(rank >= 5) & ~pool["text"].isin(held["text"])]
    learn(earlier, "earlier", folder / "on")
    on, off = learn(few, "few", folder / "on"), learn(few, "few", folder / "off", **{"store.sharing": "none"})
    return {"sharing on": 100 * right(on, held).mean(), "sharing off": 100 * right(off, held).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--on", choices=["test", "val"], default="test", help="`val` never reads a test label"
    )
    options = parser.parse_args()
    figures = {}
    for row, task in TASKS:
        columns = ROWS[row]
        table = pd.read_csv(options.data / columns["file"], dtype=str, keep_default_na=False)
        table = table[table[columns["task"]] == task] if task else table
        table = table.rename(columns={columns["label"]: "label", columns["text"]: "text"})[
            ["id", "text", "label", "split"]
        ]
        held, pool = table[table["split"] == options.on], table[~table["split"].isin([options.on, "test"])]
        if options.on == "val":
            pool = pool.assign(split=np.where(np.arange(len(pool)) % 3, "train", "val"))
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                arguments = pool, held, Path(folder), np.random.default_rng(seed)
                figures[task or row, seed] = updates(*arguments) | transfer(*arguments)
    frame = pd.DataFrame(figures).T
    print(frame.groupby(level=0).mean().T.round(1).to_string())
    print(frame.groupby(level=1).mean().agg(["mean", "std"]).T.round(1).to_string())


if __name__ == "__main__":
    main()
