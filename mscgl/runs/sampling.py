"""What the fair samples among a task's updates say of it. No other later row moves a figure."""

import numpy as np

from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.task import Labelled
from mscgl.runs.audits import Returned
from mscgl.trainers.inference.intake import Sample
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.metrics import Measurement, measure
from mscgl.trainers.stacking.acceptance import USUAL_PRECISION, Record
from mscgl.trainers.store.card import TaskCard

_FEWEST_ROWS, _ENOUGH_ROWS = 30, 200
"""Figures are of the latest samples that together have enough rows."""
_NEW_CLASS = "(a class not yet seen)"


def fair(
    predictor: Predictor, context: GraphContext, rows: Labelled, audit: Returned | None, notes: list[str]
) -> Sample | None:
    """New rows of an `audit`, or with none of `--sample`, unless they are plainly no fair sample."""
    if not len(rows.nodes):
        notes += ["no row is new, and unlike those learned, so none counts as a sample"] * (audit is None)
        return None
    sample = Sample.of(predictor, context, rows, audit is None or audit.whole)
    if predictor.blend.record.is_echoed_by(sample.record):
        notes.append(
            "the surest rows are all labelled as the run would, as if by it, so they are no fair sample"
        )
    elif audit and not audit.complete and sample.record.right.mean() < 0.5:
        notes.append("of an audit's rows only mistakes came back, which are no fair sample; send them all")
    else:
        return sample
    return None


def figures(card: TaskCard, record: Record) -> Measurement | None:
    """Of rows as they were answered before they were taken in."""
    record = record.by_class(np.array(card.outputs))
    latest = record.some(np.isin(record.intake, _latest(card)))
    if len(latest.right) < _FEWEST_ROWS:
        return None
    labels = np.array([*card.classes, _NEW_CLASS])[latest.true.astype(int)]
    predicted = latest.predicted.astype(int)
    least = record.thresholds_by_level(USUAL_PRECISION, len(card.classes))
    accepted = latest.confidence >= least[latest.level.astype(int), predicted]
    return measure(card.classes, predicted, latest.confidence, labels.tolist(), None, latest.copies, accepted)


def advice(card: TaskCard) -> list[str]:
    """When a relearn would pay."""
    latest, usual = [card.intakes[number - 1] for number in _latest(card)], card.validation_accuracy / 100
    judged, right = sum(one.judged for one in latest), sum(one.right for one in latest)
    if judged < _FEWEST_ROWS or right / judged >= usual - max(
        0.05, 2 * (usual * (1 - usual) / judged) ** 0.5
    ):
        return []
    return [
        f"a relearn on all the rows, the updates' too, would probably pay: "
        f"a fair sample of {judged:,} new rows was {right / judged:.1%} right, "
        f"against {usual:.1%} in validation"
    ]


def _latest(card: TaskCard) -> list[int]:
    """The numbers of those updates."""
    numbers, rows = [], 0
    for number, intake in reversed(list(enumerate(card.intakes, 1))):
        if intake.sample and rows < _ENOUGH_ROWS:
            numbers.append(number)
            rows += intake.judged
    return numbers
