"""The commands that answer rows with a run, and those that change it without learning."""

from pathlib import Path
from typing import Annotated

import typer

import mscgl
from mscgl.base.terminal import printable
from mscgl.cli.options import Known, RunFolder, Set

app = typer.Typer()

Rows = Annotated[
    Path, typer.Argument(metavar="INPUT", help="A table like the imported one, a task folder or a stream.")
]
Task = Annotated[
    str | None, typer.Option(metavar="NAME", help="The rows' task (default: as their folder or table says).")
]
Edges = Annotated[Path | None, typer.Option(metavar="FILE", help="For a table: `source` and `target` ids.")]


@app.command()
def predict(
    run: RunFolder,
    rows: Rows,
    out: Annotated[Path, typer.Option(help="The file to write: .csv, .tsv, .parquet or .jsonl.")],
    task: Task = None,
    any_task: Annotated[bool, typer.Option("--any-task", help="Choose each row's task too.")] = False,
    known: Known = None,
    edges: Edges = None,
    top: Annotated[int, typer.Option(metavar="K", help="Give the K likeliest classes.")] = 1,
    accept: Annotated[
        float | None, typer.Option(metavar="PRECISION", help="Mark the rows that are safe at, say, 0.95.")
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
    table = mscgl.load(run, known=known, settings=settings or ()).predict(
        rows,
        task,
        out=out,
        any_task=any_task,
        edges=edges,
        top=top,
        accept=accept,
        explain=explain,
        probabilities=probabilities,
        embeddings=embeddings,
        address=address,
        quiet=False,
    )
    accepted = f"; {table['accepted'].sum():,} are accepted" if accept else ""
    print(printable(f"Wrote {len(table):,} predictions to {out}{accepted}"))


@app.command()
def update(
    run: RunFolder,
    rows: Rows,
    task: Task = None,
    known: Known = None,
    edges: Edges = None,
    settings: Set = None,
) -> None:
    """Take in labelled rows: new ones, new classes and corrections. It needs no old data."""
    mscgl.update(run, rows, task, known=known, edges=edges, settings=settings or (), quiet=False)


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
def undo(run: RunFolder) -> None:
    """Return to the store before the last learn, update, relabel or forget."""
    print(printable(f"Undone: {mscgl.undo(run)}"))


@app.command()
def forget(
    run: RunFolder,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The task to drop.")],
    erase: Annotated[
        bool, typer.Option("--erase", help="Delete its files now, so that undo cannot work.")
    ] = False,
) -> None:
    """Drop a task. Every other task answers as before."""
    heirs = mscgl.forget(run, name, erase=erase)
    lines = [
        f"Dropped {name}."
        + (
            " Its own files are deleted."
            if erase
            else " Its files stay for `undo` until the next change; --erase deletes them now."
        ),
        *([f"Its blocks stay, for {', '.join(heirs)} to build on."] if heirs else []),
        "This is not unlearning: later tasks keep what they learned from it.",
    ]
    print(printable("\n".join(lines)))
