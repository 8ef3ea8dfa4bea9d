"""What `cv` and `fit` share: check the data, hold the folder, tune, and train the models that are missing."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mscgl.base.devices import usable_device
from mscgl.base.errors import InputError
from mscgl.base.files import write_json
from mscgl.base.problems import count
from mscgl.base.terminal import Terminal
from mscgl.graphs.collections.collection import HEADS, Dataset
from mscgl.graphs.measurements import refuse_measurements
from mscgl.multitask.records import STUDIES_FOLDER, Board, read_record
from mscgl.multitask.settings import MultitaskSettings
from mscgl.multitask.tuning import tune
from mscgl.runs.folder import locked, pin_settings
from mscgl.search.objectives.multitask_jobs import Part, Trained, Training, with_parameters
from mscgl.search.schedule import Queue, Schedule, run_inline
from mscgl.trainers.multitask.saving import Description
from mscgl.trainers.threads import all_threads

MAX_CLASSES = 1000
_DATA_FILE = "data.json"
_FREE_SETTINGS = ("resources", "trials", "search", "first_folds")


@dataclass(frozen=True)
class Run:
    """One command's data, settings and folder."""

    data: Path
    dataset: Dataset
    settings: MultitaskSettings
    fixed: Collection[str]
    """The settings that tuning must leave alone."""
    out: Path
    address: str | None
    terminal: Terminal

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """The class names of each head to train."""
        wanted = HEADS if self.settings.network.heads == "both" else (self.settings.network.heads,)
        classes = {head: self.dataset.classes[head] for head in wanted}
        for head, names in classes.items():
            labels = self.dataset.graphs.labels(head)
            sizes = dict(zip(names, np.bincount(labels[labels >= 0]).tolist(), strict=True))
            refuse_measurements(sizes, f"{self.data}, {head}s", "if they are codes, put a letter before each")
            if len(names) > MAX_CLASSES:
                cause = f"{len(names):,} different {head} labels, past the limit of {MAX_CLASSES:,} classes"
                raise InputError(f"{self.data}: has {cause}")
        if all(len(names) < 2 for names in classes.values()):
            raise InputError(
                f"{self.data}: nothing to learn: it needs {' or '.join(wanted)} labels of two classes"
            )
        return {head: names for head, names in classes.items() if len(names) > 1}

    @contextlib.contextmanager
    def opened(self, command: str) -> Iterator[None]:
        """Hold the folder, if it is new or was started by this command with these data and settings."""
        graphs, classes = self.dataset.graphs, self.classes
        identity = {
            "command": command,
            "digest": graphs.digest(),
            "attributes": list(self.dataset.attribute_names),
            "classes": {head: list(names) for head, names in classes.items()},
        }
        with locked(self.out):
            earlier = read_record(self.out / _DATA_FILE) or identity
            if earlier.get("command") in {"cv", "fit"} and earlier != identity:
                what = "other data" if earlier["command"] == command else f"`multitask {earlier['command']}`"
                raise InputError(f"{self.out} was started with {what}; choose another --out folder")
            if not self.settings.trials and (self.out / STUDIES_FOLDER).is_dir():
                raise InputError(f"{self.out} was tuned; give --trials again, or another --out folder")
            pin_settings(self.out, self.settings.model_dump(mode="json"), _FREE_SETTINGS)
            write_json(self.out / _DATA_FILE, identity)
            sizes = [count(len(graphs), "graph"), count(len(graphs.node_labels), "node")]
            sizes += [
                count(len(graphs.neighbours) // 2, "edge"),
                count(graphs.attributes.shape[1], "attribute"),
            ]
            sizes += [count(len(names), f"{head} class") for head, names in classes.items()]
            for line in (f"{self.data}: {', '.join(sizes)}", *self.dataset.notes):
                self.terminal.say(line)
            yield

    def train(
        self,
        folds: Mapping[str, int | None],
        is_done: Callable[[str, dict[str, Any]], bool],
        on_trained: Callable[[str, Part, dict[str, Any], Trained], None],
    ) -> None:
        """Train a model for each name, unless it is done already with the parameters that tuning gives it."""
        settings = self.settings
        waiting = sum(not is_done(name, {}) for name in folds)
        with self._workers(waiting) as (fetch, execute):
            sizes = {head: len(names) for head, names in self.classes.items()}
            parts = {
                name: Part(fetch, sizes, settings.seed, settings.folds, fold) for name, fold in folds.items()
            }
            studies = self.out / STUDIES_FOLDER
            tuned = (
                tune(parts, settings, self.fixed, studies, self.terminal, execute) if settings.trials else {}
            )
            chosen = {name: tuned.get(name, {}) for name in folds}
            jobs = {
                name: Training(parts[name], self._description(parameters))
                for name, parameters in chosen.items()
                if not is_done(name, parameters)
            }
            boards = {name: Board(self.out / "tensorboard" / name) for name in jobs}

            def heard(name: str, report: list | Trained) -> bool:
                if isinstance(report, Trained):
                    self.terminal.progress(name, 100, 100)
                    on_trained(name, parts[name], chosen[name], report)
                elif report:
                    boards[name].add(report)
                    self.terminal.progress(name, int(99 * report[-1]["progress"]), 100)
                return not isinstance(report, Trained)

            queue = Queue(jobs, heard)
            execute(queue)
        queue.raise_failures()

    @contextlib.contextmanager
    def _workers(self, waiting: int) -> Iterator[tuple[Callable, Callable[[Schedule], None]]]:
        """How a job fetches the graphs, and how a schedule is run: on Ray, or else in this process."""
        graphs, resources = self.dataset.graphs, self.settings.resources
        if self.address != "none":
            # Imported here, since `predict` and `--address none` must work without Ray.
            from mscgl.cluster.runtime import launcher_file, ray_session
            from mscgl.cluster.sharing import share
            from mscgl.cluster.trials import run_on_tune

            on_cluster = self.address or os.environ.get("RAY_ADDRESS") or launcher_file().exists()
            if self.settings.trials or (waiting > 1 and resources.workers != 1) or (waiting and on_cluster):
                with ray_session(self.address):
                    yield share(graphs), lambda schedule: run_on_tune(schedule, resources)
                return
        device = torch.device(usable_device(resources.gpus_per_trial != 0))
        with all_threads(resources.cpus_per_trial):
            yield lambda: graphs, lambda schedule: run_inline(schedule, device)

    def _description(self, parameters: Mapping[str, Any]) -> Description:
        settings = with_parameters(self.settings, parameters)
        return Description(
            settings=settings, attribute_names=self.dataset.attribute_names, classes=self.classes
        )
