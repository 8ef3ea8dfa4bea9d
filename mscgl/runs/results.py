"""What was measured after each commit, and the `results.json` that follows from it."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import BeforeValidator, Field, ValidationError

from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.settings import Settings
from mscgl.graphs.data.task import Task
from mscgl.trainers.metrics import Measurement, average_forgetting, latest
from mscgl.trainers.store import ParameterStore, migrations
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.manifest import Manifest, TaskRecord

if TYPE_CHECKING:
    from mscgl.trainers.inference.predictor import Predictor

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
    labels_learned: list[str]
    """Those behind each task's test figures."""
    measured_on: list[str]
    """`test`, or `samples` where fair samples of later rows have taken the test rows' place."""
    measurements: list[Measurement | None]
    """Each task's latest: balanced accuracy, calibration error and the confusion matrix."""


class _Measurements(Settings):
    """Tasks go by the generation of their commit, so one that is learned again is a new one."""

    accuracy: dict[int, dict[int, float]] = Field(default_factory=dict)
    latest: dict[int, Annotated[Measurement, BeforeValidator(migrations.measurement)]] = Field(
        default_factory=dict
    )
    weights: dict[int, str] = Field(default_factory=dict)
    """A checksum of the weights that each latest measurement was of."""
    tfidf: dict[int, float | None] = Field(default_factory=dict)
    samples: dict[str, Measurement] = Field(default_factory=dict)
    """By the name in the latest update that each is of."""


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
        card = task.card
        if card.intakes and card.intakes[-1].sample in self._held.samples:
            return False
        return bool(card.intakes or card.renamed) and self._held.weights.get(
            task.generation
        ) != manifest.checksum(card.name)

    def add(self, generation: int, predictor: "Predictor", task: Task, memory: float) -> None:
        """Measure the task of that commit on its test rows."""
        self._held.latest.pop(generation, None)
        if measurement := predictor.measure(task, memory):
            self._held.latest[generation] = measurement
            if generation not in self._held.tfidf or generation not in self._held.accuracy:
                self._held.tfidf[generation] = _tfidf_accuracy(task, predictor.card.refit)
        self._save()

    def add_samples(self, figures: Iterable[tuple[TaskCard, Measurement]]) -> None:
        """Those of each card's last update."""
        self._held.samples.update((str(card.intakes[-1].sample), one) for card, one in figures)
        self._save()

    def measure(
        self, store: ParameterStore, at_hand: Mapping[str, Callable[[], Task]], memory: float
    ) -> None:
        """Add a row for the tasks whose data is at hand and unchanged.

        A task is run, as `predict` would run it, unless its weights too are those of its last measurement,
        or it has learned its test rows.
        """
        manifest, held, row = store.manifest(), self._held, {}
        for record in (record for record in manifest.tasks if record.card.name in at_hand):
            name = record.card.name
            generation = record.generation
            checksum = manifest.checksum(record.card.name)
            if held.weights.get(generation) != checksum and not record.card.test_spent:
                from mscgl.trainers.inference.predictor import Predictor

                self.add(generation, Predictor(store.load(name)), at_hand[name](), memory)
                held.weights[generation] = checksum
            elif not record.card.intakes:
                held.weights.setdefault(generation, checksum)
            if generation in held.latest:
                row[generation] = held.latest[generation].accuracy
        held.accuracy[manifest.tasks[-1].generation] = row
        self._save()

    def prune(self, versions: Iterable[Manifest]) -> None:
        """Drop the class names and counts of tasks that not even `undo` can bring back."""
        held, tasks = self._held, [task for version in versions for task in version.tasks]
        generations = {task.generation for task in tasks}
        names = {self._sample_of(task.card) for task in tasks}
        if held.latest.keys() - generations or held.samples.keys() - names:
            kept = {key: one for key, one in held.latest.items() if key in generations}
            samples = {key: one for key, one in held.samples.items() if key in names}
            self._held = held.model_copy(update={"latest": kept, "samples": samples})
            self._save()

    def results(self, manifest: Manifest) -> Results:
        """For the tasks that the store holds now."""
        generations = [task.generation for task in manifest.tasks]
        cards = [task.card for task in manifest.tasks]
        accuracy = [
            [self._held.accuracy.get(after, {}).get(task) for task in generations[: row + 1]]
            for row, after in enumerate(generations)
        ]
        sampled = [self._held.samples.get(self._sample_of(card)) for card in cards]
        now = [one.accuracy if one else last for one, last in zip(sampled, latest(accuracy), strict=True)]
        return Results(
            tasks=manifest.names,
            accuracy=accuracy,
            ap=fmean(known) if (known := [one for one in now if one is not None]) else None,
            af=average_forgetting(accuracy),
            stored_parameters=[task.stored_parameters for task in manifest.tasks],
            network_parameters=[task.network_parameters for task in manifest.tasks],
            dense_parameters=[card.dense_parameters for card in cards],
            trials=[card.trials for card in cards],
            architectures=[card.architecture for card in cards],
            validation_accuracy=[card.validation_accuracy for card in cards],
            tfidf_accuracy=[self._held.tfidf.get(generation) for generation in generations],
            labels_learned=[card.labels_learned for card in cards],
            measured_on=["samples" if one else "test" for one in sampled],
            measurements=[
                one or self._held.latest.get(key) for one, key in zip(sampled, generations, strict=True)
            ],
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

    def _sample_of(self, card: TaskCard) -> str:
        """The name of its latest measurement on samples, or ""."""
        return (
            next((one.sample for one in card.intakes[::-1] if one.sample in self._held.samples), None) or ""
        )

    def _save(self) -> None:
        write_atomically(self._path, self._held.model_dump_json().encode())


def labels_note(cards: Sequence[TaskCard]) -> str:
    """Which labels are behind the test figures, since published ones mostly have training labels alone."""
    kinds = " or the ".join(dict.fromkeys(card.labels_learned for card in cards))
    note = f"Test figures are of models that had learned the {kinds} labels."
    if any(card.test_learned for card in cards):
        return f"{note} Where the data gave no split, the stored model then learned the test rows too."
    return note + " training.refit=false learns training labels alone." * any(card.refit for card in cards)


def _tfidf_accuracy(task: Task, refit: bool) -> float | None:
    training, texts = task.training, task.training.graph.texts
    nodes = np.concatenate([training.train.nodes, training.val.nodes, task.test_nodes])
    if (
        not texts
        or not training.target.single
        or len(nodes) > min(_TFIDF_ROWS, _TFIDF_CELLS // len(training.classes))
    ):
        return None
    if sum(len(texts[node]) for node in nodes) > _TFIDF_LETTERS:
        return None
    from mscgl.trainers.baselines.tfidf import Yardstick  # slow to import

    predicted = Yardstick(training, refit)(training.graph, task.test_nodes)
    return 100 * fmean(
        training.classes[one] == true for one, true in zip(predicted, task.test_labels, strict=True)
    )
