"""Columns of text, as the attributes of nodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, listed, quoted
from mscgl.graphs.tables.headers import header_key
from mscgl.graphs.values.labels import NOTHING
from mscgl.graphs.values.numbers import BLANKS, Mark, decimal_mark, read_numbers

MAX_CATEGORIES = 128
"""Distinct values in a text column. One with more holds names, not categories."""
LARGEST = float(np.finfo(np.float32).max)
_TRUTHS = {"true": "1", "false": "0"}


def find_attributes(cells: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The attributes in these columns, and notes. A text column gives `column=value` for each value."""
    names, notes = [], []
    for column in cells:
        numbers, unreadable = _numbers(cells[column], ".")
        values = sorted(set(cells[column].str.lower()) - {""}) if unreadable.any() else []
        if unreadable.sum() <= np.isfinite(numbers).sum():
            names.append(column)
        elif len(values) > MAX_CATEGORIES or len(values) == len(cells):
            notes.append(f"column {quoted(column)} is text with {len(values):,} values, and is not used")
        else:
            names += [f"{column}={value}" for value in values]
            notes.append(f"column {quoted(column)} is text, and is used as {len(values)} categories")
    return names, notes


def read_attributes(
    path: Path, cells: pd.DataFrame, names: Sequence[str], decimal: Mark | None, problems: Problems
) -> np.ndarray:
    """[rows, names], NaN where a number is missing.

    A cell such as `2,500` is read with `decimal`, or else as its column shows, or else as the others do.
    """
    columns = {header_key(column): cells[column] for column in cells}
    values = np.zeros((len(cells), len(names)))
    absent, numeric = [], {}
    for at, name in enumerate(names):
        cuts = [len(name), *(cut for cut, letter in enumerate(name) if letter == "=")]
        cut = next((cut for cut in cuts if header_key(name[:cut]) in columns), None)
        if cut is None:
            absent.append(quoted(name.partition("=")[0]))
        elif cut < len(name):
            values[:, at] = columns[header_key(name[:cut])].str.lower() == name[cut + 1 :]
        else:
            numeric[at] = columns[header_key(name)]
    if absent:
        raise InputError(f"{path}: no column {listed(dict.fromkeys(absent))}, which the model was trained on")
    marks = {at: decimal or decimal_mark(column.tolist()) for at, column in numeric.items()}
    shown = set(marks.values()) - {None}
    shared = shown.pop() if len(shown) == 1 else None
    for at, column in numeric.items():
        values[:, at] = _checked(path, column, marks[at] or shared, problems)
    return values


def _checked(path: Path, cells: pd.Series, mark: Mark | None, problems: Problems) -> np.ndarray:
    numbers, unreadable = _numbers(cells, mark or ".")
    column = quoted(cells.name)
    problems.add_rows(
        path, cells.index[unreadable], lambda row: f"{column} is {quoted(cells[row])}, not a number"
    )
    if mark is None:
        unsure = cells[_numbers(cells, None)[1] & ~unreadable]
        # `1.234` is what any program writes for a fraction, but none writes `2.500` beside `900`.
        beside_whole = unsure.str.endswith("0").any() and cells.str.fullmatch("-?[1-9][0-9]*").any()
        if beside_whole or unsure.str.contains(",").any():
            cause = f"{quoted(unsure.iloc[0])} may have decimals or thousands, and no other cell shows which"
            fix = "give the decimal mark, as --decimal . or --decimal ,"
            problems.add_rows(path, unsure.index[:1], lambda _: f"{column}: {cause}; {fix}")
    return numbers


def _numbers(cells: pd.Series, mark: Mark | None) -> tuple[np.ndarray, np.ndarray]:
    """The values, and where a cell is neither a number in range nor a way of saying that it is missing."""
    text = cells.str.lower().replace(_TRUTHS)
    numbers = read_numbers(text.tolist(), mark)
    unreadable = ~(np.abs(numbers) <= LARGEST) & ~text.isin(BLANKS).to_numpy(bool)
    unreadable[unreadable] = [not NOTHING.fullmatch(cell) for cell in cells[unreadable].tolist()]
    return numbers, unreadable
