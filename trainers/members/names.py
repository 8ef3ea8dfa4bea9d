"""How much a row's text is like each class's name, in letters and in meaning. It needs no labelled row."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.targets import Numbers, Target
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch, dense_modalities
from mscgl.models.linear.scaling import Scaling, normalize, stored_scalings
from mscgl.models.text.ngrams import Counts, Spelling
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights


class Names(Member):
    """It matters most where a class has few labels."""

    targets, borrows = (Target,), False

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._scaling, classes = stored_scalings(self.arrays).get("text"), weights.spec["classes"]
        rows, keys, _ = Counts.of([Spelling(classes).letters()])
        self._keys, places, spread = np.unique(keys, return_inverse=True, return_counts=True)
        telling = 1 / np.sqrt(spread[places])  # letters that many names share say less
        shares = (telling / np.bincount(rows, telling)[rows]).astype(np.float32)
        self._letters = sparse.csr_array((shares, (places, rows)), (len(self._keys), len(classes)))

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return graph.texts is not None

    @classmethod
    def suits(cls, task: TrainingTask) -> bool:
        return not isinstance(task.target, Numbers)

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        arrays: Arrays = {}
        if task.names is not None and "text" in dense_modalities(task.graph):
            scaling = Scaling.fit(task.graph.modalities["text"])
            arrays = scaling.arrays("text") | _meanings(scaling, task.names)
        weights = Weights(arrays, {"classes": list(task.classes)})
        return Fit(
            weights, cls(weights).decision_function(GraphContext(task.graph), stacking_rows(task).nodes)
        )

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        """The share of a name's letter n-grams that the text has, and the cosine of their features."""
        texts = context.graph.texts
        places, keys, _ = Counts.of([Spelling([texts[row] if texts else "" for row in rows]).letters()])
        columns = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        shared = self._keys[columns] == keys
        entries = np.ones(shared.sum(), np.float32), (places[shared], columns[shared])
        covered = (sparse.csr_array(entries, (len(rows), len(self._keys))) @ self._letters).toarray()
        if self._scaling is None:
            return covered
        return np.stack(
            [covered, _directions(self._scaling, context.graph, rows) @ self.arrays["meanings"].T]
        )

    def partial_fit(self, batch: UpdateBatch) -> Weights | None:
        arrays = self.arrays | (
            _meanings(self._scaling, batch.names) if self._scaling and batch.names else {}
        )
        return Weights(arrays, {"classes": list(batch.classes)})


def _directions(scaling: Scaling, graph: Graph, rows: np.ndarray) -> np.ndarray:
    return normalize(scaling.read(graph.modalities["text"], rows))


def _meanings(scaling: Scaling, names: Graph) -> Arrays:
    return {"meanings": _directions(scaling, names, np.arange(len(names.ids)))}
