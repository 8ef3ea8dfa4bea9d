"""Ridge regression on one-hot labels, with leave-one-out logits in closed form (Allen, 1974).

With fewer rows than features it is solved through the rows' Gram matrix, and otherwise from sums over the
rows, a part at a time. Either way, only the weights of the features are kept.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import linalg

from mscgl.graphs.task import Labelled
from mscgl.trainers.members.member import News, one_hot, widened
from mscgl.trainers.store.weights import Arrays
from mscgl.trainers.sums import class_sums

Read = Callable[[np.ndarray], np.ndarray]
"""Gives [nodes, width] float32 features."""

_PART = 2**23
_TUNING_ROWS = 1200
_WORK, _WEIGHTS = 2e11, 2e7
"""The multiplications of a fit, and the numbers that it stores, which features of our making keep within."""
_LEAST_CHANCE = 0.05
_STIFFNESS = 12.0
"""A diagonal holds the weights less than the correlated rows that it stands for did, so it counts more."""


def fit(
    read: Read,
    trained: Labelled,
    judged: Labelled,
    classes: int,
    penalty: float,
    extra: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """[width, classes] weights, and the logits of the `judged` rows, each as if it had been left out.

    `extra` holds one more row for each class.
    """
    width, count = read(trained.nodes[:1]).shape[1], len(trained.nodes)
    extra = np.empty((0, width), np.float32) if extra is None else extra
    inside = np.isin(judged.nodes, trained.nodes)
    held = np.empty((len(judged.nodes), classes), np.float32)
    if count + len(extra) <= width:
        x = np.concatenate([read(trained.nodes), extra])
        targets = one_hot(np.concatenate([trained.labels, np.arange(len(extra))]), classes)
        duals, left_out = through_gram(x @ x.T, targets, penalty)
        weights = x.T @ duals
        held[inside] = left_out[np.searchsorted(trained.nodes, judged.nodes[inside])]
        held[~inside] = read(judged.nodes[~inside]) @ weights
        return weights, held
    moments, cross = (extra.T @ extra).astype(np.float64), widened(extra.T, classes).astype(np.float64)
    for part in _parts(count, width):
        x = read(trained.nodes[part])
        moments += x.T @ x
        cross += class_sums(x, trained.labels[part], classes).T
    inverse = _inverse(moments, penalty)
    weights, inverse = (inverse @ cross).astype(np.float32), inverse.astype(np.float32)
    for part in _parts(len(judged.nodes), width):
        x = read(judged.nodes[part])
        leverage = (inside[part] * np.einsum("ij,ij->i", x @ inverse, x)).clip(0, 0.999)[:, None]
        held[part] = (x @ weights - leverage * one_hot(judged.labels[part], classes)) / (1 - leverage)
    return weights, held


def affordable_width(rows: int, classes: int) -> float:
    """How many features a fit on that many rows can use, and pay for."""
    return min(max(_WORK / rows**2, (_WORK / rows) ** 0.5), _WEIGHTS / classes, 40 * rows)


def opinions(scores: np.ndarray) -> np.ndarray:
    """[2, rows, classes]: the scores and, since they estimate probabilities, their logarithms."""
    chances = scores - scores.mean(axis=1, keepdims=True) + 1 / scores.shape[1]
    return np.stack([scores, np.log(chances.clip(0) + _LEAST_CHANCE)])


def through_gram(gram: np.ndarray, targets: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The dual weights, and each row's logits from the others alone. `gram` is overwritten."""
    inverse = _inverse(gram, penalty)
    duals = inverse @ targets
    return duals, targets - duals / inverse.diagonal()[:, None]


def tuning_rows(trained: Labelled) -> Labelled:
    """Few enough rows to try settings on. Of very many classes only some are taken, so each has several."""
    random, classes = np.random.default_rng(0), np.unique(trained.labels)
    some = trained.of(np.isin(trained.labels, random.permutation(classes)[: _TUNING_ROWS // 10]))
    some = some.of(np.sort(random.permutation(len(some.nodes))[:_TUNING_ROWS]))
    return Labelled(some.nodes, np.unique(some.labels, return_inverse=True)[1])


def walk(
    grids: Sequence[Sequence[float]], start: Sequence[int], loss: Callable[[list[float]], float]
) -> list[float]:
    """A value from each grid. Each is walked in turn while the loss falls, and the first once more."""
    tried: dict[tuple[int, ...], float] = {}

    def loss_at(steps: tuple[int, ...]) -> float:
        if steps not in tried:
            tried[steps] = loss([grid[step] for grid, step in zip(grids, steps, strict=True)])
        return tried[steps]

    best = tuple(start)
    for axis in [*range(len(grids)), 0]:
        for by in (1, -1):
            while 0 <= best[axis] + by < len(grids[axis]):
                moved = (*best[:axis], best[axis] + by, *best[axis + 1 :])
                if not loss_at(moved) < loss_at(best):
                    break
                best = moved
    return [grid[step] for grid, step in zip(grids, best, strict=True)]


def memory(read: Read, trained: Labelled, classes: int, penalty: float) -> Arrays:
    """What `take_in` needs of the old rows: each class's size and mean, and each feature's Σx²."""
    width = read(trained.nodes[:1]).shape[1]
    sums, squares = np.zeros((classes, width)), np.zeros(width)
    for part in _parts(len(trained.nodes), width):
        x = read(trained.nodes[part])
        sums += class_sums(x, trained.labels[part], classes)
        squares += np.einsum("ij,ij->j", x, x)
    return _memory(np.bincount(trained.labels, minlength=classes), sums, squares, np.array([penalty]))


def take_in(read: Read, weights: np.ndarray, held: Arrays, news: News) -> tuple[np.ndarray, Arrays]:
    """Recursive least squares, where the old rows' XᵀX is known only as class means and a diagonal.

    The change Δ minimises ‖X_new (W + Δ) − Y‖² + Σ_c n_c ‖μ_c Δ‖² + Δᵀ diag(λ + κ · spread) Δ.
    """
    classes = len(news.classes)
    weights, counts = widened(weights, classes), widened(held["counts"], classes)
    sums = widened(held["means"].T, classes).T.astype(np.float64) * counts[:, None]
    squares = held["squares"].astype(np.float64)
    for sign, rows in ((-1, news.removed), (1, news.added)):
        if sign == 1:
            anchors = (sums / np.sqrt(counts.clip(1))[:, None]).astype(np.float32)
            spread = (squares - np.square(anchors).sum(axis=0)).clip(0)
        x = read(rows.nodes)
        counts = counts + sign * np.bincount(rows.labels, minlength=classes)
        sums += sign * class_sums(x, rows.labels, classes)
        squares += sign * np.square(x).sum(axis=0)
    freedom = ((held["penalty"] + _STIFFNESS * spread) ** -0.5).astype(np.float32)
    rows = news.added + news.reminders
    x = read(rows.nodes)
    errors = np.concatenate(
        [one_hot(rows.labels, classes) - x @ weights, np.zeros((classes,) * 2, np.float32)]
    )
    z = np.concatenate([x, anchors]) * freedom
    wide = len(z) <= z.shape[1]
    change = z.T @ (_inverse(z @ z.T, 1) @ errors) if wide else _inverse(z.T @ z, 1) @ (z.T @ errors)
    return weights + freedom[:, None] * change, _memory(counts, sums, squares, held["penalty"])


def _memory(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray, penalty: np.ndarray) -> Arrays:
    means = (sums / counts.clip(1)[:, None] * (counts > 0)[:, None]).astype(np.float16)
    return {"counts": counts, "means": means, "squares": squares.astype(np.float32), "penalty": penalty}


def _inverse(matrix: np.ndarray, penalty: float) -> np.ndarray:
    """(matrix + penalty · I)⁻¹, by Cholesky. The penalty is never lost in the matrix's rounding."""
    matrix.flat[:: len(matrix) + 1] += max(penalty, 4 * np.finfo(matrix.dtype).eps * matrix.trace())
    return linalg.inv(matrix.T, overwrite_a=True, check_finite=False, assume_a="pos")


def _parts(rows: int, width: int) -> Iterator[slice]:
    step = max(1, _PART // width)
    return (slice(start, start + step) for start in range(0, rows, step))
