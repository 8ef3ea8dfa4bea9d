"""What the search adds to a stream, and what it costs, beside fixed architectures.

    python benchmarks/worth.py TASK_FOLDER... [--rows searched deep] [--seeds 3]

Each row learns the tasks in the order given, in this process and on one thread. A test figure is measured
with the training and validation labels known, and in brackets with none. The last line is the first row's
mean accuracy less the best of the other rows'.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from mscgl.graphs.data.task import NO_LABELS, Task
from mscgl.graphs.encoders.features import encode_task
from mscgl.graphs.folders.reading import read_task
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.stream import Observer, StreamSearch
from mscgl.runs.comparison import Spread, shown
from mscgl.runs.settings import RunSettings, run_settings
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.nas.study import PROBES
from mscgl.search.schedule import run_inline
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.store import ParameterStore

PLAIN, DEEP = ({"search.space": probe | {"self_path": True}} for probe in PROBES)
ALONE = {"members": ["network"]}
ROWS: dict[str, dict[str, Any]] = {
    "searched": {},
    "plain": PLAIN,
    "deep": DEEP,
    "plain-alone": PLAIN | ALONE,
    "deep-alone": DEEP | ALONE,
}


class Clock(Observer):
    """Notes when the cheap members are done, and shows each trial."""

    started = 0.0

    def on_search(self, search: SearchId, done: int, budget: int) -> None:
        self.started = time.process_time()

    def on_trial(self, trial: TrialRecord, figures: dict[str, float]) -> None:
        epochs = trial.curve[-1].epoch if trial.curve else 0
        print(f"    {trial.status} after {epochs}, gain {trial.gain:.3f}: {trial.architecture}", flush=True)


def learn(tasks: Sequence[Task], settings: RunSettings, folder: Path) -> float:
    store, journal, accuracies = ParameterStore(folder / "store"), Journal(folder), []
    store.prepare()
    for task in tasks:
        clock, started = Clock(), time.process_time()
        search = StreamSearch([Assignment(task.training, "")], settings, store, journal, clock)
        run_inline(search, torch.device("cpu"))
        ended, predictor = time.process_time(), Predictor(store.load(task.training.name))
        bare = replace(task, training=replace(task.training, train=NO_LABELS, val=NO_LABELS))
        known, unknown, card = predictor.measure(task), predictor.measure(bare), predictor.card
        assert known and unknown, f"{card.name} has no test nodes"
        accuracies.append(known.accuracy)
        added = card.contributions["network"].gain if "network" in card.contributions else 0
        searching = ended - (clock.started or ended)
        print(
            f"  {card.name}: accuracy {known.accuracy:.1f} ({unknown.accuracy:.1f}), "
            f"ROC AUC {known.roc_auc or 0:.2f} ({unknown.roc_auc or 0:.2f}); {ended - started:.1f} CPU s, "
            f"{searching:.1f} of them for {card.trials} trials and retraining; "
            f"{added:+.1f} on validation by the network {card.architecture}",
            flush=True,
        )
    return fmean(accuracies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--preset", default="default")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    usual = run_settings(options.preset)
    found: dict[str, list[float]] = {row: [] for row in options.rows}
    for seed in range(options.seeds):
        tasks = [encode_task(read_task(path, usual.data, seed), usual.encoders) for path in options.tasks]
        for row, runs in found.items():
            settings = run_settings(options.preset, None, ROWS[row], seed)
            with tempfile.TemporaryDirectory() as scratch:
                runs.append(learn(tasks, settings, Path(scratch)))
            print(
                f"{row}, seed {seed}: {runs[-1]:.2f}; so far {shown(Spread.of(runs), digits=2)}", flush=True
            )
    first, *others = map(fmean, found.values())
    print(f"{first - max(others, default=0):.2f}")


if __name__ == "__main__":
    main()
