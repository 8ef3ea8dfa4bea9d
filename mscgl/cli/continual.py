"""The commands that make a run folder and describe it."""

from pathlib import Path
from typing import Annotated

import typer

import mscgl
from mscgl.cli.options import Address, Config, Preset, Seed, Set, Workers

app = typer.Typer()

Stream = Annotated[
    Path, typer.Argument(metavar="STREAM", help="A folder of task folders, or one task's folder.")
]


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("runs/demo"),
    preset: Preset = "default",
    settings: Set = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Learn three small tasks of icons, from their names and pictures."""
    mscgl.demo(out, preset=preset, settings=settings or (), workers=workers, address=address)


@app.command()
def check(
    stream: Stream, preset: Preset = "default", config: Config = None, settings: Set = None, seed: Seed = None
) -> None:
    """Say what a stream holds and what is wrong with it. Trains nothing."""
    mscgl.check(stream, preset=preset, config=config, settings=settings or (), seed=seed)


@app.command()
def learn(
    stream: Stream,
    out: Annotated[Path, typer.Option(help="The run folder, new or to be added to.")],
    preset: Annotated[
        str | None, typer.Option(help="quick, default, best or paper (default: the run's own).")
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
) -> None:
    """Learn the tasks that the run does not have yet. The same command resumes after a crash."""
    mscgl.learn(
        stream,
        out,
        preset=preset,
        config=config,
        settings=settings or (),
        seed=seed,
        workers=workers,
        address=address,
        relearn=relearn or (),
        shrink=shrink,
        time_limit=time_limit,
    )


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
    from mscgl.base.configuration import describe
    from mscgl.runs.settings import run_settings

    for key, value, meaning in describe(run_settings(preset)):
        print(f"{key}={value}\n    {meaning}")
