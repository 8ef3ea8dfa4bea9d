"""Run MSCGL or a baseline over a stream in this process, and measure it after each task."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from mscgl.graphs.data.task import Graph, Labelled, Task, TrainingTask
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.method_runs import MSCGL, MethodRun
from mscgl.pipeline.stream import Observer, StreamSearch
from mscgl.search.nas.jobs import random_for
from mscgl.search.nas.journal import Journal, TrialRecord
from mscgl.search.schedule import run_inline
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.baselines.baseline import Baseline, Setup
from mscgl.trainers.baselines.settings import BASELINES, BaselineSettings
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.gnn.regions import subgraph
from mscgl.trainers.inference.choosing import choose
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.inference.routing import Router
from mscgl.trainers.members.registry import NETWORK
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.networks import EnsembleSpec

RATES = ("dropout", "learning_rate", "weight_decay")
_WARM_UP_NODES = 60
_warm: set[str] = set()


class Mscgl(Observer):
    """MSCGL in the shape of a baseline. It learns what `learn --workers 1` does."""

    def __init__(
        self, settings: LearnerSettings, sampled: Collection[str], folder: Path, device: torch.device
    ) -> None:
        self._settings, self._sampled, self._device = settings, sampled, device
        self.store, self._journal = ParameterStore(folder / "store"), Journal(folder)
        self.store.prepare()
        self.trials: list[list[float | None]] = []
        self._known: list[Labelled] = []
        self._predictors: list[Predictor] = []

    def learn(self, tasks: Sequence[TrainingTask]) -> Iterator[int]:
        for task in tasks:
            self.trials.append([])
            self._known.append(task.train + task.val if self._settings.training.refit else task.train)
            assignment = Assignment(task, "", task.name in self._sampled)
            run_inline(
                StreamSearch([assignment], self._settings, self.store, self._journal, self), self._device
            )
            self._predictors = [Predictor(self.store.load(name)) for name in self.store.manifest().names]
            vars(self).pop("_router", None)
            yield len(self.trials)

    def on_trial(self, trial: TrialRecord, figures: dict[str, float]) -> None:
        self.trials[-1].append(trial.accuracy)

    def predict(self, task: int, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        predictor = self._predictors[task]
        context = predictor.context(graph, self._known[task], machine_memory(self._settings.scale))
        return predictor(context, nodes).predicted

    def choose(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """No neighbour's label is known, as it would name the task."""
        memory, names = machine_memory(self._settings.scale), np.empty(len(nodes), object)
        contexts = {one.card.name: one.context(graph, memory=memory) for one in self._predictors}
        for choice in choose(self._router, contexts, nodes):
            names[choice.places] = choice.classes[choice.merged.predicted]
        return names

    @cached_property
    def _router(self) -> Router:
        return Router({one.card.name: one for one in self._predictors})

    @property
    def stored(self) -> int:
        return self.store.manifest().stored_parameters

    @property
    def in_effect(self) -> tuple[str, ...]:
        """As `MethodRun.in_effect`."""
        manifest, found = self.store.manifest(), set()
        overwritten = self._settings.store.retention == "overwrite"
        for number, task in enumerate(one for one in manifest.tasks if NETWORK in one.members):
            if any(manifest.blocks[name].parent for name in task.blocks) or (overwritten and number):
                found |= {"store.lambda_b", "store.lambda_o", "store.rows"}
            for network in EnsembleSpec.model_validate(task.members[NETWORK].spec).networks:
                found |= {f"training.{name}" for name in RATES if getattr(network.architecture, name) is None}
                found |= set() if network.architecture.width else {"store.lambda_b", "store.first_rows"}
        return tuple(sorted(found))

    def measured(self, number: int, task: Task) -> tuple[float, float | None]:
        """By the target's own metric, on validation and on test rows."""
        predictor = Predictor(self.store.load(self.store.manifest().names[number]))
        found = predictor.measure(task)
        return predictor.card.validation_accuracy, found.accuracy if found else None

    @property
    def before_refit(self) -> float | None:
        card = self.store.manifest().tasks[-1].card
        return card.validation_accuracy if self._settings.training.refit else None


@dataclass(frozen=True)
class MethodJob:
    """One method on one stream, from the settings' seed. The method is handed no test label."""

    method: str
    settings: LearnerSettings
    baselines: BaselineSettings
    data: Callable[[], Mapping[int, Sequence[Task]]]
    """Gives the stream as each seed splits it."""
    sampled: Collection[str] = ()
    any_task: bool = False
    """Whether no task is named when it is measured."""

    def __call__(self, device: torch.device) -> MethodRun:
        """The whole run."""
        *_, last = self.stages(device)
        return last

    def stages(self, device: torch.device) -> Iterator[MethodRun]:
        """The run so far, each time the method can answer more tasks."""
        tasks = self.data()[self.settings.seed]
        self._warm_up(tasks[0].training, device)
        accuracy: list[list[float | None]] = []
        validation: list[list[float | None]] = []
        stored: list[int | None] = []
        with self._built(device) as method:
            seconds, started = 0.0, time.process_time()
            for known in method.learn([task.training for task in tasks]):
                seconds += time.process_time() - started
                for row in range(len(stored), known):
                    accuracy.append([None] * (row + 1))
                    validation.append([None] * (row + 1))
                    stored.append(None)
                for number, task in enumerate(tasks[:known]):
                    validation[-1][number], accuracy[-1][number] = self._measure(method, number, task)
                if method.before_refit is not None:
                    validation[-1] = [*[None] * (known - 1), None if self.any_task else method.before_refit]
                stored[-1] = method.stored
                records = method.store.manifest().tasks if isinstance(method, Mscgl) else ()
                cards = [task.card for task in records]
                yield MethodRun(
                    seed=self.settings.seed,
                    accuracy=accuracy,
                    validation=validation,
                    stored_parameters=stored,
                    cpu_seconds=seconds,
                    network_parameters=tuple(task.network_parameters for task in records),
                    dense_networks=tuple(card.dense_network for card in cards),
                    in_effect=method.in_effect if isinstance(method, Mscgl) else (),
                    dense_parameters=[card.dense_parameters for card in cards],
                    architectures=[card.architecture for card in cards],
                    trials=method.trials if isinstance(method, Mscgl) else [],
                )
                started = time.process_time()

    @contextlib.contextmanager
    def _built(self, device: torch.device) -> Iterator[Baseline]:
        settings = self.settings
        if self.method == MSCGL:
            with tempfile.TemporaryDirectory() as folder:
                yield Mscgl(settings, self.sampled, Path(folder), device)
            return
        random = random_for(settings, "baselines")
        torch.manual_seed(random.integers(2**63))
        yield BASELINES[self.method](
            Setup(
                self.baselines,
                settings.training,
                settings.scale,
                self_path=True in settings.search.space.self_path,
                literal=settings.model.literal,
                sampled=self.sampled,
                random=random,
                device=device,
                any_task=self.any_task,
            )
        )

    def _warm_up(self, task: TrainingTask, device: torch.device) -> None:
        """An epoch on a few nodes, so that a worker's first run is not charged for imports and compiling."""
        if self.method in _warm:
            return
        brief = {
            "training": self.settings.training.model_copy(update={"epochs": 1}),
            "search": self.settings.search.model_copy(update={"trials": 1}),
        }
        encoder = self.baselines.encoder.model_copy(update={"epochs": 1})
        baselines = self.baselines.model_copy(update={"epochs": 1, "importance_nodes": 1, "encoder": encoder})
        job = replace(self, settings=self.settings.model_copy(update=brief), baselines=baselines)
        with job._built(device) as method:
            next(method.learn([subgraph(task, _WARM_UP_NODES, random_for(self.settings))]))
        _warm.add(self.method)

    def _measure(self, method: Baseline, number: int, task: Task) -> tuple[float, float | None]:
        """Accuracy on the validation nodes, and on the test nodes if there are any."""
        if isinstance(method, Mscgl) and not task.training.target.single:
            return method.measured(number, task)
        graph, val, classes = task.training.graph, task.training.val, np.array(task.training.classes, object)
        nodes = np.concatenate([val.nodes, task.test_nodes])
        answers = (
            method.choose(graph, nodes) if self.any_task else classes[method.predict(number, graph, nodes)]
        )
        on_val, on_test = np.split(answers == [*classes[val.labels], *task.test_labels], [len(val.nodes)])
        return 100 * on_val.mean(), 100 * on_test.mean() if len(on_test) else None
