"""The one training loop, for MSCGL and for the baselines."""

import contextlib
import math
import time
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from mscgl.trainers.adam import AdamW
from mscgl.trainers.gnn.batches import Batch, Batches
from mscgl.trainers.gnn.judging import Check, Judge
from mscgl.trainers.gnn.muon import Muon
from mscgl.trainers.gnn.objectives import Criterion
from mscgl.trainers.settings import TrainingSettings

_PROGRESS = 0.05
"""The rise in merit that counts as improving."""
_WAIT = 1.5
"""A stretched training ends when it is this many times as long as at its latest improvement."""


class Learner(nn.Module):
    """What the loop trains. `forward` takes a Batch and gives the logits of its labelled rows."""

    objective = Criterion()

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon trains. AdamW trains the rest."""
        return []

    def penalty(self, batch: Batch) -> Tensor | float:
        """What is added to the cross-entropy."""
        return 0.0

    def backward(self, batch: Batch) -> Tensor:
        """Set the gradients for one step, and give its cross-entropy."""
        loss = self.objective(self(batch), batch)
        (loss + self.penalty(batch)).backward()
        return loss.detach()

    def after_epoch(self, progress: float) -> bool:
        """Called with the share of the epochs that is done. False: these weights are not fit to be kept."""
        return True


class Training:
    """Trains a learner in stretches, and remembers its best weights.

    It goes on past the settings' epochs, up to `most`, while it improves. It ends early once `seconds` have
    passed. Nothing is read back from the device between two checks. A check raises FloatingPointError if
    training has diverged.
    """

    def __init__(
        self,
        learner: Learner,
        train: Batches,
        val: Batches | None,
        settings: TrainingSettings,
        judge: Judge | None = None,
        most: int = 0,
        seconds: float = math.inf,
    ) -> None:
        self.learner, self.settings = learner, settings
        self.epoch = 0
        self.curve: list[Check] = []
        self.best: Check | None = None
        self._train, self._val, self._judge = train, val, judge or Judge(settings.choose_by)
        self._most, self._deadline = max(most, settings.epochs), time.monotonic() + seconds
        self._improved = 0, -math.inf
        trained = [weight for weight in learner.parameters() if weight.requires_grad]
        self._weights = trained + [value for name, value in learner.named_buffers() if ".running_" in name]
        self._average = _copies(self._weights)
        self._kept: list[Tensor] | None = None
        hidden, rates = learner.hidden_matrices(), (settings.learning_rate, settings.weight_decay)
        rest = [weight for weight in trained if all(weight is not one for one in hidden)]
        self._trained, self._optimisers = trained, (AdamW(rest, *rates), Muon(hidden, *rates))

    @property
    def over(self) -> bool:
        """Whether the epochs, the patience or the improvement have run out."""
        patience = self.settings.patience or math.inf
        stale = self._kept is not None and self.best is not None and self.epoch - self.best.epoch >= patience
        flat = self._val is not None and self.epoch >= max(self.settings.epochs, _WAIT * self._improved[0])
        return stale or flat or self.epoch >= self._most

    def run(self, until: float = math.inf) -> "Training":
        """Train up to that epoch, or to the end."""
        settings = self.settings
        while self.epoch < until and not self.over:
            self.learner.train()
            losses = [self._step(batch) for batch in self._train]
            self.epoch += 1
            if time.monotonic() > self._deadline:
                self._most = self.epoch
            last = self.epoch == self._most
            settled = self.learner.after_epoch(1 if last else min(1, self.epoch / settings.epochs))
            with torch.no_grad():
                longer = max(1, self.epoch / settings.epochs) ** 0.5 if settings.averaging else 1
                share = max((1 - settings.averaging) / longer, 1 / self.epoch)
                for average, weight in zip(self._average, self._weights, strict=True):
                    average.lerp_(weight, share)
            due = self.epoch % settings.check_every == 0 or self.epoch == until or last or self.over
            if due and self._val is not None:
                self._check(self._val, torch.stack(losses).mean().item(), settled)
        return self

    def keep_best(self) -> None:
        """Leave the learner with its best weights or, without validation, its latest."""
        _assign(self._weights, self._kept or self._average)
        if not all(weight.isfinite().all() for weight in self._weights):
            raise FloatingPointError("the weights are not finite")

    def _step(self, batch: Batch) -> Tensor:
        for weight in self._trained:
            weight.grad = None
        loss = self.learner.backward(batch)
        for optimiser in self._optimisers:
            optimiser.step()
        return loss

    def _check(self, val: Batches, train_loss: float, settled: bool) -> None:
        if not math.isfinite(train_loss):
            raise FloatingPointError(f"the loss is {train_loss} at epoch {self.epoch}")
        with self._averaged():
            check = Check(
                self.epoch, train_loss, *self._judge(*(part.numpy() for part in outputs(self.learner, val)))
            )
        if check.merit > self._improved[1] + _PROGRESS:
            self._improved = self.epoch, check.merit
        self.curve.append(check)
        if self.best is None or self._kept is None or check.merit > self.best.merit:
            self.best, self._kept = check, _copies(self._average) if settled else None

    @contextlib.contextmanager
    def _averaged(self) -> Iterator[None]:
        latest = _copies(self._weights)
        _assign(self._weights, self._average)
        yield
        _assign(self._weights, latest)


@torch.no_grad()
def outputs(learner: Learner, batches: Batches) -> tuple[Tensor, Tensor]:
    """The logits and the labels of every batch, on the CPU."""
    learner.eval()
    logits, labels = zip(
        *((learner(batch), learner.objective.truth(batch)) for batch in batches), strict=True
    )
    return torch.cat(logits).float().cpu(), torch.cat(labels).cpu()


def _copies(tensors: list) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


@torch.no_grad()
def _assign(weights: list, values: list[Tensor]) -> None:
    for weight, value in zip(weights, values, strict=True):
        weight.copy_(value)
