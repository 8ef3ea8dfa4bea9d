"""CSV, TSV and their like."""

import csv
import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mscgl.base.errors import InputError
from mscgl.base.files import MAX_LINE
from mscgl.base.problems import count
from mscgl.graphs.tables.bare_lines import FASTTEXT, read_fasttext
from mscgl.graphs.tables.cells import Cells, collect, row_numbers
from mscgl.graphs.tables.headers import HEADER_WITHIN, Columns
from mscgl.graphs.tables.opening import encoding_of, read_lines

SEPARATORS = ",;\t|"
_OFTEN_UNQUOTED = "\t|"
"""Databases and feeds write these without quoting, so that a quote is a character like any other."""


class _QuoteError(InputError):
    pass


def read_delimited(path: Path, wanted: Columns) -> Cells:
    """The separator is the one under which a header with the wanted columns appears."""
    csv.field_size_limit(MAX_LINE)
    top = list(islice(read_lines(path, wanted), HEADER_WITHIN))
    if top and FASTTEXT.match(top[0]):
        return read_fasttext(path, wanted)
    separators = "\t" + SEPARATORS if path.suffix.lower() in (".tsv", ".tab") else SEPARATORS
    readings = [
        [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in top]
        for mark in separators
    ]
    reading, row, header = wanted.locate(readings)
    lines = 0
    if row >= 0:  # a name may have a line break in it
        from_header = csv.reader(top[row:], delimiter=separators[reading], skipinitialspace=True)
        header, lines = next(from_header), row + from_header.line_num
    body = _Body(path, wanted, separators[reading], header, lines, row + 2)

    with path.open("rb") as binary, mmap.mmap(binary.fileno(), 0, access=mmap.ACCESS_READ) as content:
        quoted = content.find(b'"') >= 0
    if not quoted and row >= 0 and encoding_of(path, wanted).startswith("utf-8"):
        with suppress(pa.ArrowInvalid):
            return body.read_plain()
    try:
        return body.read(csv.QUOTE_MINIMAL)
    except _QuoteError:
        if body.separator not in _OFTEN_UNQUOTED:
            raise
        return body.read(csv.QUOTE_NONE)


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    path: Path
    wanted: Columns
    separator: str
    header: Sequence[str]
    lines_above: int
    first_row: int

    def read_plain(self) -> Cells:
        """Ten times quicker than `csv`, but blind to an unclosed quote, so only for files that have none."""
        names, places = [str(place) for place in range(len(self.header))], self.wanted.places(self.header)
        used = sorted({names[place] for place in places.values()})
        table = pyarrow.csv.read_csv(
            self.path,
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=self.lines_above),
            pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(used, pa.string()), include_columns=used),
        )
        columns = {name: table[names[place]] for name, place in places.items()}
        return Cells(self.header, columns, np.arange(len(table)) + self.first_row)

    def read(self, quoting: Any) -> Cells:
        long: list[int] = []
        places = self.wanted.places(self.header)
        cells = collect(self.header, places, self._rows(quoting, long), self.first_row)
        if long:
            rows = row_numbers(long)
            if not self._only_text_overflows(cells, places, np.array(long) - self.first_row):
                raise InputError(
                    f"{self.wanted.path}, {rows}: more cells than the header's {len(self.header)}; "
                    f"a cell that contains {self.separator!r} needs double quotes around it"
                )
            cells.notes.append(
                f"{count(len(long), 'row')} with an unquoted {self.separator!r}, read as part of the last "
                f"column: {rows}"
            )
        return cells

    def _rows(self, quoting: Any, long: list[int]) -> Iterator[list[str]]:
        """Cells past the header's last are joined to that one, and their rows added to `long`."""
        line, number, width, mark = "", self.first_row - 1, len(self.header), self.separator

        def lines() -> Iterator[str]:
            nonlocal line
            for line in islice(read_lines(self.path, self.wanted), self.lines_above, None):  # noqa: UP028
                yield line

        rows = csv.reader(lines(), delimiter=mark, quoting=quoting, skipinitialspace=True, strict=True)
        try:
            for number, row in enumerate(rows, self.first_row):
                if mark in _OFTEN_UNQUOTED and '"' in line and _is_run_together(row, line, mark, width):
                    raise csv.Error("it runs on into other cells")
                if len(row) > width and "".join(row[width:]).strip():
                    long.append(number)
                    spaced = next(csv.reader([line], delimiter=mark, quoting=quoting))
                    pieces = spaced if len(spaced) == len(row) else row
                    row[width - 1] = mark.join(pieces[width - 1 :]).rstrip(mark)
                yield row
        except csv.Error as error:
            raise _QuoteError(
                f"{self.wanted.path}, row {number + 1}: a quoted cell is not closed where it should be "
                f'({error}); write a quote inside a quoted cell as ""'
            ) from None

    def _only_text_overflows(self, cells: Cells, places: dict[str, int], long: np.ndarray) -> bool:
        """Whether the last column is free text, and nothing before it has shifted in the `long` rows.

        A shift shows in a column of few values, such as the label, as a value that no other row has.
        """
        last = len(self.header) - 1
        if not any(places.get(name) == last for name in self.wanted.texts):
            return False
        for name, column in cells.columns.items():
            if name not in self.wanted.texts and places[name] > 0:
                usual = column.take(np.delete(np.arange(len(column)), long))
                values = pc.unique(usual)
                known = pc.all(pc.is_in(column.take(long), value_set=values)).as_py()
                if not known and (len(values) < len(usual) or len(usual) < 2):
                    return False
        return True


def _is_run_together(row: Sequence[str], last_line: str, mark: str, width: int) -> bool:
    """Whether a quoted cell is really the cells or rows between two stray quotes."""
    if len(row) < width == last_line.count(mark) + 1:
        return True
    for cell in row:
        _, *lines = cell.splitlines() or [""]
        whole_rows = cell.count(mark) >= max(1, width - 1) or len(row) > width
        if whole_rows and any(lines) and all(mark in line for line in lines if line):
            return True
    return False
