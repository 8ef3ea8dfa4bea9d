"""Whether a task costs more for coming late in a stream of 50 small generated tasks.

    python benchmarks/long_stream.py FOLDER

The second task and the last are the same data, and one task's time is noisy, so each is learned several
times, from different seeds, on copies of the store as it stood before it. Searches run in this process, on
one thread. The last line is the larger of the ratios, last to second, of CPU time to learn and to load.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import torch
from measuring import generate_task

from mscgl.graphs.data.task import TrainingTask
from mscgl.graphs.encoders.features import encode_task
from mscgl.graphs.folders.reading import read_task
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.stream import Observer, StreamSearch
from mscgl.runs.settings import run_settings
from mscgl.search.nas.journal import Journal
from mscgl.search.schedule import run_inline
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.store import ParameterStore


def read(folder: Path, number: int) -> TrainingTask:
    settings, task = (
        run_settings(),
        generate_task(folder / f"{number}-task", 300, width=64, degree=10, seed=number),
    )
    return encode_task(read_task(task, settings.data, 0), settings.encoders).training


def learn(run: Path, task: TrainingTask, seed: int = 0) -> None:
    settings, store = run_settings(settings={"search.trials": 4}, seed=seed), ParameterStore(run / "store")
    store.prepare()
    run_inline(
        StreamSearch([Assignment(task, "")], settings, store, Journal(run), Observer()), torch.device("cpu")
    )


def load(run: Path, name: str) -> None:
    Predictor(ParameterStore(run / "store").load(name))


def cpu_time(work: Callable[..., None], *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=4)
    options = parser.parse_args()
    torch.set_num_threads(1)
    probe, costs = replace(read(options.folder, 0), name="probe"), []
    with tempfile.TemporaryDirectory() as scratch:
        (run := Path(scratch) / "run").mkdir()
        for number in range(1, options.tasks):
            learn(run, read(options.folder, number))
            if number + 1 in (2, options.tasks):
                copies = [
                    shutil.copytree(run, run.with_name(f"{number}-{seed}")) for seed in range(options.repeats)
                ]
                learning = fmean(cpu_time(learn, copy, probe, seed) for seed, copy in enumerate(copies))
                loading = median(cpu_time(load, copy, "probe") for copy in copies * 10)
                print(
                    f"task {number + 1}: {learning:.2f} s to learn, {1000 * loading:.1f} ms to load",
                    flush=True,
                )
                costs.append((learning, loading))
    learning, loading = (last / second for second, last in zip(costs[0], costs[-1], strict=True))
    print(f"last over second: {learning:.2f} to learn, {loading:.2f} to load")
    print(f"{max(learning, loading):.2f}")


if __name__ == "__main__":
    main()
