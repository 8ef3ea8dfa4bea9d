"""The commands that answer rows with a run, and those that change it without learning."""

from pathlib import Path
from typing import Annotated

import typer

import mscgl
from mscgl.base.files import lasting
from mscgl.base.terminal import printable
from mscgl.cli.options import Known, RunFolder, Set, given

app = typer.Typer()

Rows = Annotated[
    Path, typer.Argument(metavar="INPUT", help="A table like the imported one, a task folder or a stream.")
]
Task = Annotated[
    str | None, typer.Option(metavar="NAME", help="The rows' task (default: as their folder or table says).")
]
AnyTask = Annotated[bool, typer.Option("--any-task", help="Choose each row's task too.")]
Edges = Annotated[Path | None, typer.Option(metavar="FILE", help="For a table: `source` and `target` ids.")]
Interactions = Annotated[
    Path | None, typer.Option(metavar="FILE", help="For a table: a log of users and rows.")
]


@app.command()
def predict(
    run: RunFolder,
    rows: Rows,
    out: Annotated[Path, typer.Option(help="The file to write: .csv, .xlsx, .parquet, .jsonl and more.")],
    task: Task = None,
    any_task: AnyTask = False,
    known: Known = None,
    edges: Edges = None,
    interactions: Interactions = None,
    top: Annotated[int, typer.Option(metavar="K", help="Give the K likeliest classes.")] = 1,
    accept: Annotated[
        float | None, typer.Option(metavar="PRECISION", help="Mark the rows that are safe at, say, 0.95.")
    ] = None,
    audit: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Hold back that share of the accepted rows, at random, for a person."
        ),
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say what weighed most for each row.")] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    embeddings: Annotated[Path | None, typer.Option(help="A .npy file for the node embeddings.")] = None,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to encode a large table on.")] = None,
    settings: Set = None,
) -> None:
    """Write each row's prediction and confidence."""
    options = given(locals())
    table = mscgl.predict(graph=options.pop("rows"), **options, quiet=False)
    line = f"Wrote {len(table):,} predictions to {out}"
    for column in table.filter(regex="(^|:)accepted$"):
        target = column.removesuffix("accepted")
        line += f"; {target}{' ' * bool(target)}{table[column].sum():,} are accepted"
        line += f", and {table[target + 'audit'].sum():,} more held back for the audit" if audit else ""
    print(printable(line))


@app.command()
def update(
    run: RunFolder,
    rows: Rows,
    task: Task = None,
    known: Known = None,
    edges: Edges = None,
    interactions: Interactions = None,
    sample: Annotated[
        bool,
        typer.Option("--sample", help="The rows are a fair sample of new ones, so figures may follow them."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Take labels that seem shifted, or that take back a correction.")
    ] = False,
    settings: Set = None,
) -> None:
    """Take in labelled rows: new ones, new classes and corrections. It needs no old data."""
    mscgl.load(run, known=known, settings=settings or ()).update(
        rows,
        task,
        edges=edges,
        interactions=interactions,
        sample=sample,
        dry_run=dry_run,
        force=force,
        quiet=False,
    )


@app.command()
def evaluate(
    run: RunFolder,
    rows: Rows,
    task: Task = None,
    version: Annotated[int | None, typer.Option(metavar="N", help="Measure this version too.")] = None,
    out: Annotated[Path | None, typer.Option(help="A .json file for every figure.")] = None,
    any_task: AnyTask = False,
    accept: Annotated[float, typer.Option(metavar="PRECISION", help="The one to accept rows at.")] = 0.95,
    known: Known = None,
    edges: Edges = None,
    interactions: Interactions = None,
    settings: Set = None,
) -> None:
    """Measure the run on labelled rows. Those that it has learned are left out."""
    mscgl.load(run, known=known, settings=settings or ()).evaluate(
        rows,
        task,
        version=version,
        out=out and lasting(out),
        any_task=any_task,
        accept=accept,
        edges=edges,
        interactions=interactions,
        quiet=False,
    )


@app.command()
def relabel(
    run: RunFolder,
    task: Annotated[str, typer.Argument(metavar="TASK")],
    old: Annotated[str, typer.Argument(metavar="OLD", help="One of its classes.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A new name, or the class to merge it into.")],
) -> None:
    """Rename a class, or merge two."""
    merged = mscgl.relabel(run, task, old, new)
    print(printable(f"{task}: {old!r} is now {'part of ' * merged}{new!r}"))


@app.command()
def history(run: RunFolder) -> None:
    """List the run's last versions, and what made each. A star marks the present one."""
    for one in mscgl.history(run).to_dict("records"):
        time = f"{one['time']:%Y-%m-%d %H:%M} UTC  " if one["time"] == one["time"] and one["time"] else ""
        after = f", after version {one['after']}" * (one["after"] not in (None, one["version"] - 1))
        line = f"{'*' if one['current'] else ' '} {one['version']:>3}  {time}{one['command']}{after}"
        print(printable("\n         ".join([line, *one["changes"].splitlines()])))


@app.command()
def undo(
    run: RunFolder,
    to: Annotated[int | None, typer.Option(metavar="N", help="A version that `history` lists.")] = None,
) -> None:
    """Return to the run before the last learn, update, relabel or forget, or to another version."""
    undone = mscgl.undo(run, to)
    print(printable(f"Undone: {undone}" if to is None else f"The run is at version {to}."))


@app.command()
def forget(
    run: RunFolder,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The task to drop.")],
    erase: Annotated[
        bool, typer.Option("--erase", help="Delete it from every version, and empty the feature cache.")
    ] = False,
) -> None:
    """Drop a task. Every other task answers as before."""
    heirs = mscgl.forget(run, name, erase=erase)
    lines = [
        f"Dropped {name}."
        + (
            " Its own files are deleted from every version, and the feature cache is emptied."
            if erase
            else " Its files stay for `undo`, for ten versions; --erase deletes them now."
        ),
        *([f"Its blocks stay, for {', '.join(heirs)} to build on."] if heirs else []),
        "This is not unlearning: later tasks keep what they learned from it.",
    ]
    print(printable("\n".join(lines)))
