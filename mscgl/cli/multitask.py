"""`mscgl multitask`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mscgl
from mscgl.base.terminal import Terminal
from mscgl.cli import options
from mscgl.cli.options import given

app = typer.Typer(help="Learn node labels and graph labels together.", no_args_is_help=True)

Data = Annotated[
    Path, typer.Argument(help="A TU folder or zip, or a folder with nodes.csv, edges.csv and graphs.csv.")
]
Out = Annotated[Path, typer.Option(help="The folder to write. Give it again to resume.")]
Trials = Annotated[int | None, typer.Option(min=0, help="Optuna trials for each model (default 0).")]
Decimal = Annotated[
    Any, typer.Option(parser=str, metavar="MARK", help="The decimal mark, . or , for numbers such as 2,500.")
]


@app.command()
def cv(
    data: Data,
    out: Out,
    folds: Annotated[int | None, typer.Option(min=2, help="Folds (default 10).")] = None,
    trials: Trials = None,
    preset: options.Preset = "default",
    config: options.Config = None,
    settings: options.Set = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    address: options.Address = None,
    decimal: Decimal = None,
) -> None:
    """Measure node and graph accuracy by cross-validation."""
    mscgl.multitask.cv(**given(locals()))


@app.command()
def fit(
    data: Data,
    out: Out,
    trials: Trials = None,
    preset: options.Preset = "default",
    config: options.Config = None,
    settings: options.Set = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    address: options.Address = None,
    decimal: Decimal = None,
) -> None:
    """Train a model on all of the data, and save it."""
    mscgl.multitask.fit(**given(locals()))


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="The folder that `fit` wrote.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for nodes.csv and graphs.csv.")],
    decimal: Decimal = None,
) -> None:
    """Label the nodes and graphs of new data."""
    predictions = mscgl.multitask.predict(model, data, out, decimal=decimal)
    terminal = Terminal(False)
    for note in predictions.notes:
        terminal.say(note)
    for name, table in (("nodes", predictions.nodes), ("graphs", predictions.graphs)):
        blank = f", all blank: the model did not learn to label {name}" * bool(
            (table["prediction"] == "").all()
        )
        terminal.say(f"Wrote {out / name}.csv: {len(table):,} {name}{blank}")


@app.command("settings")
def list_settings(preset: options.Preset = "default") -> None:
    """List every setting of `cv` and `fit`, with its value and meaning."""
    from mscgl.multitask.settings import settings_for

    options.show(settings_for(preset))
