"""`mscgl import table|amazon|npz`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mscgl
from mscgl.base.terminal import Terminal
from mscgl.cli.options import Config, Set, given

if TYPE_CHECKING:
    from mscgl.graphs.importers.drafts import Imported

app = typer.Typer(help="Turn the files you have into a stream of task folders.", no_args_is_help=True)

_CLASSES_SHOWN = 40
Files = Annotated[list[Path], typer.Argument(metavar="FILE", help="One or more files.", show_default=False)]
Out = Annotated[Path, typer.Option(metavar="STREAM", help="The folder to write the tasks into.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace tasks that were imported before.")]
Download = Annotated[bool, typer.Option("--download", help="Fetch the pictures that are given by URL.")]


def _column(help: str) -> Any:
    return typer.Option(
        metavar="COLUMN", help=help, rich_help_panel="Columns (default: the one of that name)"
    )


def _target(help: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="What to predict: one column or several")


def _file(help: str, metavar: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="The file", show_default=False)


def _link(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Edges", show_default=False)


@app.command()
def table(
    files: Files,
    out: Out,
    id: Annotated[list[str] | None, _column("Identifies a row.")] = None,
    task: Annotated[
        list[str] | None, _column("Each value becomes a task; without it, each file does.")
    ] = None,
    label: Annotated[list[str] | None, _target("A class to predict (default: the column `label`).")] = None,
    tags: Annotated[list[str] | None, _target("Tags to predict, as a list or with ; | or , between.")] = None,
    number: Annotated[list[str] | None, _target("A number to predict.")] = None,
    levels: Annotated[
        str | None, _target("Labels are paths, with this between the levels.", "SEPARATOR")
    ] = None,
    split: Annotated[
        list[str] | None, _column("train, val or test, if you have a split of your own.")
    ] = None,
    text: Annotated[list[str] | None, _column("Text; may be repeated.")] = None,
    image: Annotated[list[str] | None, _column("A picture's path or URL.")] = None,
    column: Annotated[
        list[str] | None, _column("A number or a category to learn from, such as a price; may be repeated.")
    ] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Rows that share it, such as a product's sizes, are split as one."
        ),
    ] = None,
    time: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="When each row came. The latest rows validate and test."),
    ] = None,
    sheet: Annotated[str | None, _file("The sheet of a workbook.", "NAME")] = None,
    encoding: Annotated[str | None, _file("Of text that is not Unicode, such as cp1252.", "NAME")] = None,
    header_rows: Annotated[
        int | None, _file("0: columns go by position. 2: a row of units or names follows the header.", "N")
    ] = None,
    edges: Annotated[
        list[Path] | None,
        _link("A table of `source` and `target`, perhaps with `kind`, `weight` and `time`.", metavar="FILE"),
    ] = None,
    directed: Annotated[
        bool | None, _link("Those edges have a direction (default: if only some go both ways).")
    ] = None,
    interactions: Annotated[
        list[Path] | None, _link("A log of users as `source` and rows as `target`.", metavar="FILE")
    ] = None,
    link_by: Annotated[
        list[str] | None,
        _link("Link rows that share this, such as a brand; may be repeated.", metavar="COLUMN"),
    ] = None,
    nearest: Annotated[bool | None, _link("Link rows with like features, for learning only.")] = None,
    neighbours: Annotated[int | None, _link("Links a row for --link-by and --nearest (default 10).")] = None,
    recipe: Annotated[
        Path | None,
        typer.Option(metavar="STREAM", help="Treat new rows as that stream's were; needs no labels."),
    ] = None,
    pictures: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Where picture paths start (default: beside the table)."),
    ] = None,
    download: Download = False,
    overwrite: Overwrite = False,
    config: Config = None,
    settings: Set = None,
) -> None:
    """A shop's export: one table, with no edges and no task folders."""
    options = table_options(locals())
    with Terminal() as terminal:
        imported = mscgl.import_table(**options, progress=terminal.progress)
    if recipe:
        _show(imported, ["predict", "RUN", str(out), "--out", "predictions.csv"])
    else:
        _show(imported, ["learn", str(out), "--out", "RUN"])


def table_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those that were given, as `import_table` takes them."""
    options = {name: one for name, one in given(arguments).items() if (name, one) != ("download", False)}
    for name in options.keys() & {"edges", "interactions"}:
        from mscgl.importing import only

        options[name] = only(f"--{name}", options[name])
    return options


@app.command()
def amazon(
    files: Files,
    out: Out,
    edges: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="also-viewed (default), also-bought, co-review, or a,b."),
    ] = None,
    reviews: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Reviews for co-review edges, one for each FILE."),
    ] = None,
    level: Annotated[
        int | None,
        typer.Option(help="Category level; 1 is the department (default: the first with two classes)."),
    ] = None,
    min_class: Annotated[int, typer.Option(help="Products of a smaller class stay unlabelled.")] = 8,
    classes: Annotated[int | None, typer.Option(help="Label only this many classes, the largest.")] = None,
    max_products: Annotated[int | None, typer.Option(help="Keep this many a task, the best linked.")] = None,
    description: Annotated[
        bool, typer.Option("--description", help="Add the brand and description to every title.")
    ] = False,
    download: Download = False,
    overwrite: Overwrite = False,
    config: Config = None,
    settings: Set = None,
) -> None:
    """McAuley's Amazon product metadata of 2014, 2018 or 2023, gzipped or not: one task a file."""
    options = given(locals())
    with Terminal() as terminal:
        imported = mscgl.import_amazon(**options, progress=terminal.progress)
    _show(imported, ["learn", str(out), "--out", "RUN"])


@app.command()
def npz(
    files: Files,
    out: Out,
    classes_per_task: Annotated[int, typer.Option(help="A class that is left over joins the last task.")] = 2,
    between_tasks: Annotated[
        bool,
        typer.Option("--between-tasks", help="Keep other tasks' nodes, unlabelled, and the edges to them."),
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """A benchmark graph in gnn-benchmark's layout, split into tasks by class."""
    _show(mscgl.import_npz(**given(locals())), ["learn", str(out), "--out", "RUN"])


def _show(imported: "Imported", next_command: list[str]) -> None:
    from mscgl.base.problems import count

    say = Terminal().say
    for task in imported.tasks:
        classes = f", {count(len(task.classes), 'class')}" if task.classes else ""
        say(f"{task.folder}: {count(task.nodes, 'node')}, {count(task.edges, 'edge')}{classes}")
        for label, total in list(task.classes.items())[:_CLASSES_SHOWN]:
            say(f"{total:>9,}  {label if label.isprintable() else repr(label)}")
        if len(task.classes) > _CLASSES_SHOWN:
            say(f"{'':9}  and {len(task.classes) - _CLASSES_SHOWN:,} more")
        for note in task.notes:
            say(f"  - {note}")
    for note in imported.notes:
        say(f"- {note}")
    say(f"Next: mscgl {shlex.join(next_command)}")
