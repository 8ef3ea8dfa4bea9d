"""What was measured after each commit, and the `results.json` that follows from it."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import Field, ValidationError

from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.settings import Settings
from mscgl.graphs.task import Task
from mscgl.trainers.metrics import Measurement, average_forgetting, average_performance
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.manifest import Manifest, TaskRecord

_TFIDF_ROWS, _TFIDF_CELLS, _TFIDF_LETTERS = 20_000, 1_000_000, 3_000_000
"""Past so many labelled rows, rows × classes or letters, TF-IDF would take more than some seconds."""


class Results(Settings):
    """A run's `results.json`. Every list has an entry for each task, and rates are in percent."""

    tasks: list[str]
    accuracy: list[list[float | None]]
    """Row i: test accuracy on tasks 0..i after learning task i, or None where it could not be measured."""
    ap: float | None
    af: float | None
    stored_parameters: list[int]
    """Numbers held by the whole store after each task."""
    network_parameters: list[int]
    """Those of the searched networks alone."""
    dense_parameters: list[int]
    trials: list[int]
    architectures: list[str]
    validation_accuracy: list[float]
    tfidf_accuracy: list[float | None]
    """Of TF-IDF with a linear SVM on the same test rows. None for a task with no text, or a large one."""
    measurements: list[Measurement | None]
    """Each task's latest: balanced accuracy, calibration error and the confusion matrix."""


class _Measurements(Settings):
    """Tasks go by the generation of their commit, so one that is learned again is a new one."""

    accuracy: dict[int, dict[int, float]] = Field(default_factory=dict)
    latest: dict[int, Measurement] = Field(default_factory=dict)
    weights: dict[int, str] = Field(default_factory=dict)
    """A checksum of the weights that each latest measurement was of."""
    tfidf: dict[int, float | None] = Field(default_factory=dict)


class Ledger:
    """A run folder's measurements. The store's manifest says which of them still count."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / "measurements.json"
        try:
            self._held = _Measurements.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            self._held = _Measurements()
        except ValidationError:
            raise InputError(f"{self._path} is damaged. Delete it; the models are not affected.") from None

    def is_behind(self, manifest: Manifest) -> bool:
        """Whether the latest commit was never measured, as after a crash between the two."""
        return bool(manifest.tasks) and manifest.tasks[-1].generation not in self._held.accuracy

    def is_stale(self, manifest: Manifest, task: TaskRecord) -> bool:
        """Whether the task was updated or relabelled after it was last measured."""
        changed = bool(task.card.intakes or task.card.renamed)
        return changed and self._held.weights.get(task.generation) != manifest.checksum(task.card.name)

    def measure(
        self, store: ParameterStore, at_hand: Mapping[str, Callable[[], Task]], memory: float
    ) -> None:
        """Add a row for the tasks whose data is at hand and unchanged.

        A task is run, as `predict` would run it, unless its weights too are those of its last measurement.
        """
        manifest, held, row = store.manifest(), self._held, {}
        for record in (record for record in manifest.tasks if record.card.name in at_hand):
            name, generation, checksum = (
                record.card.name,
                record.generation,
                manifest.checksum(record.card.name),
            )
            if held.weights.get(generation) != checksum:
                from mscgl.trainers.predictor import Predictor  # slow to import

                task = at_hand[name]()
                if measurement := Predictor(store.load(name)).measure(task, memory):
                    held.latest[generation] = measurement
                    if generation not in held.tfidf:
                        held.tfidf[generation] = _tfidf_accuracy(task)
                held.weights[generation] = checksum
            if generation in held.latest:
                row[generation] = held.latest[generation].accuracy
        held.accuracy[manifest.tasks[-1].generation] = row
        write_atomically(self._path, held.model_dump_json().encode())

    def prune(self, manifest: Manifest) -> None:
        """Drop the class names and counts of tasks that not even `undo` can bring back."""
        kept = {task.generation for one in (manifest, manifest.before) if one for task in one.tasks}
        if gone := self._held.latest.keys() - kept:
            for generation in gone:
                del self._held.latest[generation]
            write_atomically(self._path, self._held.model_dump_json().encode())

    def results(self, manifest: Manifest) -> Results:
        """For the tasks that the store holds now."""
        generations, cards = (
            [task.generation for task in manifest.tasks],
            [task.card for task in manifest.tasks],
        )
        accuracy = [
            [self._held.accuracy.get(after, {}).get(task) for task in generations[: row + 1]]
            for row, after in enumerate(generations)
        ]
        return Results(
            tasks=manifest.names,
            accuracy=accuracy,
            ap=average_performance(accuracy),
            af=average_forgetting(accuracy),
            stored_parameters=[task.stored_parameters for task in manifest.tasks],
            network_parameters=[task.network_parameters for task in manifest.tasks],
            dense_parameters=[card.dense_parameters for card in cards],
            trials=[card.trials for card in cards],
            architectures=[card.architecture for card in cards],
            validation_accuracy=[card.validation_accuracy for card in cards],
            tfidf_accuracy=[self._held.tfidf.get(generation) for generation in generations],
            measurements=[self._held.latest.get(generation) for generation in generations],
        )

    def publish(self, manifest: Manifest) -> Results:
        """Write `results.json`, with a line for each key."""
        results = self.results(manifest)
        lines = (
            f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}"
            for key, value in results.model_dump(mode="json").items()
        )
        write_atomically(self._folder / "results.json", ("{\n" + ",\n".join(lines) + "\n}\n").encode())
        return results


def _tfidf_accuracy(task: Task) -> float | None:
    training, texts = task.training, task.training.graph.texts
    nodes = np.concatenate([training.train.nodes, training.val.nodes, task.test_nodes])
    if not texts or len(nodes) > min(_TFIDF_ROWS, _TFIDF_CELLS // len(training.classes)):
        return None
    if sum(len(texts[node]) for node in nodes) > _TFIDF_LETTERS:
        return None
    from mscgl.trainers.baselines.tfidf import yardstick  # slow to import

    predicted = yardstick(training)(training.graph, task.test_nodes)
    return 100 * fmean(
        training.classes[one] == true for one, true in zip(predicted, task.test_labels, strict=True)
    )
