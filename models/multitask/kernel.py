"""A second read-out of each graph: kernel ridge regression on the distribution of its nodes' columns.

A few hundred labels are too few for a network to learn a good read-out from, and this one is not trained.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mscgl.graphs.collections.collection import UNLABELLED, Collection
from mscgl.models.linear import ridge
from mscgl.models.linear.scaling import normalize
from mscgl.models.linear.sums import one_hot
from mscgl.models.multitask.inputs import knots_of, ranks

MAX_REFERENCES = 3000
"""Labelled graphs to compare with. The fit is cubic in them, so beyond this many a sample is drawn."""
_QUANTILES = np.linspace(0, 1, 9)
_MAX_AXES = 64
_WAVES, _SHORTEST = 1024, 1e-2
_FREQUENCY = 2.5
"""The random waves stand for a Gaussian kernel this many times narrower than the nodes' spread."""
_SHARPNESSES = (1.0, 2.0)
_RIDGES = (0.01, 0.1, 0.3, 1.0, 3.0)


@dataclass(frozen=True)
class KernelReadOut:
    """prior + Σ_j exp(−γ₁‖q − q_j‖₁ − γ₂‖m − m_j‖²)·a_j, over the reference graphs j.

    q holds a graph's octiles along each column and each principal axis, as ranks among the references'.
    m is its mean of random cosine waves of the attributes, centred and of length 1: two graphs' m are close
    when they have nodes that are nearly the same.
    """

    axes: np.ndarray
    frequencies: np.ndarray
    phases: np.ndarray
    knots: np.ndarray
    centre: np.ndarray
    quantiles: np.ndarray
    means: np.ndarray
    gammas: np.ndarray
    coefficients: np.ndarray
    prior: np.ndarray
    coverage: np.ndarray
    """The share of the labelled graphs that are references."""

    @classmethod
    def fit(
        cls, graphs: Collection, attributes: int, classes: int, seed: int
    ) -> tuple["KernelReadOut", np.ndarray]:
        """The graphs carry standardised columns, of which the first `attributes` are not structure.

        Also gives each reference's probabilities as if it had been left out, and NaN for the other graphs.
        """
        random = np.random.default_rng(seed)
        labelled = np.flatnonzero(graphs.graph_labels != UNLABELLED)
        references = np.sort(random.permutation(labelled)[:MAX_REFERENCES])
        left_out, graphs = np.full((len(graphs), classes), np.nan), graphs.take(references)
        values = graphs.attributes
        variances, axes = np.linalg.eigh((values.T @ values).astype(np.float64))
        axes = axes[:, variances > 1e-5 * variances[-1]][:, -_MAX_AXES:]
        width = attributes or values.shape[1]
        frequencies = random.normal(0, _FREQUENCY / np.sqrt(width), (width, _WAVES)).astype(np.float32)
        phases = random.uniform(0, 2 * np.pi, _WAVES).astype(np.float32)

        quantiles, means = _summarise(graphs, axes, frequencies, phases)
        knots, centre = knots_of(quantiles), means.mean(axis=0)
        quantiles, means = ranks(quantiles, knots), normalize(means - centre, _SHORTEST)
        distances = _distances(quantiles, means, quantiles, means)
        scales = np.array([2 / 3, 1 / 3]) / distances.mean(axis=(1, 2)).clip(min=1e-3)
        targets = one_hot(graphs.graph_labels, classes).astype(np.float64)
        targets = graphs.numbers["graph"][:, None] if "graph" in graphs.numbers else targets
        prior = targets.mean(axis=0)
        sharpness, coefficients, errors = _solve(np.tensordot(scales, distances, 1), targets - prior)
        left_out[references] = _as_probabilities(targets - errors)
        fitted = sharpness * scales, coefficients, prior, np.array([len(graphs) / len(labelled)])
        return cls(axes, frequencies, phases, knots, centre, quantiles, means, *fitted), left_out

    def probabilities(self, graphs: Collection) -> np.ndarray:
        """[graphs, classes]."""
        quantiles, means = _summarise(graphs, self.axes, self.frequencies, self.phases)
        own = ranks(quantiles, self.knots), normalize(means - self.centre, _SHORTEST)
        similarity = np.exp(-np.tensordot(self.gammas, _distances(*own, self.quantiles, self.means), 1))
        return _as_probabilities(self.prior + similarity @ self.coefficients)


def _as_probabilities(scores: np.ndarray) -> np.ndarray:
    """The scores total 1 already, and only negative ones need cutting off. A number stays as it is."""
    if scores.shape[1] == 1:
        return scores
    scores = scores.clip(min=0)
    return scores / scores.sum(axis=1, keepdims=True)


def _summarise(
    graphs: Collection, axes: np.ndarray, frequencies: np.ndarray, phases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    quantiles, means = [], []
    for values in np.split(graphs.attributes, graphs.node_offsets[1:-1]):
        along = np.sort(np.hstack([values, (values @ axes).astype(np.float32)]), axis=0)
        below, share = np.divmod(_QUANTILES * (len(values) - 1), 1)
        low, high = along[below.astype(int)], along[np.minimum(below + 1, len(values) - 1).astype(int)]
        quantiles.append((low + share[:, None] * (high - low)).astype(np.float32).ravel())
        lots = np.split(values[:, : len(frequencies)], range(_WAVES, len(values), _WAVES))
        means.append(sum(np.cos(lot @ frequencies + phases).sum(axis=0) for lot in lots) / len(values))
    return np.stack(quantiles), np.stack(means)


def _distances(q: np.ndarray, m: np.ndarray, other_q: np.ndarray, other_m: np.ndarray) -> np.ndarray:
    m, other_m = m.astype(np.float64), other_m.astype(np.float64)
    squares = np.square(m).sum(axis=1)[:, None] + np.square(other_m).sum(axis=1) - 2 * m @ other_m.T
    return np.stack([cdist(q, other_q, "cityblock"), squares])


def _solve(distances: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The sharpness, coefficients and leave-one-out errors, where those are least."""
    fits = []
    for sharpness, penalty in itertools.product(_SHARPNESSES, _RIDGES):
        kernel, alone = np.exp(-sharpness * distances), np.arange(len(targets))
        coefficients, left_out = ridge.through_gram(kernel, targets, penalty, alone)
        fits.append((sharpness, coefficients, targets - left_out))
    return min(fits, key=lambda fit: np.square(fit[2]).sum())
