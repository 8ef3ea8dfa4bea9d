"""Add a member, an operator, a searcher or a baseline from a script of your own."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.task import NO_LABELS, Labelled, TrainingTask, UpdateBatch
from mscgl.graphs.encoders.features import encode_task
from mscgl.graphs.folders.reading import read_task
from mscgl.models.gnn.choices import ACTIVATIONS, CORRELATIONS
from mscgl.models.linear.logistic import centred_logits
from mscgl.runs.settings import run_settings
from mscgl.search.settings import SEARCHERS
from mscgl.trainers.baselines.settings import BASELINES
from mscgl.trainers.members.member import Fit, Member
from mscgl.trainers.members.registry import MEMBERS
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights

__all__ = ["Fit", "GraphContext", "Member", "Needs", "Weights", "stacking_rows"]

member, searcher, baseline = MEMBERS.register, SEARCHERS.register, BASELINES.register
correlation, activation = CORRELATIONS.register, ACTIVATIONS.register


def check_member(kind: type[Member], task: str | Path | TrainingTask, settings: Overrides = ()) -> None:
    """Fit it on a task folder. Raises an InputError that names the first rule that it breaks."""
    if not isinstance(task, TrainingTask):
        resolved = run_settings(settings=settings)
        task = encode_task(read_task(Path(task), resolved.data, resolved.seed), resolved.encoders).training

    def require(kept: bool | np.bool_, rule: str) -> None:
        if not kept:
            raise InputError(f"{kind.__name__}, on {task.name}: {rule}")

    def logits(weights: Weights, known: Labelled, rows: np.ndarray) -> np.ndarray:
        return centred_logits(kind(weights).decision_function(GraphContext(task.graph, known), rows))

    require(
        kind.reads(task.graph) and isinstance(task.target, kind.targets) and not kind.searched,
        "it must read this task, and have a `fit`",
    )
    trained, rows, width = task.train + task.val, stacking_rows(task).nodes, task.target.width
    fit = kind.fit(task, [], trained)
    arrays = {name: np.asarray(array, order="C") for name, array in fit.weights.arrays.items()}
    stored = Weights(
        safetensors.numpy.load(safetensors.numpy.save(arrays)), json.loads(json.dumps(fit.weights.spec))
    )
    whole, held_out = logits(stored, trained, rows), centred_logits(fit.held_out)
    require(whole.shape[1:] == (len(rows), width), "`decision_function` must give [rows, outputs] logits")
    require(held_out.shape == whole.shape, "`fit` must give such logits for the `stacking_rows`")
    require(np.isfinite(whole).all() and np.isfinite(held_out).all(), "logits must be finite")
    alone = logits(stored, trained.of(trained.nodes != rows[0]), rows[:1])
    require(
        np.allclose(alone, whole[:, :1], 1e-3, 1e-3), "a row must see neither its batch nor its own label"
    )

    # Each group gets a label at random, so only a fit that has seen a row can beat the commonest class.
    luck = np.random.default_rng(0).integers(
        int(task.train.values is not None), width, size=trained.groups.max() + 1
    )
    train, val = (_relabelled(part, luck[part.groups], width) for part in (task.train, task.val))
    noise = replace(task, train=train, val=val)
    held, chance = stacking_rows(noise), np.bincount((train + val).labels).max() / len(trained.nodes)
    right = centred_logits(kind.fit(noise, [], train + val).held_out).argmax(axis=2) == held.labels
    margin = 2 / np.sqrt(len(np.unique(held.groups)))
    require(right.mean(axis=1).max() < chance + margin, "held-out logits must not know their rows' labels")

    if kind.grows():
        classes = task.target.outputs(["new"], task.classes)
        new = _relabelled(trained.of(slice(1)), np.array([len(classes) - 1]), len(classes))
        names = task.names and task.names.of(np.arange(len(classes)) % width)
        later = kind(stored).partial_fit(UpdateBatch(task.graph, new, NO_LABELS, NO_LABELS, classes, names))
        outputs = logits(later or stored, trained, rows).shape[2]
        require(outputs == len(classes), "`partial_fit` must add an output for a new class")


def _relabelled(rows: Labelled, labels: np.ndarray, width: int) -> Labelled:
    return replace(
        rows, labels=labels, values=None if rows.values is None else labels[:, None] == np.arange(width)
    )
