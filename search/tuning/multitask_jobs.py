"""The work that `mscgl multitask` sends to workers. All of it comes back as reports: none writes a file."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch

from mscgl.graphs.collections.collection import Collection
from mscgl.graphs.collections.folds import split
from mscgl.models.multitask.inputs import InputScaling, columns
from mscgl.models.multitask.scale import NumberScale
from mscgl.search.trial import Point, Report
from mscgl.trainers.multitask.loop import DivergedError, Epoch, Trainer
from mscgl.trainers.multitask.model import MultitaskModel, standardised, train
from mscgl.trainers.multitask.saving import Description, to_bytes
from mscgl.trainers.multitask.settings import EnsembleSettings

TUNING_PARTS = 5
"""A trial is scored on one part in this many of its training graphs."""
_FIRST_STOP = 4
"""A trial may be stopped after this epoch, and after each doubling of it."""
_REPORT_SECONDS = 2


def with_parameters(settings: EnsembleSettings, parameters: Mapping[str, Any]) -> EnsembleSettings:
    """The model's part of the settings, with a trial's values in place."""
    values = settings.model_dump(include=set(EnsembleSettings.model_fields))
    for key, value in parameters.items():
        group, _, name = key.rpartition(".")
        (values[group] if group else values)[name] = value
    return EnsembleSettings.model_validate(values)


@dataclass(frozen=True)
class TrainingGraphs:
    """The graphs that one model may learn from: all of them, or all but a fold's."""

    fetch: Callable[[], Collection]
    classes: Mapping[str, int]
    seed: int
    folds: int = 1
    fold: int | None = None
    """Counted from 1."""

    def training(self) -> Collection:
        whole = self.fold is None and self.fetch().tested is None
        return self.fetch() if whole else self._split(self.fold or 1)[0]

    def test(self) -> Collection:
        return self._split(self.fold or 1)[1]

    def _split(self, fold: int) -> tuple[Collection, Collection]:
        return split(self.fetch(), self.folds, fold - 1, self.seed)


@dataclass(frozen=True)
class Objective:
    """The objective of a study: the mean of one network's validation accuracies."""

    part: TrainingGraphs
    settings: EnsembleSettings

    def __call__(self, parameters: Point, device: torch.device) -> Iterator[Report]:
        settings = with_parameters(self.settings, parameters)
        parts = split(self.part.training(), TUNING_PARTS, 0, settings.seed)
        values = [columns(graphs, settings.inputs) for graphs in parts]
        scaling = InputScaling.fit(values[0], settings.inputs)
        scales = {head: NumberScale.fit(one) for head, one in parts[0].numbers.items()}
        training, validation = (
            standardised(replace(graphs, attributes=scaling.apply(raw, settings.inputs)), scales)
            for graphs, raw in zip(parts, values, strict=True)
        )
        trainer = Trainer(training, validation, self.part.classes, settings, settings.seed, device)
        try:
            for epoch in trainer.run():
                if math.log2(epoch["epoch"] / _FIRST_STOP) in range(64):
                    yield Report(_score(epoch))
        except DivergedError:
            yield Report(math.nan)
        scores = trainer.validate()
        yield Report(_score(scores), scores, last=True)


def _score(measured: Mapping[str, float]) -> float:
    return fmean(value for name, value in measured.items() if name.endswith("val_accuracy"))


@dataclass(frozen=True)
class TrainedModel:
    """The last report of a training job. Those before it are lists of epochs."""

    curves: list[Epoch]
    seconds: float
    """Of CPU time."""
    predictions: dict[str, np.ndarray] = field(default_factory=dict)
    """For a fold: the classes given to its test nodes and graphs, or their numbers with intervals."""
    without_kernel: dict[str, np.ndarray] = field(default_factory=dict)
    """The same by the networks alone."""
    file: bytes = b""
    """Otherwise: the saved model."""


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """Trains the model of one part."""

    part: TrainingGraphs
    description: Description

    def __call__(self, device: torch.device) -> Iterator[list[Epoch] | TrainedModel]:
        start = time.process_time()
        curves: list[Epoch] = []
        epochs = train(self.part.training(), self.part.classes, self.description.settings, device)
        model = yield from _in_lots(epochs, curves)
        if self.part.fold is None:
            yield TrainedModel(curves, time.process_time() - start, file=to_bytes(model, self.description))
        else:
            test = self.part.test().without_labels()
            whole, networks = (
                {
                    head: values if head in model.scales else values.argmax(axis=1)
                    for head, values in each.probabilities(test).items()
                }
                for each in (model, replace(model, kernel=None))
            )
            yield TrainedModel(curves, time.process_time() - start, whole, networks)


def _in_lots(
    epochs: Generator[Epoch, None, MultitaskModel], curves: list[Epoch]
) -> Generator[list[Epoch], None, MultitaskModel]:
    """Report every few seconds, as a round trip to the driver can take longer than an epoch."""
    sent, sent_at = 0, time.monotonic()
    while True:
        try:
            curves.append(next(epochs))
        except StopIteration as end:
            yield curves[sent:]
            return end.value
        if time.monotonic() - sent_at > _REPORT_SECONDS:
            yield curves[sent:]
            sent, sent_at = len(curves), time.monotonic()
