"""The sparse operations and their derivatives, on whichever device holds the graph.

Backward passes are written with the operations themselves, so second derivatives work too, except through
`weighted_max`. The kernels compute in float32, whatever autocast gives them.
"""

import warnings
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from mscgl.models.sparse import portable
from mscgl.models.sparse.adjacency import Adjacency
from mscgl.models.sparse.edge_list import EdgeList

Operation = TypeVar("Operation", bound=Callable[..., Tensor])
SCORE_FLOOR = -40.0
"""How far a score may fall below its row's best. Weights then never reach zero, or slow denormals."""


@cache
def kernels(device: torch.device) -> ModuleType:
    """Imported at first use, so that numba and Triton cost nothing until then."""
    if device.type == "cpu":
        return import_module("mscgl.models.sparse.cpu")
    return _triton_or_portable(device) if device.type == "cuda" else portable


def _triton_or_portable(device: torch.device) -> ModuleType:
    """Triton needs a C compiler, Python's headers and a GPU that it knows. Only a run shows all three."""
    graph = Adjacency.from_edges(np.empty((2, 0), dtype=np.int64), 1).to(device)
    try:
        cuda = import_module("mscgl.models.sparse.cuda")
        cuda.weighted_sum(graph, graph.degree, graph.degree[:, None])
    except Exception as error:
        warnings.warn(f"Triton cannot run, so torch's slower operations are used: {error}", stacklevel=1)
        return portable
    return cuda


def _traceable(operation: Operation) -> Operation:
    """An `EdgeList` has a method of the operation's name."""

    @wraps(operation)
    def either(graph: Adjacency, *arguments: Any) -> Tensor:
        return (
            getattr(graph, operation.__name__)(*arguments)
            if isinstance(graph, EdgeList)
            else operation(graph, *arguments)
        )

    return cast(Operation, either)


@_traceable
def weighted_sum(graph: Adjacency, weights: Tensor, x: Tensor) -> Tensor:
    """out_u = Σ_v weights_uv · x_v."""
    _require(weights, graph.entries)
    _require(x, graph.sources)
    return _Sum.apply(graph, weights.float(), x.float(), False)


@_traceable
def weighted_max(graph: Adjacency, weights: Tensor, x: Tensor) -> Tensor:
    """out_u = max_v weights_uv · x_v, column by column, for positive weights. The first of equals wins."""
    _require(weights, graph.entries)
    _require(x, graph.sources)
    record = torch.is_grad_enabled() and (weights.requires_grad or x.requires_grad)
    return _Max.apply(graph, weights.float(), x.float(), record)


@_traceable
def edge_dot(graph: Adjacency, left: Tensor, right: Tensor) -> Tensor:
    """out_uv = left_u · right_v."""
    _require(left, graph.targets, right.shape[1])
    _require(right, graph.sources)
    return _Dot.apply(graph, left.float(), right.float())


@_traceable
def edge_add(graph: Adjacency, left: Tensor, right: Tensor, slope: float = 1.0) -> Tensor:
    """out_uv = LeakyReLU(left_u + right_v), for one number a node. The slope is above 0, and at most 1."""
    _require(left, graph.targets)
    _require(right, graph.sources)
    return _Add.apply(graph, left.float(), right.float(), slope)


@_traceable
def row_sum(graph: Adjacency, values: Tensor) -> Tensor:
    """out_u = Σ_v values_uv."""
    _require(values, graph.entries)
    return _Margins.apply(graph, values.float())[0]


@_traceable
def softmax(graph: Adjacency, scores: Tensor) -> Tensor:
    """out_uv = exp(scores_uv) / Σ_w exp(scores_uw)."""
    _require(scores, graph.entries)
    return _Softmax.apply(graph, scores.float())


def _require(tensor: Tensor, *sizes: int) -> None:
    """The kernels check no bounds, so a wrong shape must stop here."""
    if tensor.shape[: len(sizes)] != sizes:
        raise ValueError(f"the graph needs a shape that starts with {sizes}, not {tuple(tensor.shape)}")


class _Sum(Function):
    """A·x, or Aᵀ·x if `transpose`."""

    @staticmethod
    def forward(ctx: Any, graph: Adjacency, weights: Tensor, x: Tensor, transpose: bool) -> Tensor:
        ctx.graph, ctx.transpose = graph, transpose
        ctx.save_for_backward(weights, x if weights.requires_grad else None)
        device = kernels(graph.device)
        return (device.transposed_sum if transpose else device.weighted_sum)(graph, weights, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weights, x = ctx.saved_tensors
        for_weights = for_x = None
        if ctx.needs_input_grad[1]:
            for_weights = _Dot.apply(ctx.graph, *((x, grad) if ctx.transpose else (grad, x)))
        if ctx.needs_input_grad[2]:
            for_x = _Sum.apply(ctx.graph, weights, grad, not ctx.transpose)
        return None, for_weights, for_x, None


class _Dot(Function):
    @staticmethod
    def forward(ctx: Any, graph: Adjacency, left: Tensor, right: Tensor) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(left, right)
        return kernels(graph.device).edge_dot(graph, left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        left, right = ctx.saved_tensors
        for_left = _Sum.apply(ctx.graph, grad, right, False) if ctx.needs_input_grad[1] else None
        for_right = _Sum.apply(ctx.graph, grad, left, True) if ctx.needs_input_grad[2] else None
        return None, for_left, for_right


class _Add(Function):
    @staticmethod
    def forward(ctx: Any, graph: Adjacency, left: Tensor, right: Tensor, slope: float) -> Tensor:
        out = kernels(graph.device).edge_add(graph, left, right, slope)
        ctx.graph, ctx.slope = graph, slope
        ctx.save_for_backward(None if slope == 1 else out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph, (out,) = ctx.graph, ctx.saved_tensors
        signs = grad if out is None else out
        if torch.is_grad_enabled():
            return None, *_Margins.apply(graph, grad * torch.where(signs > 0, 1, ctx.slope)), None
        return None, *kernels(graph.device).margins(graph, grad, signs, ctx.slope), None


class _Margins(Function):
    """The totals of the rows and of the columns."""

    @staticmethod
    def forward(ctx: Any, graph: Adjacency, values: Tensor) -> tuple[Tensor, Tensor]:
        ctx.graph = graph
        return kernels(graph.device).margins(graph, values, values, 1.0)

    @staticmethod
    def backward(ctx: Any, rows: Tensor, columns: Tensor) -> tuple[Tensor | None, ...]:
        return None, _Add.apply(ctx.graph, rows, columns, 1.0)


class _Softmax(Function):
    @staticmethod
    def forward(ctx: Any, graph: Adjacency, scores: Tensor) -> Tensor:
        weights = kernels(graph.device).softmax(graph, scores, SCORE_FLOOR)
        ctx.graph = graph
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph, (weights,) = ctx.graph, ctx.saved_tensors
        if not torch.is_grad_enabled():
            return None, kernels(graph.device).softmax_backward(graph, weights, grad)
        mean = edge_add(graph, row_sum(graph, weights * grad), torch.zeros_like(graph.degree))
        return None, weights * (grad - mean)


class _Max(Function):
    """Remembers the entry that won each output, so that the backward pass is nodes × width work."""

    @staticmethod
    def forward(ctx: Any, graph: Adjacency, weights: Tensor, x: Tensor, record: bool) -> Tensor:
        best, winners = kernels(graph.device).weighted_max(graph, weights, x, record)
        ctx.graph = graph
        ctx.save_for_backward(weights, best, winners)
        return best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph, (weights, best, winners) = ctx.graph, ctx.saved_tensors
        for_weights = for_x = None
        if ctx.needs_input_grad[1]:
            # The winner's x is best / weight, which saves reading x again at random.
            for_weights = kernels(graph.device).winners_total(graph, winners, grad, best) / weights
        if ctx.needs_input_grad[2]:
            for_x = kernels(graph.device).winners_scatter(graph, weights, winners, grad)
        return None, for_weights, for_x, None
