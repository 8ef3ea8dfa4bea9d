"""The known labels of a row's neighbours, for each kind of link, and of theirs."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch
from mscgl.models.linear import ridge
from mscgl.models.linear.sums import widened
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights

_SHARPNESS = 10
_MOST_FEATURES = 1000
_PENALTY = 3.0
_FOLDS = 8


class Labels(Member):
    """Votes for the neighbours' own classes, and a ridge regression for classes that go with others."""

    needs = Needs.LABELS

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return graph.linked

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        """Only training labels vote here, and none of a row's own group."""
        kinds, classes = list(task.graph.kinds) if len(task.graph.kinds) > 1 else [], len(task.classes)
        held, both = stacking_rows(task), task.train + task.val
        member = cls(Weights({}, {"kinds": kinds, "classes": classes}))
        several = both.of(np.bincount(both.groups)[both.groups] > 1)
        turns = np.zeros(len(task.graph.ids), np.int8)
        turns[several.nodes] = 1 + several.folds(_FOLDS)
        whole = GraphContext(task.graph)
        contexts = {
            turn: whole.knowing(task.train.of(turns[task.train.nodes] != (turn or -1)))
            for turn in np.unique(turns).tolist()
        }

        def unaided(nodes: np.ndarray) -> np.ndarray:
            found = np.empty((2 + len(kinds), len(nodes), classes), np.float32)
            for turn, context in contexts.items():
                found[:, turns[nodes] == turn] = member._votes(context, nodes[turns[nodes] == turn])
            return found

        votes = unaided(held.nodes)
        if len(votes) * classes > _MOST_FEATURES:
            return Fit(member.weights, votes)

        def read(nodes: np.ndarray) -> np.ndarray:
            return np.hstack([*unaided(nodes), np.ones((len(nodes), 1), np.float32)])

        weights, found = ridge.fit(read, trained, held, classes, _PENALTY)
        arrays = {"weights": weights[:-1].reshape(len(votes), classes, classes), "bias": weights[-1]}
        return Fit(Weights(arrays, member.weights.spec), np.concatenate([votes, found[None]]))

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        votes = self._votes(context, rows)
        if not self.arrays:
            return votes
        found = (votes @ self.arrays["weights"]).sum(axis=0) + self.arrays["bias"]
        return np.concatenate([votes, found[None]])

    def partial_fit(self, batch: UpdateBatch) -> Weights | None:
        """A vote for a new class counts as one for an old class does on average."""
        classes, arrays = len(batch.classes), self.arrays
        if arrays:
            old = len(arrays["bias"])
            weights = np.pad(arrays["weights"], [(0, 0), (0, classes - old), (0, classes - old)])
            new = np.arange(old, classes)
            weights[:, new, new] = np.einsum("vcc->v", arrays["weights"])[:, None] / old
            arrays = {"weights": weights, "bias": widened(arrays["bias"], classes)}
        return Weights(arrays, {**self.weights.spec, "classes": classes})

    def _votes(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        """[2 + kinds, rows, classes]: each class's share of all neighbours, of theirs, and of each kind."""
        known, shape = context.known, (len(context.graph.ids), self.weights.spec["classes"])

        def spread() -> tuple[sparse.csr_array, np.ndarray, sparse.csr_array]:
            ones = np.ones(len(known.nodes), np.float32)
            places = np.array([known.nodes, known.labels], np.int32)
            labels = sparse.csr_array((ones, places), shape)
            damping = 1 / np.diff(context.adjacency().indptr).clip(1).astype(np.float32)
            return labels, damping, sparse.diags_array(damping) @ (context.adjacency() @ labels)

        labels, damping, near = context.memoised(self, spread)
        links = context.adjacency()[rows]
        # A path of two steps may come back, and would bring the row its own label.
        far = (links @ near).toarray() - (links @ damping)[:, None] * labels[rows].toarray()
        counts = [(links @ labels).toarray(), far.clip(0)]
        counts += [(context.adjacency(kind)[rows] @ labels).toarray() for kind in self.weights.spec["kinds"]]
        votes = np.array(counts, np.float32)
        return np.log1p(_SHARPNESS * votes / (1 + votes.sum(axis=2, keepdims=True)))
