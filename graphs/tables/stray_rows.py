"""Rows that are no data: the header's repeats, a row of field names or of units, the end of a code block."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mscgl.graphs.tables.cells import Cells, row_numbers
from mscgl.graphs.tables.headers import Columns

_FIELD_NAME = re.compile(r"(?:::)?[a-z][a-z_]*[0-9]?(?:[\[#]\S*)?")
_UNIT_OR_TYPE = re.compile(
    r"[-–—]*|\(.{0,20}\)|\[.{0,20}\]|required|optional|mandatory|string|text|int|integer|number", re.I
)
_COMPARED = 50


def drop_repeated_header(cells: Cells, wanted: Columns) -> None:
    """As where exports were joined end to end, each perhaps with its byte-order mark."""
    repeats = np.arange(len(cells.rows))
    for name, place in wanted.places(cells.header).items():
        caption = cells.header[place].strip()
        column = cells.columns[name] if len(repeats) == len(cells.rows) else cells.columns[name].take(repeats)
        forms = pa.array([caption, f"\ufeff{caption}", f'\ufeff"{caption}"'], column.type)
        repeats = repeats[pc.is_in(column, value_set=forms).to_numpy(zero_copy_only=False)]
    if len(repeats) and len(cells.columns) > 1:
        rows = row_numbers(cells.rows[repeats])
        cells.notes.append(f"the header is repeated, and passed over, in {rows}")
        cells.keep(~np.isin(np.arange(len(cells.rows)), repeats))


def drop_closing_fence(cells: Cells) -> None:
    """As where a table was copied out of Markdown. The opening fence passes for a title."""
    if len(cells.rows) and "".join(column[-1].as_py() for column in cells.columns.values()) == "```":
        cells.keep(cells.rows != cells.rows[-1])


def drop_second_header(cells: Cells, wanted: Columns) -> None:
    """Leave out the further rows of the header, as the user counted them or as is plain to see."""
    further = (wanted.layout.header_rows or 1) - 1
    if wanted.layout.header_rows is None and len(cells.columns) > 1 and len(cells.rows) > 2:
        first, *others = zip(
            *(column[:_COMPARED].to_pylist() for column in cells.columns.values()), strict=True
        )
        further = int(
            any(test(first) and not any(map(test, others)) for test in (_names_fields, _gives_units))
        )
    if further:
        rows = row_numbers(cells.rows[:further])
        cells.notes.append(f"{rows} read as part of the header; --header-rows 1 reads it as data")
        cells.keep(np.arange(len(cells.rows)) >= further)


def _names_fields(row: tuple[str, ...]) -> bool:
    """As `item_sku`, `item_name` under the captions of Amazon's templates."""
    return all(map(_FIELD_NAME.fullmatch, row)) and sum("_" in cell for cell in row) >= 2


def _gives_units(row: tuple[str, ...]) -> bool:
    return all(map(_UNIT_OR_TYPE.fullmatch, row))
