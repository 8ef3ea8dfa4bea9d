"""A learned task takes in labelled rows, without its old ones."""

from dataclasses import dataclass, replace

import numpy as np

from mscgl.graphs.data.arrays import batches
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.task import NO_LABELS, Labelled, UpdateBatch
from mscgl.models.linear.logistic import centred_logits, weigh
from mscgl.models.linear.sums import widened
from mscgl.trainers.inference.predictor import Outputs, Predictor
from mscgl.trainers.stacking.acceptance import USUAL_PRECISION, Record
from mscgl.trainers.stacking.blend import Blend
from mscgl.trainers.stacking.skew import Skew
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.weights import Stored, Weights

_FEWEST_NOVEL, _NOVEL_PART, _FOLDS, _FACTORS = 1000, 4, 4, (0.6, 1.2)


@dataclass(frozen=True)
class Sample:
    """Rows that stand for new ones, as a task answered them before it took them in. Labels are outputs."""

    rows: Labelled
    record: Record
    whole: bool = True
    """False if they were drawn from accepted rows alone."""

    @classmethod
    def of(cls, predictor: Predictor, context: GraphContext, rows: Labelled, whole: bool = True) -> "Sample":
        card = predictor.card
        rows = rows.of(np.arange(len(rows.nodes))[:: 1 + len(rows.nodes) // predictor.most_stacking_rows])
        outputs, known = predictor(context, rows.nodes), rows.labels < len(card.outputs)
        first = np.unique(card.outputs, return_index=True)[1]
        true = np.where(known, first[np.take(card.outputs, rows.labels * known)], -1)
        found = outputs.has, outputs.confidence, true, first[outputs.predicted], rows.groups
        judged = predictor.target.judged(first[outputs.predicted], true)
        record = Record.of(*(one[judged | ~judged.any()] for one in found))
        return cls(rows, record, whole)

    def blend(self, predictor: Predictor, context: GraphContext, intake: int) -> Blend:
        """The task's, with these rows in its record and, if they are `whole`, behind its weights."""
        blend, rows = predictor.blend, self.rows.of(self.rows.labels < len(predictor.card.outputs))
        if self.whole and len(rows.nodes):
            answers, has = predictor.answers(context, rows.nodes, every=True), context.has()[rows.nodes]
            blend = blend.weighed_again(
                {name: predictor.scale * one for name, one in answers.items()}, rows.labels, has
            )
        record = replace(self.record, intake=self.record.intake + intake)
        return replace(blend, record=blend.record.following(record, self.whole))


def as_outputs(predictor: Predictor, context: GraphContext, rows: Labelled) -> Labelled:
    """Classes, with new ones last, as outputs. Of a merged class's outputs, a row goes to its likeliest."""
    outputs, classes = np.array(predictor.card.outputs), len(predictor.card.classes)
    first = np.unique(outputs, return_index=True)[1]
    targets = np.where(
        rows.labels < classes, first[rows.labels % classes], rows.labels - classes + len(outputs)
    )
    if rows.values is not None:
        return replace(
            rows, labels=targets, values=np.hstack([rows.values[:, outputs], rows.values[:, classes:]])
        )
    merged = np.flatnonzero(np.bincount(outputs) > 1)
    for part in batches(np.flatnonzero(np.isin(rows.labels, merged)), len(outputs)):
        logits = predictor.logits(context, rows.nodes[part])
        targets[part] = np.where(outputs == rows.labels[part, None], logits, -np.inf).argmax(axis=1)
    return replace(rows, labels=targets)


def skew_after(predictor: Predictor, outputs: Outputs, labels: np.ndarray) -> Skew:
    """With new rows that are no sample, which it answered so. Their `labels` are old outputs."""
    blend, wrong = predictor.blend, outputs.predicted != np.take(predictor.card.outputs, labels)
    due = blend.record.error_rates(outputs.confidence) * predictor.accepted(outputs, USUAL_PRECISION)
    return blend.skew.after(len(predictor.card.outputs), labels, wrong, due)


def partial_fit(
    predictor: Predictor, batch: UpdateBatch, linked: UpdateBatch | None = None
) -> tuple[dict[str, Weights], tuple[int, ...]]:
    """The new weights of the members that can, and the rows that each output has then been trained on.

    `linked` has the rows in their graph.
    """
    members: dict[str, Weights] = {}
    for name, member in predictor.members.items():
        rows = linked if linked and member.follows_links else batch
        if len(rows.added.nodes) or len(rows.removed.nodes) or (rows is linked and len(rows.reminders.nodes)):
            members |= {name: new} if (new := member.partial_fit(rows)) else {}
    sizes = widened(np.array(predictor.card.sizes), len(batch.classes))
    for sign, part in ((1, batch.added), (-1, batch.removed)):
        sizes += sign * part.sizes(len(sizes))
    return members, tuple(sizes.tolist())


def steadied(
    predictor: Predictor, card: TaskCard, blend: Blend, batch: UpdateBatch, novel: Labelled
) -> Blend:
    """Many new rows change how sure the members are, and the thresholds were set for how sure they were.

    So some of the `novel` rows are answered before and after the others are taken in, and the logits are
    scaled to be as well calibrated on them as they were. However the rows were selected, both share that.
    `card` and `blend` are the task's after the update.
    """
    if not predictor.target.single or len(novel.nodes) < max(
        _FEWEST_NOVEL, sum(predictor.card.sizes) / _NOVEL_PART
    ):
        return blend
    held = novel.of(novel.folds(max(_FOLDS, len(novel.nodes) // predictor.most_stacking_rows)) == 0)
    context = GraphContext(batch.graph)
    before = predictor.logits(context, held.nodes)
    if np.mean(before.argmax(axis=1) == held.labels) < 0.5 * predictor.card.validation_accuracy / 100:
        return blend  # as with mistakes alone, which no temperature fits
    others = batch.added.of(~np.isin(batch.added.groups, held.groups))
    members = {name: member.weights for name, member in predictor.members.items()}
    members |= partial_fit(predictor, replace(batch, added=others, sample=NO_LABELS))[0]
    after = Predictor(Stored(card, members, blend.arrays())).logits(context, held.nodes)[:, : before.shape[1]]
    old, new = (weigh(centred_logits(logits), held.labels)[0][0].clip(0.1) for logits in (before, after))
    factor = np.clip(new / old, *_FACTORS) ** (len(held.nodes) / (len(held.nodes) + _FEWEST_NOVEL / _FOLDS))
    return replace(blend, skew=replace(blend.skew, factor=blend.skew.factor * factor))
