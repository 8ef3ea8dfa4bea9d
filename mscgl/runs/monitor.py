"""Show a stream's learning in the terminal and in TensorBoard, and measure it after each commit."""

import functools
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from mscgl.base.terminal import Terminal, percent
from mscgl.graphs.data.task import Task
from mscgl.pipeline.stream import Observer
from mscgl.runs.events import EventFile
from mscgl.runs.finishing import NewTask, with_keys, with_test_rows
from mscgl.runs.results import Ledger
from mscgl.search.nas.journal import SearchId, TrialRecord
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.weights import Trained


class Monitor(Observer):
    """The one holder of test labels while a stream is learned. Nothing that it finds reaches the search."""

    def __init__(
        self,
        folder: Path,
        store: ParameterStore,
        earlier: Mapping[str, Callable[[], Task]],
        new: Mapping[str, NewTask],
        memory: float,
        terminal: Terminal,
    ) -> None:
        self._store, self._ledger, self._logs = store, Ledger(folder), folder / "tensorboard"
        self._at_hand, self._new, self._memory, self._terminal = dict(earlier), new, memory, terminal
        self._done = self._budget = 0
        self._started = time.monotonic()
        self._curves = functools.cache(EventFile)  # a curve keeps one file while it grows

    def on_search(self, search: SearchId, done: int, budget: int) -> None:
        self._done, self._budget = done, budget
        if done:
            self._terminal.say(f"{search.task}: going on from {done} of {budget} trials")
        self._show_progress(search.task)

    def on_trial(self, trial: TrialRecord, figures: dict[str, float]) -> None:
        self._done += 1
        self._show_progress(trial.search.task)
        if trial.cause:
            self._terminal.say(f"{trial.search.task}: trial {trial.number} {trial.status}: {trial.cause}")
        folder = self._logs / f"task {trial.search.generation:02} {_safe(trial.search.task)}"
        events = EventFile(folder / f"trial {trial.number:03}")
        events.add({"trial/architecture": f"    {trial.architecture} ({trial.status})"})
        for check in trial.curve:
            losses = {"trial/train_loss": check.train_loss, "trial/validation_loss": check.loss}
            events.add(losses | {"trial/validation_accuracy": check.accuracy}, check.epoch)
        named = {f"controller/{name}": value for name, value in figures.items()}
        self._curves(folder / "controller").add(named, self._done)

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
        seconds, self._started = time.monotonic() - self._started, time.monotonic()
        labels = self._store.manifest().task(name).card.labels_learned
        self._terminal.say(
            f"{name}: learned in {seconds:.0f} s, test accuracy {accuracy} with the {labels} labels"
        )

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
