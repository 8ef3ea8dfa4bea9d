"""`review`: the labels of a stream that are probably wrong, the likeliest first."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed, quoted
from mscgl.base.terminal import Terminal
from mscgl.graphs.data.raw import RawTask, picked
from mscgl.graphs.data.splits import PART_NAMES
from mscgl.graphs.data.targets import Numbers
from mscgl.graphs.data.task import labelled_as
from mscgl.graphs.encoders.features import encode_graph, encode_names
from mscgl.graphs.folders.reading import read_task
from mscgl.graphs.folders.recipe import FILE_NAME
from mscgl.graphs.folders.streams import task_folders, task_name
from mscgl.graphs.tables import write_table
from mscgl.graphs.tables.writing import check_table_name
from mscgl.reporting.review_page import write_review
from mscgl.runs.folder import open_store, protect
from mscgl.runs.recorded import Recorded
from mscgl.runs.remote import run_folder
from mscgl.runs.settings import RunSettings, run_settings
from mscgl.runs.sources import StreamSource, read_tasks, reading_of
from mscgl.trainers.members.registry import MEMBERS, member_named
from mscgl.trainers.store.manifest import Manifest, TaskRecord

_FOR_ALL_ROWS = ["split", "prediction", "probability"]
_DECIMALS, _DOUBTED = 6, "\0doubted"


def review(
    run: str | Path,
    stream: StreamSource,
    out: str | Path | None = None,
    *,
    task: str | None = None,
    all_rows: bool = False,
    settings: Overrides = (),
    quiet: bool = True,
) -> pd.DataFrame:
    """`id`, `task`, `label`, `suggestion` and `confidence` for each row whose held-out prediction disagrees.

    The row's inputs follow, so that the table can go into `update` once its labels are put right.
    `confidence` is the probability that the label is wrong. `all_rows` gives every labelled row, and adds
    its `split`, its held-out `prediction` and that one's `probability`. `out` names a table or an .html page.
    """
    folder = run_folder(run)
    store = open_store(folder)
    protect([out], folder, [Path(stream) / FILE_NAME] if isinstance(stream, str | Path) else [])
    as_page = Path(out or "").suffix.lower() in (".html", ".htm")
    if out and not as_page:
        check_table_name(out)
    manifest, resolved = store.manifest(), run_settings(settings=settings, run=folder)
    with Terminal(quiet) as terminal:
        tasks = {
            raw.name: _as_now(raw, Recorded.of(store, raw.name), resolved.seed)
            for raw in _read(stream, task, manifest, resolved, terminal)
        }
        parts: list[pd.DataFrame] = []
        for raw in tasks.values():
            terminal.progress("Reviewing tasks", len(parts), len(tasks))
            parts.append(_judged(raw, manifest.task(raw.name), resolved, terminal))
    every = (
        pd.concat(parts).fillna("").sort_values("confidence", ascending=False, kind="stable").round(_DECIMALS)
    )
    doubted = every.pop(_DOUBTED)
    table = every if all_rows else every[doubted].drop(columns=_FOR_ALL_ROWS)
    if out:
        path = Path(out).expanduser()
        if as_page:
            write_review(path, table, tasks, len(every))
        else:
            write_table(table, path)
        terminal.say(f"Wrote {out}: {doubted.sum():,} of {count(len(every), 'label')} are in doubt")
    return table.reset_index(drop=True)


def _read(
    stream: StreamSource, task: str | None, manifest: Manifest, settings: RunSettings, terminal: Terminal
) -> list[RawTask]:
    """The stream's tasks that the run has, each read as it was when it was learned."""
    cards = [manifest.task(name).card for name in (manifest.names if task is None else [task])]
    found: dict[str, Path | RawTask]
    if isinstance(stream, str | os.PathLike):
        found = {task_name(folder): folder for folder in task_folders(Path(stream).expanduser())}
    else:
        found = {raw.name: raw for raw in read_tasks(stream, settings, cards)}
    if len(found) == len(cards) == 1 and found.keys().isdisjoint(manifest.names):
        found = {cards[0].name: found.popitem()[1]}
    if not (tasks := [(card, found[card.name]) for card in cards if card.name in found]):
        wanted = listed(quoted(card.name) for card in cards) or "none yet"
        raise InputError(f"the stream has {listed(map(quoted, found))}, and the run's tasks are {wanted}")
    if task is None and (new := [name for name in found if name not in manifest.names]):
        terminal.warn(f"not learned yet, so not reviewed: {listed(new)}")
    return [
        replace(
            read_task(one, reading_of(card), settings.seed) if isinstance(one, Path) else one, name=card.name
        )
        for card, one in tasks
    ]


def _as_now(raw: RawTask, recorded: Recorded, seed: int) -> RawTask:
    """With the labels that updates have corrected since the stream was made."""
    labels, (nodes, corrected) = np.array(raw.labels, object), recorded.outdated(raw)
    labels[nodes] = corrected
    return recorded.split(replace(raw, labels=labels.tolist()), seed)


def _judged(raw: RawTask, record: TaskRecord, settings: RunSettings, terminal: Terminal) -> pd.DataFrame:
    """Every labelled row of a task, indexed by its row number."""
    # These are slow to import, so bad input is answered first.
    from mscgl.trainers.inference.reviewing import judge, judge_values

    sources = record.card.sources
    graph = encode_graph(raw, sources, settings.encoders, progress=terminal.progress)
    task = raw.split.task(raw.name, graph).training
    if graph.texts is not None and not isinstance(task.target, Numbers):
        task = replace(task, names=encode_names(task.classes, sources["text"], settings.encoders))
    every = {name: member_named(name) for name in (*MEMBERS.own, *record.members)}
    every = {name: one for name, one in every.items() if isinstance(task.target, one.targets)}
    members = {name: one for name, one in every.items() if not one.searched and one.reads(graph)}
    if all(one.intercepts for one in members.values()):
        raise InputError(f"{raw.folder}: has none of the inputs that {raw.name} was learned with")

    labels, classes = np.array(raw.labels, object), np.array(task.classes, object)
    nodes = np.flatnonzero(labels != "")
    rows = labelled_as(task.target, nodes, labels[nodes].tolist(), raw.split.groups[nodes])
    if task.target.single:
        verdicts = judge(task, members, rows)
        suggested, predicted = classes[verdicts.suggested], classes[verdicts.predicted]
        doubt, probability = verdicts.doubt, verdicts.probability
        doubted = ~task.target.right({"prediction": predicted}, labels[nodes].tolist())
    else:
        said = judge_values(task, members, rows)
        suggested = predicted = said["prediction"].astype(str)
        doubt, probability = said["doubt"], said.get("confidence", np.full(len(nodes), ""))
        doubted = ~task.target.right(said, labels[nodes].tolist())
    columns = {
        "id": [raw.ids[node] for node in nodes],
        "task": raw.name,
        "label": labels[nodes],
        "suggestion": suggested,
        "confidence": doubt,
        "split": [PART_NAMES.get(part, "") for part in raw.split.parts[nodes].tolist()],
        "prediction": predicted,
        "probability": probability,
        _DOUBTED: doubted,
    }
    inputs = {kind: items.values for kind, items in raw.to_encode.items()} | dict(raw.columns)
    columns |= {name: picked(cells, nodes) for name, cells in inputs.items() if name not in columns}
    if "image" in raw.to_encode:
        columns["image"] = [str(one) for one in columns["image"]]
    return pd.DataFrame(columns, index=nodes)
