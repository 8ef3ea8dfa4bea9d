"""The work that a worker does on a network: a trial, a finalist, and a refit."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch

from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.task import NO_LABELS, Labelled, TrainingTask
from mscgl.models.gnn.architecture import Architecture
from mscgl.models.linear.scaling import Scaling
from mscgl.search.nas.outcome import Outcome
from mscgl.search.settings import LearnerSettings
from mscgl.search.trial import Report
from mscgl.trainers.gnn.batches import Batches, batches_for, classes_of
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.gnn.growth import GrowingNetwork
from mscgl.trainers.gnn.inputs import Inputs
from mscgl.trainers.gnn.judging import Judge
from mscgl.trainers.gnn.layerwise import embeddings
from mscgl.trainers.gnn.loop import Training
from mscgl.trainers.gnn.objectives import objective
from mscgl.trainers.gnn.parts import Part, cut
from mscgl.trainers.members.registry import NETWORK
from mscgl.trainers.settings import TrainingSettings
from mscgl.trainers.store.inheritance import Inheritance
from mscgl.trainers.store.manifest import Change, Manifest
from mscgl.trainers.store.networks import own_weights
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.sharing import Retention
from mscgl.trainers.store.weights import Block, Trained, Weights

REFIT_SHARE, _FEWEST_EPOCHS = 0.3, 8
"""A network is refitted by going on for this share of its epochs."""


class Store(Protocol):
    """What a search needs of a ParameterStore, or of the actor that holds one."""

    def manifest(self) -> Manifest: ...
    def block(self, name: str) -> Block: ...
    def member(self, task: str, name: str) -> Weights: ...

    def inheritance(self, name: str, rows: Rows) -> Inheritance: ...
    def commit(self, trained: Trained, retention: Retention, generation: int, change: Change) -> None: ...


def random_for(settings: LearnerSettings, *purpose: object) -> np.random.Generator:
    """A generator that depends on the seed and the purpose alone, and so not on what ran before."""
    return np.random.default_rng([settings.seed, zlib.crc32(repr(purpose).encode())])


@dataclass(frozen=True)
class JobContext:
    """What the jobs of one task have in common."""

    data: Callable[[], TrainingTask]
    """As its stem reads it."""
    scalings: Mapping[str, Scaling]
    store: Store
    settings: LearnerSettings
    first: bool
    """Whether there is no block that it may start from."""
    sampled: bool
    val: Labelled
    """The validation rows that are looked at."""
    judge: Judge
    rows: np.ndarray
    """The validation rows whose logits are wanted."""


@dataclass(frozen=True)
class Origin:
    """What a network starts from."""

    references: tuple[str | None, ...]
    """A stored block for each cell."""
    task: str | None = None
    """If those are all of one network, its task, whose own weights it starts from too."""
    place: int = 0
    outputs: tuple[int, ...] = ()
    """That network's output for each class, or −1."""


@dataclass(frozen=True, eq=False)
class _NetworkJob:
    context: JobContext
    architecture: Architecture
    origin: Origin
    epochs: int
    """The most that it may be stretched to."""
    seconds: float

    def _learner(
        self, inputs: Inputs, rows: int, purpose: str, own: Arrays | None = None
    ) -> tuple[GrowingNetwork, TrainingSettings]:
        context, task, settings, origin = (
            self.context,
            self.context.data(),
            self.context.settings,
            self.origin,
        )
        steps_a_pass = rows / settings.scale.batch if context.sampled else len(self._parts(inputs))
        training = settings.training.model_copy(update=self.architecture.rates(steps_a_pass))
        blocks = [None if name is None else context.store.block(name) for name in origin.references]
        torch.manual_seed(random_for(settings, task.name, purpose, str(self.architecture)).integers(2**63))
        network = GrowingNetwork(
            self.architecture,
            blocks,
            inputs.widths,
            len(task.classes),
            settings.model,
            settings.store,
            context.first,
            training.dropout,
            own,
        )
        network.objective = objective(task.target, task.train + task.val, inputs.nodes, inputs.device)
        if origin.task and not own:
            network.start_from(
                own_weights(origin.place, context.store.member(origin.task, NETWORK).arrays), origin.outputs
            )
        return network.to(inputs.device), training

    def _training(self, inputs: Inputs, purpose: str) -> tuple[Training, GrowingNetwork]:
        context, train = self.context, self.context.data().train
        network, settings = self._learner(inputs, len(train.nodes), purpose)
        steps = self._batches(inputs, train, parts=self._parts(inputs))
        checks = self._batches(inputs, context.val, shown=train)
        return Training(network, steps, checks, settings, context.judge, self.epochs, self.seconds), network

    def _outcome(self, training: Training, learner: GrowingNetwork, inputs: Inputs) -> Outcome:
        training.keep_best()
        validation = self._logits(learner, inputs, self.context.data().train)
        unaided = self._logits(learner, inputs, NO_LABELS) if self.architecture.labels else validation
        return Outcome(validation, unaided, training.best.epoch if training.best else 0, *learner.export())

    @torch.no_grad()
    def _logits(self, learner: GrowingNetwork, inputs: Inputs, shown: Labelled) -> np.ndarray:
        """As prediction would give them. Other workers need memory too."""
        known, rows = (
            part.to(inputs.device)
            for part in (classes_of(shown, inputs.nodes), torch.tensor(self.context.rows))
        )
        memory = machine_memory(self.context.settings.scale) / 2
        found = embeddings(learner.network, learner.matrices(), inputs, known, rows, memory)
        if not (logits := learner.network.classify(found).cpu()).isfinite().all():
            raise FloatingPointError("the outputs are not finite")
        return logits.numpy()

    def _inputs(self, device: torch.device) -> Inputs:
        """A reused worker scales a task's features once, and holds one task at a time."""
        graph = self.context.data().graph
        if not _latest or _latest[0].graph is not graph or _latest[0].device != device:
            _latest[:] = [Inputs(graph, device, self.context.scalings)]
        return _latest[0].hearing(self.architecture.relations)

    def _batches(
        self, inputs: Inputs, labelled: Labelled, shown: Labelled | None = None, parts: Sequence[Part] = ()
    ) -> Batches:
        sampling = self.context.settings.scale if self.context.sampled else None
        return batches_for(self.architecture, inputs, labelled, shown, sampling, parts)

    def _parts(self, inputs: Inputs) -> list[Part]:
        context, size = self.context, self.context.settings.scale.part_nodes
        if not size or context.sampled:
            return []
        return inputs.memoised("parts", lambda: cut(inputs.adjacency, context.data().train, size))


class ArchitectureJob(_NetworkJob):
    """Train a proposed architecture, reporting at each rung. At its end it hands over its weights."""

    def __call__(self, device: torch.device) -> Iterator[Report]:
        training, learner = self._training(inputs := self._inputs(device), "trial")
        for epoch in sorted({*self.context.settings.search.rungs, math.inf}):
            best = training.run(epoch).best
            assert best is not None
            details = {"curve": tuple(training.curve), "accuracy": best.accuracy}
            yield Report(
                best.merit,
                details,
                training.over,
                self._outcome(training, learner, inputs) if training.over else None,
            )


class FinalistJob(_NetworkJob):
    """Train one of the best architectures again, from a new seed and for longer."""

    def __call__(self, device: torch.device) -> Iterator[Outcome]:
        training, learner = self._training(inputs := self._inputs(device), "final")
        yield self._outcome(training.run(), learner, inputs)


@dataclass(frozen=True, eq=False)
class RefitJob(_NetworkJob):
    """A chosen network goes on in smaller steps, with the validation labels too."""

    trained: Outcome

    def __call__(self, device: torch.device) -> Iterator[Outcome]:
        task, inputs, trained = self.context.data(), self._inputs(device), self.trained
        both = task.train + task.val
        learner, settings = self._learner(inputs, len(both.nodes), "refit", trained.own)
        for matrix, delta in zip(learner.shared, trained.deltas, strict=True):
            matrix.restore(delta)
        learner.start_from(trained.own, range(len(task.classes)))
        settings = settings.settling(max(min(_FEWEST_EPOCHS, self.epochs), round(REFIT_SHARE * self.epochs)))
        batches = self._batches(inputs, both, parts=self._parts(inputs))
        Training(learner, batches, None, settings, seconds=self.seconds).run().keep_best()
        own, deltas = learner.export()
        yield replace(trained, own=own, deltas=deltas)


_latest: list[Inputs] = []
