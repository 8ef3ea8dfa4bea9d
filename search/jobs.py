"""The work that a worker does for a task's network: a trial, and a finalist."""

import platform
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch

from mscgl.graphs.task import Graph, Labelled, TrainingTask
from mscgl.models.architecture import Architecture
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.batches import Batches, Neighbourhoods, whole_graph
from mscgl.trainers.checks import Check
from mscgl.trainers.growth import GrowingNetwork
from mscgl.trainers.inputs import Inputs
from mscgl.trainers.loop import Training, outputs
from mscgl.trainers.members.member import judged
from mscgl.trainers.store.manifest import Change, Manifest
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.sharing import Retention
from mscgl.trainers.store.weights import Arrays, Block, Trained, Weights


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
class Context:
    """What the jobs of one task have in common."""

    data: Callable[[], TrainingTask]
    store: Store
    settings: LearnerSettings
    first: bool
    """Whether there is no block that it may start from."""
    sampled: bool


@dataclass(frozen=True)
class Progress:
    """A trial's report at a rung, or at its end."""

    rung: int
    curve: tuple[Check, ...]
    best: Check | None
    last: bool
    seconds: float
    divergence: str | None = None
    host: str = field(default_factory=platform.node)


@dataclass(frozen=True)
class Finalist:
    """A retrained network, and its validation logits from before any refit."""

    own: Arrays
    deltas: list[Block]
    validation: np.ndarray


@dataclass(frozen=True, eq=False)
class _NetworkJob:
    context: Context
    number: int
    architecture: Architecture
    references: tuple[str | None, ...]

    def _training(self, inputs: Inputs, train: Labelled, val: Labelled | None, purpose: str) -> Training:
        context, task, settings = self.context, self.context.data(), self.context.settings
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
            settings.training.dropout,
        ).to(inputs.device)
        checks = None if val is None else self._batches(inputs, val, training=False)
        return Training(network, self._batches(inputs, train, training=True), checks, settings.training)

    def _batches(self, inputs: Inputs, labelled: Labelled, training: bool) -> Batches:
        if self.context.sampled:
            return Neighbourhoods(inputs, labelled, self.context.settings.scale, training)
        return whole_graph(inputs, labelled)


class TrialJob(_NetworkJob):
    """Train a proposed architecture, reporting at each rung."""

    def __call__(self, device: torch.device) -> Iterator[Progress]:
        task, settings = self.context.data(), self.context.settings
        training = self._training(_inputs(task.graph, device), task.train, task.val, "trial")
        seconds, divergence = 0.0, None
        for rung, epoch in enumerate(sorted({*settings.search.rungs, settings.training.epochs})):
            started = time.perf_counter()
            try:
                training.run(epoch)
            except FloatingPointError as error:
                divergence = str(error)
            seconds += time.perf_counter() - started
            last = epoch >= settings.training.epochs
            yield Progress(rung, tuple(training.curve), training.best, last, seconds, divergence)


class FinalistJob(_NetworkJob):
    """Retrain one of the best architectures from a new seed, then refit it for the epochs that were best."""

    def __call__(self, device: torch.device) -> Iterator[Finalist]:
        task = self.context.data()
        inputs = _inputs(task.graph, device)
        held = judged(task)
        val = held.of(np.isin(held.nodes, task.val.nodes))
        training = self._training(inputs, task.train, val, "final").run()
        training.keep_best()
        validation, _ = outputs(training.learner, self._batches(inputs, val, training=False))
        if self.context.settings.training.refit and training.best is not None:
            epochs = training.best.epoch
            training = self._training(inputs, task.train + task.val, None, "final").run(epochs)
            training.keep_best()
        assert isinstance(training.learner, GrowingNetwork)
        own, deltas = training.learner.export()
        for name, scaling in inputs.scalings.items():
            own |= scaling.arrays(name)
        yield Finalist(own, deltas, validation.numpy())


_latest: list[Inputs] = []


def _inputs(graph: Graph, device: torch.device) -> Inputs:
    """A reused worker scales a task's features once, and holds one task at a time."""
    if not _latest or _latest[0].graph is not graph or _latest[0].device != device:
        _latest.clear()
        _latest.append(Inputs(graph, device))
    return _latest[0]
