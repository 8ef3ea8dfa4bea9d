"""Excel's workbooks, with each cell as the sheet shows it."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from mscgl.base.errors import InputError
from mscgl.base.files import MIB, check_unpacked_size
from mscgl.base.problems import listed, quoted
from mscgl.graphs.tables import xlsx
from mscgl.graphs.tables.cells import Cells, cell_text, collect
from mscgl.graphs.tables.headers import HEADER_WITHIN, Columns, header_key

MAX_WORKBOOK = 1024 * MIB
"""Unpacked bytes of an .xlsx file."""
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3})([0-9]+):[A-Z]+([0-9]+)""")


def read_workbook(path: Path, wanted: Columns) -> Cells:
    """The sheet that the user chose, or else the one visible sheet that has the wanted columns."""
    check_unpacked_size(path, MAX_WORKBOOK)
    try:
        return _read(path, wanted)
    except InputError:
        raise
    except (TypeError, ValueError, IndexError, AttributeError) as error:  # openpyxl's, for what it rejects
        raise InputError(f"{wanted.path}: cannot be read as a workbook: {error}; save it again") from None


def _read(path: Path, wanted: Columns) -> Cells:
    with (
        warnings.catch_warnings(action="ignore"),  # about extensions, which are not read
        closing(xlsx.load(path, data_only=True)) as results,
        closing(xlsx.load(path, data_only=False)) as typed,
    ):
        names = _candidates(typed.worksheets, wanted)
        tops = [list(islice(_sheet_rows(typed[name], results[name]), HEADER_WITHIN)) for name in names]
        sheet, row, header = wanted.locate(tops)
        needed = set(wanted.required or wanted.places(header))
        rivals = [
            name
            for name, top in zip(names, tops, strict=True)
            if any(any(cells) if row < 0 else wanted.matches(cells).keys() >= needed for cells in top)
        ]
        if len(rivals) > 1:
            raise InputError(
                f"{wanted.path}: the sheets {', '.join(rivals)} each hold such a table; keep one, or import "
                "it with --sheet NAME"
            )
        name = names[sheet]
        rows = islice(_sheet_rows(typed[name], results[name]), row + 1, None)
        return collect(header, wanted.places(header), _unmerged(rows, typed[name], row + 2), row + 2)


def _candidates(sheets: list[Any], wanted: Columns) -> list[str]:
    """A workbook's only sheet serves under any name, as next month's export may call it otherwise."""
    if not wanted.layout.sheet or len(sheets) == 1:
        return [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
    names = [sheet.title for sheet in sheets]
    if chosen := [name for name in names if header_key(name) == header_key(wanted.layout.sheet)]:
        return chosen
    raise InputError(
        f"{wanted.path}: no sheet {quoted(wanted.layout.sheet)}; found {listed(map(quoted, names))}"
    )


def _sheet_rows(typed: Any, results: Any) -> Iterator[list[str]]:
    """A formula gives its saved result. With none saved it is text, such as a label that starts with `=`."""

    def shown(cell: Any) -> str:
        if isinstance(cell.value, str):
            return xlsx.unescape(cell.value)
        text = cell_text(cell.value)
        code = typed.parent.formats.get(cell._style_id, "") if text.isdecimal() else ""
        return text.zfill(len(code)) if code and not code.strip("0") else text

    typed.reset_dimensions()  # some exporters declare a wrong size
    results.reset_dimensions()
    result_rows = enumerate(results.iter_rows())
    for number, cells in enumerate(typed.iter_rows()):
        if any(cell.data_type == "f" for cell in cells):
            saved = next(row for other, row in result_rows if other == number)
            cells = [
                cell if result.value is None and result.data_type == "n" else result
                for cell, result in zip(cells, saved, strict=True)
            ]
        yield [shown(cell) for cell in cells]


def _unmerged(rows: Iterator[list[str]], sheet: Any, first: int) -> Iterator[list[str]]:
    """A cell that is merged downwards stands in each of its rows."""
    from openpyxl.utils import column_index_from_string

    starts = defaultdict(list)
    with sheet._get_source() as source:  # openpyxl lists merged cells only if it holds the whole sheet
        for column, top, bottom in _MERGED.findall(source.read()):
            starts[int(top)].append((column_index_from_string(column.decode()) - 1, int(bottom)))
    merged: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(rows, first):
        merged = {place: held for place, held in merged.items() if held[1] >= number}
        for place, (text, _) in merged.items():
            row += [""] * (place + 1 - len(row))
            row[place] = text
        merged |= {
            place: (row[place], bottom) for place, bottom in starts.get(number, ()) if place < len(row)
        }
        yield row
