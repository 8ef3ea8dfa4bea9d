"""The apostrophe that keeps a spreadsheet from running a cell, and taking it off again."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mscgl.graphs.tables.cells import TEXT, Column

_FORMULA = r"^'*(?:[\t\r]|\s*[=+\-@])"
_NUMBER = r"^'*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def escape(column: pd.Series) -> pd.Series:
    """An apostrophe before each text that starts like a formula and is not a plain number.

    A text that already looks escaped gets one too, which lets `unescape` undo this exactly.
    """
    cells = column.astype(TEXT).fillna("")
    risky = _is_formula(pa.array(cells)).to_numpy(zero_copy_only=False)
    return cells.mask(risky, "'" + cells) if risky.any() else cells


def unescape(cells: Column) -> Column:
    marked = pc.starts_with(cells, "'")
    if not pc.any(marked).as_py():
        return cells
    return pc.if_else(pc.and_(marked, _is_formula(cells)), pc.utf8_slice_codeunits(cells, 1), cells)


def unwrap(cells: Column) -> Column:
    """`="007"`, which exporters write so that a spreadsheet keeps the zeros, as `007`."""
    if not pc.any(pc.starts_with(cells, '="')).as_py():
        return cells
    return pc.replace_substring_regex(cells, r'^="([^"]*)"$', r"\1")


def _is_formula(cells: Column) -> Column:
    return pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER))
