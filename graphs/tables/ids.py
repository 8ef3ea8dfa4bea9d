"""Ids that have been through a spreadsheet."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mscgl.graphs.tables.cells import Column

ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]{1,2}")
"""A long number as a spreadsheet saves it, such as `2.00042E+12`."""
ROUNDED_ADVICE = "a spreadsheet seems to have rounded the ids, so export them again as text"
_WHOLE = r"^(?:(-?(?:0|[1-9][0-9]*))[.,]00?|'([0-9]+))$"
_DECIMAL = r"^-?[0-9]+[.,][0-9]+$"


def without_point_zero(cells: pd.Series) -> pd.Series:
    """`12.0` as `12`, and `'012`, whose apostrophe guards the zero, as `012`."""
    return cells.str.replace(_WHOLE, r"\1\2", regex=True)


def restore_ids(ids: pd.Series) -> pd.Series:
    """Undo a spreadsheet's `12.0`, unless the ids show it to be meant: `12.5` or `12` is among them too."""
    cells = pa.array(ids, pa.large_string())
    found = restored(cells)
    return ids if found is cells else pd.Series(pd.arrays.ArrowStringArray(found), ids.index, name=ids.name)


def restored(ids: Column) -> Column:
    """`restore_ids` of an Arrow column."""
    whole = pc.match_substring_regex(ids, _WHOLE)
    if not pc.any(whole).as_py():
        return ids
    if pc.any(pc.match_substring_regex(ids.filter(pc.invert(whole)), _DECIMAL)).as_py():
        return ids
    short = pc.replace_substring_regex(ids, _WHOLE, r"\1\2")
    return short if pc.count_distinct(short) == pc.count_distinct(ids) else ids
