"""The SVM of `words`, with a row's users in the place of its n-grams."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.interactions import USERS
from mscgl.graphs.data.task import Graph, TrainingTask
from mscgl.models.text.ngrams import GROUP_SHIFT, WORDS, Counts
from mscgl.trainers.members.words import Words
from mscgl.trainers.store.weights import Weights


class Users(Words):
    """It needs no other row, so it answers a new one from its own interactions."""

    styles = ((0.3, 0.8, 0), (1.0, 1.3, 0))

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.vocabulary = None

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return graph.users is not None and bool(graph.users.nnz)

    @classmethod
    def suits(cls, task: TrainingTask) -> bool:
        return True

    @staticmethod
    def counts(graph: Graph, rows: np.ndarray, columns: Sequence[Column]) -> list[Counts]:
        """A weight counts as repeats do in a text. A user has another key for weights below 0."""
        users = (sparse.csr_array((len(rows), USERS)) if graph.users is None else graph.users[rows]).tocoo()
        keys = WORDS << GROUP_SHIFT | 2 * users.col.astype(np.int64) + (users.data < 0)
        owners = np.append(np.arange(len(rows), dtype=np.int32), users.row)
        order = owners.argsort(kind="stable")
        keys, counts = np.append(0 * rows, keys), np.append(np.ones(len(rows)), 1 + np.abs(users.data))
        return [Counts(owners[order], keys[order].astype(np.uint32), counts[order])] * bool(len(rows))
