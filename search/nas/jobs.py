"""The two kinds of work that a worker does on a network: a trial, and a finalist."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.task import NO_LABELS, Graph, Labelled, TrainingTask
from mscgl.models.gnn.architecture import Architecture
from mscgl.search.settings import LearnerSettings
from mscgl.search.trial import Report
from mscgl.trainers.gnn.batches import Batches, batches_for, classes_of
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.gnn.growth import GrowingNetwork
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.judging import Judge
from mscgl.trainers.gnn.layerwise import embeddings
from mscgl.trainers.gnn.loop import Training
from mscgl.trainers.gnn.parts import Part, cut
from mscgl.trainers.store.manifest import Change, Manifest
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.sharing import Retention
from mscgl.trainers.store.weights import Block, Trained, Weights

_REFIT_SHARE = 0.25
"""A long training is refitted by going on for this share of its epochs, or of its time."""


class Store(Protocol):
    """What a search needs of a ParameterStore, or of the actor that holds one."""

    def manifest(self) -> Manifest: ...
    def block(self, name: str) -> Block: ...
    def member(self, task: str, name: str) -> Weights: ...

    def inheritance(self, name: str, rows: Rows) -> tuple[Manifest, np.ndarray]: ...
    def commit(self, trained: Trained, retention: Retention, generation: int, change: Change) -> None: ...


def random_for(settings: LearnerSettings, *purpose: object) -> np.random.Generator:
    """A generator that depends on the seed and the purpose alone, and so not on what ran before."""
    return np.random.default_rng([settings.seed, zlib.crc32(repr(purpose).encode())])


@dataclass(frozen=True)
class JobContext:
    """What the jobs of one task have in common."""

    data: Callable[[], TrainingTask]
    store: Store
    settings: LearnerSettings
    first: bool
    """Whether there is no block that it may start from."""
    sampled: bool
    val: Labelled
    """The validation rows that are looked at."""
    judge: Judge


@dataclass(frozen=True)
class Finalist:
    """A retrained network, and its validation logits from before any refit."""

    own: Arrays
    deltas: list[Block]
    validation: np.ndarray
    unaided: np.ndarray | None


@dataclass(frozen=True, eq=False)
class _NetworkJob:
    context: JobContext
    architecture: Architecture
    references: tuple[str | None, ...]
    epochs: int
    """The most that it may be stretched to."""
    seconds: float

    def _training(
        self, inputs: Inputs, train: Labelled, val: Labelled | None, purpose: str, seconds: float
    ) -> tuple[Training, GrowingNetwork]:
        context, task, settings = self.context, self.context.data(), self.context.settings
        parts = self._parts(inputs)
        steps_a_pass = len(train.nodes) / settings.scale.batch if context.sampled else len(parts)
        training = settings.training.model_copy(update=self.architecture.rates(steps_a_pass))
        blocks = [None if name is None else context.store.block(name) for name in self.references]
        torch.manual_seed(random_for(settings, task.name, purpose).integers(2**63))
        network = GrowingNetwork(
            self.architecture,
            blocks,
            inputs.widths,
            len(task.classes),
            settings.model,
            settings.store,
            context.first,
            training.dropout,
        ).to(inputs.device)
        steps = self._batches(inputs, train, parts=parts)
        checks = None if val is None else self._batches(inputs, val, shown=train)
        return Training(network, steps, checks, training, context.judge, self.epochs, seconds), network

    def _batches(
        self, inputs: Inputs, labelled: Labelled, shown: Labelled | None = None, parts: Sequence[Part] = ()
    ) -> Batches:
        sampling = self.context.settings.scale if self.context.sampled else None
        return batches_for(self.architecture, inputs, labelled, shown, sampling, parts)

    def _parts(self, inputs: Inputs) -> list[Part]:
        context, size = self.context, self.context.settings.scale.part_nodes
        return cut(inputs.adjacency, context.data().train, size) if size and not context.sampled else []


class ArchitectureJob(_NetworkJob):
    """Train a proposed architecture, reporting at each rung."""

    def __call__(self, device: torch.device) -> Iterator[Report]:
        context, task = self.context, self.context.data()
        training, _ = self._training(
            _inputs(task.graph, device), task.train, context.val, "trial", self.seconds
        )
        for epoch in sorted({*context.settings.search.rungs, math.inf}):
            best = training.run(epoch).best
            assert best is not None
            yield Report(
                best.merit, {"curve": tuple(training.curve), "accuracy": best.accuracy}, training.over
            )


@dataclass(frozen=True, eq=False)
class FinalistJob(_NetworkJob):
    """Retrain one of the best architectures from a new seed, then refit it with the validation labels too.

    A short training is refitted from the start, for the epochs that were best, and a long one goes on.
    """

    rows: np.ndarray
    """The validation rows whose logits are wanted."""

    def __call__(self, device: torch.device) -> Iterator[Finalist]:
        task, settings = self.context.data(), self.context.settings
        inputs = _inputs(task.graph, device)
        seconds = self.seconds / (1 + _REFIT_SHARE * settings.training.refit)
        training, learner = self._training(inputs, task.train, self.context.val, "final", seconds)
        training.run().keep_best()
        validation = self._logits(learner, inputs, task.train)
        unaided = self._logits(learner, inputs, NO_LABELS) if self.architecture.labels else None
        if settings.training.refit and training.best is not None:
            both, epochs = task.train + task.val, training.best.epoch
            if epochs > settings.training.epochs or math.isfinite(seconds):
                batches = self._batches(inputs, both, parts=self._parts(inputs))
                training.settle(batches, math.ceil(_REFIT_SHARE * epochs), _REFIT_SHARE * seconds)
            else:
                training, learner = self._training(inputs, both, None, "final", seconds)
                training.run(epochs)
            training.keep_best()
        own, deltas = learner.export()
        for name, scaling in inputs.scalings.items():
            own |= scaling.arrays(name)
        yield Finalist(own, deltas, validation, unaided)

    @torch.no_grad()
    def _logits(self, learner: GrowingNetwork, inputs: Inputs, shown: Labelled) -> np.ndarray:
        """As prediction would give them. Other workers need memory too."""
        known, rows = (
            part.to(inputs.device) for part in (classes_of(shown, inputs.nodes), torch.tensor(self.rows))
        )
        memory = machine_memory(self.context.settings.scale) / 2
        found = embeddings(learner.network, learner.matrices(), inputs, known, rows, memory)
        return learner.network.classify(found).cpu().numpy()


_latest: list[Inputs] = []


def _inputs(graph: Graph, device: torch.device) -> Inputs:
    """A reused worker scales a task's features once, and holds one task at a time."""
    if not _latest or _latest[0].graph is not graph or _latest[0].device != device:
        _latest.clear()
        _latest.append(Inputs(graph, device))
    return _latest[0]
