"""Generated departments with features and titles, as tasks that have a summary and nothing else."""

import numpy as np

from mscgl.graphs.data.context import Needs
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.task import Graph, Labelled, Modality, Source, TrainingTask
from mscgl.trainers.inference.predictor import Predictor
from mscgl.trainers.members.summary import Summary
from mscgl.trainers.stacking.out_of_fold import OutOfFold, stacking_rows
from mscgl.trainers.store.card import InputRecord, TaskCard
from mscgl.trainers.store.weights import Stored

ENCODED = Source(encoder="some encoder")


def department(number, rows=300, seed=0, widths=None, signal=4.0, source=ENCODED, words=True, columns=False):
    """Three classes, whose centres, words, brands and prices follow from the department's number."""
    random, labels = np.random.default_rng([number, seed]), np.arange(rows) % 3
    modalities = {}
    for name, width in ({"text": 24} if widths is None else widths).items():
        centres = np.random.default_rng([number, width]).normal(size=(3, width)) * signal / width**0.5
        modalities[name] = Modality(centres[labels] + random.normal(size=(rows, width)), source)
    vocabulary = np.random.default_rng(number).choice(list("abcdefghijklmnopqrstuvwxyz"), (3, 100, 6))
    chosen = vocabulary[labels[:, None], random.zipf(1.5, (rows, 4)) % 100]
    cells = {
        "brand": [f"brand {number} {brand}" for brand in random.integers(8, size=rows)],
        "price": [f"{price:.2f}" for price in 10 * 4**number * random.lognormal(0, 0.5, rows)],
    }
    texts = [" ".join(map("".join, title)) for title in chosen] if words else None
    graph = Graph(
        [f"{number}-{row}" for row in range(rows)], modalities, Links(), texts, cells if columns else {}
    )
    train, val = (Labelled(nodes, labels[nodes]) for nodes in np.split(np.arange(rows), [2 * rows // 3]))
    return TrainingTask(str(number), graph, ("a", "b", "c"), train, val)


def predictor(task):
    fit, held = Summary.fit(task, [], task.train + task.val), stacking_rows(task)
    out_of_fold = OutOfFold.of(held, 0 * held.nodes, task.target, {"summary": (Needs.ROW, fit.held_out)})
    inputs = {
        name: InputRecord(source=one.source, width=one.features.shape[1])
        for name, one in task.graph.modalities.items()
    }
    card = TaskCard(
        name=task.name,
        fingerprint="",
        classes=task.classes,
        outputs=(0, 1, 2),
        sizes=np.bincount(held.labels).tolist(),
        inputs=inputs,
        validation_accuracy=out_of_fold.accuracy(),
    )
    return Predictor(Stored(card, {"summary": fit.weights}, out_of_fold.blend().arrays()))
