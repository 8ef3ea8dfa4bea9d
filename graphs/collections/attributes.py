"""The further columns of a node table, as numbers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, listed, quoted
from mscgl.graphs.tables.headers import header_key

MAX_CATEGORIES = 128
"""Distinct values in a text column. One with more holds names, not categories."""
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?")
_TRUTHS = {"true": "1", "false": "0"}


def find_attributes(cells: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The attributes in these columns, and notes. A text column gives `column=value` for each value."""
    names, notes = [], []
    for column in cells:
        numbers, unreadable = _numbers(cells[column])
        values = sorted(set(cells[column].str.lower()) - {""}) if unreadable.any() else []
        if unreadable.sum() <= numbers.notna().sum():
            names.append(column)
        elif len(values) > MAX_CATEGORIES or len(values) == len(cells):
            notes.append(f"column {quoted(column)} is text with {len(values):,} values, and is not used")
        else:
            names += [f"{column}={value}" for value in values]
            notes.append(f"column {quoted(column)} is text, and is used as {len(values)} categories")
    return names, notes


def read_attributes(path: Path, cells: pd.DataFrame, names: Sequence[str], problems: Problems) -> np.ndarray:
    """[rows, names] float32, NaN where a number is missing."""
    columns = {header_key(column): column for column in cells}
    values = np.zeros((len(cells), len(names)), dtype=np.float32)
    absent = []
    for at, name in enumerate(names):
        cuts = [len(name), *(cut for cut, letter in enumerate(name) if letter == "=")]
        cut = next((cut for cut in cuts if header_key(name[:cut]) in columns), None)
        if cut is None:
            absent.append(quoted(name.partition("=")[0]))
        elif cut < len(name):
            values[:, at] = cells[columns[header_key(name[:cut])]].str.lower() == name[cut + 1 :]
        else:
            values[:, at] = _checked(path, cells[columns[header_key(name)]], problems)
    if absent:
        raise InputError(f"{path}: no column {listed(dict.fromkeys(absent))}, which the model was trained on")
    return values


def _checked(path: Path, cells: pd.Series, problems: Problems) -> pd.Series:
    numbers, unreadable = _numbers(cells)
    column = quoted(cells.name)
    problems.add_rows(
        path, cells.index[unreadable], lambda row: f"{column} is {quoted(cells[row])}, not a number"
    )
    commas = cells[cells.str.contains(",", regex=False)]
    grouped = commas.str.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}")
    if len(commas) and grouped.all() and len(commas) < numbers.notna().sum():
        cause = f"the comma in {quoted(commas.iloc[0])} may mark decimals or thousands; write it without one"
        problems.add_rows(path, commas.index[:1], lambda _: f"{column}: {cause}")
    return numbers


def _numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The values, and where a cell is neither a float32 nor a way of saying that it is missing."""
    text = cells.str.lower().replace(_TRUTHS).str.replace(",", ".", regex=False)
    numbers = pd.to_numeric(text, errors="coerce").astype(np.float64)
    numbers = numbers.where(numbers.abs() <= np.finfo(np.float32).max)
    return numbers, numbers.isna() & ~text.isin(_MISSING)
