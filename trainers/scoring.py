"""Judge logits on validation nodes, and turn them into probabilities that mean what they say."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_NEWTON_STEPS = 12
_PRIOR = 0.5
_DOMINANT_SHARE = 0.8


class Score(NamedTuple):
    """How well some logits fit the validation labels."""

    accuracy: float
    """In percent."""
    loss: float
    """Cross-entropy at the best temperature, so that it does not punish mere over-confidence."""


def score(logits: Tensor, labels: Tensor) -> Score:
    """Raises FloatingPointError for logits that are not finite."""
    logits, labels = logits.detach().cpu().double(), labels.cpu()
    if not logits.isfinite().all():
        raise FloatingPointError("the outputs are not finite")
    accuracy = 100 * (logits.argmax(dim=1) == labels).double().mean().item()
    return Score(accuracy, functional.cross_entropy(logits * blend(logits[None], labels), labels).item())


def blend(members: Tensor, labels: Tensor) -> Tensor:
    """Weights w ≥ 0 for which softmax(Σ w_i · members_i) is likeliest. `members` is [models, nodes, classes].

    With one member this is temperature scaling (Guo et al., 2017). A weak pull towards the plain mean keeps
    the weights finite when a few validation nodes are all classified rightly. Solved by damped Newton steps.
    """
    members, labels = members.cpu().double(), labels.cpu()
    prior = torch.full((len(members),), 1 / len(members), dtype=torch.float64)
    true = members[:, torch.arange(len(labels)), labels].sum(dim=1)

    def objective(weights: Tensor) -> Tensor:
        logits = torch.tensordot(weights, members, dims=1)
        return logits.logsumexp(dim=1).sum() - weights @ true + _PRIOR * (weights - prior).square().sum() / 2

    weights = prior
    for _ in range(_NEWTON_STEPS):
        probabilities = torch.tensordot(weights, members, dims=1).softmax(dim=1)
        expected = (members * probabilities).sum(dim=2)
        gradient = expected.sum(dim=1) - true + _PRIOR * (weights - prior)
        centred = ((members - expected[..., None]) * probabilities.sqrt()).flatten(1)
        free = ((weights > 0) | (gradient < 0)).double()
        curvature = (centred @ centred.T) * free.outer(free) + _PRIOR * torch.eye(len(members))
        step, before = torch.linalg.solve(curvature, gradient * free), objective(weights)
        while step.abs().max() > 1e-4 and objective((weights - step).clamp(min=0)) > before:
            step = step / 2
        if step.abs().max() <= 1e-4:
            break
        weights = (weights - step).clamp(min=0)
    return weights


def decision_offsets(logits: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """What to add to the logits before taking the largest: zeros, unless one class dominates.

    Then the likeliest class is nearly always that one, which is accurate and useless. So the offsets are
    −τ·log(count) (Menon et al., 2021), for the τ between 0 and 1 with the best macro-F1 on validation nodes.
    """
    if counts.max() < _DOMINANT_SHARE * counts.sum():
        return torch.zeros(len(counts))
    rarity = -(counts.clamp(min=1) / counts.max()).log()
    candidates = [tau * rarity for tau in torch.linspace(0, 1, 11)]
    return max(
        candidates, key=lambda offsets: _macro_f1((logits + offsets).argmax(dim=1), labels, len(counts))
    )


def _macro_f1(predicted: Tensor, labels: Tensor, classes: int) -> float:
    right = labels[predicted == labels].bincount(minlength=classes)
    either = predicted.bincount(minlength=classes) + labels.bincount(minlength=classes)
    return (2 * right / either.clamp(min=1)).mean().item()
