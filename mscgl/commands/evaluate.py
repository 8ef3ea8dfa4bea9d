"""`evaluate`: a run's figures on a labelled table or stream, beside an earlier version's."""

from collections.abc import Iterator
from pathlib import Path

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.files import write_json
from mscgl.base.problems import count, listed
from mscgl.base.terminal import Terminal, percent
from mscgl.graphs.values.times import shown_time
from mscgl.runs import evaluation
from mscgl.runs.evaluation import Evaluation, Figures
from mscgl.runs.folder import open_store, protect
from mscgl.runs.inputs import Input, Listed, TableSource
from mscgl.runs.remote import run_folder
from mscgl.runs.snapshot import Encoding, Snapshot
from mscgl.trainers.stacking.acceptance import USUAL_PRECISION

_SHOWN_CLASSES, _SHOWN_IDS = 10, 3


def evaluate(
    run: str | Path,
    rows: Input,
    task: str | None = None,
    *,
    version: int | None = None,
    out: str | Path | None = None,
    any_task: bool = False,
    accept: float = USUAL_PRECISION,
    known: str | Path | None = None,
    edges: "TableSource | None" = None,
    interactions: "TableSource | None" = None,
    settings: Overrides = (),
    quiet: bool = True,
) -> Evaluation:
    """Accuracy by task and class, with intervals, on the labelled rows that the run has not learned.

    `version` is one of `history`, to measure on the same rows. `out` names a `.json` file.
    """
    folder = run_folder(run)
    store = open_store(folder)
    protect([out], folder, [rows, edges, interactions])
    if out and Path(out).suffix.lower() != ".json":
        raise InputError(f"--out {out}: the figures are written as JSON, so name a .json file")
    old = Path(known).expanduser() if known else None
    snapshots = [Snapshot(store, old, settings, False, version=one) for one in dict.fromkeys([None, version])]
    with Terminal(quiet) as terminal:
        reads = snapshots[0].reader.read_each(
            rows, task, any_task, Listed(edges, interactions), loose=bool(known), learning=True
        )
        found = evaluation.evaluate(
            snapshots, [*reads.values()], accept, Encoding(progress=terminal.progress)
        )
        _show(found, accept, terminal)
    if out:
        write_json(Path(out).expanduser(), found.model_dump(mode="json"))
    return found


def _show(found: Evaluation, accept: float, terminal: Terminal) -> None:
    earlier = found.earlier
    header = ["Rows", "Accuracy", "95% interval", *([f"Version {earlier.version}"] if earlier else [])]

    def cells(name: str, now: Figures, then: Figures | None) -> list[str]:
        before = [percent(then.accuracy if then else None)] * bool(earlier)
        return [
            name,
            f"{now.rows:,}",
            percent(now.accuracy) + f" ({now.metric})" * (not now.interval),
            "{:.1f} to {:.1f}".format(*now.interval) if now.interval else "-",
            *before,
        ]

    def every_class() -> Iterator[tuple[str, Figures, Figures | None]]:
        for task, figures in found.tasks.items():
            then = earlier.tasks[task].classes if earlier and task in earlier.tasks else {}
            for name, one in figures.classes.items():
                yield f"{task}: {name}" if len(found.tasks) > 1 else name, one, then.get(name)

    tasks = [(name, one, earlier and earlier.tasks.get(name)) for name, one in found.tasks.items()]
    lines = [
        *tasks,
        *[("All", found, earlier)]
        * (len(tasks) > 1 and found.rows == sum(one.rows for one in found.tasks.values())),
    ]
    terminal.table(
        ["Task", *header, "Accepted", "Precision"],
        ([*cells(*line), percent(line[1].accepted), percent(line[1].precision)] for line in lines),
        f"Version {found.version}, with --accept {accept}",
    )
    worst = sorted(every_class(), key=lambda line: line[1].rows * (line[1].accuracy - 100))[:_SHOWN_CLASSES]
    if worst:
        title = "The classes with the most errors; --out has all"
        terminal.table(["Class", *header], (cells(*line) for line in worst), title)
    for task, own in found.tasks.items():
        terminal.figures(task, own.figures)
    if periods := [(task, *one) for task, figures in found.tasks.items() for one in figures.over_time]:
        cells_of = (
            [task, shown_time(start), f"{rows:,}", percent(rate)] for task, start, rows, rate in periods
        )
        terminal.table(["Task", "From", "Rows", "Accuracy"], cells_of, "Over time")
    labels = dict.fromkeys(one.labels_learned for one in found.tasks.values() if one.labels_learned)
    terminal.say(f"Labels learned: {'; '.join(labels)}.")
    if found.unseen:
        terminal.say(f"{found.unseen:.1f}% of the rows are in classes not yet seen, and count as errors.")
    for ids, what in (
        (found.learned, "learned already"),
        (found.near_duplicates, "near-duplicates of learned rows"),
    ):
        if ids:
            terminal.say(
                f"Left out, as {what}: {count(len(ids), 'row')}, such as {listed(ids[:_SHOWN_IDS])}."
            )
    if found.near_duplicates:
        terminal.say(f"With the near-duplicates, the accuracy is {found.accuracy_with_near_duplicates:.1f}.")
