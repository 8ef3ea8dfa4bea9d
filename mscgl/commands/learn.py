"""`learn`: from a stream to a run folder that answers each of its tasks."""

import math
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.files import Scratch
from mscgl.base.terminal import Terminal, percent
from mscgl.commands.run import Run
from mscgl.commands.tables import as_stream
from mscgl.reporting import report
from mscgl.runs.folder import locked
from mscgl.runs.learning import Learning, Request, is_started
from mscgl.runs.remote import run_folder
from mscgl.runs.results import labels_note
from mscgl.runs.settings import run_settings, typed_keys
from mscgl.runs.sources import StreamSource, read_tasks
from mscgl.trainers.metrics import latest
from mscgl.trainers.store import ParameterStore


def learn(
    stream: "StreamSource | pd.DataFrame",
    out: str | Path | None = None,
    *,
    preset: str | None = None,
    config: str | Path | None = None,
    settings: Overrides = (),
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    relearn: str | Sequence[str] = (),
    shrink: bool = False,
    time_limit: float | None = None,
    quiet: bool = False,
    **table: Any,
) -> Run:
    """Learn the tasks of `stream` that the run folder `out` does not have yet, and those in `relearn`.

    `stream` is a folder of task folders, one task's folder, a list of PyG `Data`, or a table. So one call
    starts a run, resumes it after a crash, or adds a task. A table takes the options of `import_table`, and
    its inputs are proposed if none is named. With no `out`, the run lasts as long as the `Run`. `settings`
    holds values by dotted key, on top of the run's own. `shrink` lets a relearn drop classes or most rows.
    `address="none"` needs no Ray.
    """
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"--time-limit must be a number of seconds above 0, not {time_limit}")
    deadline, scratch = time.monotonic() + (time_limit or math.inf), None if out else Scratch()
    folder, table = (
        run_folder(out or scratch or ""),
        {name: one for name, one in table.items() if one is not None},
    )
    store = ParameterStore(folder / "store")
    resolved = run_settings(preset, config, settings, seed, workers, folder if is_started(folder) else None)
    typed = typed_keys(preset, config, settings)
    again, notes = {relearn} if isinstance(relearn, str) else set(relearn), list[str]()
    learned = [task.card for task in store.manifest().tasks if task.card.name not in again]
    with Terminal(quiet) as terminal, as_stream(stream, table, config, settings, terminal) as source:
        tasks = read_tasks(source, resolved, learned, notes)
        if absent := again - {task.name for task in tasks}:
            raise InputError(f"--relearn {min(absent)}: the stream has no such task")
        request = Request(
            tasks, isinstance(source, str | os.PathLike), again, shrink, resolved, typed, deadline
        )
        with locked(folder):
            for note in notes:
                terminal.warn(note)
            Learning(folder, request, terminal).run(address)
            run = Run(scratch or folder)
            show_results(run, terminal)
            terminal.say(f"Report: {report(folder)}")
    return run


def show_results(run: Run, terminal: Terminal) -> None:
    """The closing table."""
    results, cards = run.results, [task.card for task in run.store.manifest().tasks]
    now = zip(results.measurements, latest(results.accuracy), strict=True)
    balanced = [one.balanced_accuracy if one else None for one in results.measurements]
    columns: dict[str, Iterable[object]] = {
        "Task": results.tasks,
        "Validation": map(percent, results.validation_accuracy),
        "Test": (
            percent(one.accuracy if one else last) + (f" ({one.metric})" if one and one.size else "")
            for one, last in now
        ),
        "95% interval": (
            "{:.1f} to {:.1f}".format(*one.interval) if one and one.interval else "-"
            for one in results.measurements
        ),
        "Balanced": map(percent, balanced),
        "Trials": results.trials,
        "Store size": map("{:,}".format, results.stored_parameters),
    }
    terminal.table(list(columns), zip(*columns.values(), strict=True))
    terminal.say(
        f"Average performance (AP) {percent(results.ap)}, average forgetting (AF) {percent(results.af)}"
    )
    terminal.say(labels_note(cards))
    for name, one, rows in zip(results.tasks, results.measurements, results.measured_on, strict=True):
        terminal.figures(name, one.figures if one else {})
        if one and rows != "test":
            terminal.say(
                f"{name}: measured on the latest fair samples of its updates, in place of test rows."
            )
        if one and one.unseen:
            terminal.say(
                f"{name}: {one.unseen:.1f}% of those rows were in classes not yet seen, and count as errors."
            )
