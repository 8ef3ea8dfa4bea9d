"""Learning without forgetting (Li and Hoiem, 2016)."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from mscgl.graphs.data.task import TrainingTask
from mscgl.trainers.baselines.feed import Feed, TaskBatch
from mscgl.trainers.baselines.finetune import Finetune
from mscgl.trainers.gnn.batches import Batch


def distillation(logits: Tensor, targets: Tensor, temperature: float) -> Tensor:
    """T² · KL(softmax(targets / T) ‖ softmax(logits / T)), as a mean over the nodes.

    Softening shrinks the gradient by 1 / T², so without that factor λ would mean something else at each T.
    """
    student, teacher = ((each / temperature).log_softmax(dim=1) for each in (logits, targets))
    return temperature**2 * functional.kl_div(student, teacher, reduction="batchmean", log_target=True)


class Lwf(Finetune):
    """loss = cross-entropy + λ Σ_heads distillation(an old head now, that head before this task).

    Both are run on the new graph's nodes, labelled or not.
    """

    _teacher: Callable[[TaskBatch], Tensor]

    def start(self, task: TrainingTask) -> Feed:
        earlier, feed = len(self.backbone.heads), super().start(task)
        frozen = copy.deepcopy(self.backbone).eval().requires_grad_(False)
        self._teacher = lambda batch: batch.adjacencies[-1].memoised("teacher", lambda: frozen.embed(batch))
        self._old_heads = list(frozen.heads)[:earlier]
        return feed

    def backward(self, batch: Batch) -> Tensor:
        assert isinstance(batch, TaskBatch)
        settings, embeddings = self.setup.baselines.lwf, self.backbone.embed(batch)
        loss = functional.cross_entropy(
            self.backbone.logits(batch.task, embeddings[batch.rows]), batch.labels
        )
        drifts = [
            distillation(now(embeddings), before(self._teacher(batch)), settings.temperature)
            for now, before in zip(self.backbone.heads, self._old_heads, strict=False)
        ]
        (loss + settings.weight * sum(drifts, torch.zeros_like(loss))).backward()
        return loss.detach()

    def remember(self, task: TrainingTask, feed: Feed) -> None:
        del self._teacher, self._old_heads
