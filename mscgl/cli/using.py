"""The commands that put a run to work beside `predict`."""

from pathlib import Path
from typing import Annotated

import typer

import mscgl
from mscgl.cli.options import RunFolder, Set, given

app = typer.Typer()


@app.command()
def review(
    run: RunFolder,
    stream: Annotated[
        Path, typer.Argument(metavar="STREAM", help="The labelled tasks, or one task's folder.")
    ],
    out: Annotated[
        Path, typer.Option(help="A table, such as .csv or .xlsx, or an .html page with pictures.")
    ],
    task: Annotated[str | None, typer.Option(help="Review this task alone.")] = None,
    all_rows: Annotated[
        bool, typer.Option("--all", help="Write every labelled row, with its split and held-out prediction.")
    ] = False,
    settings: Set = None,
) -> None:
    """List the labels that are probably wrong, the likeliest first."""
    mscgl.review(**given(locals()), quiet=False)


@app.command()
def export(
    run: RunFolder,
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task that has networks.")],
    out: Annotated[Path, typer.Option(metavar="FILE.pt2", help="For torch.export.load.")],
) -> None:
    """Write a task's networks as a program that needs torch alone."""
    mscgl.export(**given(locals()), quiet=False)


@app.command()
def serve(
    run: RunFolder,
    known: Annotated[
        Path | None, typer.Option(metavar="STREAM", help="The old rows, for new ones to be linked to.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token in $MSCGL_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    settings: Set = None,
) -> None:
    """Answer POST /predict over HTTP, always from the run's latest state."""
    mscgl.serve(**given(locals()))
