"""A shop's export, with each column under the role that a recipe gives it.

Cells are arrays of Python strings: with pandas, one row would take longer to read than to encode.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import SHOWN, count, quoted
from mscgl.graphs.folders.nodes import COLUMN, LINK
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.importers.markup import without_entities, without_markup
from mscgl.graphs.tables.cells import Cells, row_numbers
from mscgl.graphs.tables.headers import Columns
from mscgl.graphs.tables.ids import restored
from mscgl.graphs.tables.reading import Table, name_of, read_cells, unused_columns, values_of, with_comma
from mscgl.graphs.tables.stray_rows import drop_second_header
from mscgl.graphs.values.labels import NOTHING, group_name
from mscgl.graphs.values.literals import items_of, unlisted

ROLES = ("id", "task", "label", "split", "group", "time", "image")
FALSE = frozenset(["False", "FALSE", "false"])


@dataclass(frozen=True)
class Export:
    """Rows of one or more tables."""

    cells: dict[str, np.ndarray]
    """Under `ROLES`, `text`, `column:NAME` and `link:NAME`, where the recipe and the table have them."""
    files: Sequence[Path]
    file: np.ndarray
    """Each row's position in `files`."""
    rows: np.ndarray
    """Each row's number in its file."""

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def joined(cls, parts: Sequence["Export"]) -> "Export":
        """Exports of one file each, end to end."""
        roles = dict.fromkeys(role for part in parts for role in part.cells)
        return cls(
            {role: np.concatenate([part.get(role) for part in parts]) for role in roles},
            [part.files[0] for part in parts],
            np.repeat(np.arange(len(parts)), list(map(len, parts))),
            np.concatenate([part.rows for part in parts]),
        )

    def get(self, role: str) -> np.ndarray:
        """Empty cells where there is no such column."""
        return self.cells[role] if role in self.cells else np.full(len(self), "", object)

    def marked(self, prefix: str) -> dict[str, list[str]]:
        roles = sorted(role for role in self.cells if role.startswith(prefix))
        return {role.removeprefix(prefix): self.cells[role].tolist() for role in roles}

    def of(self, positions: np.ndarray) -> "Export":
        cells = {role: column[positions] for role, column in self.cells.items()}
        return Export(cells, self.files, self.file[positions], self.rows[positions])

    def having(self, **cells: np.ndarray) -> "Export":
        return replace(self, cells=self.cells | cells)

    def without(self, role: str) -> "Export":
        return replace(self, cells={other: column for other, column in self.cells.items() if other != role})

    def row_ids(self) -> np.ndarray:
        """Ids for rows that have none: their numbers, as messages count them."""
        names = [f"{path.name}:" if len(self.files) > 1 else "" for path in self.files]
        pairs = zip(self.file.tolist(), self.rows.tolist(), strict=True)
        return _array(f"{names[file]}{row}" for file, row in pairs)

    def places(self, positions: np.ndarray) -> str:
        """The rows, for a note."""
        by_file = (
            (self.files[at], positions[self.file[positions] == at]) for at in np.unique(self.file[positions])
        )
        return "; ".join(f"{path.name} {row_numbers(self.rows[own])}" for path, own in by_file)

    def faults(self, positions: Sequence[int] | np.ndarray, cause: Callable[[Any], str]) -> list[str]:
        """One kind of fault in many rows, as lines of an error."""
        lines = [f"{self.files[self.file[at]]}, row {self.rows[at]}: {cause(at)}" for at in positions[:SHOWN]]
        more = len(positions) - SHOWN
        return lines + ([f"and {count(more, 'more row')} like these"] if more > 0 else [])


def columns_of(recipe: Recipe, without: Sequence[str] = ()) -> list[str]:
    """The columns that a recipe reads, but for some of its `ROLES`."""
    roles = [getattr(recipe, role) for role in ROLES if role not in without]
    return list(dict.fromkeys(filter(None, (*roles, *recipe.text, *recipe.columns, *recipe.link_by))))


def read_columns(table: Table, recipes: Sequence[Recipe], required: Sequence[str]) -> tuple[Cells, list[str]]:
    """All that the table has of the recipes' columns, and the names of its others."""
    every = dict.fromkeys(column for recipe in recipes for column in columns_of(recipe))
    wanted = Columns(
        name_of(table),
        required,
        [column for column in every if column not in required],
        untrimmed={recipe.label for recipe in recipes if recipe.label},
        texts={column for recipe in recipes for column in recipe.text},
        pictures={recipe.image for recipe in recipes if recipe.image},
        layout=recipes[0].layout,
        typed=every,
    )
    is_frame = isinstance(table, pd.DataFrame)
    cells = read_cells(table, wanted, keep_empty=is_frame)
    if cells.has_header_rows:
        drop_second_header(cells, wanted)
    if not len(cells.rows):
        raise InputError(f"{wanted.path}: has a header and no rows")
    cells.notes = [f"{wanted.path.name}: {note}" for note in cells.notes]
    return cells, unused_columns(cells, wanted)


def by_role(cells: Cells, recipe: Recipe, path: Path) -> Export:
    """The table as the recipe reads it. What the user should know goes into the cells' notes."""

    def column(name: str, spell: Callable[[Any], str] | None = None) -> np.ndarray:
        if name not in cells.columns:
            return np.full(len(cells.rows), "", object)
        values = values_of(cells, name, spell)
        if recipe.by_value and name not in recipe.truths and not FALSE.isdisjoint(values):
            unset = np.array([value in FALSE for value in values])
            rows = count(unset.sum(), "row")
            cells.notes.append(f"{path.name}: False in {quoted(name)} is read as an empty cell, in {rows}")
            values[unset] = ""
        return values

    found = {role: name for role in ROLES if (name := getattr(recipe, role)) in cells.columns}
    roles = {role: column(name) for role, name in found.items() if role not in ("id", "label")}
    if "label" in found:
        roles["label"] = each_distinct(unlisted, column(found["label"], unlisted))
    if "id" in found:
        roles["id"] = restored(cells.columns[found["id"]]).to_numpy(zero_copy_only=False)
    if recipe.image and "image" not in roles:
        roles["image"] = column(recipe.image)
    current = not recipe.raw
    if "task" in roles and current:
        roles["task"] = each_distinct(lambda cell: without_entities(_filled(cell)), roles["task"])
    if "label" in roles and current:
        roles["label"] = each_distinct(without_entities, roles["label"])
    if recipe.text:
        spell = _words if recipe.by_value else None
        pieces = [map(_text if current else str, column(name, spell)) for name in recipe.text]
        between = recipe.field_break
        joined = (between.join(filter(None, row)) for row in zip(*pieces, strict=True))
        roles["text"] = _array(joined if len(pieces) > 1 else pieces[0])
    for name in recipe.columns:
        roles[COLUMN + name] = each_distinct(
            _filled, column(name, with_comma if name in recipe.commas else None)
        )
    for name in recipe.link_by:
        roles[LINK + name] = each_distinct(lambda cell: group_name(without_entities(cell)), column(name))
    return Export(roles, [path], np.zeros(len(cells.rows), int), cells.rows)


def each_distinct(change: Callable[[Any], Any], cells: np.ndarray) -> np.ndarray:
    """The cells changed, with one call for all that are equal."""
    changed = {cell: change(cell) for cell in dict.fromkeys(cells)}
    return _array(map(changed.__getitem__, cells))


def _array(cells: Iterable[Any]) -> np.ndarray:
    return np.fromiter(cells, object)


def _filled(cell: str) -> str:
    return "" if NOTHING.fullmatch(cell) else cell


def _words(value: Any) -> str:
    """An object's values, without its keys."""
    return "; ".join(items_of(value))


def _text(cell: str) -> str:
    return without_markup(_filled(cell)).replace("\r\n", "\n").replace("\r", "\n")
