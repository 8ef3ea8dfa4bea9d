"""Tables under the headers that our own outputs use, such as a reviewed `doubts.csv`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from mscgl.base.errors import InputError
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.importers.exports import columns_of, read_columns
from mscgl.graphs.importers.names import TaskFinder
from mscgl.graphs.tables.cells import Cells
from mscgl.graphs.tables.headers import Layout, header_key
from mscgl.graphs.tables.reading import Table

_DOUBTS = frozenset(["id", "task", "label", "suggestion"])


def read_either(table: Table, recipes: Sequence[Recipe]) -> tuple[Cells, list[str]]:
    """The recipes' columns and ours. A file of ours has neither an export's encoding nor its header rows."""
    ours = Recipe(
        id="id",
        task="task",
        label="label",
        text=("text",) * any(one.text for one in recipes),
        image="image" if any(one.image for one in recipes) else None,
    )
    first = recipes[0]
    if first.layout != Layout() or (first.label or "").isdecimal():
        needed = ["id", "label"] + ["suggestion"] * (header_key(first.label or "") == "label")
        with suppress(InputError):
            return read_columns(table, [ours, *recipes], needed)
    return read_columns(table, [*recipes, ours], [])


def as_headed(recipe: Recipe, cells: Cells, tasks: Mapping[str, Recipe]) -> Recipe:
    """The recipe with our header for each role whose own is absent, unless it reads that one as another."""
    has, taken = cells.columns.keys(), set(map(header_key, columns_of(recipe)))
    is_ours = set(map(header_key, cells.header)) >= _DOUBTS
    owns = {"id": [recipe.id], "task": [recipe.task], "label": [recipe.label]}
    owns |= {"text": [*recipe.text]} if recipe.text else {}
    owns |= {"image": [recipe.image]} if recipe.image else {}
    roles = [
        role
        for role, own in owns.items()
        if role in has and (is_ours or (has.isdisjoint(own) and role not in taken))
    ]
    if recipe.kind.shared and not is_ours:  # it may be another of the table's targets
        roles = [role for role in roles if role != "label"]
    if "task" in roles:  # an export may have a column of that name about something else
        finder, values = TaskFinder(tasks), cells.columns["task"].unique().to_pylist()
        if not any(value in tasks or finder.find(value) for value in values):
            roles.remove("task")
    truths = (*recipe.truths, *(role for role in roles if set(owns[role]) & set(recipe.truths)))
    ours = {role: (role,) if role == "text" else role for role in roles}
    return recipe.model_copy(update=ours | {"truths": truths})
