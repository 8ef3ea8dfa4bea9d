"""Show a stream's learning in the terminal and in TensorBoard, and measure it after each commit."""

import functools
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from mscgl.base.problems import listed
from mscgl.base.terminal import Terminal, percent
from mscgl.graphs.data.task import Task
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.stream import Observer
from mscgl.runs.events import EventFile
from mscgl.runs.finishing import NewTask, with_keys, with_test_rows
from mscgl.runs.inheriting import inheritance_notes, resplit
from mscgl.runs.remote import push
from mscgl.runs.results import Ledger
from mscgl.search.nas.journal import SearchId, TrialRecord
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.weights import Trained

_PUSH_SECONDS = 10
"""Trials go to a run's URI no more often."""


class Monitor(Observer):
    """The one holder of test labels while a stream is learned. Nothing that it finds reaches the search."""

    def __init__(
        self,
        folder: Path,
        store: ParameterStore,
        earlier: Mapping[str, Callable[[], Task]],
        new: Mapping[str, NewTask],
        settings: LearnerSettings,
        terminal: Terminal,
    ) -> None:
        self._store, self._ledger, self._logs = store, Ledger(folder), folder / "tensorboard"
        self._at_hand, self._new, self._terminal = dict(earlier), dict(new), terminal
        self._settings, self._memory = settings, machine_memory(settings.scale)
        self._done = self._budget = 0
        self._origins, self._folder, self._pushed = Counter[str](), folder, -math.inf
        self._started = time.monotonic()
        self._curves = functools.cache(EventFile)  # a curve keeps one file while it grows

    def before_search(self, assignment: Assignment) -> Assignment:
        task, manifest = assignment.task, self._store.manifest()
        if self._settings.store.sharing == "none" or not manifest.tasks:
            return assignment
        new, rows = self._new[task.name], Rows.of_task(task, assignment.own_ids, manifest.salt, True)
        raw, note = resplit(new.raw, self._store.seen(task.name, rows), self._settings.seed)
        if not note:
            return assignment
        self._terminal.say(f"{task.name}: {note}")
        self._new[task.name] = new = new.split_as(raw)
        return replace(assignment, task=replace(new.task.training, graph=task.graph))

    def on_search(self, search: SearchId, done: int, budget: int) -> None:
        self._done, self._budget = done, budget
        if done:
            self._terminal.say(f"{search.task}: going on from {done} of {budget} trials")
        self._show_progress(search.task)

    def on_trial(self, trial: TrialRecord, figures: dict[str, float]) -> None:
        self._done += 1
        self._origins[str(trial.origin)] += 1
        self._show_progress(trial.search.task)
        if trial.cause:
            self._terminal.say(f"{trial.search.task}: trial {trial.number} {trial.status}: {trial.cause}")
        folder = self._logs / f"task {trial.search.generation:02} {_safe(trial.search.task)}"
        events = EventFile(folder / f"trial {trial.number:03}")
        events.add({"trial/architecture": f"    {trial.architecture} ({trial.status})"})
        for check in trial.curve:
            losses = {"trial/train_loss": check.train_loss, "trial/validation_loss": check.loss}
            events.add(losses | {"trial/validation_accuracy": check.accuracy}, check.epoch)
        scores = {"accuracy": trial.accuracy, "gain": trial.gain if trial.scored else None}
        events.add_trial(trial, {"task": trial.search.task}, scores)
        named = {f"controller/{name}": value for name, value in figures.items()}
        self._curves(folder / "controller").add(named, self._done)
        if time.monotonic() - self._pushed > _PUSH_SECONDS:
            push(self._folder)
            self._pushed = time.monotonic()

    def before_commit(self, trained: Trained) -> Trained:
        new, manifest = self._new[trained.card.name], self._store.manifest()
        trained = with_keys(trained, new.raw, manifest.salt)
        if not new.learns_test_rows(trained):
            return trained
        predictor = Predictor(self._store.assembled(trained))
        self._ledger.add(manifest.generation + 1, predictor, new.task, self._memory)
        return with_test_rows(trained, predictor, new, self._memory)

    def on_commit(self, name: str) -> None:
        self._terminal.progress(f"{name}: searching", 1, 1)
        self._at_hand[name] = lambda: self._new[name].task
        accuracy = percent(self._measure())
        push(self._folder)
        seconds, self._started = time.monotonic() - self._started, time.monotonic()
        record = (manifest := self._store.manifest()).task(name)
        labels = record.card.labels_learned
        metric = record.card.kind.type.metric
        line = f"{name}: learned in {seconds:.0f} s, test {metric} {accuracy} with the {labels} labels"
        origins, self._origins = self._origins, Counter()
        trials = [
            "trials by origin: " + listed(f"{origin} {size}" for origin, size in origins.most_common())
        ] * bool(origins)
        self._terminal.say("\n  - ".join([line, *trials, *inheritance_notes(manifest, record)]))

    def _measure(self) -> float | None:
        """Measure every task at hand, write the results, and give the latest task's accuracy."""
        self._ledger.measure(self._store, self._at_hand, self._memory)
        manifest = self._store.manifest()
        results, step = self._ledger.publish(manifest), manifest.tasks[-1].generation
        figures = {
            f"accuracy/{name}": value for name, value in zip(results.tasks, results.accuracy[-1], strict=True)
        }
        figures |= {"stream/AP": results.ap, "stream/AF": results.af}
        figures["stream/stored_parameters"] = manifest.stored_parameters
        self._curves(self._logs / "stream").add(figures, step)
        return results.accuracy[-1][-1]

    def _show_progress(self, task: str) -> None:
        """The bar's last step is the retraining."""
        self._terminal.progress(f"{task}: searching", self._done, self._budget + 1)


def _safe(name: str) -> str:
    """As part of a folder's name, on any system."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]', "-", name).rstrip(". ")
