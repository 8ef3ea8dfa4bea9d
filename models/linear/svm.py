"""One-against-the-rest linear SVMs with the squared hinge, by dual coordinate descent (Hsieh et al., 2008).

Unlike scikit-learn's, they can start from weights that stay where no new row speaks. They keep each class's
weights sparse, so thousands of classes fit in memory.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from mscgl.models.compiling import kernel
from mscgl.models.linear.sums import class_sums

_EPOCHS = 12
_RECALL_EVERY = 6
"""Rows well past the margin are passed over, but for every so many epochs."""
_PAIRS = 8_000_000
"""Past this many rows times classes, a class is set against its nearest classes and a sample of the rest."""
_FEWEST_RIVALS = 4000


def fit(
    x: sparse.csr_array,
    labels: np.ndarray,
    costs: np.ndarray,
    classes: int,
    keep: int,
    start: Callable[[int], tuple[np.ndarray, np.ndarray]] | None = None,
    tags: np.ndarray | None = None,
) -> sparse.csr_array:
    """[features, classes] weights, the `keep` largest of each class. A row whose cost is 0 is left out.

    They minimise ½‖w − w₀‖² + Σ cost · max(0, 1 − y w·x)². `start` gives a class's first weights and each
    row's dual α, which make w₀ = weights − Σ α y x. Without it all are zeros. `tags` has every output
    that each row is an example of.
    """
    squares, rivals = _row_squares(x.indptr, x.data), _rivals(x, labels, np.flatnonzero(costs), classes)
    columns = []
    for label in range(classes):
        weights, duals = start(label) if start else (np.zeros(size, np.float32) for size in x.shape[::-1])
        rows, own = rivals(label), labels
        if tags is not None:
            rows, own = (
                np.union1d(rows, np.flatnonzero(tags[:, label] * costs)),
                np.where(tags[:, label], label, -1),
            )
        _descend(x.indptr, x.indices, x.data, squares, own, costs, rows, label, weights, duals[rows])
        columns.append(largest(weights, keep))
    return by_columns(columns, x.shape[1])


def regress(x: sparse.csr_array, numbers: np.ndarray, costs: np.ndarray, keep: int) -> sparse.csr_array:
    """[features, 1] weights that minimise ½‖w‖² + Σ cost · (number − w·x)²."""
    roots = np.sqrt(2 * costs)
    weights = lsqr(sparse.diags_array(roots) @ x, roots * numbers, damp=1, atol=1e-4, iter_lim=60)[0]
    return by_columns([largest(weights.astype(np.float32), keep)], x.shape[1])


def margins(x: sparse.csr_array, weights: sparse.csr_array) -> np.ndarray:
    """x · weights. The result is dense, which scipy's product would first build as a sparse matrix."""
    out = np.zeros((x.shape[0], weights.shape[1]), np.float32)
    _multiply((x.indptr, x.indices, x.data), (weights.indptr, weights.indices, weights.data), out)
    return out


def largest(values: np.ndarray, keep: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and values of at most `keep` that are not zero."""
    places = np.flatnonzero(values != 0)
    if len(places) > keep:
        places = np.sort(places[np.argpartition(np.abs(values[places]), -keep)[-keep:]])
    return places.astype(np.int32), values[places]


def by_columns(columns: list[tuple[np.ndarray, np.ndarray]], height: int) -> sparse.csr_array:
    """A matrix from what `largest` gave for each column."""
    places, values = map(np.concatenate, zip(*columns, strict=True))
    ends = np.cumsum([0, *(len(column[0]) for column in columns)], dtype=np.int32)
    return sparse.csc_array((values, places, ends), (height, len(columns))).tocsr()


def _rivals(
    x: sparse.csr_array, labels: np.ndarray, rows: np.ndarray, classes: int
) -> Callable[[int], np.ndarray]:
    """Gives the rows that a class is trained on."""
    most = max(_FEWEST_RIVALS, _PAIRS // classes)
    if len(rows) <= most or classes < 100:
        return lambda label: rows
    random = np.random.default_rng(0)
    sums = class_sums(x, labels, classes, rows)
    telling = sums @ sparse.diags_array(1 / np.sqrt(sums.sum(axis=0).clip(1)))
    marks = by_columns([largest(telling[[label]].toarray()[0], 100) for label in range(classes)], x.shape[1])
    likeness = (marks.T @ marks).tocsr()
    members = np.split(
        rows[labels[rows].argsort(kind="stable")], np.cumsum(np.bincount(labels[rows], minlength=classes))
    )

    def rivals(label: int) -> np.ndarray:
        near = [members[other][: most // 40] for other in np.argsort(-likeness[[label]].toarray()[0])[:20]]
        return np.unique(np.concatenate([members[label], *near, random.choice(rows, most // 2)]))

    return rivals


@kernel()
def _multiply(x: tuple[np.ndarray, ...], weights: tuple[np.ndarray, ...], out: np.ndarray) -> None:
    (starts, keys, values), (firsts, classes, factors) = x, weights
    for row in range(len(out)):
        total = out[row]
        for at in range(starts[row], starts[row + 1]):
            value = values[at]
            for entry in range(np.uint64(firsts[keys[at]]), np.uint64(firsts[keys[at] + 1])):
                total[np.uint32(classes[entry])] += value * factors[entry]


@kernel()
def _row_squares(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(starts) - 1, np.float32)
    for row in range(len(squares)):
        for at in range(starts[row], starts[row + 1]):
            squares[row] += values[at] * values[at]
    return squares


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _descend(
    starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    squares: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    rows: np.ndarray,
    label: int,
    weights: np.ndarray,
    duals: np.ndarray,
) -> None:
    active, count = np.arange(len(rows)), len(rows)
    luck = np.uint64(1)
    for epoch in range(_EPOCHS):
        if epoch % _RECALL_EVERY == 0:
            count = len(rows)
        kept = 0
        for turn in range(count):
            luck = luck * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = turn + np.int64(luck >> np.uint64(33)) % (count - turn)
            which, active[other] = active[other], active[turn]
            active[turn], row = which, rows[which]
            score = np.float32(0)
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                score += weights[np.uint32(places[at])] * values[at]
            sign, softness = (1.0 if labels[row] == label else -1.0), 0.5 / costs[row]
            slope = sign * score - 1 + softness * duals[which]
            if duals[which] > 0 or slope < 0.1:
                active[turn], active[kept] = active[kept], which
                kept += 1
                step = max(-slope / (squares[row] + softness), -duals[which])
                duals[which] += step
                if step:
                    signed = np.float32(sign * step)
                    for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                        weights[np.uint32(places[at])] += signed * values[at]
        count = kept
