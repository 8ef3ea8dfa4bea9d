"""Products that take several rows, as with Shopify's variants and pictures or Magento's store views."""

import unicodedata

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.problems import count, quoted
from mscgl.graphs.importers.exports import Export, each_distinct
from mscgl.graphs.importers.names import task_key
from mscgl.graphs.tables.ids import ROUNDED, ROUNDED_ADVICE
from mscgl.graphs.values.labels import NOTHING, plain_label


def heads_to_learn(export: Export, needs_ids: bool) -> np.ndarray:
    """For each row, the position of the row that stands for its product. Ids are unique in a task and time.

    A row that repeats an id must add no label. One with no id goes on from the row above, if it has no text
    or, unlike that row, no label. Any other with no id is a fault if the table `needs_ids`.
    """
    heads, ids = np.arange(len(export)), [unicodedata.normalize("NFC", one) for one in export.get("id")]
    if _all_distinct(ids):
        return heads
    labels, contents = each_distinct(_label, export.get("label")), _contents(export)
    tasks, times = each_distinct(task_key, export.get("task")).tolist(), export.get("time").tolist()
    products = list(zip(_carried(tasks, ids), _carried(times, ids), ids, strict=True))
    first: dict[tuple[str, ...], int] = {}
    for at in np.argsort(labels == "", kind="stable").tolist():
        first.setdefault(products[at], at)
    faulty = []
    for at, product in enumerate(products):
        if ids[at]:
            heads[at] = first[product]
            if (labels[at] and labels[at] != labels[heads[at]]) or (
                heads[at] != at and ROUNDED.fullmatch(ids[at])
            ):
                faulty.append(at)
        elif at and ids[heads[at - 1]] and (not contents[at] or (labels[heads[at - 1]] and not labels[at])):
            heads[at] = heads[at - 1]
        elif needs_ids:
            faulty.append(at)

    def cause(at: int) -> str:
        if not ids[at]:
            return "the id is empty"
        same_file = export.file[heads[at]] == export.file[at]
        place = f"row {export.rows[heads[at]]}" if same_file else export.places(heads[at : at + 1])
        if ROUNDED.fullmatch(ids[at]):
            return f"duplicate id {quoted(ids[at])}, as in {place}; {ROUNDED_ADVICE}"
        return f"duplicate id {quoted(ids[at])}, with another label than in {place}"

    if faulty:
        raise InputError("\n".join(export.faults(faulty, cause)))
    return heads


def heads_to_answer(export: Export) -> np.ndarray:
    """The same where each row should have its answer, unless it lacks what the first with its id has."""
    heads = np.arange(len(export))
    ids = [one and f"{one}\0{time}" for one, time in zip(export.get("id"), export.get("time"), strict=True)]
    if "id" not in export.cells or _all_distinct(ids):
        return heads
    contents = _contents(export)
    tasks = each_distinct(task_key, export.get("task"))
    has = np.stack([contents, export.get("label") != "", tasks != ""], axis=1)
    anything = np.any([column != "" for column in export.cells.values()], axis=0)
    first: dict[str, int] = {}
    for at, own in enumerate(ids):
        if not own:
            if at and ids[heads[at - 1]] and anything[at] and not contents[at]:
                heads[at] = heads[at - 1]
        elif own in first and tasks[at] in ("", tasks[first[own]]) and (has[first[own]] > has[at]).any():
            heads[at] = first[own]
        else:
            first[own] = at
    return heads


def fold(export: Export, heads: np.ndarray, notes: list[str]) -> Export:
    """One row for each product, whose empty cells are filled from the rows that continue it."""
    is_head = heads == np.arange(len(heads))
    if is_head.all():
        return export
    later = np.flatnonzero(~is_head)
    notes.append(
        f"{count(len(later), 'row')} folded into the product that they repeat or continue: "
        + export.places(later)
    )
    cells = {}
    for role, column in export.cells.items():
        giving = later[(column[later] != "") & (column[heads[later]] == "")]
        gaps, first = np.unique(heads[giving], return_index=True)
        cells[role] = column.copy()
        cells[role][gaps] = column[giving[first]]
    return export.having(**cells).of(np.flatnonzero(is_head))


def _all_distinct(ids: list[str]) -> bool:
    return len({"", *ids}) > len(ids)


def _contents(export: Export) -> np.ndarray:
    """Which rows have a text or, in a table without texts, any input."""
    inputs = [role for role in export.cells if role == "image" or ":" in role]
    roles = ["text"] if "text" in export.cells else inputs
    return np.any([export.get(role) != "" for role in roles or ["id"]], axis=0)


def _label(cell: str) -> str:
    return "" if NOTHING.fullmatch(cell.strip()) else plain_label(cell)


def _carried(cells: list[str], ids: list[str]) -> list[str]:
    """An empty cell is that of the nearest row above with its id, or else of the first below."""
    latest = {own: cell for own, cell in zip(reversed(ids), reversed(cells), strict=True) if cell}
    for at, own in enumerate(ids):
        cells[at] = latest[own] = cells[at] or latest.get(own, "")
    return cells
