"""The matrix product of a layer, by whichever of torch's two libraries is the quicker."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

LEAST_WORK = 8_000_000
"""Multiply-adds, below which oneDNN's overhead eats its gain."""
_TRANSPOSED_WIDTH = 128
"""A weight's gradient needs one side copied as its transpose, which pays only beside one this wide."""


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, recurs: bool) -> Tensor:
    """`functional.linear` for a matrix x.

    oneDNN takes milliseconds to prepare each new shape. So it is only used if the shape `recurs` from step to
    step, as a whole graph's does and a sampled batch's does not.
    """
    plain = x.is_cpu and x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (recurs and plain and x.shape[0] * weight.numel() >= LEAST_WORK and prefers_onednn()):
        return functional.linear(x, weight, bias)
    out = _Product.apply(x, weight)
    return out if bias is None else out.add_(bias)


@cache
def prefers_onednn() -> bool:
    """MKL, which torch multiplies with, leaves half of an AMD core's AVX-512 unused."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    from llvmlite.binding import get_host_cpu_name

    return get_host_cpu_name().startswith("znver")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        dense = weight if weight.T.is_contiguous() else weight.contiguous()  # other strides are read slowly
        return torch.ops.mkldnn._linear_pointwise(x, dense, None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x = linear(grad, weight.T, recurs=True) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return for_x, None
        if max(weight.shape) < _TRANSPOSED_WIDTH:
            return for_x, grad.T @ x
        if weight.shape[0] <= weight.shape[1]:
            return for_x, linear(grad.T, x.T, recurs=True)
        return for_x, linear(x.T, grad.T, recurs=True).T
