"""What the network is given about a node: its attributes and its place in the graph. Never a label."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import scipy.sparse
from pydantic import Field

from mscgl.base.settings import Settings
from mscgl.graphs.collections.collection import Collection

_KNOTS = 65
_REACH = 6
"""A value counts as at most this many times as far from the median as nineteen in twenty of the others."""


class InputSettings(Settings):
    """How attributes become inputs. Every statistic is taken from the training graphs."""

    structure: bool = True
    """Add degree, triangles, clustering, neighbours' degree and graph size. No attributes: degree always."""
    scaling: Literal["standard", "asinh"] = "asinh"
    """Standardise the values, or their inverse hyperbolic sines, which turn ratios into differences."""
    pieces: int = Field(4, ge=0, le=32)
    """Further inputs for each column: ramps that each rise over an equal share of its ranks."""


def columns(graphs: Collection, settings: InputSettings) -> np.ndarray:
    """[nodes, columns] before scaling. None depends on how the nodes are numbered."""
    degree = np.diff(graphs.edge_offsets).astype(np.float32)
    if not settings.structure:
        return graphs.attributes if graphs.attributes.shape[1] else degree[:, None]
    ones = np.ones(len(graphs.neighbours), dtype=np.float32)
    adjacency = scipy.sparse.csr_array((ones, graphs.neighbours, graphs.edge_offsets), (len(degree),) * 2)
    triangles = _triangles(adjacency, degree)
    clustering = 2 * triangles / np.maximum(degree * (degree - 1), 1)
    sizes = np.diff(graphs.node_offsets)
    added = [degree, triangles, clustering, adjacency @ degree / degree.clip(min=1), np.repeat(sizes, sizes)]
    return np.column_stack([graphs.attributes, *added])


def _triangles(adjacency: scipy.sparse.csr_array, degree: np.ndarray) -> np.ndarray:
    """Triangles at each node. Edges point to the higher degree, so a hub does not cost its degree squared."""
    rank = np.argsort(np.argsort(degree, kind="stable"))
    rows, targets = adjacency.nonzero()
    rising = rank[rows] < rank[targets]
    up = scipy.sparse.csr_array((adjacency.data[rising], (rows[rising], targets[rising])), adjacency.shape)
    lowest_to_highest, middle_to_highest = (up @ up) * up, (up.T @ up) * up
    return lowest_to_highest.sum(axis=1) + lowest_to_highest.sum(axis=0) + middle_to_highest.sum(axis=1)


def knots_of(values: np.ndarray) -> np.ndarray:
    """[knots, columns]: evenly spaced quantiles, without the missing values. Zeros where all are missing."""
    known = np.where(np.isnan(values).all(axis=0), 0, values.astype(np.float64))
    return np.nanquantile(known, np.linspace(0, 1, _KNOTS), axis=0)


def ranks(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each value's place among the knots of its column, from 0 to 1. Equal knots share their middle place."""
    places = np.linspace(0, 1, len(knots))
    ranked = np.empty(values.shape, dtype=np.float32)
    for at, column in enumerate(knots.T):
        distinct, group, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranked[:, at] = np.interp(values[:, at], distinct, np.bincount(group, places) / counts)
    return ranked


def _reach(values: np.ndarray) -> np.ndarray:
    """Values that equal the median are not counted, so a column that is mostly zero keeps the rest."""
    distances = np.abs(values - knots_of(values)[_KNOTS // 2]).T
    usual = [np.quantile(d[d > 0], 0.95, method="lower") if (d > 0).any() else 0 for d in distances]
    return _REACH * np.array(usual, dtype=np.float64)


@dataclass(frozen=True)
class InputScaling:
    """Maps columns to inputs. A missing value counts as the column's median, and a wild one is drawn in."""

    knots: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    reach: np.ndarray = field(default_factory=lambda: np.array([np.inf]))

    @classmethod
    def fit(cls, values: np.ndarray, settings: InputSettings) -> "InputScaling":
        median, reach = knots_of(values)[_KNOTS // 2], _reach(values)
        unscaled = cls(knots_of(values.clip(median - reach, median + reach)), np.zeros(1), np.ones(1), reach)
        expanded = unscaled._expanded(values, settings)
        deviation = np.where(np.ptp(expanded, axis=0) > 0, expanded.std(axis=0), np.inf)
        deviation[values.shape[1] :] *= 2  # the ramps are many, and would drown the values
        return cls(unscaled.knots, expanded.mean(axis=0), 1 / deviation, reach)

    def apply(self, values: np.ndarray, settings: InputSettings) -> np.ndarray:
        """[nodes, inputs] float32."""
        inputs = self._expanded(values, settings)
        inputs -= self.mean
        inputs *= self.scale
        return inputs.astype(np.float32)

    def _expanded(self, values: np.ndarray, settings: InputSettings) -> np.ndarray:
        """In float64, as an offset is still there. The ramps are those of Gorishniy et al. 2022."""
        median = self.knots[_KNOTS // 2]
        values = np.where(np.isnan(values), median, values.clip(median - self.reach, median + self.reach))
        parts = [values]
        if settings.scaling == "asinh":
            unit = 0.3 * np.abs(self.knots[1:-1]).mean(axis=0)
            parts = [np.arcsinh(values / np.where(unit > 0, unit, 1))]
        if settings.pieces:
            graded = (np.diff(self.knots, axis=0) > 0).sum(axis=0) > 2  # a 0/1 column has nothing to ramp
            ranked = ranks(values[:, graded], self.knots[:, graded]) * settings.pieces
            parts += [(ranked - piece).clip(0, 1) for piece in range(settings.pieces)]
        return np.concatenate(parts, axis=1)
