"""A training step's x + relu(batch_norm(x·W + A·x·V + b)) on a CPU, as one operation.

On batches of a few hundred nodes, autograd's bookkeeping for the separate operations, and their passes over
memory, cost as much as the matrix products do.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional as F

from mscgl.models.multitask.links import Matrix, product

Array = np.ndarray
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@_compiled
def _forward(
    x: Array, weight: Array, bias: Array, skip: Array, eps: float, out: Array, moments: Array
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


class _Block(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, constants: tuple, x: Tensor, *parameters: Tensor) -> Tensor:
        norm, adjacency, residual = constants
        x = x.detach().contiguous()
        gamma, beta, b, w, *v = (parameter.detach() for parameter in parameters)
        h = F.linear(x, w, b)
        gathered = product(adjacency, x) if v else x
        if v:
            h.addmm_(gathered, v[0].T)
        arrays = h.numpy(), gamma.numpy(), beta.numpy()
        out, moments = torch.empty_like(h), np.zeros((3, len(b)), np.float32)
        _forward(*arrays, x.numpy()[: len(x) * residual], norm.eps, out.numpy(), moments)
        mean, variance = norm.running_mean.numpy(), norm.running_var.numpy()
        mean += norm.momentum * (moments[0] - mean)
        variance += norm.momentum * (moments[1] * (len(x) / (len(x) - 1)) - variance)
        context.kept = (*arrays, moments[2]), x, gathered, w, v, adjacency, residual
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        arrays, x, gathered, w, v, adjacency, residual = context.kept
        gradient = gradient.contiguous()
        of_h = torch.empty_like(gradient)
        sums = np.zeros((3, len(w)), np.float32)  # the last row, ∂b, stays 0: the norm undoes b
        normalised, scale, shift, inverse = arrays
        _backward(gradient.numpy(), normalised, scale, shift, inverse, of_h.numpy(), sums)
        of_x = None
        if context.needs_input_grad[1]:
            of_x = torch.addmm(gradient, of_h, w) if residual else of_h @ w
            if v:
                of_x.addmm_(product(adjacency, of_h), v[0])
        of_v = [of_h.T @ gathered] if v else []
        return None, of_x, *map(torch.from_numpy, sums), of_h.T @ x, *of_v


def fused_block(
    x: Tensor, norm: torch.nn.BatchNorm1d, adjacency: Matrix, residual: bool, *weights: Tensor
) -> Tensor:
    """For two or more float32 rows. `weights` are b, W and, unless the layer ignores the edges, V."""
    return _Block.apply((norm, adjacency, residual), x, norm.weight, norm.bias, *weights)
