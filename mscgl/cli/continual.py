"""The commands that make a run folder and describe it."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import mscgl
from mscgl.cli import importing
from mscgl.cli.options import Address, Config, Preset, Seed, Set, Workers, given, show

app = typer.Typer()

Stream = Annotated[
    Path, typer.Argument(metavar="STREAM", help="A folder of task folders, or one task's folder.")
]


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("runs/demo"),
    preset: Preset = "search",
    settings: Set = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Learn three small tasks of icons, from their names and pictures."""
    mscgl.demo(**given(locals()))


@app.command()
def check(
    stream: Stream, preset: Preset = "default", config: Config = None, settings: Set = None, seed: Seed = None
) -> None:
    """Say what a stream holds and what is wrong with it. Trains nothing."""
    mscgl.check(**given(locals()))


def _with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """In place of its `**table`, those of `import table`."""
    *own, _ = inspect.signature(command).parameters.values()
    theirs = inspect.signature(importing.table).parameters
    added = [
        one
        for name, one in theirs.items()
        if name not in {"files", "overwrite", "recipe", *(one.name for one in own)}
    ]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    command.__annotations__ |= {one.name: one.annotation for one in added}
    return command


@app.command()
@_with_table_options
def learn(
    stream: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A table, a folder of task folders, or one task's folder.")
    ],
    out: Annotated[Path, typer.Option(help="The run folder or its URI, new or to be added to.")],
    preset: Annotated[
        str | None, typer.Option(help="quick, default, search, best or paper (default: the run's own).")
    ] = None,
    config: Config = None,
    settings: Set = None,
    seed: Seed = None,
    workers: Workers = None,
    address: Address = None,
    relearn: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Learn this task again.")] = None,
    shrink: Annotated[
        bool, typer.Option("--shrink", help="Let --relearn drop classes or most rows.")
    ] = False,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop searching in time to end by then.")
    ] = None,
    **table: Any,
) -> None:
    """Learn the tasks that the run does not have yet. The same command resumes after a crash."""
    options = given(locals())
    mscgl.learn(**importing.table_options(options.pop("table")), **options)


@app.command()
def report(
    folder: Annotated[
        Path, typer.Argument(metavar="RUN", help="The folder of a learn, compare or multitask.")
    ],
) -> None:
    """Write RUN/report.html, a page that needs no network."""
    print(f"Wrote {mscgl.report(folder)}")


@app.command("settings")
def list_settings(preset: Preset = "default") -> None:
    """List every setting of `learn`, with its value and meaning."""
    from mscgl.runs.settings import run_settings

    show(run_settings(preset))
