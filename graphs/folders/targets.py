"""A column of paths, tags or numbers, each cell in the one form that a `Target` reads."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from mscgl.base.problems import Problems, quoted
from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.targets import Paths, TargetKind
from mscgl.graphs.data.targets.tags import NO_TAG, joined
from mscgl.graphs.folders.labels import tidy_labels
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.values.labels import NOTHING, plain_label
from mscgl.graphs.values.literals import labels_in
from mscgl.graphs.values.numbers import BLANKS
from mscgl.graphs.values.units import commonest_unit

_SEPARATORS = re.compile("[;|\n]")
_LARGEST = 1e30


def settled(kind: TargetKind, cells: Collection[str]) -> TargetKind:
    """With the spacing that those paths have, or the unit that those numbers have."""
    if kind.type is Paths and (mark := kind.levels.strip()):
        spelt = Counter(one for cell in set(cells) for one in re.findall(f" ?{re.escape(mark)} ?", cell))
        return kind.model_copy(
            update={"levels": max(sorted(spelt), key=spelt.__getitem__, default=kind.levels)}
        )
    if kind.column == "number":
        return kind.model_copy(update={"unit": Column.fit("", list(cells)).unit})
    return kind


def read_labels(
    cells: pd.Series,
    kind: TargetKind,
    settings: DataSettings,
    where: str,
    notes: list[str],
    commas: bool = True,
) -> pd.Series:
    """Messages count rows by the index. With `commas`, those part tags where nothing else does."""
    if kind.column == "number":
        return _numbers(cells, kind, settings, where)
    if kind.column == "tags":
        return _tags(cells, settings, notes, commas)
    if isinstance(target := kind.of(()), Paths):
        paths = {cell: target.start(kind.levels.join(labels_in(cell) or [cell])) for cell in set(cells)}
        cells = cells.map(paths).astype(cells.dtype)
    return tidy_labels(cells, settings, notes)


def _tags(cells: pd.Series, settings: DataSettings, notes: list[str], commas: bool) -> pd.Series:
    lists = {cell: labels_in(cell) for cell in cells.unique()}
    parted = not commas or any(tags is not None or _SEPARATORS.search(cell) for cell, tags in lists.items())
    tags = {
        cell: [tag.replace(";", ",") for tag in listed or ()]
        if listed is not None
        else re.split(_SEPARATORS if parted else ",", cell)
        for cell, listed in lists.items()
    }
    written = pd.Series([tag.strip() for cell in cells for tag in tags[cell]], dtype=object)
    spelling = dict(zip(written, tidy_labels(written, settings, notes), strict=True)) if len(written) else {}
    spelling[NO_TAG] = ""
    return cells.map({cell: joined(spelling[tag.strip()] for tag in its) for cell, its in tags.items()})


def _numbers(cells: pd.Series, kind: TargetKind, settings: DataSettings, where: str) -> pd.Series:
    blank = {*BLANKS, *(plain_label(mark).lower() for mark in settings.no_label)}
    filled = [
        cell
        for cell in cells.unique()
        if plain_label(cell).lower() not in blank and not NOTHING.fullmatch(cell.strip())
    ]
    stripped = [cell.strip() for cell in filled]
    column = Column.fit("", stripped)
    column = Column(name="", mark=column.mark, unit=kind.unit or commonest_unit(stripped) * bool(column.unit))
    numbers = dict(zip(filled, column.numbers(stripped).tolist(), strict=True))
    faulty, problems = (
        cells[cells.isin([cell for cell in filled if not np.abs(numbers[cell]) < _LARGEST])],
        Problems(),
    )
    written = dict(faulty.items())
    problems.add_rows(where, faulty.index, lambda row: f"{quoted(written[row])} is not a number")
    if problems.lines:
        problems.add(f"{where}: to read such a cell as empty, list it in data.no_label")
    problems.raise_if_any()
    return cells.map(lambda cell: repr(numbers[cell] + 0.0) if cell in numbers else "")
