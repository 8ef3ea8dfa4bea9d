"""Set a task's data beside what a run has recorded of it."""

from dataclasses import replace

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.raw import RawGraph, RawTask
from mscgl.graphs.splits import NONE
from mscgl.graphs.task import Graph, Modality, Source
from mscgl.trainers.metrics import Measurement
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.manifest import TaskRecord
from mscgl.trainers.store.rows import Rows


def is_unchanged(raw: RawTask, record: TaskRecord) -> bool:
    """A task that reads neither columns nor kinds of link does not mind if they have appeared."""
    return record.card.fingerprint == (raw.fingerprint if record.rows else raw.bare_fingerprint)


def hashed_rows(raw: RawGraph, nodes: np.ndarray, salt: str) -> Rows:
    """Without encoding anything."""
    modalities = {name: Modality(features, Source()) for name, features in raw.ready.items()}
    for name, items in raw.to_encode.items():
        modalities[name] = Modality(np.empty((len(raw.ids), 0)), Source(), keys=items.hashes)
    return Rows.of(Graph(raw.ids, modalities, raw.edges, columns=raw.columns), nodes, raw.own_ids, salt)


def places_of(rows: Rows, recorded: Rows) -> np.ndarray:
    """Each row's place among the recorded ones, by its id or else by its content, or -1."""
    places = recorded.by_id(rows)
    free = np.setdiff1d(np.arange(len(recorded.ids)), places)
    found = recorded.some(free).by_content(rows.some(places < 0), in_turn=True)
    places[places < 0] = np.append(free, -1)[found]
    return places


def with_recorded_splits(raw: RawTask, store: ParameterStore, seed: int) -> RawTask:
    """Every row that the run knows stays in its split, and every class that it renamed has its new name."""
    manifest = store.manifest()
    parts, renamed = np.full(len(raw.ids), NONE, np.int8), manifest.task(raw.name).card.renamed
    labels = [renamed.get(label, label) for label in raw.labels or ()]
    if (recorded := store.rows(raw.name)) is not None:
        nodes = np.flatnonzero(raw.split.parts)
        parts[nodes] = np.append(recorded.parts, NONE)[
            places_of(hashed_rows(raw, nodes, manifest.salt), recorded)
        ]
    return replace(raw, labels=labels).resplit(parts, seed)


def refuse_loss(raw: RawTask, card: TaskCard, measured: Measurement | None) -> None:
    """A relearn replaces a model. From a few corrections, it would replace it with a far worse one."""
    losses, sizes = [], raw.split.sizes
    if lost := [name for name in card.classes if name not in raw.split.class_counts]:
        losses.append(f"{count(len(lost), 'class')} ({listed(map(quoted, lost))})")
    before, now, kind = sum(card.sizes), sizes["train"] + sizes["val"], "labelled"
    if not card.sizes and measured:
        before, now, kind = sum(nodes for *_, nodes in measured.confusions), sizes["test"], "test"
    if 2 * now < before:
        losses.append(f"most of its {kind} rows ({before:,} become {now:,})")
    if losses:
        raise InputError(
            f"--relearn {raw.name} would drop {' and '.join(losses)}.\n"
            "To take in new or corrected rows, use `mscgl update RUN FILE`. To drop all that, add --shrink."
        )
