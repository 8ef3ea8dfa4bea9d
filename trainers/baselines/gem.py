"""Gradient episodic memory (Lopez-Paz and Ranzato, 2017)."""

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import parameters_to_vector

from mscgl.graphs.data.task import Labelled, TrainingTask
from mscgl.trainers.baselines.backbone import gradients
from mscgl.trainers.baselines.baseline import Setup, data_size
from mscgl.trainers.baselines.feed import Feed, TaskBatch
from mscgl.trainers.baselines.finetune import Finetune
from mscgl.trainers.gnn.batches import Batch

_RIDGE = 1e-8
"""Relative to G·Gᵀ's diagonal. It keeps the program solvable when two memories have parallel gradients."""


def project(gradient: Tensor, memories: Tensor, margin: float) -> Tensor:
    """The nearest vector to g along which no memory's loss rises: G·g̃ ≥ 0, for G = [memories, weights].

    g̃ = g + Gᵀv, where v ≥ γ minimises ½ vᵀG·Gᵀv + (G·g)ᵀv. With G·Gᵀ = L·Lᵀ and v = γ + u, that is the
    least squares of Lᵀu + Lᵀγ + L⁻¹G·g for u ≥ 0.
    """
    agreement = (memories @ gradient).double().cpu().numpy()
    if not (agreement < 0).any():
        return gradient
    gram = (memories.double() @ memories.double().T).cpu().numpy()
    lower = np.linalg.cholesky(gram + np.diag(_RIDGE * gram.diagonal() + np.finfo(np.float32).tiny))
    above, _ = nnls(lower.T, -np.linalg.solve(lower, agreement) - margin * lower.sum(axis=0))
    return gradient + gradient.new_tensor(margin + above) @ memories


class Gem(Finetune):
    """A memory is some training nodes and the edges among them. It reads no other node of the old graph."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.memories: list[TaskBatch] = []
        self._remembered = 0

    def remember(self, task: TrainingTask, feed: Feed) -> None:
        chosen = self.setup.random.permutation(len(task.train.nodes))[: self.setup.baselines.gem.nodes]
        memory = task.graph.of(task.train.nodes[chosen])
        labelled = Labelled(np.arange(len(chosen)), task.train.labels[chosen])
        self.memories += Feed(feed.task, memory, self.setup, False, feed.inputs.scalings).batches(labelled)
        self._remembered += data_size(memory, labelled)

    def backward(self, batch: Batch) -> Tensor:
        loss = super().backward(batch)
        if self.memories:
            weights = [weight for weight in self.backbone.shared().values() if weight.grad is not None]
            slopes = [weight.grad for weight in weights if weight.grad is not None]
            losses = (functional.cross_entropy(self(memory), memory.labels) for memory in self.memories)
            old = torch.stack(
                [parameters_to_vector(map(torch.flatten, gradients(each, weights))) for each in losses]
            )
            step = project(parameters_to_vector(slopes), old, self.setup.baselines.gem.margin)
            for slope, part in zip(slopes, step.split([slope.numel() for slope in slopes]), strict=True):
                slope.copy_(part.view_as(slope))
        return loss

    @property
    def stored(self) -> int:
        return super().stored + self._remembered
