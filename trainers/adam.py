"""AdamW by torch's own kernel. Its optimiser classes import the compiler, which takes a second."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """Takes the same steps as `torch.optim.AdamW(..., fused=True)`."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        rate: float,
        decay: float = 0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self._states = [
            (one, torch.zeros_like(one), torch.zeros_like(one), torch.zeros((), device=one.device))
            for one in weights
        ]
        self._options: dict[str, Any] = {
            "lr": rate,
            "weight_decay": decay,
            "beta1": betas[0],
            "beta2": betas[1],
            "eps": 1e-8,
        }

    def zero_grad(self) -> None:
        for weight, *_ in self._states:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """A weight with no gradient stays as it is."""
        if due := [(one.grad, one, *rest) for one, *rest in self._states if one.grad is not None]:
            gradients, weights, means, squares, steps = map(list, zip(*due, strict=True))
            adamw(
                weights,
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                maximize=False,
                **self._options,
            )
