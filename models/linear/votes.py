"""The known labels of a row's neighbours, as shares of each class."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.relations import EARLIER, Relation
from mscgl.graphs.data.task import TrainingTask

_SHARPNESS = 10
_FOLDS = 8


def votes(context: GraphContext, rows: np.ndarray, classes: int, relations: Sequence[Relation]) -> np.ndarray:
    """[2 + relations, rows, classes]: among all neighbours, among theirs, and in each relation."""
    known, whole = context.known, context.adjacency(EARLIER)

    def spread() -> tuple[sparse.csr_array, np.ndarray, sparse.csr_array]:
        own, outputs = (slice(None), known.labels) if known.values is None else known.values.nonzero()
        places = np.array([known.nodes[own], outputs], np.int32)
        labels = sparse.csr_array(
            (np.ones(len(outputs), np.float32), places), (len(context.graph.ids), classes)
        )
        damping = 1 / np.diff(whole.indptr).clip(1).astype(np.float32)
        return labels, damping, sparse.diags_array(damping) @ (whole @ labels)

    labels, damping, near = context.memoised(("votes", classes), spread)
    links = whole[rows]
    far = (links @ near).toarray()
    if context.graph.times is None:  # a path of two steps may come back, and bring the row its own label
        far -= (links @ damping)[:, None] * labels[rows].toarray()
    counts = [(links @ labels).toarray(), far.clip(0)]
    counts += [(context.adjacency(one._replace(earlier=True))[rows] @ labels).toarray() for one in relations]
    found = np.array(counts, np.float32)
    return np.log1p(_SHARPNESS * found / (1 + found.sum(axis=2, keepdims=True)))


def unaided_votes(task: TrainingTask, relations: Sequence[Relation]) -> Callable[[np.ndarray], np.ndarray]:
    """Gives some rows' `votes`, from the training labels but for those of their own groups."""
    both, classes = task.train + task.val, len(task.classes)
    several = both.of(np.bincount(both.groups)[both.groups] > 1)
    turns = np.zeros(len(task.graph.ids), np.int8)
    turns[several.nodes] = 1 + several.folds(_FOLDS)
    whole = GraphContext(task.graph)
    contexts = {
        turn: whole.knowing(task.train.of(turns[task.train.nodes] != (turn or -1)))
        for turn in np.unique(turns).tolist()
    }

    def unaided(nodes: np.ndarray) -> np.ndarray:
        found = np.empty((2 + len(relations), len(nodes), classes), np.float32)
        for turn, context in contexts.items():
            found[:, turns[nodes] == turn] = votes(context, nodes[turns[nodes] == turn], classes, relations)
        return found

    return unaided


def mean_votes(found: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Where classes have places on a scale: the `votes`' mean, spread and weight, in place of the classes."""
    shares = np.expm1(found) / _SHARPNESS
    weight = shares.sum(axis=2)
    mean, square = (shares @ places**power / np.where(weight > 1e-6, weight, np.nan) for power in (1, 2))
    return np.stack([mean, square - mean**2, weight], axis=2)
