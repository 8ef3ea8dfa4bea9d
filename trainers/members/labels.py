"""The known labels of a row's neighbours, in each relation, and of theirs."""

from collections.abc import Sequence

import numpy as np

from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.relations import stored_relations, telling
from mscgl.graphs.data.targets import Target
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch
from mscgl.models.linear import ridge
from mscgl.models.linear.sums import widened
from mscgl.models.linear.votes import unaided_votes, votes
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights

_MOST_FEATURES = 1000
_PENALTY = 3.0


class Labels(Member):
    """Votes for the neighbours' own classes, and a ridge regression for classes that go with others."""

    targets, needs, follows_links, borrows = (Target,), Needs.LABELS, True, False

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return graph.linked

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        relations, classes, held = telling(task.graph.links), len(task.classes), stacking_rows(task)
        unaided, spec = unaided_votes(task, relations), {"relations": relations, "classes": classes}
        found = unaided(held.nodes)
        if len(found) * classes > _MOST_FEATURES:
            return Fit(Weights({}, spec), found)

        def read(nodes: np.ndarray) -> np.ndarray:
            return _side_by_side(unaided(nodes))

        weights, scores = ridge.fit(read, trained, held, classes, _PENALTY)
        arrays = _split(weights) | ridge.memory(read, trained, classes, _PENALTY)
        return Fit(Weights(arrays, spec), np.concatenate([found, scores[None]]))

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        found = votes(context, rows, self.weights.spec["classes"], stored_relations(self.weights.spec))
        if not self.arrays:
            return found
        scores = (found @ self.arrays["weights"]).sum(axis=0) + self.arrays["bias"]
        return np.concatenate([found, scores[None]])

    def partial_fit(self, batch: UpdateBatch) -> Weights | None:
        """A vote for a new class starts as one for an old class counts on average."""
        classes, arrays, spec = len(batch.classes), self.arrays, self.weights.spec
        if not arrays:
            return Weights(arrays, spec | {"classes": classes})
        old = len(arrays["bias"])
        weights = np.pad(arrays["weights"], [(0, 0), (0, classes - old), (0, classes - old)])
        new = np.arange(old, classes)
        weights[:, new, new] = np.einsum("vcc->v", arrays["weights"])[:, None] / old
        flat, memory = np.vstack([*weights, widened(arrays["bias"], classes)]), Arrays()
        if "means" in arrays:
            context, places = (
                GraphContext(batch.graph, batch.known),
                np.arange(old, len(arrays["squares"]), old),
            )

            def read(nodes: np.ndarray) -> np.ndarray:
                return _side_by_side(votes(context, nodes, classes, stored_relations(spec)))

            wider = {
                key: np.insert(arrays[key], places.repeat(classes - old), 0, -1)
                for key in ("means", "squares")
            }
            flat, memory = ridge.partial_fit(
                read, flat, arrays | wider, batch.among(context.has() >= self.needs)
            )
        return Weights(_split(flat) | memory, spec | {"classes": classes})


def _side_by_side(found: np.ndarray) -> np.ndarray:
    return np.hstack([*found, np.ones((found.shape[1], 1), np.float32)])


def _split(weights: np.ndarray) -> Arrays:
    classes = weights.shape[1]
    return {"weights": weights[:-1].reshape(-1, classes, classes), "bias": weights[-1]}
