"""The last step before a task is stored: once it is measured, it learns the rows that measured it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mscgl.graphs.data.raw import RawTask
from mscgl.graphs.data.splits import TEST
from mscgl.graphs.data.task import NO_LABELS, Graph, Task, UpdateBatch, labelled_as
from mscgl.trainers.inference.intake import Sample, partial_fit
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.members.registry import member_named
from mscgl.trainers.store.rows import salted, tag_keys
from mscgl.trainers.store.weights import Block, Trained, Weights


@dataclass(frozen=True)
class NewTask:
    """A task that is being learned, with what only the code that measures may hold."""

    raw: RawTask
    task: Task
    names: Graph | None
    """A node for each of `all_classes`, if the task has text."""

    def split_as(self, raw: RawTask) -> "NewTask":
        """The same rows in another split."""
        training, names = self.task.training, self.names or self.task.training.names

        def named(classes: tuple[str, ...]) -> Graph | None:
            return names and names.of(pd.Index(names.ids).get_indexer(classes))

        task = raw.split.task(raw.name, training.graph)
        task = replace(task, training=replace(task.training, names=named(raw.split.classes)))
        return NewTask(raw, task, self.names and named(all_classes(raw)))

    def learns_test_rows(self, trained: Trained) -> bool:
        """Not the user's, nor with no refit, nor where later tasks may make it forget."""
        exact = trained.card.steering["store"]["retention"] == "exact"
        grows = any(member_named(name).grows() for name in trained.members)
        return (
            not self.raw.split.given
            and bool(self.task.test_labels)
            and trained.card.refit
            and exact
            and grows
        )


def all_classes(raw: RawTask) -> tuple[str, ...]:
    """Those that only test rows have come last."""
    return raw.kind.type.outputs(raw.split.test_labels, raw.split.classes)


def with_keys(trained: Trained, raw: RawTask, salt: str) -> Trained:
    """So that later rows can be told to be near-duplicates."""
    card = trained.card.model_copy(update={"variants": raw.split_keys.variants})
    return replace(trained, card=card, rows=replace(trained.rows, keys=salted(raw.split_keys.hashes, salt)))


def with_test_rows(trained: Trained, predictor: Predictor, new: NewTask, memory: float) -> Trained:
    """They are a fair sample too."""
    task, classes, training = new.task, all_classes(new.raw), new.task.training
    rows = labelled_as(training.kind.of(classes), task.test_nodes, task.test_labels, task.test_groups)
    context = predictor.context(training.graph, training.train + training.val, memory)
    blend = predictor.blend
    if predictor.target.single:
        blend = Sample.of(predictor, context, rows).blend(predictor, context, 0)
    batch, learned = (
        UpdateBatch(training.graph.unlinked(), rows, NO_LABELS, NO_LABELS, classes, new.names),
        context.known,
    )
    linked = replace(
        batch, graph=context.graph, reminders=training.train + training.val, known=learned + rows
    )
    members, sizes = partial_fit(predictor, batch, linked)
    members = {name: _merged(trained.members[name], weights) for name, weights in members.items()}
    changes = {"classes": classes, "outputs": tuple(range(len(classes))), "sizes": sizes}
    labels, tags, tested = trained.rows.labels.copy(), trained.rows.tags.copy(), trained.rows.parts == TEST
    labels[tested], tags[tested] = rows.labels, tag_keys(rows)
    return replace(
        trained,
        card=trained.card.model_copy(update=changes | {"test_learned": True, "test_spent": True}),
        members=trained.members | members,
        blend=blend.with_outputs(len(classes)).arrays(),
        rows=replace(trained.rows, labels=labels, tags=tags, counted=np.ones(len(labels), bool)),
    )


def _merged(before: Weights, after: Weights) -> Weights:
    """A member's changes as part of its deltas, since those are not stored yet."""
    changed = [
        replace(delta, block=Block.total([delta.block, change]))
        for delta, change in zip(before.deltas, after.changes, strict=False)
    ]
    return Weights(after.arrays, after.spec, deltas=(*changed, *before.deltas[len(changed) :]))
