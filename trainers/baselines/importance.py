"""The methods that pull each shared weight towards its old values, by how much the old tasks need it."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mscgl.graphs.data.task import TrainingTask
from mscgl.trainers.baselines.backbone import gradients
from mscgl.trainers.baselines.baseline import Setup
from mscgl.trainers.baselines.feed import Feed, TaskBatch, TaskBatches
from mscgl.trainers.baselines.finetune import Finetune
from mscgl.trainers.gnn.batches import Batch
from mscgl.trainers.gnn.footprint import thin


class Anchored(Finetune):
    """loss = cross-entropy + Σ_t Ω_t · (θ − θ_t)², over the earlier tasks t.

    Up to a constant that is one pull, by Ω = Σ Ω_t towards Σ Ω_t θ_t / Ω. So it keeps two numbers for each
    weight, however many tasks there are.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.pulls: dict[str, tuple[Tensor, Tensor]] = {}

    def importance(self, task: TrainingTask, feed: Feed) -> Sequence[Tensor]:
        """Ω_t, its coefficient included, for each shared weight."""
        raise NotImplementedError

    def penalty(self, batch: Batch) -> Tensor | float:
        shared = self.backbone.shared()
        return sum((omega * (shared[name] - at).square()).sum() for name, (omega, at) in self.pulls.items())

    def remember(self, task: TrainingTask, feed: Feed) -> None:
        shared = self.backbone.shared()
        for (name, weight), new in zip(shared.items(), self.importance(task, feed), strict=True):
            old, anchor = self.pulls.get(name, (0, weight.detach()))
            self.pulls[name] = old + new, anchor.lerp(weight.detach(), (new / (old + new)).nan_to_num())

    @property
    def stored(self) -> int:
        return super().stored + sum(omega.numel() + anchor.numel() for omega, anchor in self.pulls.values())

    def loss(self, batch: TaskBatch) -> Tensor:
        return functional.cross_entropy(self(batch), batch.labels)

    def sample(self, task: TrainingTask, feed: Feed) -> TaskBatches:
        """Some training nodes, one at a time."""
        return feed.singly(thin(task.train, self.setup.baselines.importance_nodes, self.setup.random))

    def mean_gradient(
        self, batches: Iterable[TaskBatch], value: Callable[[TaskBatch], Tensor], power: int
    ) -> list[Tensor]:
        """The mean over the batches of |∂value/∂θ| to that power."""
        weights = list(self.backbone.shared().values())
        totals, count = [torch.zeros_like(weight) for weight in weights], 0
        for batch in batches:
            count += 1
            for total, gradient in zip(totals, gradients(value(batch), weights), strict=True):
                total += gradient.abs().pow_(power)
        return [total / count for total in totals]


class Ewc(Anchored):
    """Elastic weight consolidation (Kirkpatrick et al., 2017): Ω = λ/2 · mean_u (∂ log p(y_u | u) / ∂θ)².

    Each node's gradient is squared on its own: the square of the mean gradient vanishes at convergence.
    """

    def importance(self, task: TrainingTask, feed: Feed) -> Sequence[Tensor]:
        fisher = self.mean_gradient(self.sample(task, feed), self.loss, power=2)
        return [self.setup.baselines.ewc.weight / 2 * part for part in fisher]


class Mas(Anchored):
    """Memory-aware synapses (Aljundi et al., 2018): Ω = λ · mean_u |∂ ‖logits_u‖² / ∂θ|."""

    def importance(self, task: TrainingTask, feed: Feed) -> Sequence[Tensor]:
        parts = self.mean_gradient(self.sample(task, feed), lambda batch: self(batch).square().sum(), power=1)
        return [self.setup.baselines.mas.weight * part for part in parts]


class Twp(Anchored):
    """Topology-aware weight preserving (Liu et al., 2021): Ω = λ_l |∂L/∂θ| + λ_t |∂ mean_u ‖e_u‖² / ∂θ|.

    L is the training loss, and e_u the first cell's attention over u's neighbours. The loss also gains
    β ‖∂L/∂θ‖₁, which keeps weights free for later tasks, and acts only through second derivatives.
    """

    def importance(self, task: TrainingTask, feed: Feed) -> Sequence[Tensor]:
        def topology(batch: TaskBatch) -> Tensor:
            return self.backbone.attention(batch).square().sum() / batch.adjacencies[0].targets

        settings, batches = self.setup.baselines.twp, list(feed.batches(task.train, training=True))
        for_loss, for_edges = (self.mean_gradient(batches, value, power=1) for value in (self.loss, topology))
        return [settings.weight * p + settings.topology * q for p, q in zip(for_loss, for_edges, strict=True)]

    def backward(self, batch: Batch) -> Tensor:
        assert isinstance(batch, TaskBatch)
        loss = self.loss(batch)
        total = loss + self.penalty(batch)
        if beta := self.setup.baselines.twp.beta:
            slopes = gradients(loss, list(self.backbone.shared().values()), create_graph=True)
            total = total + beta * sum(slope.abs().sum() for slope in slopes)
        total.backward()
        return loss.detach()
