"""The cell as plain formulas on a nodes × nodes matrix, in float64, and the graphs that test it."""

from itertools import product

import numpy as np
import torch
from torch.nn import functional

from mscgl.models.gnn.cell import Cell
from mscgl.models.gnn.choices import AGGREGATIONS, CORRELATIONS, CellChoice

PAIRS = list(product(list(CORRELATIONS.own), AGGREGATIONS))


def random_edges(nodes, count, seed=0):
    ends = np.sort(np.random.default_rng(seed).integers(nodes, size=(2, count)), axis=0)
    return np.unique(ends[:, ends[0] != ends[1]], axis=1)


def star(leaves):
    return np.stack([np.zeros(leaves, dtype=np.int64), np.arange(1, leaves + 1)])


def neighbourhoods(edges, nodes):
    """[u, v] is true where v is in N(u)."""
    linked = torch.eye(nodes, dtype=torch.bool)
    linked[edges[0], edges[1]] = linked[edges[1], edges[0]] = True
    return linked


def make_cell(correlation, aggregation, width, rows, literal=False, activation="tanh", self_path=True):
    """A seeded cell, and its W, W_self and b."""
    torch.manual_seed(0)
    matrices = [
        torch.randn(rows, width) / width**0.5,
        torch.randn(rows, width) / width**0.5,
        torch.randn(rows),
    ]
    choice = CellChoice(
        correlation=correlation, aggregation=aggregation, activation=activation, self_path=self_path
    )
    cell = Cell(choice, width, literal)
    if cell.mlp is not None:
        cell.mlp.epsilon.data.fill_(0.3)
    return cell, [matrix.requires_grad_() for matrix in matrices]


def gradients(out, inputs, **options):
    """Of a fixed mixture of the outputs, so that every one of them counts."""
    mixture = torch.arange(out.numel(), device=out.device).reshape(out.shape).cos()
    return torch.autograd.grad((out * mixture).sum(), inputs, **options)


def dense_weights(cell, h, linked):
    name, h = cell.choice.correlation, h.double()
    degree = linked.sum(1).double()
    root = (degree[:, None] * degree[None, :]).sqrt()
    if name in ("const", "gcn"):
        return linked.double() if name == "const" else linked / root
    probed = h @ cell.probes.double().T
    if name == "linear":
        scores = probed.sum(1).tanh().expand(len(h), -1)
    elif name == "cos":
        left, right = probed.chunk(2, dim=1)
        scores = left @ right.T / (1 if cell.literal else left.shape[1] ** 0.5)
    else:
        scores = functional.leaky_relu(probed[:, 0, None] + probed[None, :, 1], 0.2)
    if name == "sym-gat":
        scores = scores + scores.T
    if name == "mgat":
        scores = scores * torch.sigmoid(h @ h.T / root / (1 if cell.literal else h.shape[1] ** 0.5))
    return scores.masked_fill(~linked, -torch.inf).softmax(1)


def dense_cell(cell, h, linked, weight, self_weight, bias):
    choice, e, h = cell.choice, dense_weights(cell, h, linked), h.double()
    degree, total = linked.sum(1, keepdim=True).double(), e.sum(1, keepdim=True)
    if choice.aggregation == "mean":
        z = e @ h / (degree if cell.literal else total)
    elif choice.aggregation == "max":
        e = e if cell.literal else e / (total / degree)
        z = (e[:, :, None] * h[None]).masked_fill(~linked[:, :, None], -torch.inf).amax(1)
    else:
        if not cell.literal:
            e = e / total * torch.minimum(total, 1 + degree.log())
        if not cell.literal and choice.aggregation == "mlp":
            e = e * (1 - torch.eye(len(h)))
        z = e @ h
    if choice.aggregation == "mlp":
        z = z + (1 + cell.mlp.epsilon.double()) * h
        z = z + (z @ cell.mlp.down.double().T).relu() @ cell.mlp.up.double()
    out = z @ weight.double().T + bias
    if choice.self_path:
        out = out + h @ self_weight.double().T
    return (out if choice.activation == "identity" else getattr(functional, choice.activation)(out)).float()
