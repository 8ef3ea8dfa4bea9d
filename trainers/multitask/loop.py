"""Train one network: both tasks together, then each branch alone if asked."""

import contextlib
import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW

from mscgl.base.errors import MscglError
from mscgl.graphs.collections.collection import HEADS, UNLABELLED, Collection
from mscgl.models.multitask.network import MultitaskNetwork
from mscgl.trainers.multitask.settings import EnsembleSettings, OptimisationSettings
from mscgl.trainers.multitask.step import GraphBatch, Step, chunks, head_loss

Epoch = dict[str, float]
"""`epoch`, and for each head its `loss`, `weight`, `gradient_norm`, `val_loss` and `val_accuracy`."""

_WARM_UP = 0.1
_FINETUNE_RATE = 0.1
"""Of the joint training's learning rate."""


class DivergedError(MscglError):
    """The loss is no longer a number."""


class Trainer:
    """Takes graphs whose attributes are already the network's inputs. `validation` may hold no graph."""

    def __init__(
        self,
        training: Collection,
        validation: Collection,
        classes: Mapping[str, int],
        settings: EnsembleSettings,
        seed: int,
        device: torch.device,
    ) -> None:
        torch.manual_seed(seed)
        self.network = MultitaskNetwork(training.attributes.shape[1], classes, settings.network).to(device)
        self._graphs, self._settings, self._device = training, settings.training, device
        self._validation = [GraphBatch.of(validation.take(chunk), device) for chunk in chunks(validation)]
        self._step = Step(self.network, settings.loss)
        self._random = np.random.default_rng(seed)
        self._epoch = 0

    def run(self) -> Iterator[Epoch]:
        """Train, yielding after each epoch. At the end, the network has the weights that are to be kept."""
        yield from self._train_jointly()
        if self._settings.finetune_epochs:
            yield from self._finetune()
        self.network.eval()

    def batches(self) -> Iterator[GraphBatch]:
        """An epoch's batches, in a new order each time."""
        order = self._random.permutation(len(self._graphs))
        for graphs in np.array_split(order, self._settings.batches(len(order))):
            yield GraphBatch.of(self._graphs.take(graphs), self._device)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Loss, and accuracy in percent, of each head that has validation labels."""
        self.network.eval()
        outputs: dict[str, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for batch in self._validation:
            for head, logits in self.network(batch.x, batch.links).items():
                if head in batch.labels:
                    outputs[head].append((logits, batch.labels[head]))
        scores = {}
        for head, parts in outputs.items():
            logits, labels = map(torch.cat, zip(*parts, strict=True))
            right = (logits.argmax(dim=1) == labels)[labels != UNLABELLED]
            if labels.is_floating_point():  # they are standard scores, so this is R²
                right = 1 - (logits[:, 0] - labels)[~labels.isnan()].square()
            scores[f"{head}_val_loss"] = head_loss(logits, labels).item()
            scores[f"{head}_val_accuracy"] = 100 * right.float().mean().item()
        return scores

    def _train_jointly(self) -> Iterator[Epoch]:
        settings = self._settings
        epochs = settings.epochs_for(len(self._graphs))
        optimizer = _adam(self.network, settings)
        rates = _rates(settings, epochs * settings.batches(len(self._graphs)))
        best = _Best(self.network)
        for _ in range(epochs):
            epoch = self._train_epoch(optimizer, rates, frozen=False)
            if settings.keep != "last":
                best.offer(_merit(epoch, settings.keep))
            yield epoch
            if settings.patience and best.age >= settings.patience:
                break
        best.restore()

    def _finetune(self) -> Iterator[Epoch]:
        settings, branches = self._settings, self.network.branches
        optimizer = _adam(branches, settings)
        steps = settings.finetune_epochs * settings.batches(len(self._graphs))
        rates = (_FINETUNE_RATE * rate for rate in _rates(settings, steps))
        best = {head: _Best(branch) for head, branch in branches.items()}
        epoch = self.validate()
        for number in range(settings.finetune_epochs + 1):
            if number:
                yield (epoch := self._train_epoch(optimizer, rates, frozen=True))
            for head in best:
                best[head].offer(epoch.get(f"{head}_val_accuracy"))
        for kept in best.values():
            kept.restore()

    def _train_epoch(self, optimizer: Adam, rates: Iterator[float], frozen: bool) -> Epoch:
        self.network.train()
        self.network.encoder.train(not frozen)
        measured = defaultdict(list)
        with _flushing_denormals():
            for batch in self.batches():
                for name, value in self._step(batch, frozen).items():
                    measured[name].append(value)
                optimizer.param_groups[0]["lr"] = next(rates)
                optimizer.step()
                optimizer.zero_grad()
        self._epoch += 1
        epoch = {name: fmean(values) for name, values in measured.items()} | self.validate()
        if not all(map(math.isfinite, epoch.values())):
            raise DivergedError(f"training diverged in epoch {self._epoch}; lower training.learning_rate")
        return {"epoch": self._epoch} | epoch


def _merit(epoch: Epoch, keep: str) -> float | None:
    """Higher is better. None without validation labels."""
    figure = "accuracy" if keep == "accuracy" else "loss"
    terms = [
        epoch[name] * (epoch.get(f"{head}_weight", 1) if keep == "weighted_loss" else 1)
        for head in HEADS
        if (name := f"{head}_val_{figure}") in epoch
    ]
    return sum(terms) * (1 if keep == "accuracy" else -1) if terms else None


def _adam(module: nn.Module, settings: OptimisationSettings) -> Adam:
    kind = AdamW if settings.optimizer == "adamw" else Adam
    return kind(module.parameters(), weight_decay=settings.weight_decay, fused=True)


@contextlib.contextmanager
def _flushing_denormals() -> Iterator[None]:
    """A dead unit's weights decay towards 1e-40, where a CPU's arithmetic is many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _rates(settings: OptimisationSettings, steps: int) -> Iterator[float]:
    for step in range(steps):
        done = (step + 0.5) / steps
        cosine = (1 + math.cos(math.pi * max(done - _WARM_UP, 0) / (1 - _WARM_UP))) / 2
        yield settings.learning_rate * (min(done / _WARM_UP, cosine) if settings.schedule == "cosine" else 1)


class _Best:
    """A module's weights at its highest score so far. With no score at all, the latest weights stand."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._score = -math.inf
        self._state: dict[str, Tensor] | None = None
        self.age = 0

    def offer(self, score: float | None) -> None:
        if score is None:
            return
        self.age += 1
        if score > self._score:
            self._score, self._state, self.age = score, copy.deepcopy(self._module.state_dict()), 0

    def restore(self) -> None:
        if self._state is not None:
            self._module.load_state_dict(self._state)
