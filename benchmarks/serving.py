"""What answering costs beside the encoder, and whether a server stays right while its run is updated.

python benchmarks/serving.py RUN TABLE [one] [cold] [bulk] [http] [--rows 100000] [--seconds 60]

RUN was learned from the export TABLE. New titles are made of the halves of two old ones, and the feature
cache starts empty. The run is copied, so it does not change.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import pandas as pd
import psutil

import mscgl
from mscgl.graphs.encoders import features
from mscgl.graphs.folders.recipe import Recipe

_CLIENTS = 8


def new_rows(table: pd.DataFrame, recipe: Recipe, count: int, seed: int) -> pd.DataFrame:
    """Unlabelled rows with distinct titles, each from two rows of one task."""
    ordered = table.sort_values(recipe.task, kind="stable") if recipe.task else table
    random, text = np.random.default_rng(seed), recipe.text[0]
    first = random.integers(len(table), size=3 * count + 50)
    second = (first + random.integers(1, 200, size=len(first))) % len(table)
    words = ordered[text].str.split().tolist()
    titles = [
        " ".join(words[a][: (len(words[a]) + 1) // 2] + words[b][(len(words[b]) + 1) // 2 :])
        for a, b in zip(first, second, strict=True)
    ]
    rows = ordered.iloc[first].assign(**{text: titles}).drop_duplicates(text)[:count].reset_index(drop=True)
    return rows.assign(**{recipe.id or "id": [f"new-{seed}-{at}" for at in rows.index]})


def cpu_seconds(work: Callable[[], object]) -> tuple[float, float]:
    """In all, and inside the encoder."""
    encode, inside = features.encode_parcel, 0.0

    def timed(parcel: features.Parcel) -> features.Encoded:
        nonlocal inside
        started, encoded = time.process_time(), encode(parcel)
        inside += time.process_time() - started
        return encoded

    with mock.patch.object(features, "encode_parcel", timed):
        started = time.process_time()
        work()
        return time.process_time() - started, inside


def one(run: Path, rows: pd.DataFrame, task_column: str | None) -> None:
    model = mscgl.load(run)
    for name, some in (("its task given", rows[::2]), ("its task chosen", rows[1::2])):
        some = some.drop(columns=task_column) if task_column and "chosen" in name else some
        model.predict(some[:100])
        frames = [some[at : at + 1] for at in range(100, len(some))]
        times = np.array([cpu_seconds(lambda frame=frame: model.predict(frame)) for frame in frames])
        whole, encoder = 1000 * np.median(times[times[:, 1] > 0], axis=0)
        print(f"One title, {name}: {whole:.1f} ms, the encoder {encoder:.1f} ms: {whole / encoder:.2f} times")


def cold(run: Path, batches: list[pd.DataFrame]) -> None:
    def seconds(*arguments: object) -> float:
        before = sum(os.times()[2:4])
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        return sum(os.times()[2:4]) - before

    times, path, answers = [], run.parent / "new.csv", run.parent / "answers.csv"
    for rows in batches:
        rows.to_csv(path, index=False)
        times.append(
            [seconds("-m", "mscgl", "predict", run, path, "--out", answers), seconds("-c", "import torch")]
        )
    whole, floor = np.median(times, axis=0)
    print(f"100 rows, as a command: {whole:.1f} s, importing torch {floor:.1f} s: {whole / floor:.2f} times")


def bulk(run: Path, rows: pd.DataFrame) -> None:
    rows.to_csv(path := run.parent / "new.csv", index=False)
    whole, encoder = cpu_seconds(lambda: mscgl.predict(run, path, out=run.parent / "answers.csv"))
    print(f"{len(rows):,} rows: {whole:.1f} s, the encoder {encoder:.1f} s: {whole / encoder:.2f} times")


def http(run: Path, rows: pd.DataFrame, news: pd.DataFrame, seconds: float) -> None:
    """Each answer must be `predict`'s from after the update or, until that has ended, from before it."""
    records, model = rows.to_dict("records"), mscgl.load(run)

    def expected() -> list[dict]:
        return [model.predict(rows[at : at + 1]).to_dict("records")[0] for at in range(len(rows))]

    def client(number: int) -> list[tuple[int, float, float, dict | None]]:
        log: list[tuple[int, float, float, dict | None]] = []
        with httpx.Client(base_url=address, timeout=60, trust_env=False) as session:
            while (started := time.monotonic()) < end:
                row = (number + _CLIENTS * len(log)) % len(records)
                reply = session.post("/predict", json={"rows": [records[row]]})
                answer = reply.json()["predictions"][0] if reply.is_success else None
                log.append((row, started, time.monotonic() - started, answer))
        return log

    def same(answer: dict, wanted: dict) -> bool:
        return (
            answer["prediction"] == wanted["prediction"]
            and abs(answer["confidence"] - wanted["confidence"]) <= 1e-3
        )

    before, command = expected(), [sys.executable, "-m", "mscgl", "serve", str(run), "--port", "0"]
    with (
        psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(_CLIENTS + 1) as pool,
    ):
        try:
            address = re.findall(r"http://[\d.:]+", server.stdout.readline())[0]
            end, memory, cpu = time.monotonic() + seconds, [], sum(server.cpu_times()[:2])
            logs = pool.map(client, range(_CLIENTS))
            for sixth in range(6):
                if sixth == 2:
                    updated = pool.submit(lambda: (mscgl.update(run, news), time.monotonic())[1])
                time.sleep(seconds / 6)
                memory.append(server.memory_info().rss // 2**20)
            log, cpu = [entry for one in logs for entry in one], sum(server.cpu_times()[:2]) - cpu
        finally:
            server.terminate()
    after, late = expected(), updated.result()
    differ = sum(
        not (same(answer, after[row]) or (started < late and same(answer, before[row])))
        for row, started, _, answer in log
        if answer
    )
    median, slow = 1000 * np.quantile([wait for *_, wait, _ in log], [0.5, 0.99])
    print(
        f"{len(log):,} requests, {sum(started > late for _, started, *_ in log):,} after the update, "
        f"which changed {sum(not same(*pair) for pair in zip(before, after, strict=True))} answers\n"
        f"{sum(answer is None for *_, answer in log)} failed, and {differ} differ from predict\n"
        f"{1000 * cpu / len(log):.1f} ms of CPU each; waits of {median:.0f} ms, 1 in 100 of {slow:.0f} ms\n"
        f"The server's memory in MiB: {memory}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("cases", nargs="*", default=["cold", "bulk", "one", "http"])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--titles", type=int, default=300, help="timed one by one")
    parser.add_argument("--repeats", type=int, default=3, help="of the cold command")
    parser.add_argument("--seconds", type=float, default=60)
    given = parser.parse_args()
    table = pd.read_csv(given.table, dtype=str, keep_default_na=False)
    recipe = Recipe.model_validate(mscgl.load(given.run).store.manifest().tasks[0].card.recipe)

    def rows(count: int, seed: int, *without: str | None) -> pd.DataFrame:
        return new_rows(table, recipe, count, seed).drop(columns=list(filter(None, [recipe.split, *without])))

    with tempfile.TemporaryDirectory() as folder:
        os.environ["MSCGL_CACHE"] = f"{folder}/cache"
        run = shutil.copytree(given.run, Path(folder) / "run")
        if "cold" in given.cases:
            cold(run, [rows(100, seed, recipe.label) for seed in range(4, 4 + given.repeats)])
        if "bulk" in given.cases:
            bulk(run, rows(given.rows, 0, recipe.label))
        if "one" in given.cases:
            one(run, rows(200 + given.titles, 1, recipe.label), recipe.task)
        if "http" in given.cases:
            http(run, rows(200, 2, recipe.label), rows(200, 3), given.seconds)


if __name__ == "__main__":
    main()
