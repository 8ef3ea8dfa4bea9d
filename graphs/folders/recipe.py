"""How a table became a task, kept so that the next export is read in the same way."""

import codecs
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator

from mscgl.base.errors import InputError
from mscgl.base.settings import Settings
from mscgl.graphs.data.targets import CLASSES, TargetKind
from mscgl.graphs.data.task import FIELD_BREAK, Source
from mscgl.graphs.tables.headers import Layout

FILE_NAME = "recipe.json"
"""In a stream: the recipe of the latest import, with the tasks that it made."""
MARK = ".imported"
"""In a task folder that an import made: its own recipe, or nothing if it did not come from a table."""
_PER_TASK = ("tasks", "task_values", "encoders")


class Recipe(Settings):
    """Columns go by their names in the user's table."""

    format: Literal[1, 2, 3, 4] = 4
    """A stored task goes on reading rows as it learned them: see `raw`, `by_value` and `field_break`."""
    id: str | None = None
    """None where the ids are row numbers."""
    task: str | None = None
    label: str | None = None
    kind: TargetKind = CLASSES
    """What that column holds."""
    split: str | None = None
    group: str | None = None
    """Rows that share it stay in one part of a split."""
    time: str | None = None
    """When each row came."""
    text: tuple[str, ...] = ()
    image: str | None = None
    columns: tuple[str, ...] = ()
    """Numbers and categories."""
    commas: tuple[str, ...] = ()
    """Those of them that have decimal commas."""
    truths: tuple[str, ...] = ()
    """The columns in which `False` is a value. In the others it is an empty cell, as Odoo writes one."""
    pictures: str | None = None
    """The absolute folder that picture paths start from, if not the table's own."""
    download: bool = False
    sheet: str | None = None
    encoding: str | None = None
    header_rows: int | None = Field(None, ge=0, le=30)
    edge_file: bool = False
    """Whether a file gave edges."""
    directed: bool | None = None
    """Whether those have a direction. None until the import has seen them."""
    interaction_file: bool = False
    link_by: tuple[str, ...] = ()
    nearest: bool = False
    neighbours: int = Field(10, ge=1, le=200)
    sources: dict[str, Source] = Field(default_factory=dict)
    """The encoders in whose features the nearest neighbours were found."""
    encoders: dict[str, Any] = Field(default_factory=dict)
    """The `encoders.*` settings that the import was given."""
    data: dict[str, Any] = Field(default_factory=dict)
    """The same of `data.*`, such as the cells that stand for no label."""
    task_values: tuple[str, ...] = ()
    """The cells of the task column that one task stands for."""
    tasks: tuple[str, ...] = ()
    """In a stream's recipe, its task folders."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is unknown; try cp1252, cp1251, shift_jis or gbk") from None
        return name and codecs.lookup(name).name

    @property
    def raw(self) -> bool:
        """Whether text keeps its markup, and new rows are linked to their nearest."""
        return self.format == 1

    @property
    def by_value(self) -> bool:
        """Whether `False` may be an empty cell, and an object in a text is read as its words."""
        return self.format > 2

    @property
    def field_break(self) -> str:
        """What joins the `text` columns."""
        return FIELD_BREAK if self.format > 3 else "\n"

    @property
    def layout(self) -> Layout:
        return Layout(self.sheet, self.encoding, self.header_rows)

    @property
    def reading(self) -> str:
        """Equal for two recipes that make the same of a row."""
        return self.model_dump_json(exclude=set(_PER_TASK))

    def changed(self, **values: Any) -> "Recipe":
        try:
            return Recipe.model_validate(self.model_dump() | values)
        except ValidationError as error:
            raise InputError(_explain(error)) from None

    def as_json(self) -> bytes:
        return (self.model_dump_json(indent=2) + "\n").encode()


def task_recipe(folder: Path) -> Recipe | None:
    """The recipe that a task folder was imported with, or None if it was not made from a table."""
    mark = folder / MARK
    if not mark.is_file():
        return None
    if mark.stat().st_size:
        return load_recipe(mark)
    folder = folder.resolve()
    if not (folder.parent / FILE_NAME).is_file():
        return None
    shared = load_recipe(folder.parent / FILE_NAME)
    return shared.changed(tasks=()) if shared.format == 1 and folder.name in shared.tasks else None


def stream_recipes(stream: Path) -> dict[str, Recipe]:
    """By task, from a stream, from its recipe.json, or from one of its task folders."""
    if own := task_recipe(stream):
        return {stream.resolve().name: own}
    recipes = folder_recipes(stream.parent if stream.name == FILE_NAME else stream)
    if stream.is_file() or (stream / FILE_NAME).is_file() or not recipes:
        shared = load_recipe(stream)
        listed = {name: recipes.get(name) or shared.changed(tasks=()) for name in shared.tasks}
        recipes = listed if stream.is_file() else listed | recipes
    if not recipes:
        raise InputError(f"{stream}: the recipe names no task")
    return recipes


def folder_recipes(stream: Path) -> dict[str, Recipe]:
    """Those of the task folders that a stream has now."""
    folders = sorted(mark.parent for mark in stream.glob(f"*/{MARK}"))
    return {folder.name: recipe for folder in folders if (recipe := task_recipe(folder))}


def load_recipe(path: Path) -> Recipe:
    """From the file, or from the stream that holds it."""
    path = path / FILE_NAME if path.is_dir() else path
    try:
        return Recipe.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a stream that `mscgl import table` wrote") from None
    except ValidationError as error:
        raise InputError(f"{path}: not a recipe: {_explain(error)}") from None


def _explain(error: ValidationError) -> str:
    return "; ".join(
        " ".join([*map(str, found["loc"]), found["msg"].removeprefix("Value error, ").lower()])
        for found in error.errors()[:5]
    )
