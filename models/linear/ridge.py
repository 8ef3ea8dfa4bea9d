"""Ridge regression on one-hot labels or tags, with leave-one-out logits in closed form (Allen, 1974).

With fewer rows than features it is solved through the rows' Gram matrix, and otherwise from sums over the
rows, a part at a time. Either way, only the weights of the features are kept.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg

from mscgl.graphs.data.arrays import Arrays, chunks
from mscgl.graphs.data.targets import Numbers, Target
from mscgl.graphs.data.task import Labelled, UpdateBatch
from mscgl.models.linear.logistic import tempered_loss
from mscgl.models.linear.sums import class_sums, widened

Read = Callable[[np.ndarray], np.ndarray]
"""Gives [nodes, width] float32 features."""

_PART = 2**23
_TUNING_ROWS, _TUNING_GROUP = 1200, 4
_WORK, _WEIGHTS = 2e11, 2e7
"""The multiplications of a fit, and the numbers that it stores, which features of our making keep within."""
_LEAST_CHANCE = 0.05
_STIFFNESS = 12.0
"""A diagonal holds the weights less than the correlated rows that it stands for did, so it counts more."""


def fit(
    read: Read,
    trained: Labelled,
    scored: Labelled,
    classes: int,
    penalty: float,
    extra: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """[width, classes] weights, and the logits of the `scored` rows, each as if its group had been left out.

    `extra` holds one more row for each class.
    """
    width, count = read(trained.nodes[:1]).shape[1], len(trained.nodes)
    extra = np.empty((0, width), np.float32) if extra is None else extra
    inside = np.isin(scored.nodes, trained.nodes)
    held = np.empty((len(scored.nodes), classes), np.float32)
    if count + len(extra) <= width:
        x = np.concatenate([read(trained.nodes), extra])
        targets = np.vstack([trained.targets(classes), np.eye(len(extra), classes, dtype=np.float32)])
        duals, left_out = through_gram(x @ x.T, targets, penalty, trained.groups)
        weights = x.T @ duals
        held[inside] = left_out[np.searchsorted(trained.nodes, scored.nodes[inside])]
        held[~inside] = read(scored.nodes[~inside]) @ weights
        return weights, held
    moments, cross = (extra.T @ extra).astype(np.float64), widened(extra.T, classes).astype(np.float64)
    for part in chunks(count, _PART // width):
        x = read(trained.nodes[part])
        moments += x.T @ x
        some = trained.of(part)
        cross += class_sums(x, some.labels, classes).T if some.values is None else x.T @ some.targets(classes)
    inverse = _inverse(moments.copy(), penalty)
    weights, inverse = (inverse @ cross).astype(np.float32), inverse.astype(np.float32)
    for part in chunks(len(scored.nodes), _PART // width):
        x = read(scored.nodes[part])
        leverage = (inside[part] * np.einsum("ij,ij->i", x @ inverse, x)).clip(0, 0.999)[:, None]
        held[part] = (x @ weights - leverage * scored.of(part).targets(classes)) / (1 - leverage)
    trained = trained.of(np.isin(trained.groups, scored.groups[inside]))
    places = pd.Index(scored.nodes).get_indexer(trained.nodes)
    for blocks in _blocks(trained.groups, width):
        x = read(trained.nodes[blocks.ravel()]).reshape(*blocks.shape, width)
        y = trained.of(blocks.ravel()).targets(classes).reshape(*blocks.shape, classes)
        if blocks.shape[1] <= width:
            hat = (x.reshape(-1, width) @ inverse).reshape(x.shape) @ x.mT
            found = y + np.linalg.solve(np.eye(blocks.shape[1]) - 0.999 * hat, x @ weights - y)
        else:
            found = x @ np.linalg.solve(moments + penalty * np.eye(width) - x.mT @ x, cross - x.mT @ y)
        held[places[blocks][places[blocks] >= 0]] = found[places[blocks] >= 0]
    return weights, held


def affordable_width(rows: int, classes: int) -> float:
    """How many features a fit on that many rows can use, and pay for."""
    return min(max(_WORK / rows**2, (_WORK / rows) ** 0.5), _WEIGHTS / classes, 40 * rows)


def as_logits(scores: np.ndarray) -> np.ndarray:
    """[2, rows, classes]: the scores and, since they estimate probabilities, their logarithms."""
    chances = scores - scores.mean(axis=1, keepdims=True) + 1 / scores.shape[1]
    return np.stack([scores, np.log(chances.clip(0) + _LEAST_CHANCE)])


def through_gram(
    gram: np.ndarray, targets: np.ndarray, penalty: float, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The dual weights, and each row's logits from the other groups alone. `gram` is overwritten."""
    lower = linalg.cholesky(_penalised(gram, penalty).T, lower=True, overwrite_a=True, check_finite=False)
    root = linalg.get_lapack_funcs("trtri", [lower])(lower, lower=True, overwrite_c=True)[0].T
    duals = root @ (root.T @ targets)  # the inverse is root · rootᵀ, and is never formed
    errors = duals / np.einsum("ij,ij->i", root, root)[:, None]
    for blocks in _blocks(groups, len(gram)):
        errors[blocks] = np.linalg.solve((some := root[blocks]) @ some.mT, duals[blocks])
    return duals, targets - errors


def held_out_loss(gram: np.ndarray, some: Labelled, penalty: float) -> float:
    """Of the `tuning_rows`, under that kernel."""
    if some.values is not None:
        targets = some.values - some.values.mean(axis=0, dtype=np.float32)
        return float(np.square(through_gram(gram, targets, penalty, some.groups)[1] - targets).mean())
    targets = some.targets(some.labels.max() + 1)
    return tempered_loss(through_gram(gram, targets, penalty, some.groups)[1], some.labels)


def tuning_rows(trained: Labelled, target: Target) -> Labelled:
    """Few enough rows to try settings on. Of very many classes only some are taken, so each has several."""
    random, classes = np.random.default_rng(0), np.unique(trained.labels)
    some = trained.of(np.isin(trained.labels, random.permutation(classes)[: _TUNING_ROWS // 10]))
    distinct, places = np.unique(some.groups, return_inverse=True)
    order = random.permutation(len(distinct)).argsort()[places].argsort(kind="stable")
    most = max(_TUNING_GROUP, _TUNING_ROWS // len(distinct))
    order = order[pd.Series(order).groupby(places[order]).cumcount() < most]
    some = some.of(np.sort(order[:_TUNING_ROWS]))
    if isinstance(target, Numbers):
        return replace(some, values=target.places[some.labels, None])
    return replace(some, labels=np.unique(some.labels, return_inverse=True)[1])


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
    """What `partial_fit` needs of the old rows: each class's size and mean, and each feature's Σx²."""
    width = read(trained.nodes[:1]).shape[1]
    sums, squares = np.zeros((classes, width)), np.zeros(width)
    for part in chunks(len(trained.nodes), _PART // width):
        x = read(trained.nodes[part])
        sums += class_sums(x, trained.labels[part], classes)
        squares += np.einsum("ij,ij->j", x, x)
    return _memory(np.bincount(trained.labels, minlength=classes), sums, squares, np.array([penalty]))


def partial_fit(
    read: Read, weights: np.ndarray, held: Arrays, batch: UpdateBatch
) -> tuple[np.ndarray, Arrays]:
    """Recursive least squares, where the old rows' XᵀX is known only as class means and a diagonal.

    The change Δ minimises ‖X_new (W + Δ) − Y‖² + Σ_c n_c ‖μ_c Δ‖² + Δᵀ diag(λ + κ · spread) Δ, and gives back
    the pull that the removed rows had on W. So a label that is put right leaves no trace.
    """
    classes, width = len(batch.classes), len(weights)
    weights, counts = widened(weights, classes), widened(held["counts"], classes)
    sums = widened(held["means"].T, classes).T.astype(np.float64) * counts[:, None]
    squares, pull = held["squares"].astype(np.float64), np.zeros((width, classes))
    few = classes + len(batch.added.nodes) + len(batch.reminders.nodes) <= width
    rows, moments = [], np.zeros((0, 0) if few else (width, width))
    for group, sign, size in ((batch.removed, -1, -1), (batch.added, 1, 1), (batch.reminders, 1, 0)):
        if size == 1:
            anchors = (sums / np.sqrt(counts.clip(1))[:, None]).astype(np.float32)
            spread = (squares - np.square(anchors).sum(axis=0)).clip(0)
        for part in chunks(len(group.nodes), _PART // width):
            x, labels = read(group.nodes[part]), group.labels[part]
            pull += sign * x.T @ (group.of(part).targets(classes) - x @ weights)
            counts = counts + size * np.bincount(labels, minlength=classes)
            sums += size * class_sums(x, labels, classes)
            squares += size * np.square(x).sum(axis=0)
            if sign == 1 and few:
                rows.append(x)
            elif sign == 1:
                moments += x.T @ x
    freedom = (held["penalty"] + _STIFFNESS * spread)[:, None] ** -0.5
    if few:  # by Woodbury's identity
        z = np.concatenate([anchors, *rows]) * freedom.T
        change = freedom * pull - z.T @ (_inverse(z @ z.T, 1) @ (z @ (freedom * pull)))
    else:
        change = _inverse((moments + anchors.T @ anchors) * freedom * freedom.T, 1) @ (freedom * pull)
    return weights + (freedom * change).astype(np.float32), _memory(counts, sums, squares, held["penalty"])


def _memory(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray, penalty: np.ndarray) -> Arrays:
    means = (sums / counts.clip(1)[:, None] * (counts > 0)[:, None]).astype(np.float16)
    return {"counts": counts, "means": means, "squares": squares.astype(np.float32), "penalty": penalty}


def _inverse(matrix: np.ndarray, penalty: float) -> np.ndarray:
    """(matrix + penalty · I)⁻¹, by Cholesky."""
    return linalg.inv(_penalised(matrix, penalty).T, overwrite_a=True, check_finite=False, assume_a="pos")


def _penalised(matrix: np.ndarray, penalty: float) -> np.ndarray:
    """In place. The penalty is never lost in the matrix's rounding."""
    matrix.flat[:: len(matrix) + 1] += max(penalty, 4 * np.finfo(matrix.dtype).eps * matrix.trace())
    return matrix


def _blocks(groups: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """[groups, size] places, for some groups of each size above one."""
    order = groups.argsort(kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for size in np.unique(sizes[sizes > 1]):
        blocks = order[starts[sizes == size, None] + np.arange(size)]
        yield from (blocks[part] for part in chunks(len(blocks), _PART // (size * width)))
