"""The options that the commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mscgl.base.files import lasting

Preset = Annotated[str, typer.Option(help="quick, default, search, best or paper.")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")
]
Seed = Annotated[int | None, typer.Option(min=0, help="Seeds splits, search and weights (default 0).")]
Workers = Annotated[int | None, typer.Option(min=1, help="Trials at once (default: as many as fit).")]
Address = Annotated[
    str | None,
    typer.Option(
        help="A Ray cluster, `local`, or `none` for no Ray (default: `ray up`'s cluster, else local)."
    ),
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or its URI.", callback=lasting)]
Known = Annotated[Path | None, typer.Option(metavar="STREAM", help="Old rows, for their links and labels.")]


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's `locals()` on entry, for the function of its name, whose own defaults fill in for None."""
    found = {name: value for name, value in arguments.items() if value is not None}
    return found | ({"out": lasting(found["out"])} if "out" in found else {})


def show(settings: Any) -> None:
    from mscgl.base.configuration import describe

    for key, value, meaning in describe(settings):
        print(f"{key}={value}\n    {meaning}")
