"""`update`: labelled rows go into learned tasks, with new classes and corrections."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed, quoted
from mscgl.base.terminal import Terminal, percent
from mscgl.commands.changing import changing
from mscgl.graphs.labels import plain_label
from mscgl.graphs.raw import RawGraph
from mscgl.graphs.splits import TEST
from mscgl.runs.inputs import Input, Offers, TableSource
from mscgl.runs.snapshot import Encoding, Snapshot
from mscgl.runs.updating import Updated, update_task
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.manifest import Change


def update(
    run: str | Path,
    rows: Input,
    task: str | None = None,
    *,
    known: str | Path | None = None,
    edges: "TableSource | None" = None,
    settings: Overrides = (),
    quiet: bool = True,
) -> list[Updated]:
    """Take in the labelled rows of a table, a task folder or a stream, in one commit.

    A row whose id was seen before is a correction. `known` is a stream with old rows, which helps.
    """
    with changing(run) as store, Terminal(quiet) as terminal:
        snapshot = Snapshot(store, Path(known).expanduser() if known else None, settings, serving=False)
        read = snapshot.reader.read(rows, task, False, edges, loose=True)
        encoding, done, changed = Encoding(progress=terminal.progress), [], []
        for name, (raw, nodes) in _by_task(read, snapshot.cards).items():
            summary, trained = update_task(snapshot, name, raw, nodes, encoding)
            done.append(summary)
            changed += [trained] if trained else []
        if changed:
            store.amend(changed, Change(what=f"update {listed(one.card.name for one in changed)}"))
        for note in dict.fromkeys(read.notes):
            terminal.say(f"- {note}")
        for summary in done:
            terminal.say("\n  - ".join([_line(summary), *dict.fromkeys(summary.notes)]))
    return done


def _by_task(read: Offers, cards: Mapping[str, TaskCard]) -> dict[str, tuple[RawGraph, np.ndarray]]:
    """The labelled rows. One that names no task belongs to the task that has its class."""
    found: dict[str, tuple[RawGraph, np.ndarray]] = {}
    for offer in read.offers:
        usable = {name: _labelled(raw, offer.rows, read.notes) for name, raw in offer.graphs.items()}
        if not offer.named and len(usable) > 1:
            every = np.unique(np.concatenate(list(usable.values())))
            for name, nodes in usable.items():
                classes, labels = (
                    set(map(plain_label, [*cards[name].classes, *cards[name].renamed])),
                    offer.graphs[name].labels or [],
                )
                usable[name] = nodes[np.array([plain_label(labels[node]) in classes for node in nodes], bool)]
            claims = np.bincount(np.concatenate(list(usable.values())), minlength=1 + every.max(initial=0))
            if len(unclear := every[claims[every] != 1]):
                raw = next(raw for raw in offer.graphs.values() if raw.labels)
                raise InputError(
                    f"{count(len(unclear), 'row')} with no task, whose label is not a class of just one, "
                    f"such as {quoted((raw.labels or [])[unclear[0]])}; give --task, or a task column"
                )
        for name, nodes in usable.items():
            if len(nodes) and name in found:
                raise InputError(f"{name}: only some of its rows name it; fill in the task column")
            if len(nodes):
                found[name] = offer.graphs[name], nodes
    if not found:
        raise InputError("\n".join(["there is no labelled row to take in", *dict.fromkeys(read.notes)]))
    return found


def _labelled(raw: RawGraph, rows: np.ndarray, notes: list[str]) -> np.ndarray:
    """Of rows with one id, the last counts."""
    rows = rows[np.array([bool(raw.labels and raw.labels[row]) for row in rows], bool)]
    if raw.parts is not None and (tested := raw.parts[rows] == TEST).any():
        notes.append(f"marked test, so not taken in: {count(int(tested.sum()), 'row')}")
        rows = rows[~tested]
    return rows[~pd.Index([raw.ids[row] for row in rows]).duplicated(keep="last")]


def _line(done: Updated) -> str:
    if not done.added and not done.corrected:
        return f"{done.task}: nothing new in {count(done.unchanged, 'row')}"
    parts = [
        f"{count(done.added, 'row')} added",
        f"{done.corrected:,} corrected",
        f"{done.unchanged:,} unchanged",
    ]
    line = f"{done.task}: {', '.join(parts)}"
    if done.new_classes:
        line += f"; new classes: {listed(map(quoted, done.new_classes))}"
    if done.accuracy is not None:
        line += (
            f". Accuracy on the new rows of old classes, before they were taken in: {percent(done.accuracy)}"
        )
    return line
