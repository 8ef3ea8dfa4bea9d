"""Muon (Jordan et al., 2024): a matrix steps along its momentum, with every singular value set to about 1.

Steps are scaled to AdamW's usual size (Liu et al., 2025), so both take the same rate and decay. torch's own
takes no stacks of matrices, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _ADAM_RMS = 0.95, 0.2
_ITERATIONS, _QUINTIC = 5, (3.4445, -4.775, 2.0315)


def orthogonalised(matrices: Tensor) -> Tensor:
    """U·Vᵀ of each of [..., rows, columns], roughly, by Newton-Schulz iteration. A zero row stays zero."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    x, (a, b, c) = matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-12), _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


class Muon:
    """With Nesterov's momentum and decoupled decay."""

    def __init__(self, matrices: Iterable[Tensor], rate: float, decay: float) -> None:
        self._states = [(one, torch.zeros_like(one)) for one in matrices]
        self._rate, self._decay = rate, decay

    @torch.no_grad()
    def step(self) -> None:
        for matrix, mean in self._states:
            if matrix.grad is not None:
                direction = orthogonalised(
                    matrix.grad.lerp(mean.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
                )
                size = self._rate * _ADAM_RMS * max(matrix.shape[-2:]) ** 0.5
                matrix.mul_(1 - self._rate * self._decay).sub_(direction, alpha=size)
