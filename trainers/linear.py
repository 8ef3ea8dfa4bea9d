"""Fit the linear path: a ridge-penalised logistic regression whose settings are chosen on validation data.

It also builds on earlier tasks. Their linear paths' logits are further features, so a related task needs
fewer labels; what is learned from them is folded into this task's own weights, which then stand alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mscgl.graphs.task import TrainingTask
from mscgl.models.architecture import HOPS
from mscgl.models.linear_path import neighbour_mean
from mscgl.trainers.inputs import Inputs
from mscgl.trainers.scoring import score
from mscgl.trainers.store.weights import Arrays

_CHUNK = 2**26
_ITERATIONS = 30
_RIDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_HOP_SHARES = ((1, 0, 0), (1, 0.15, 0.15), (1, 0.5, 0.5), (1, 2, 2), (1, 6, 12))
"""The variance given to a node's own features and to each hop, from no graph to hardly anything else."""
_MODALITY_SHARES = (1.0, 0.4, 0.1)
_TRANSFERS = (0.0, 0.4, 1.0)
_SAME_NAME = 5
"""How much more freely an earlier class's logit may feed the class of the same name than any other."""


@dataclass(frozen=True)
class Lesson:
    """An earlier task's linear path, for the modalities that this task shares with it."""

    classes: tuple[str, ...]
    weights: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class LinearFit:
    """The fitted path, and its validation logits from before any refit."""

    arrays: Arrays
    validation: np.ndarray


@dataclass(frozen=True)
class _Choice:
    """Positions in the grids above: ridge, hops, transfer, then one for each modality."""

    steps: tuple[int, ...]

    def moved(self, axis: int, by: int) -> "_Choice":
        return replace(self, steps=tuple(at + by * (i == axis) for i, at in enumerate(self.steps)))


def fit_linear_path(inputs: Inputs, task: TrainingTask, lessons: Sequence[Lesson], refit: bool) -> LinearFit:
    """Walk each grid in turn for as long as the validation loss falls."""
    regression = _Regression(inputs, task, lessons)
    train, val = slice(len(task.train.nodes)), slice(len(task.train.nodes), None)
    lengths = [len(_RIDGES), len(_HOP_SHARES), len(_TRANSFERS) if lessons else 1]
    lengths += [len(_MODALITY_SHARES) if len(inputs.widths) > 1 else 1] * len(inputs.widths)
    tried: dict[_Choice, tuple[float, Tensor, Tensor]] = {}

    def loss_of(choice: _Choice) -> float:
        if choice not in tried:
            weights, bias = regression.fit(choice, train)
            logits = regression.features[val] @ weights + bias
            tried[choice] = score(logits, regression.labels[val]).loss, weights, bias
        return tried[choice][0]

    best = _Choice((5, 1, 1 if lessons else 0, *[0] * len(inputs.widths)))
    for axis in [1, 0, *range(2, len(lengths)), 1, 0]:
        for by in (1, -1):
            while 0 <= best.steps[axis] + by < lengths[axis] and loss_of(best.moved(axis, by)) < loss_of(
                best
            ):
                best = best.moved(axis, by)
    _, weights, bias = tried[best]
    validation = regression.features[val] @ weights + bias
    if refit:
        weights, bias = regression.fit(best, slice(None))
    arrays = {"linear.bias": bias.cpu().numpy()}
    for (name, width), part in zip(inputs.widths.items(), weights.split(regression.sizes), strict=True):
        arrays[f"linear.weights.{name}"] = part.reshape(HOPS, width, -1).cpu().numpy()
    return LinearFit(arrays, validation.cpu().numpy())


def hop_features(inputs: Inputs, name: str, nodes: Tensor) -> Tensor:
    """[nodes, hops, width]: rows of X, P·X and P²·X, worked out a few columns at a time."""
    features = torch.empty(len(nodes), HOPS, inputs.widths[name], device=inputs.device)
    step = max(16, _CHUNK // inputs.nodes // 16 * 16)
    for start in range(0, inputs.widths[name], step):
        columns = slice(start, start + step)
        x = inputs.read(name, columns=columns)
        for hop in range(HOPS):
            x = neighbour_mean(inputs.adjacency, x) if hop else x
            features[:, hop, columns] = x[nodes]
    return features


class _Regression:
    """The labelled nodes' features: training nodes first, then validation nodes."""

    def __init__(self, inputs: Inputs, task: TrainingTask, lessons: Sequence[Lesson]) -> None:
        device, self.classes = inputs.device, len(task.classes)
        nodes = torch.tensor(np.concatenate([task.train.nodes, task.val.nodes]), device=device)
        self.labels = torch.tensor(np.concatenate([task.train.labels, task.val.labels]), device=device)
        self.widths = list(inputs.widths.values())
        self.sizes = [HOPS * width for width in self.widths]
        self.features = torch.cat([hop_features(inputs, name, nodes).flatten(1) for name in inputs.widths], 1)
        self.last: list[Tensor] = []
        self.centre = self.features.mean(dim=0)
        self.blocks = torch.tensor(self.widths, device=device).repeat_interleave(HOPS)
        parts = self.features.var(dim=0).split(self.blocks.tolist())
        self.variance = torch.stack([part.sum() for part in parts])

        names = [(index, name) for index, lesson in enumerate(lessons) for name in lesson.classes]
        self.same = torch.zeros(len(lessons), len(names), self.classes, device=device)
        for column, (index, name) in enumerate(names):
            if name in task.classes:
                self.same[index, column, task.classes.index(name)] = 1
        earlier = [np.zeros((sum(self.sizes), 0), np.float32)] + [
            _stacked(one, inputs.widths) for one in lessons
        ]
        self.earlier = torch.from_numpy(np.concatenate(earlier, axis=1)).to(device)
        if lessons:
            self.earlier /= (self.features @ self.earlier).var(dim=0).sum().sqrt().clamp(min=1e-6)

    def fit(self, choice: _Choice, rows: slice) -> tuple[Tensor, Tensor]:
        """Weights and bias that minimise Σ cross-entropy + ridge/2 · ‖parameters‖², by L-BFGS.

        Giving a block of features more variance is penalising its weights less, so the choice only rescales
        the parameters, and the features are never copied. Each fit starts where the last one ended.
        """
        ridge, hops, transfer, *modalities = choice.steps
        features, labels = self.features[rows], self.labels[rows]
        shares = features.new_tensor(
            [_MODALITY_SHARES[m] * hop for m in modalities for hop in _HOP_SHARES[hops]]
        )
        shares *= self.variance > 1e-6
        scale = (
            (shares / (shares.sum() * self.variance).clamp(min=1e-12)).sqrt().repeat_interleave(self.blocks)
        )
        shapes = (len(scale), self.classes), (self.earlier.shape[1], self.classes), (len(self.same),)
        own, mixing, matched = penalised = [features.new_zeros(shape) for shape in shapes]
        offset = features.new_zeros(self.classes)
        parameters = [*penalised, offset]
        for parameter, last in zip(parameters, self.last, strict=False):
            parameter.copy_(last)
        self.last = [parameter.requires_grad_().detach() for parameter in parameters]

        def solution() -> tuple[Tensor, Tensor]:
            borrowed = _TRANSFERS[transfer] * (
                mixing + _SAME_NAME * torch.tensordot(matched, self.same, dims=1)
            )
            weights = scale[:, None] * own + self.earlier @ borrowed
            return weights, offset - self.centre @ weights

        def objective() -> Tensor:
            optimiser.zero_grad()
            weights, bias = solution()
            loss = functional.cross_entropy(
                functional.linear(features, weights.T.contiguous(), bias), labels, reduction="sum"
            )
            loss = (loss + _RIDGES[ridge] / 2 * sum(part.square().sum() for part in penalised)) / len(labels)
            loss.backward()
            return loss

        optimiser = torch.optim.LBFGS(
            parameters,
            max_iter=_ITERATIONS,
            history_size=8,
            tolerance_change=5e-5,
            line_search_fn="strong_wolfe",
        )
        optimiser.step(objective)
        with torch.no_grad():
            return solution()


def _stacked(lesson: Lesson, widths: Mapping[str, int]) -> np.ndarray:
    """[features, classes], with zeros for the modalities that the earlier task lacks."""
    classes = len(lesson.classes)
    parts = [
        lesson.weights.get(name, np.zeros((HOPS, width, classes), np.float32))
        for name, width in widths.items()
    ]
    return np.concatenate([part.reshape(-1, classes) for part in parts])
