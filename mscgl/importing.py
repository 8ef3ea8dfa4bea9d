"""`mscgl import` in Python. Each function returns what it wrote and what it left out, and prints nothing."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeVar

import pandas as pd
from pydantic import ConfigDict

from mscgl.base.configuration import Overrides, resolve
from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.graphs.data.targets import TargetKind
from mscgl.graphs.encoders.features import Progress, silent
from mscgl.graphs.folders.recipe import Recipe, stream_recipes
from mscgl.graphs.importers.amazon import MIN_CLASS, AmazonImport
from mscgl.graphs.importers.drafts import Imported
from mscgl.graphs.importers.names import folder_name
from mscgl.graphs.importers.npz import import_benchmarks
from mscgl.graphs.importers.roles import refuse_label_as_input
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.importers.table import TableImport
from mscgl.graphs.tables.frames import as_frame
from mscgl.graphs.tables.headers import header_key

File = str | PathLike[str]
Value = TypeVar("Value")
_OPTIONS = {"columns": "--column", "edge_file": "--edges", "interaction_file": "--interactions"}


def import_table(
    files: File | Sequence[File] | pd.DataFrame,
    out: File,
    *,
    id: str | Sequence[str] | None = None,
    task: str | Sequence[str] | None = None,
    label: str | Sequence[str] | None = None,
    tags: str | Sequence[str] = (),
    number: str | Sequence[str] = (),
    levels: str | None = None,
    split: str | Sequence[str] | None = None,
    group: str | Sequence[str] | None = None,
    time: str | Sequence[str] | None = None,
    text: str | Sequence[str] = (),
    image: str | Sequence[str] | None = None,
    column: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    header_rows: int | None = None,
    pictures: File | None = None,
    download: bool = False,
    edges: File | pd.DataFrame | None = None,
    directed: bool | None = None,
    interactions: File | pd.DataFrame | None = None,
    link_by: str | Sequence[str] = (),
    nearest: bool | None = None,
    neighbours: int | None = None,
    recipe: File | None = None,
    overwrite: bool = False,
    config: File | None = None,
    settings: Overrides = (),
    progress: Progress = silent,
) -> Imported:
    """Turn a shop's export, in files or in a frame, into a stream, and keep the recipe in it.

    `id`, `task`, `label`, `split`, `text` and `image` name columns; each defaults to the column of that name,
    and "" stands for none. `column`, or `columns`, names numbers and categories to learn from. Edges come
    from the file `edges`, from the shared columns `link_by`, and from the `nearest` neighbours in the
    features. `recipe` is the stream of an earlier import, whose columns and links are then used for rows
    that need no labels. Rows that share a `group` stay in one part of a split, and with `time` the
    latest are held out. `interactions` is a log of users and rows. `label`, `tags` and `number` name what to
    predict, each one column or several. With `levels`, labels are paths that have it between their levels.
    """
    single = {
        "id": id,
        "task": task,
        "split": split,
        "group": group,
        "image": image,
        "time": time,
    }
    roles: dict[str, object] = {
        role: only(f"--{role}", several(one)) for role, one in single.items() if one is not None
    }
    roles["text"] = several(text)
    roles["columns"] = several([*several(column), *several(columns)])
    links = {"link_by": several(link_by), "nearest": nearest, "neighbours": neighbours, "directed": directed}
    layout = {"sheet": sheet, "encoding": encoding, "header_rows": header_rows}
    layout["pictures"] = None if pictures is None else str(Path(pictures).resolve())
    given = {name: value for name, value in (roles | links).items() if value not in (None, ())}
    given |= {"download": True} if download else {}
    layout = {name: value for name, value in layout.items() if value is not None}
    if isinstance(files, Sequence) and files and isinstance(files[0], Mapping):
        files = as_frame(files)
    tables = [files] if isinstance(files, pd.DataFrame) else _files(files, folders=True)
    listing, log = (one if isinstance(one, pd.DataFrame) else _path(one) for one in (edges, interactions))
    if directed and edges is None:
        raise InputError("--directed is for the links of --edges")
    given |= {
        key: True for key, one in (("edge_file", listing), ("interaction_file", log)) if one is not None
    }
    job = TableImport(tables, _settings(config, settings), overwrite, listing, log, progress)
    targets = _targets(label, tags, number, levels or "")
    if recipe is None:
        asked = Recipe().changed(**given, **layout)
        for name, _ in targets[::-1]:  # no target may be an input of another
            refuse_label_as_input(asked.changed(label=name))
        return job.first([asked.changed(label=name, kind=kind) for name, kind in targets], Path(out))
    given |= {"label": targets[0][0]} if targets[0][0] is not None else {}
    recipes = {name: one.changed(**layout) for name, one in stream_recipes(Path(recipe)).items()}
    if differing := [
        key for key in given if all(getattr(one, key) != given[key] for one in recipes.values())
    ]:
        options = ", ".join(_OPTIONS.get(key) or "--" + key.replace("_", "-") for key in differing)
        raise InputError(f"{options}: not as in the recipe, which decides the columns and the links")
    return job.later(
        recipes, Path(out), same_stream=Path(recipe).resolve().is_relative_to(Path(out).resolve())
    )


def import_amazon(
    files: File | Sequence[File],
    out: File,
    *,
    edges: str | None = None,
    reviews: File | Sequence[File] = (),
    level: int | None = None,
    min_class: int = MIN_CLASS,
    classes: int | None = None,
    max_products: int | None = None,
    description: bool = False,
    download: bool = False,
    overwrite: bool = False,
    config: File | None = None,
    settings: Overrides = (),
    progress: Progress = silent,
) -> Imported:
    """Turn McAuley's product metadata into a stream, one task a file.

    `edges` is "also-viewed", "also-bought" or, with one file of `reviews` for each task, "co-review", or
    several of these with commas between. Labels are the categories at `level` that have `min_class`
    products or more, cut to the `classes` largest. `max_products` keeps the best linked, and `description`
    adds the brand and description to each title.
    """
    job = AmazonImport(
        files=_files(files),
        settings=_settings(config, settings),
        relations=several((edges or ("co-review" if reviews else "also-viewed")).replace(" ", "").split(",")),
        reviews=_files(reviews) if reviews else [],
        level=level,
        min_class=min_class,
        classes=classes,
        max_products=max_products,
        describe=description,
        download=download,
        progress=progress,
    )
    return job.run(Path(out), overwrite)


def import_npz(
    files: File | Sequence[File],
    out: File,
    *,
    classes_per_task: int = 2,
    between_tasks: bool = False,
    overwrite: bool = False,
) -> Imported:
    """Split benchmark graphs into tasks by class, with or without the edges `between_tasks`."""
    return import_benchmarks(_files(files), Path(out), classes_per_task, between_tasks, overwrite)


class _SharedFile(ImportSettings):
    """A configuration file may be the one for `learn`, whose other groups are not this command's concern."""

    model_config = ConfigDict(extra="ignore")


def _settings(config: File | None, overrides: Overrides) -> ImportSettings:
    resolve(ImportSettings, {"default": {}}, overrides=overrides)
    return resolve(_SharedFile, {"default": {}}, config=_path(config), overrides=overrides)


def only(option: str, values: Sequence[Value]) -> Value | None:
    """The value of an option that cannot be repeated, or None."""
    if len(values) > 1:
        raise InputError(
            f"{option} can be given once, and was given {listed(map(quoted, values))}; choose one"
        )
    return values[0] if values else None


def _targets(
    label: str | Sequence[str] | None, tags: str | Sequence[str], number: str | Sequence[str], levels: str
) -> list[tuple[str | None, TargetKind]]:
    """With none named, it is the column `label`."""
    kinds = [TargetKind(levels=levels), TargetKind(column="tags"), TargetKind(column="number")]
    named = (() if label is None else label, tags, number)
    targets = [(name, kind) for names, kind in zip(named, kinds, strict=True) for name in several(names)]
    if len({header_key(folder_name(name)) for name, _ in targets}) < len(targets):
        raise InputError(
            f"of the columns to predict, {listed(quoted(name) for name, _ in targets)}, two are one"
        )
    if len(targets) > 1:
        return [(name, kind.model_copy(update={"shared": name})) for name, kind in targets]
    return [*targets] or [(None, kinds[0])]


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def several(columns: str | Sequence[str]) -> tuple[str, ...]:
    """The names of an option that may be repeated."""
    return (columns,) if isinstance(columns, str) else tuple(dict.fromkeys(columns))


def _files(files: File | Sequence[File], folders: bool = False) -> list[Path]:
    paths = [Path(files)] if isinstance(files, str | PathLike) else [Path(file) for file in files]
    if absent := [
        f"{path}: no such file" for path in paths if not (path.is_file() or (folders and path.is_dir()))
    ]:
        raise InputError("\n".join(absent))
    if not paths:
        raise InputError("give at least one file to import")
    return list(dict.fromkeys(paths))
