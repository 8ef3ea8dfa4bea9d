"""The commands that measure methods and settings on a stream."""

from pathlib import Path
from typing import Annotated

import typer

import mscgl
from mscgl.cli.continual import Stream
from mscgl.cli.options import Address, Config, Preset, Seed, Set, Workers, given

app = typer.Typer()

Out = Annotated[Path, typer.Option(help="The folder to write. Give it again to resume, or to add more.")]


@app.command()
def compare(
    stream: Stream,
    out: Out,
    methods: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="Of mscgl, finetune, lwf, ewc, mas, gem, twp, joint, independent, linear, linear-refit, "
            "tfidf and encoder-finetune. `all` leaves out the last, which takes minutes a task.",
        ),
    ] = "all",
    seeds: Annotated[int, typer.Option(help="Runs of each method, from --seed upwards.")] = 3,
    any_task: Annotated[bool, typer.Option("--any-task", help="Name no task at the tests.")] = False,
    preset: Preset = "default",
    config: Config = None,
    settings: Set = None,
    seed: Seed = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Measure MSCGL against the baselines on your own stream."""
    mscgl.compare(**given(locals()))


@app.command()
def tune(
    stream: Stream,
    out: Out,
    trials: Annotated[int, typer.Option(help="Trials in all. Each learns the whole stream.")] = 12,
    method: Annotated[str, typer.Option(help="mscgl, or the baseline whose coefficients to tune.")] = "mscgl",
    size_cost: Annotated[
        float, typer.Option(help="The points of validation AP that a doubling of the store must earn.")
    ] = 0.25,
    preset: Preset = "default",
    config: Config = None,
    settings: Set = None,
    seed: Seed = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Search for better settings on validation nodes, and write best.yaml, a file for --config."""
    mscgl.tune(**given(locals()))
