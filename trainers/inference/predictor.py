"""Run a stored task on a graph: each member answers, a few thousand rows at a time, and the blend decides."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from mscgl.base.errors import InputError
from mscgl.graphs.data.arrays import batches
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.targets import Paths, Tags
from mscgl.graphs.data.targets.base import Columns
from mscgl.graphs.data.task import NO_LABELS, Graph, Labelled, Task
from mscgl.models.statistics.novelty import flattened
from mscgl.trainers.constants import CHOICE_DOUBT, CLASS_ERRORS
from mscgl.trainers.inference.drift import drift
from mscgl.trainers.members.registry import member_named
from mscgl.trainers.metrics import DENSE_CLASSES, Measurement, copies, measure
from mscgl.trainers.stacking.acceptance import KEPT_ROWS, USUAL_PRECISION, Record
from mscgl.trainers.stacking.blend import Blend
from mscgl.trainers.store.weights import Stored

_CELLS = 2**21
_ERRORS_TO_JUDGE = 10
_FEWEST_EXAMPLES = 3
"""No row is accepted into a class that was trained on fewer."""


@dataclass(frozen=True)
class Outputs:
    """The likeliest classes of some rows."""

    classes: np.ndarray
    """[rows, top] positions in the task's classes, the prediction first."""
    chances: np.ndarray
    """[rows, top]: their probabilities."""
    has: np.ndarray
    """[rows]: the `Needs` that each met."""
    novelty: np.ndarray
    """[rows], from 0 for ordinary. Only a row with none can be accepted."""
    probabilities: np.ndarray | None
    """[rows, classes], if they were asked for."""
    standings: np.ndarray | None = None
    """The same with the offsets that choose a class."""
    share: np.ndarray | None = None
    """[rows]: where the task was chosen, the probability that it was one with the predicted class."""
    columns: Columns = field(default_factory=dict)
    """As `Target.columns`."""

    @property
    def predicted(self) -> np.ndarray:
        return self.classes[:, 0]

    @property
    def confidence(self) -> np.ndarray:
        return self.columns.get("confidence", self.chances[:, 0])

    @property
    def unfamiliar(self) -> np.ndarray:
        """[rows] bool: those unlike all that the task was learned from."""
        return self.novelty >= 1

    def of(self, rows: np.ndarray) -> "Outputs":
        """Those rows alone."""
        arrays = {name: one[rows] for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **arrays, columns={name: one[rows] for name, one in self.columns.items()})


class Predictor:
    """A task's model, built from the store alone."""

    def __init__(self, stored: Stored) -> None:
        self.card, self.blend = stored.card, Blend.of(stored.blend)
        self.members = {name: member_named(name)(weights) for name, weights in stored.members.items()}
        outputs = np.array(self.card.outputs)
        self._merging = sparse.csr_array(
            (np.ones(len(outputs), np.float32), (np.arange(len(outputs)), outputs))
        )
        self.scale, self._bias = self.blend.skew.correction(np.array(self.card.sizes or 0 * outputs))
        self._lifts = np.exp(self.blend.offsets)
        self._thresholds = functools.lru_cache(8)(functools.partial(_thresholds, self.blend.record, outputs))
        self.statistics = next((one.statistics for one in self.members.values() if one.statistics), None)
        self.vocabulary = next((one.vocabulary for one in self.members.values() if one.vocabulary), None)
        self.target, self.merged = self.card.kind.of(self.card.output_names), self.card.target
        """Over its outputs, and over its classes."""

    @property
    def reach(self) -> int:
        """How many links away it looks."""
        return max(member.reach for member in self.members.values())

    @property
    def most_stacking_rows(self) -> int:
        """The rows that a blend is weighed again on."""
        return min(KEPT_ROWS, max(500, _CELLS // len(self.card.outputs)))

    def check(self, graph: Graph) -> None:
        """Refuse a graph that lacks one of the task's modalities, or has it in another width."""
        card = self.card
        for name, record in card.inputs.items():
            if name not in graph.modalities:
                raise InputError(f"{card.name} was learned with the modality {name!r}, which is absent")
            if (width := graph.modalities[name].features.shape[1]) != record.width:
                raise InputError(
                    f"{name}.npy has {width} columns, but {card.name} was learned with {record.width}"
                )

    def context(self, graph: Graph, known: Labelled = NO_LABELS, memory: float | None = None) -> GraphContext:
        """The graph as this task reads it. A task that was learned without links looks at none."""
        card = self.card
        self.check(graph)
        graph = replace(graph, times=graph.times if card.timed else None)
        if not (card.linked and graph.linked):
            return GraphContext(graph.unlinked(), NO_LABELS, memory)
        return GraphContext(replace(graph, links=graph.links.read_as(card.kinds, card.links)), known, memory)

    def labelled(self, labels: Sequence[str]) -> Labelled:
        """The rows whose label is a class, under its present name or an earlier one, as outputs."""
        first = np.unique(self.card.outputs, return_index=True)[1]
        named = {name: first[place] for name, place in self.card.positions.items()}
        outputs, values = self.target.encode(labels, named)
        return Labelled(np.arange(len(outputs)), outputs, values=values).of(outputs >= 0)

    def answers(self, context: GraphContext, rows: np.ndarray, every: bool = False) -> dict[str, np.ndarray]:
        """The logits of the members that count for any of the rows, or of `every` one."""
        has = context.memoised("has", context.has)[rows]
        return {
            name: member.weighed(member.decision_function(context, rows), self.target)
            for name, member in self.members.items()
            if every or self.blend.counts(name, has)
        }

    def blended(self, answers: Mapping[str, np.ndarray], has: np.ndarray) -> np.ndarray:
        return self.blend.logits(answers, has, isinstance(self.target, Tags))

    def logits(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        """[rows, outputs]."""
        logits = self.blended(self.answers(context, rows), context.memoised("has", context.has)[rows])
        if not np.isfinite(logits).all():
            raise InputError(f"the features are too far from those that {self.card.name} was learned on")
        return self.scale * logits + self._bias

    def __call__(
        self, context: GraphContext, rows: np.ndarray | None = None, top: int = 1, whole: bool = False
    ) -> Outputs:
        """For those rows, or all. `whole` asks for the probability of every class."""
        rows = np.arange(len(context.graph.ids)) if rows is None else rows
        classes, chances, every, lifted, odd, said = [], [], [], [], [], []
        for part in batches(rows, len(self.card.outputs)):
            outputs = self.target.link(self.logits(context, part))
            novelty = self.statistics.novelty(context, part) if self.statistics else np.zeros(len(part))
            probabilities = (flattened(outputs, novelty) if self.target.single else outputs) @ self._merging
            said.append(self.merged.columns(probabilities, self.blend.cut))
            standing = (outputs * self._lifts) @ self._merging
            best = (
                standing.argmax(axis=1)[:, None]
                if top == 1
                else np.argsort(-standing, kind="stable")[:, :top]
            )
            classes.append(best.copy())
            odd.append(novelty)
            chances.append(np.take_along_axis(probabilities, best, axis=1))
            if whole:
                every.append(probabilities.clip(max=1))
                lifted.append(flattened(standing / standing.sum(axis=1, keepdims=True), novelty))
        has = context.memoised("has", context.has)[rows]
        return Outputs(
            np.vstack(classes),
            np.vstack(chances).clip(max=1),
            has,
            np.concatenate(odd),
            np.vstack(every) if whole else None,
            np.vstack(lifted) if whole else None,
            columns={name: np.concatenate([one[name] for one in said]) for name in said[0]},
        )

    def accepted(self, outputs: Outputs, precision: float) -> np.ndarray:
        """[rows]: those whose confidence held-out rows have shown to be enough for that precision."""
        sure: np.ndarray | bool = True
        if outputs.share is not None:  # some of the errors that are allowed go to the choice of the task
            sure = 1 - outputs.share <= CHOICE_DOUBT * (1 - precision)
            precision = 1 - CLASS_ERRORS * (1 - precision)
        classes = outputs.predicted * self.target.single
        sure &= outputs.confidence >= self._thresholds(precision)[outputs.has, classes]
        sizes = np.bincount(self.card.outputs, self.card.sizes or None)
        return sure & (sizes[outputs.predicted] >= _FEWEST_EXAMPLES) & (outputs.novelty == 0)

    def accepted_paths(self, own: Outputs, shown: Outputs, paths: Paths, precision: float) -> np.ndarray:
        """[rows]: the longest start of each prediction that meets the precision. `shown` counts in `paths`.

        A start must be as sure as a whole path, within half and twice the errors that are allowed.
        """
        assert shown.probabilities is not None
        least = self._thresholds(precision).min(axis=1)[own.has].clip(2 * precision - 1, (1 + precision) / 2)
        starts = paths.safe_starts(
            shown.probabilities, shown.predicted, np.where(own.novelty > 0, np.inf, least)
        )
        return np.where(self.accepted(own, precision), np.array(paths.names, object)[shown.predicted], starts)

    def drift(self, context: GraphContext, rows: np.ndarray) -> list[str]:
        """Notes on each column or modality that, in those rows as a whole, is not as it was learned."""
        return drift(self.statistics, context, rows) if self.statistics else []

    def doubt(self, precision: float) -> str | None:
        """Why few rows or none may be accepted at that precision, if the cause is not the rows themselves."""
        judged = int((self.blend.record.level == Needs.ROW).sum())
        needed = math.ceil(_ERRORS_TO_JUDGE / (1 - precision))
        if not judged:
            return "it keeps no held-out results, so no row is accepted; `learn --relearn` adds them"
        if judged < needed:
            return (
                f"too few labels to judge that precision ({judged:,} of {needed:,}); fewer rows are accepted"
            )
        if self._thresholds(precision).min() > 1:
            return "its held-out rows did not reach that precision, so no row is accepted"
        return None

    def measure(self, task: Task, memory: float | None = None) -> Measurement | None:
        """The results on a task's test nodes, if it has any. The labels that it has learned are known."""
        if not len(task.test_nodes):
            return None
        training, classes = task.training, self.card.classes
        known = training.train + training.val if self.card.refit else training.train
        labels = np.full(len(training.graph.ids), "", object)
        labels[known.nodes] = training.target.spelt(known.y)
        context = self.context(training.graph, self.labelled(labels.tolist()), memory)
        outputs = self(context, task.test_nodes, whole=len(classes) <= DENSE_CLASSES)
        true = [self.target.renamed(label, self.card.renamed) for label in task.test_labels]
        answers = {"prediction": np.array(classes, object)[outputs.predicted]} | outputs.columns
        right, figures = self.merged.right(answers, true), self.merged.figures(answers, true)
        times = None if context.graph.times is None else context.graph.times[task.test_nodes]
        accepted = self.accepted(outputs, USUAL_PRECISION)
        if isinstance(self.target, Tags):
            figures["accepted at 0.95"] = 100 * accepted.mean()
            figures |= {"precision of those": 100 * right[accepted].mean()} if accepted.any() else {}
        if not self.target.single:
            metric = self.target.metric
            return Measurement(accuracy=figures[metric], metric=metric, figures=figures, size=len(true))
        true = np.where(right, answers["prediction"], true).tolist()  # a label may stop short of a path
        found = outputs.predicted, outputs.confidence, true, outputs.probabilities, copies(task.test_groups)
        return measure(classes, *found, accepted, times).model_copy(update={"figures": figures})


def _thresholds(record: Record, outputs: np.ndarray, precision: float) -> np.ndarray:
    """[needs, classes]."""
    return record.by_class(outputs).thresholds_by_level(precision, outputs.max() + 1)
