"""Differentiable operations over a graph's edges. None of them builds an edges × width tensor."""

from mscgl.models.sparse.adjacency import Adjacency
from mscgl.models.sparse.operations import edge_add, edge_dot, row_sum, softmax, weighted_max, weighted_sum

__all__ = ["Adjacency", "edge_add", "edge_dot", "row_sum", "softmax", "weighted_max", "weighted_sum"]
