"""Rows to answer or to take in, read straight from a table by the recipes of a run's tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.data.raw import RawGraph
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.importers.building import GraphBuilder, listings
from mscgl.graphs.importers.exports import Export, by_role, columns_of
from mscgl.graphs.importers.folding import fold, heads_to_answer, heads_to_learn
from mscgl.graphs.importers.names import TaskFinder
from mscgl.graphs.importers.own_headers import as_headed, read_either
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.tables.cells import Cells
from mscgl.graphs.tables.headers import MissingColumnError, header_key
from mscgl.graphs.tables.reading import Table, name_of


class UnknownTaskError(InputError):
    """Rows are of a task that is not among those that can read them."""


@dataclass(frozen=True)
class TableRows:
    """A table as each task reads it."""

    ids: list[str]
    """In the table's order, without the rows that only continue another."""
    graphs: dict[str, tuple[np.ndarray, RawGraph]]
    """For each task that is offered any row: their positions in `ids`, and their graph."""
    named: bool
    """Whether `task` or a task column said where rows belong."""
    notes: list[str]
    """Those of the graphs too."""
    numbers: np.ndarray
    """The row that each of `ids` is in, as messages count them."""
    id_column: int | None
    """The position of the column that gave all of `ids`, if one did."""


def read_rows(
    table: Table,
    recipes: Mapping[str, Recipe],
    settings: ImportSettings,
    *,
    task: str | None = None,
    any_task: bool = False,
    edges: Table | None = None,
    interactions: Table | None = None,
    pictures: Path | None = None,
    open_paths: bool = True,
    learning: bool = False,
) -> TableRows:
    """Offer each row to the task that it names, or else to every task whose inputs the table has.

    `task` takes all rows, and `any_task` passes over the task column. Tasks that read the same rows in the
    same way share one graph. Without `open_paths`, no cell's path is opened and no URL is fetched. With
    `learning`, ids are checked as in an import, and ids and labels are enough.
    """
    path = name_of(table)
    if not recipes or (task is not None and task not in recipes):
        which = f"{task} was not" if task else "no task was"
        raise UnknownTaskError(f"{path}: {which} imported from a table; give a task folder")
    reading_of = {name: recipes[name].reading for name in ([task] if task else recipes)}
    readings = {reading: recipes[name] for name, reading in reading_of.items()}
    numbered = {key for key, one in readings.items() if one.id is None}
    cells, unused = read_either(table, list(readings.values()))
    readings = {key: as_headed(one, cells, recipes) for key, one in readings.items()}
    fit = [key for key, one in readings.items() if _has_input(cells, one)]
    if learning:
        fit += [
            key
            for key, one in readings.items()
            if key not in numbered and {one.id, one.label} <= cells.columns.keys()
            if not fit or one.task in cells.columns
        ]
    exports = {key: by_role(cells, readings[key], path) for key in dict.fromkeys(fit)}
    if not exports:
        found = listed(map(quoted, [*cells.columns, *unused]))
        raise MissingColumnError(
            f"{path}: no column {_inputs(*readings.values()) or 'of ids and labels'}; found {found}"
        )

    notes = cells.notes
    leader = max(
        exports, key=lambda key: ("id" in exports[key].cells, key not in numbered, len(exports[key].cells))
    )
    products = exports[leader].without("id") if leader in numbered else exports[leader]
    if learning:
        heads = heads_to_learn(products.without("task") if task else products, needs_ids=False)
    else:
        heads = heads_to_answer(products)
    exports = {key: fold(one, heads, notes if key == leader else []) for key, one in exports.items()}
    given = exports[leader].get("id")
    whole = bool((given != "").all())
    ids = given if whole else np.where(given != "", given, exports[leader].row_ids())
    own_ids = whole
    if learning and not whole and leader not in numbered and any(given):
        if len(lacking := np.flatnonzero((given == "") & (exports[leader].get("label") != ""))):
            raise InputError("\n".join(exports[leader].faults(lacking, lambda _: "the id is empty")))
        own_ids = True
    if not whole and (edges is not None or interactions is not None):
        raise InputError(
            f"{path}: edges name rows by their ids, and a row has no {quoted(readings[leader].id or 'id')}"
        )
    if not whole and leader not in numbered:
        notes.append(f"rows without {quoted(readings[leader].id)} go by their row numbers")

    usable = [name for name, reading in reading_of.items() if reading in exports]
    claims = {} if any_task else _claims(exports, recipes, strict=task is None)
    if task and (others := sum(len(rows) for name, rows in claims.items() if name != task)):
        notes.append(f"{count(others, 'row')} of other tasks, read as rows of {task}")
    if not task and (unfit := [name for name in claims if name not in usable]):
        raise MissingColumnError(
            f"{path}: no column {_inputs(recipes[unfit[0]])}, which the task {unfit[0]} reads"
        )
    offers = _offers({} if task else claims, usable, len(ids))
    if not claims and (unfit := [name for name in reading_of if name not in usable]):
        notes.append(f"the table has none of the inputs of {listed(unfit)}")

    names = settings.with_defaults(readings[leader].data).data.columns.standard
    builder = GraphBuilder(
        settings, False, *listings(edges, interactions, names, notes), pictures, open_paths, labelled=learning
    )
    built: dict[tuple[str, bytes], RawGraph] = {}
    graphs = {}
    for name, positions in offers.items():
        key, recipe = (reading_of[name], positions.tobytes()), recipes[name]
        if key not in built:
            graph = builder.whole(exports[key[0]].having(id=ids).of(positions), recipe)
            built[key] = replace(graph, own_ids=own_ids and key[0] not in numbered)
            notes += _absences(cells, readings[key[0]], builder)
            notes += [f"{name}: {note}" if claims and len(offers) > 1 else note for note in graph.notes]
        graphs[name] = (positions, built[key])
    place = (
        list(map(header_key, cells.header)).index(header_key(readings[leader].id or "")) if whole else None
    )
    notes = list(dict.fromkeys(notes))
    return TableRows(ids.tolist(), graphs, bool(task or claims), notes, exports[leader].rows, place)


def _main_inputs(recipe: Recipe) -> list[str]:
    """Columns identify a table only for a task that reads no text, and ids for one that reads nothing."""
    return [*(recipe.text or recipe.columns), *filter(None, [recipe.image])] or [recipe.id or "id"]


def _has_input(cells: Cells, recipe: Recipe) -> bool:
    return any(column in cells.columns for column in _main_inputs(recipe))


def _inputs(*recipes: Recipe) -> str:
    return " or ".join(dict.fromkeys(quoted(column) for one in recipes for column in _main_inputs(one)))


def _claims(
    exports: Mapping[str, Export], recipes: Mapping[str, Recipe], strict: bool
) -> dict[str, np.ndarray]:
    """The positions of the rows that name each task. Unless `strict`, unknown tasks go under ""."""
    named = [export for export in exports.values() if "task" in export.cells]
    if not named:
        return {}
    finder = TaskFinder(recipes)
    groups: dict[tuple[str, ...], list[int]] = {}
    for at, values in enumerate(zip(*(export.cells["task"] for export in named), strict=True)):
        if any(values):
            groups.setdefault(values, []).append(at)
    claims: dict[str, list[int]] = {}
    unknown = {}
    for values, positions in groups.items():
        found = [name for value in values if value for name in finder.find(value)]
        found = found or [value for value in values if value in recipes]
        if not found:
            unknown[positions[0]] = next(filter(None, values))
        for name in dict.fromkeys(found or [""]):
            claims.setdefault(name, []).extend(positions)
    if unknown and strict:
        lines = named[0].faults(list(unknown), lambda at: f"the run has no task {quoted(unknown[at])}")
        advice = f"its tasks are {listed(recipes)}; learn the new ones, or give --task NAME or --any-task"
        raise UnknownTaskError("\n".join([*lines, advice]))
    return {name: np.sort(positions) for name, positions in claims.items()}


def _offers(claims: Mapping[str, np.ndarray], usable: list[str], rows: int) -> dict[str, np.ndarray]:
    """Each task's own rows, and those that name no task."""
    free = np.ones(rows, bool)
    for positions in claims.values():
        free[positions] = False
    spare = np.flatnonzero(free)
    offers = {name: np.union1d(claims[name], spare) if name in claims else spare for name in usable}
    return {name: positions for name, positions in offers.items() if len(positions)}


def _absences(cells: Cells, recipe: Recipe, builder: GraphBuilder) -> list[str]:
    needed = columns_of(recipe, without=("id", "task", "label", "split", "group"))
    notes = [
        f"no column {quoted(name)}, so its cells count as empty"
        for name in needed
        if name not in cells.columns
    ]
    if recipe.edge_file and not builder.edges:
        notes.append("no --edges file, so these rows have none of the links that such a file gave")
    if recipe.interaction_file and not builder.interactions:
        notes.append("no --interactions file, so these rows have no users")
    return notes
