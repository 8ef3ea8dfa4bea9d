"""`update`: labelled rows go into learned tasks, with new classes and corrections."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed, quoted
from mscgl.base.terminal import Terminal, percent
from mscgl.commands.changing import changing
from mscgl.graphs.data.raw import RawGraph
from mscgl.runs import audits
from mscgl.runs.folder import open_store
from mscgl.runs.inputs import Input, Listed, TableSource
from mscgl.runs.matching import by_task, without_tests
from mscgl.runs.offers import Offer
from mscgl.runs.remote import run_folder
from mscgl.runs.results import Ledger
from mscgl.runs.shifts import refuse_shifted
from mscgl.runs.snapshot import Encoding, Snapshot
from mscgl.runs.updating import Options, Updated, update_task
from mscgl.trainers.store.manifest import Change


def update(
    run: str | Path,
    rows: Input,
    task: str | None = None,
    *,
    known: str | Path | None = None,
    edges: "TableSource | None" = None,
    interactions: "TableSource | None" = None,
    sample: bool = False,
    dry_run: bool = False,
    force: bool = False,
    settings: Overrides = (),
    quiet: bool = True,
) -> list[Updated]:
    """Take in the labelled rows of a table, a task folder or a stream, in one commit.

    A row whose id was seen before is a correction. `known` is a stream with old rows, which helps. `sample`
    says that the rows are a fair sample of new ones, each labelled by a person. `dry_run` changes nothing.
    `force` takes labels that seem shifted, or that take back a correction.
    """
    folder = run_folder(run)
    opened = contextlib.nullcontext(open_store(folder)) if dry_run else changing(folder)
    with opened as store, Terminal(quiet) as terminal:
        snapshot = Snapshot(store, Path(known).expanduser() if known else None, settings, serving=False)
        each = snapshot.reader.read_each(rows, task, False, Listed(edges, interactions), True, learning=True)
        encoding, tasks, notes = (
            Encoding(progress=terminal.progress),
            dict[str, tuple[RawGraph, np.ndarray]](),
            [],
        )
        for read in map(without_tests, each.values()):
            usable = replace(read, offers=[_with_inputs(snapshot, offer) for offer in read.offers])
            if not force:
                refuse_shifted(snapshot, usable, encoding)
            tasks |= by_task(usable, snapshot.cards)
            notes += read.notes
        if not tasks:
            raise InputError("\n".join(["there is no labelled row to take in", *dict.fromkeys(notes)]))
        given = [audits.tickets(snapshot.recorded(name).hashed(*its)) for name, its in tasks.items()]
        options = Options(encoding, audits.Returned.among(folder, np.concatenate(given)), sample, force)
        outcomes = [update_task(snapshot, name, *its, options) for name, its in tasks.items()]
        if not dry_run and (changed := [trained for _, trained, _ in outcomes if trained]):
            Ledger(folder).add_samples(
                [(trained.card, one) for _, trained, one in outcomes if trained and one]
            )
            details = {done.task: _counts(done) for done, trained, _ in outcomes if trained}
            store.amend(changed, Change(what=f"update {listed(details)}", details=details))
        for note in dict.fromkeys(notes):
            terminal.say(f"- {note}")
        for done, _, _ in outcomes:
            terminal.say("\n  - ".join([_line(done), *dict.fromkeys(done.notes)]))
        if dry_run:
            terminal.say("A dry run: nothing was changed.")
    return [done for done, _, _ in outcomes]


def _with_inputs(snapshot: Snapshot, offer: Offer) -> Offer:
    """A table cannot hold ready features, and a list of corrections may hold no input. The old rows do."""
    graphs = dict(offer.graphs)
    for name, raw in graphs.items():
        known = snapshot.known(name)
        ready = [key for key, one in snapshot.cards[name].sources.items() if not one.encoder]
        given = any(any(items.keys) for items in raw.to_encode.values()) or any(
            map(any, raw.columns.values())
        )
        if set(ready) <= set(raw.ready) and (given or raw.ready or not known):
            continue
        if not known:
            raise InputError(
                f"{name} reads {listed(ready)}, which these rows lack; --known STREAM finds them by id"
            )
        graphs[name] = replace(known.named(raw.ids), labels=raw.labels, parts=raw.parts)
    return replace(offer, graphs=graphs)


def _counts(done: Updated) -> str:
    line = f"{count(done.added, 'row')} added, {done.corrected:,} corrected, {done.unchanged:,} unchanged"
    line += f", of which {done.relinked:,} have new links" * bool(done.relinked)
    return line + f"; new classes: {listed(map(quoted, done.new_classes))}" * bool(done.new_classes)


def _line(done: Updated) -> str:
    if not done.added and not done.corrected and not done.relinked:
        return f"{done.task}: nothing new in {count(done.unchanged, 'row')}"
    line = f"{done.task}: {_counts(done)}"
    if done.accuracy is None:
        return line
    rows = (
        f"a fair sample of {count(done.sampled, 'new row')}"
        if done.sampled
        else "the new rows of old classes"
    )
    return f"{line}. Accuracy on {rows}, before they were taken in: {percent(done.accuracy)}"
