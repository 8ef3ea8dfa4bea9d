"""skip + relu(batch_norm(x)) as one operation on a CPU.

As three, it makes twice the passes over memory, and keeps one more tensor for the backward pass.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

Array = np.ndarray
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@_compiled
def _forward(
    x: Array, skip: Array, weight: Array, bias: Array, eps: float, out: Array, moments: Array
) -> None:
    """Turns x into x̂ = (x − μ)/σ in place. `moments` starts as zeros, and ends as the rows μ, σ² and 1/σ."""
    rows, width = x.shape
    mean, variance, inverse = moments[0], moments[1], moments[2]
    for i in range(rows):
        for j in range(width):
            mean[j] += x[i, j]
    for j in range(width):
        mean[j] /= rows
    for i in range(rows):
        for j in range(width):
            variance[j] += (x[i, j] - mean[j]) * (x[i, j] - mean[j])
    for j in range(width):
        variance[j] /= rows
        inverse[j] = 1 / math.sqrt(variance[j] + eps)
    for i in range(rows):
        for j in range(width):
            x[i, j] = (x[i, j] - mean[j]) * inverse[j]
        for j in range(width):
            y = x[i, j] * weight[j] + bias[j]
            out[i, j] = np.float32(0) if y <= 0 else y
        if len(skip):
            for j in range(width):
                out[i, j] += skip[i, j]


@_compiled
def _backward(
    g: Array, x: Array, weight: Array, bias: Array, inverse: Array, out: Array, sums: Array
) -> None:
    """∂x = γ/σ·(h − mean(h) − x̂·mean(h·x̂)), where h is g behind the relu. `sums` gains ∂γ and ∂β."""
    rows, width = x.shape
    of_weight, of_bias, share = sums[0], sums[1], np.float32(1 / rows)
    for i in range(rows):
        for j in range(width):
            out[i, j] = g[i, j] * np.float32(x[i, j] * weight[j] + bias[j] > 0)
        for j in range(width):
            of_weight[j] += out[i, j] * x[i, j]
            of_bias[j] += out[i, j]
    for i in range(rows):
        for j in range(width):
            out[i, j] = weight[j] * inverse[j] * (out[i, j] - share * (of_bias[j] + x[i, j] * of_weight[j]))


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, skip: Tensor | None, weight: Tensor, bias: Tensor, norm: Any
    ) -> Tensor:
        arrays = [tensor.detach().contiguous().numpy() for tensor in (x, weight, bias)]
        added = arrays[0][:0] if skip is None else skip.detach().contiguous().numpy()
        out, moments = x.new_empty(x.shape), np.zeros((3, x.shape[1]), np.float32)
        _forward(arrays[0], added, *arrays[1:], norm.eps, out.numpy(), moments)
        mean, variance = norm.running_mean.numpy(), norm.running_var.numpy()
        mean += norm.momentum * (moments[0] - mean)
        variance += norm.momentum * (moments[1] * (len(x) / (len(x) - 1)) - variance)
        context.arrays, context.skips = (*arrays, moments[2]), skip is not None
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        of_x, sums = gradient.new_empty(gradient.shape), np.zeros((2, gradient.shape[1]), np.float32)
        _backward(gradient.contiguous().numpy(), *context.arrays, of_x.numpy(), sums)
        return of_x, gradient if context.skips else None, *map(torch.from_numpy, sums), None


def norm_relu_add(x: Tensor, skip: Tensor | None, norm: torch.nn.BatchNorm1d) -> Tensor:
    """For training on two or more float32 rows. It overwrites x, which nothing else may need."""
    return _Fused.apply(x, skip, norm.weight, norm.bias, norm)
