"""What `cv` and `fit` share: check the data, hold the folder, tune, and train the models that are missing."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.files import write_json
from mscgl.base.problems import count
from mscgl.base.terminal import Terminal
from mscgl.cluster.addresses import has_cluster
from mscgl.cluster.workers import NO_RAY, workers
from mscgl.graphs.collections.collection import HEADS, Dataset
from mscgl.graphs.values.measurements import refuse_measurements
from mscgl.multitask.records import STUDIES_FOLDER, Board, read_record
from mscgl.multitask.settings import MultitaskSettings
from mscgl.multitask.tuning import tune
from mscgl.runs.folder import locked, pin_settings
from mscgl.search.schedule import Queue
from mscgl.search.tuning.multitask_jobs import TrainedModel, TrainingGraphs, TrainingJob, with_parameters
from mscgl.trainers.multitask.saving import Description

MAX_CLASSES = 1000
_DATA_FILE = "data.json"
_FREE_SETTINGS = ("resources", "trials", "search", "first_folds")


@dataclass(frozen=True)
class MultitaskRun:
    """One command's data, settings and folder."""

    data: str
    """What to call it."""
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
        numbers = {head for head, one in self.dataset.graphs.numbers.items() if len(set(one[one == one])) > 1}
        for head, names in classes.items():
            labels = self.dataset.graphs.labels(head)
            sizes = dict(zip(names, np.bincount(labels[labels >= 0]).tolist(), strict=True))
            refuse_measurements(sizes, f"{self.data}, {head}s", "if they are codes, put a letter before each")
            if len(names) > MAX_CLASSES:
                cause = f"{len(names):,} different {head} labels, past the limit of {MAX_CLASSES:,} classes"
                raise InputError(f"{self.data}: has {cause}")
        if not (
            learned := {head: names for head, names in classes.items() if len(names) > 1 or head in numbers}
        ):
            raise InputError(
                f"{self.data}: nothing to learn: it needs {' or '.join(wanted)} labels of two classes"
            )
        return learned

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
            sizes += [
                count(len(names), f"{head} class") if len(names) > 1 else f"{head} numbers"
                for head, names in classes.items()
            ]
            for line in (f"{self.data}: {', '.join(sizes)}", *self.dataset.notes):
                self.terminal.say(line)
            yield

    def train(
        self,
        folds: Mapping[str, int | None],
        is_done: Callable[[str, dict[str, Any]], bool],
        on_trained: Callable[[str, TrainingGraphs, dict[str, Any], TrainedModel], None],
    ) -> None:
        """Train a model for each name, unless it is done already with the parameters that tuning gives it."""
        settings = self.settings
        waiting = sum(not is_done(name, {}) for name in folds)
        parallel = settings.trials or (waiting > 1 and settings.resources.workers != 1)
        needs_ray = parallel or (waiting and (self.address or has_cluster()))
        with workers(self.address if needs_ray else NO_RAY, settings.resources) as on:
            fetch, execute = on.share(self.dataset.graphs), on.run
            sizes = {head: len(names) for head, names in self.classes.items()}
            parts = {
                name: TrainingGraphs(fetch, sizes, settings.seed, settings.folds, fold)
                for name, fold in folds.items()
            }
            studies = self.out / STUDIES_FOLDER
            tuned = (
                tune(parts, settings, self.fixed, studies, self.terminal, execute) if settings.trials else {}
            )
            chosen = {name: tuned.get(name, {}) for name in folds}
            jobs = {
                name: TrainingJob(parts[name], self._description(parameters))
                for name, parameters in chosen.items()
                if not is_done(name, parameters)
            }
            boards = {name: Board(self.out / "tensorboard" / name) for name in jobs}

            def heard(name: str, report: list | TrainedModel) -> bool:
                if isinstance(report, TrainedModel):
                    self.terminal.progress(name, 100, 100)
                    on_trained(name, parts[name], chosen[name], report)
                elif report:
                    boards[name].add(report)
                    self.terminal.progress(name, int(99 * report[-1]["progress"]), 100)
                return not isinstance(report, TrainedModel)

            queue = Queue(jobs, heard)
            execute(queue)
        queue.raise_failures()

    def _description(self, parameters: Mapping[str, Any]) -> Description:
        settings = with_parameters(self.settings, parameters)
        return Description(
            settings=settings, attribute_names=self.dataset.attribute_names, classes=self.classes
        )
