"""Reading a shop's export by a recipe, into one frame of nodes for each task."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, count, listed, quoted
from mscgl.graphs.importers.output import folder_name
from mscgl.graphs.importers.recipe import Recipe
from mscgl.graphs.tables import read_table, restore_ids
from mscgl.graphs.tables.headers import header_key

_ROLES = ("task", "label", "split", "image")
_FIRST_URL = r"(?is)^(https?://.*?)[\s,;|]+https?://.*$"


def complete(recipe: Recipe, path: Path) -> Recipe:
    """Give each role that the user did not name to the column of that name, if there is one."""
    named = [recipe.id, *recipe.text, *recipe.link_by, *(getattr(recipe, role) or "" for role in _ROLES)]
    free = [
        role for role in (*_ROLES, "text") if role not in map(header_key, named) and not getattr(recipe, role)
    ]
    frame = read_table(path, [recipe.id], free)
    recipe = recipe.changed(**{role: (role,) if role == "text" else role for role in free if role in frame})
    others = listed(map(quoted, frame.attrs["unused"]))
    if not recipe.label:
        raise InputError(
            f"{path}: name the column to predict with --label, or give the --recipe of an earlier import; "
            f"the columns are {others}"
        )
    if not recipe.text and not recipe.image:
        raise InputError(f"{path}: name the features with --text or --image; the columns are {others}")
    uses = {
        "--text": recipe.text,
        "--link-by": recipe.link_by,
        "--image": [recipe.image],
        "--task": [recipe.task],
    }
    for option, columns in uses.items():
        if header_key(recipe.label) in (header_key(column or "") for column in columns):
            raise InputError(f"{option} {recipe.label}: that is the label, which would give the answer away")
    return recipe


def read_export(
    files: Sequence[Path], recipe: Recipe, learning: bool, notes: list[str]
) -> dict[str, pd.DataFrame]:
    """The rows of each task, by its folder's name, indexed by (file, row).

    The columns are id, label, split, text and image, where the recipe has them, and those of `link_by` by
    their position.
    """
    rows = pd.concat({path: _read(path, recipe, learning) for path in files}).fillna("")
    if rows.empty:
        raise InputError(f"{files[0]}: has a header and no rows")
    rows["id"] = restore_ids(rows["id"])
    if (lost := rows["task"] == "").any():
        places = listed(f"{path.name} row {row}" for path, row in rows.index[lost])
        notes.append(f"{count(int(lost.sum()), 'row')} with no task, left out: {places}")
        rows = rows[~lost]

    problems, tasks = Problems(), {}
    folders = _folders(rows["task"], recipe, notes)
    for name, own in rows.groupby(rows["task"].map(folders), sort=True):
        repeated = own.drop(columns="task").duplicated()
        if repeated.any():
            notes.append(f"{name}: {count(int(repeated.sum()), 'row')} repeated exactly, kept once")
        tasks[str(name)] = own[~repeated].drop(columns="task")
        _check_ids(tasks[str(name)]["id"], problems)
    problems.raise_if_any()
    return tasks


def _read(path: Path, recipe: Recipe, learning: bool) -> pd.DataFrame:
    roles = {role: column for role in ("id", *_ROLES) if (column := getattr(recipe, role))}
    answers = [roles[role] for role in ("label", "split") if role in roles]
    needed = [column for column in (*roles.values(), *recipe.text, *recipe.link_by) if column not in answers]
    frame = read_table(path, needed + answers * learning, answers, untrimmed=answers[:1])
    rows = pd.DataFrame({role: frame[column] for role, column in roles.items() if column in frame})
    if not recipe.task:
        rows["task"] = path.stem if learning or len(recipe.tasks) != 1 else recipe.tasks[0]
    if recipe.text:
        text = frame[recipe.text[0]]
        for column in recipe.text[1:]:
            text = (text + "\n" + frame[column]).str.strip()
        rows["text"] = text
    if recipe.image:
        rows["image"] = rows["image"].str.replace(_FIRST_URL, r"\1", regex=True)
    for position, column in enumerate(recipe.link_by):
        rows[position] = frame[column].str.lower().str.replace(r"\s+", " ", regex=True)
    return rows


def _folders(values: pd.Series, recipe: Recipe, notes: list[str]) -> dict[str, str]:
    """Each task value's folder. Values that differ only in case or spaces are one task."""
    names = {name.casefold(): name for name in recipe.tasks}
    first: dict[str, str] = {}
    folders = {}
    for value in sorted(values.unique()):
        key = folder_name(value).casefold()
        other = first.setdefault(key, value)
        if header_key(other) != header_key(value):
            raise InputError(
                f"the tasks {quoted(other)} and {quoted(value)} would share a folder; rename one"
            )
        if other != value:
            notes.append(f"{quoted(other)} and {quoted(value)} are read as one task")
        folders[value] = names.setdefault(key, folder_name(value))
    return folders


def _check_ids(ids: pd.Series, problems: Problems) -> None:
    def cause(path: Path, row: int) -> str:
        value = ids[path, row]
        other, first = ids.index[(ids == value).argmax()]
        place = f"row {first}" if other == path else f"{other.name} row {first}"
        return (
            f"duplicate id {quoted(value)}, with other cells than in {place}" if value else "the id is empty"
        )

    faulty = ids.index[(ids == "") | ids.duplicated()]
    for path in faulty.unique(0):
        rows = [row for other, row in faulty if other == path]
        problems.add_rows(path, rows, lambda row, path=path: cause(path, row))  # type: ignore[misc]
