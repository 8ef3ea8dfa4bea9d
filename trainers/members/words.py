"""A sparse linear SVM on hashed word and letter n-grams, and on the columns' cells."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from mscgl.graphs.data.columns import Column, fit_columns
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.targets import Numbers, Target
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch
from mscgl.models.linear import svm
from mscgl.models.linear.logistic import tempered_loss
from mscgl.models.text.lexicon import KEYS, WEIGHTS, Lexicon, room
from mscgl.models.text.vocabulary import CONSTANT, Vocabulary, count_grams, group_lengths
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.stacking.transfer import transfer
from mscgl.trainers.store.weights import Weights

_TITLES, _SPELLING, _PROSE = (0.3, 0.6, 1.2), (0.6, 0.3, 1.5), (1.0, 0.8, 1.0)
"""Styles: the power of the inverse document frequency, and the weights of words and of letters."""
_PROSE_FROM = 600
"""Distinct n-grams a row, which about thirty words have."""
_COST = 0.7
_NUMBERS_COSTS = (0.7, 5.0)
_FOLDS = 5
_MOST_WORK = 200_000_000
"""Past this many n-grams in all the rows times classes, only one style is tried."""
_STIFFNESS = 0.2
"""How much Σx² over the old rows holds a weight in an update."""
_SPARE = 4
"""How many times the weights that it may store an update keeps, until they are cut."""
_ANCHORING = 0.6
"""The share of a class's rows that its mean counts for."""


class Words(Member):
    """The strongest member on titles, in any language."""

    targets, encoded = (Target,), False
    counts = staticmethod(count_grams)
    styles: ClassVar[tuple[tuple[float, float, float], ...]] = ()
    """Those to try, if they do not follow from the texts' length."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._columns = [Column(**column) for column in weights.spec["columns"]]
        self.lexicon, self._places = (
            Lexicon.of(self.arrays),
            np.array(weights.spec.get("places", ()), np.float32),
        )
        self.vocabulary = self.lexicon.vocabulary

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return graph.texts is not None or bool(graph.columns)

    @classmethod
    def suits(cls, task: TrainingTask) -> bool:
        """Numbers alone are better read by others."""
        return task.graph.texts is not None or not all(one.knots for one in fit_columns(task.graph.columns))

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        held, classes, columns = stacking_rows(task), len(task.classes), fit_columns(task.graph.columns)
        rows = trained + held.of(~np.isin(held.nodes, trained.nodes))
        places, used = np.searchsorted(rows.nodes, held.nodes), np.isin(rows.nodes, trained.nodes)
        parts, labels, real = cls.counts(task.graph, rows.nodes, columns), rows.labels, np.flatnonzero(used)
        if task.names is not None:  # a class's name is one more example of it
            parts += cls.counts(task.names, np.arange(classes), columns)
            labels, used = np.append(labels, np.arange(classes)), np.append(used, np.ones(classes, bool))
        scale, tags = task.target.places if isinstance(task.target, Numbers) else None, rows.values
        if scale is not None:  # one regression, in place of a classifier for each range
            classes, labels = 1, 0 * labels
        if tags is not None:
            tags = np.vstack([tags, np.eye(len(labels) - len(tags), classes, dtype=bool)])
        keys, frequency = np.unique(np.concatenate([part.keys for part in parts]), return_counts=True)
        common = np.sort(np.argsort(-frequency, kind="stable")[: int(2 * room(len(real)) * KEYS)])
        rarity = 1 + np.log((1 + len(labels)) / (1 + np.append(frequency[common], 1)))
        keep = int(room(len(real)) * WEIGHTS) // classes
        folds = held.folds(int(np.ceil(_FOLDS * len(places) / len(rows.nodes))))

        def solved(x: sparse.csr_array, costs: np.ndarray) -> sparse.csr_array:
            if scale is None:
                return svm.fit(x, labels, costs, classes, keep, tags=tags)
            return svm.regress(x, scale[rows.labels], costs, keep)

        def loss(held_out: np.ndarray) -> float:
            if scale is None:
                return tempered_loss(held_out, held.y)
            return float(np.square(held_out[:, 0] - scale[held.labels]).mean())

        def tried(
            power: float, words: float, letters: float, cost: float = _COST
        ) -> tuple[Vocabulary, sparse.csr_array, np.ndarray, np.ndarray]:
            vocabulary = Vocabulary(
                keys[common], (rarity**power).astype(np.float16), group_lengths(words, letters)
            )
            x, costs = vocabulary.vectors(parts), (cost * used).astype(np.float32)
            held_out = np.empty((len(places), classes), np.float32)
            for fold in np.unique(folds):
                others, out = costs.copy(), places[folds == fold]
                others[np.flatnonzero(np.isin(rows.groups, rows.groups[out]))] = 0
                held_out[folds == fold] = svm.margins(x[out], solved(x, others))
            return vocabulary, x, costs, held_out

        pair = (_PROSE, _TITLES) if frequency.sum() > _PROSE_FROM * len(labels) else (_TITLES, _SPELLING)
        styles: Sequence[tuple[float, ...]] = (cls.styles or pair)[
            : 1 if frequency.sum() * classes > _MOST_WORK else 2
        ]
        styles = styles if scale is None else [(*style, cost) for style in styles for cost in _NUMBERS_COSTS]
        vocabulary, x, costs, held_out = min(
            (tried(*style) for style in styles), key=lambda one: loss(one[3])
        )
        parts.clear()
        lexicon = Lexicon.fresh(vocabulary, solved(x, costs)).counting(x, labels, real)
        transferred, earlier = (
            None,
            [Lexicon.of(source_model.weights.arrays) for source_model in source_models],
        )
        if earlier and sum(len(one.mass) for one in (lexicon, *earlier)) * classes < 10**8:
            wide = lexicon.grown(np.concatenate([one.vocabulary.keys for one in earlier]), classes)
            matrix = sparse.hstack(
                [wide.vocabulary.moved(one.matrix, one.vocabulary) for one in earlier]
            ).tocsr()
            logits = (wide.vocabulary.vectors(cls.counts(task.graph, held.nodes, columns)) @ matrix).toarray()
            outputs = [name for one in source_models for name in one.classes]
            if transferred := transfer(held_out, logits, held, outputs, task.classes):
                folded = transferred.keep * wide.matrix.toarray() + matrix @ transferred.mixing
                folded[0] += transferred.bias / CONSTANT
                lexicon, held_out = wide.with_matrix(folded), transferred.held_out
        spec: dict[str, Any] = {"columns": [column.model_dump(mode="json") for column in columns]}
        if scale is not None:
            spec["places"], held_out = scale.tolist(), held_out * scale
        return Fit(Weights(lexicon.arrays(), spec), held_out, borrowed=bool(transferred))

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        x = self.lexicon.vocabulary.vectors(self.counts(context.graph, rows, self._columns))
        margins = svm.margins(x, self.lexicon.matrix) if self._dense is None else x @ self._dense
        return margins * self._places if len(self._places) else margins

    def partial_fit(self, batch: UpdateBatch) -> Weights | None:
        """The weights move as little as fits the new rows, and least where the old rows were many.

        The old classes' means stand in for their rows.
        """
        if len(self._places):
            return self._regressed(batch)
        classes, old = len(batch.classes), len(self.lexicon.counts)
        groups = batch.added, batch.reminders, batch.removed
        parts = [part for group in groups for part in self.counts(batch.graph, group.nodes, self._columns)]
        labels = np.concatenate([group.labels for group in groups])
        if batch.names is not None:
            parts += self.counts(batch.names, np.arange(old, classes), self._columns)
            labels = np.append(labels, np.arange(old, classes))
        added, _, removed, _ = np.split(np.arange(len(labels)), np.cumsum([len(one.nodes) for one in groups]))

        lexicon = self.lexicon.grown(np.concatenate([part.keys for part in parts]), classes)
        x = lexicon.vocabulary.vectors(parts)
        lexicon = lexicon.counting(x, labels, removed, sign=-1)
        costs = np.append(np.ones(len(labels)), _ANCHORING * lexicon.counts) * _COST
        freedom = (1 + _STIFFNESS * lexicon.mass.clip(0)) ** np.float32(-0.5)
        z = sparse.vstack([x, lexicon.means.T], format="csr") @ sparse.diags_array(freedom)
        every = np.append(labels, np.arange(classes))
        before, past = lexicon.matrix.T.tocsr(), np.append(removed, len(labels) + np.arange(classes))
        z_past, z_removed, past_costs, costs[removed] = z[past], z[removed], costs[past], 0

        tags = None
        if batch.added.values is not None:  # a mean also has the tags that it is given today
            tags = every[:, None] == np.arange(classes)
            given = np.vstack([group.targets(classes) > 0 for group in groups])
            tags[: len(given)] = given
            tags[len(labels) :] |= svm.margins(lexicon.means.T.tocsr(), lexicon.matrix) > 0

        def start(label: int) -> tuple[np.ndarray, np.ndarray]:
            """Margins tell how hard old rows pull. The means go on pulling, and the removed rows let go."""
            weights, duals = before[[label]].toarray()[0] / freedom, np.zeros(len(every), np.float32)
            weights[0] -= (label >= old) / CONSTANT / freedom[0]  # no old row is of a new class
            signs = np.where(
                every[past] == label if tags is None else tags[past, label], np.float32(1), np.float32(-1)
            )
            duals[past] = 2 * past_costs * (1 - signs * (z_past @ weights)).clip(0)
            return weights - (duals[removed] * signs[: len(removed)]) @ z_removed, duals

        keep = int(_SPARE * room(lexicon.counts.sum() + len(added)) * WEIGHTS) // classes
        after = sparse.diags_array(freedom) @ svm.fit(
            z, every, costs.astype(np.float32), classes, keep, start, tags
        )
        return Weights(lexicon.with_matrix(after).counting(x, labels, added).arrays(), self.weights.spec)

    def _regressed(self, batch: UpdateBatch) -> Weights:
        """The change fits the rows' errors. A corrected row counts twice, against what it taught before."""
        rows = batch.added + batch.reminders
        parts = self.counts(batch.graph, rows.nodes, self._columns)
        lexicon = self.lexicon.grown(
            np.concatenate([self.lexicon.vocabulary.keys, *(part.keys for part in parts)]), 1
        )
        x, freedom = (
            lexicon.vocabulary.vectors(parts),
            (1 + 2 * _COST * lexicon.mass.clip(0)) ** np.float32(-0.5),
        )
        errors = self._places[rows.labels] - svm.margins(x, lexicon.matrix)[:, 0]
        costs = _COST * (1 + np.isin(rows.nodes, batch.removed.nodes))
        change = svm.regress(x @ sparse.diags_array(freedom), errors, costs, len(freedom))
        lexicon = lexicon.with_matrix(lexicon.matrix + sparse.diags_array(freedom) @ change)
        added = np.flatnonzero(np.isin(rows.nodes, batch.added.nodes))
        return Weights(lexicon.counting(x, 0 * rows.labels, added).arrays(), self.weights.spec)

    @cached_property
    def _dense(self) -> np.ndarray | None:
        matrix = self.lexicon.matrix
        return matrix.toarray() if np.prod(matrix.shape) <= 2**23 else None
