"""A quadratic kernel in primal form: the products of every pair of a row's principal components.

Unlike random features it adds no noise, which matters where a task's signal is faint.
"""

import numpy as np
from scipy import linalg

from mscgl.graphs.data.task import Labelled
from mscgl.models.linear import ridge
from mscgl.models.linear.scaling import normalize

_FEWEST_AXES, _MOST_AXES = 32, 128
_WHITENING = 0.15
"""Each component is divided by this power of its variance, so that the first few do not decide alone."""
_SHARES = (0.0, 0.1, 0.3, 1.0, 3.0)
_PENALTY_FACTORS = (1 / 3, 1.0, 3.0)


def principal_axes(x: np.ndarray, products: float) -> np.ndarray:
    """[width, axes] for those rows: as many as give about that number of products."""
    count = int(min(np.clip(np.sqrt(2 * max(products, 0)), _FEWEST_AXES, _MOST_AXES), *x.shape))
    wide = len(x) < x.shape[1]
    moments = x @ x.T if wide else x.T @ x
    variances, vectors = linalg.eigh(moments, subset_by_index=(len(moments) - count, len(moments) - 1))
    kept = variances > 1e-4 * variances[-1]
    variances, vectors = variances[kept], vectors[:, kept]
    return (x.T @ vectors / np.sqrt(variances) if wide else vectors) / variances**_WHITENING


def products(components: np.ndarray) -> np.ndarray:
    """[rows, pairs], whose dot products are the squared cosines of the rows' components."""
    z = normalize(components)
    first, second = np.triu_indices(z.shape[1])
    return z[:, first] * z[:, second] * np.where(first == second, 1, 2**0.5).astype(np.float32)


def tune(x: np.ndarray, components: np.ndarray, some: Labelled, penalty: float) -> tuple[float, float]:
    """The penalty, and the products' variance beside the features `x`, by leave-one-out loss."""
    z = normalize(components)
    linear, quadratic = x @ x.T, np.square(z @ z.T)

    def loss(values: list[float]) -> float:
        gram = linear + np.float32(values[0]) * quadratic
        return ridge.held_out_loss(gram, some, values[1] * penalty)

    share, factor = ridge.walk([_SHARES, _PENALTY_FACTORS], [2, 1], loss)
    return factor * penalty, share
