"""Which column plays which role in a first import, where the user did not say."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.pictures import is_url
from mscgl.graphs.data.splits import SPELLINGS
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.importers.exports import FALSE, ROLES, Export, by_role, columns_of, read_columns
from mscgl.graphs.importers.picture_cells import PictureFinder
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.tables.cells import Cells
from mscgl.graphs.tables.headers import MissingColumnError, header_key
from mscgl.graphs.tables.reading import Table, name_of, values_of
from mscgl.graphs.values.literals import TRUTHS


def read_first_export(
    files: Sequence[Table], asked: Recipe, settings: ImportSettings, notes: list[str]
) -> tuple[Recipe, Export]:
    """The rows, and the recipe in which each role that was left open has the column of its name, if it fits.

    A role that was given as "" stays without a column.
    """
    refuse_label_as_input(asked)
    named = columns_of(asked)
    unasked = {"group", "time", *map(header_key, named)}  # in an export, these mostly mean something else
    free = [role for role in ROLES if getattr(asked, role) is None and role not in unasked]
    free += ["text"] if not asked.text and "text" not in map(header_key, named) else []
    recipe = asked.changed(
        **{role: getattr(asked, role) or (role if role in free else None) for role in ROLES},
        text=["text"] if "text" in free else list(filter(None, asked.text)),
    )
    tables: list[Cells] = []
    for table in files:
        path = name_of(table)
        try:
            cells, unused = read_columns(table, [recipe], named)
        except MissingColumnError as error:
            hint = "if it has no header, give the columns by position, as in --text 2 --label 3"
            if named and "".join(named).isdecimal():
                hint = "the cells of a line need commas, semicolons, tabs or | between them"
            elif any("." in name for name in named):
                hint = "a key inside an object cannot be named, so name the object's column"
            raise MissingColumnError(f"{error}; {hint}") from None
        if not tables:
            recipe = _without(recipe, [role for role in free if role not in cells.columns])
            _require_roles(recipe, path, unused)
            named = columns_of(recipe, without=[role for role in free if role in ("split", "image")])
        tables.append(cells)
    recipe = recipe.changed(
        commas=[name for name in recipe.columns if _has_commas(tables, name)],
        truths=[name for name in columns_of(recipe) if _has_truths(tables, name, name == recipe.label)],
    )
    parts: list[Export] = []
    for cells, path in zip(tables, map(name_of, files), strict=True):
        parts.append(by_role(cells, recipe, path))
        notes += cells.notes
        if cells.has_header_rows and recipe.header_rows is None and _starts_oddly(parts[-1]):
            notes.append(
                f"{path.name}: row {cells.rows[0]} is unlike the others; if it holds units or further names, "
                "--header-rows 2 passes it over"
            )
    export = Export.joined(parts)

    tests: dict[str, tuple[Callable[[Export], bool], str]] = {
        "split": (_holds_splits, "train, val or test"),
        "image": (
            lambda rows: _holds_pictures(rows, PictureFinder(recipe, settings)),
            "pictures that are there",
        ),
        "task": (_holds_tasks, "groups of rows with several classes"),
        "id": (_holds_ids, "one value for each product"),
    }
    for role, (fits, what) in tests.items():
        only_input = role == "image" and not recipe.text and not recipe.columns
        if role in free and role in export.cells and not only_input and not fits(export):
            notes.append(
                f"the column {role!r} does not hold {what}, so it is passed over; --{role} {role} insists"
            )
            recipe, export = _without(recipe, [role]), export.without(role)
    return recipe, export


def _has_commas(tables: Sequence[Cells], name: str) -> bool:
    """By the cells that were typed in as text."""
    written = [cell for cells in tables for cell in values_of(cells, name, lambda _: "").tolist()]
    return any("," in cell for cell in written) and Column.fit(name, written).mark == ","


def _has_truths(tables: Sequence[Cells], name: str, is_label: bool) -> bool:
    """Whether `False` has its opposite in the column. As a label, the mere word may be a class too."""
    having = [cells for cells in tables if name in cells.columns]
    words = {cell.strip() for cells in having for cell in pc.unique(cells.columns[name]).to_pylist()} - {""}
    is_typed = any(value is False for cells in having for value in cells.typed.get(name, {}).values())
    if words & FALSE and is_label and not is_typed:
        return True
    others = {word.casefold() for word in words - FALSE}
    return bool(others) and ("true" in others or others <= TRUTHS.keys())


def _without(recipe: Recipe, roles: Collection[str]) -> Recipe:
    return recipe.changed(**{role: () if role == "text" else None for role in roles})


def _require_roles(recipe: Recipe, path: Path, unused: list[str]) -> None:
    others = listed(map(quoted, unused))
    if not recipe.label:
        raise InputError(
            f"{path}: name the column to predict with --label, --tags or --number, or give the --recipe of "
            f"an earlier import; the columns are {others}"
        )
    if not (recipe.text or recipe.image or recipe.columns or recipe.edge_file or recipe.interaction_file):
        raise InputError(
            f"{path}: name the inputs with --text or --image or --column; the columns are {others}"
        )


def refuse_label_as_input(recipe: Recipe) -> None:
    uses = {
        "--text": recipe.text,
        "--column": recipe.columns,
        "--link-by": recipe.link_by,
        "--image": [recipe.image],
        "--task": [recipe.task],
        "--group": [recipe.group],
        "--time": [recipe.time],
    }
    for option, columns in uses.items():
        if recipe.label and header_key(recipe.label) in (header_key(column or "") for column in columns):
            raise InputError(f"{option} {recipe.label}: that is the label, which would give the answer away")


def _starts_oddly(export: Export) -> bool:
    """Whether the first row has a class of its own or nothing to learn from, and no id like the second's."""
    labels, ids = export.get("label"), export.get("id")
    if len(export) < 3 or (re.search(r"\d", ids[0]) and re.search(r"\d", ids[1])):
        return False
    if labels[0]:
        return bool((labels == labels[0]).sum() == 1 and 2 * len(set(labels)) < len(labels))
    return not (export.get("text")[0] or export.get("image")[0])


def _holds_splits(export: Export) -> bool:
    """A few misspelled cells are faults of the split, and not a sign of another column."""
    words = [word.lower() for word in export.cells["split"] if word]
    return 2 * sum(word in SPELLINGS for word in words) >= len(words)


def _holds_pictures(export: Export, finder: PictureFinder) -> bool:
    cells = list(filter(None, finder.cells(export)))
    return not cells or any(isinstance(c, bytes) or is_url(c) or os.path.isfile(c) for c in cells)  # noqa: PTH113


def _holds_tasks(export: Export) -> bool:
    """Whether most labelled rows share their value with rows of another class."""
    rows = _labelled(export, "task")
    classes = rows.groupby("value")["label"].transform("nunique")
    return bool(2 * ((classes > 1) & (rows["value"] != "")).sum() >= len(rows))


def _holds_ids(export: Export) -> bool:
    """Whether most labelled rows have a value that no row of another class in their task has."""
    rows = _labelled(export, "id")
    if rows["value"].is_unique:
        return True
    classes = rows.groupby(["value", "within"])["label"].transform("nunique")
    return bool(2 * ((classes == 1) & (rows["value"] != "")).sum() >= len(rows))


def _labelled(export: Export, role: str) -> pd.DataFrame:
    within = export.cells.get("task", export.file)
    values = export.cells[role]
    if role == "id":  # at another time, an id may have another label
        values = np.where(values == "", "", values + " at " + export.get("time"))
    rows = pd.DataFrame({"value": values, "label": export.cells["label"], "within": within})
    return rows[np.asarray(rows["label"] != "")]
