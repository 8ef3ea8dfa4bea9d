"""The five table formats. Each reader finds the header and returns the wanted columns as text."""

import csv
import json
import mmap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from mscgl.base.errors import InputError
from mscgl.base.files import MAX_LINE, MIB, check_unpacked_size, text_lines
from mscgl.graphs.tables.headers import HEADER_WITHIN, Columns, header_key

MAX_WORKBOOK = 1024 * MIB
"""Unpacked bytes of an .xlsx file."""
SEPARATORS = ",;\t|"
_ROWS_AT_ONCE = 20_000


class Cells(NamedTuple):
    """What a reader found."""

    header: Sequence[str]
    columns: dict[str, pa.ChunkedArray]
    rows: np.ndarray
    """The number that a spreadsheet shows beside each row."""


def cell_text(value: Any) -> str:
    """A typed cell as its owner sees it: 12.0 is `12`, a list is its items, and NaN is empty."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list):
        return "; ".join(filter(None, map(cell_text, value)))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def read_delimited(path: Path, wanted: Columns) -> Cells:
    """CSV or TSV. The separator is the one under which a header with the wanted columns appears."""
    csv.field_size_limit(MAX_LINE)
    with path.open(encoding="utf-8-sig", newline="") as file:
        top = list(islice(text_lines(file, path), HEADER_WITHIN))
    separators = "\t" + SEPARATORS if path.suffix.lower() == ".tsv" else SEPARATORS
    readings = [
        [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in top]
        for mark in separators
    ]
    reading, skipped = wanted.find_header(readings)
    separator = separators[reading]
    from_header = csv.reader(top[skipped:], delimiter=separator, skipinitialspace=True)
    header = next(from_header)
    places = wanted.places(header)

    def collect(quoting: Any) -> Cells:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = islice(text_lines(file, path), skipped + from_header.line_num, None)
            rows = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
            return _collect(header, places, _fitted(rows, header, skipped, path, separator), skipped + 2)

    with path.open("rb") as binary, mmap.mmap(binary.fileno(), 0, access=mmap.ACCESS_READ) as content:
        quoted = content.find(b'"') >= 0
    if not quoted:
        with suppress(pa.ArrowInvalid):
            return _read_plain(path, separator, header, places, skipped)
    try:
        return collect(csv.QUOTE_MINIMAL)
    except _QuoteError:
        if separator != "\t":
            raise
        return collect(csv.QUOTE_NONE)  # databases write TSV without quoting, so a quote is a character


class _QuoteError(InputError):
    pass


def _read_plain(path: Path, mark: str, header: Sequence[str], places: dict[str, int], skipped: int) -> Cells:
    """Ten times quicker than `csv`, but blind to an unclosed quote, so only for files that have none."""
    names = [str(place) for place in range(len(header))]
    used = sorted({names[place] for place in places.values()})
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=skipped + 1),
        pyarrow.csv.ParseOptions(delimiter=mark, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(used, pa.string()), include_columns=used),
    )
    columns = {name: table[names[place]] for name, place in places.items()}
    return Cells(header, columns, np.arange(len(table)) + skipped + 2)


def _fitted(
    rows: Iterable[list[str]], header: Sequence[str], skipped: int, path: Path, separator: str
) -> Iterator[list[str]]:
    """The rows below the header. One with cells past the header's last is refused, as they have shifted."""
    number = skipped + 1
    try:
        for number, row in enumerate(rows, skipped + 2):
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise InputError(
                    f"{path}, row {number}: {len(row)} cells under a header of {len(header)}; "
                    f"a cell that contains {separator!r} needs double quotes around it"
                )
            yield row
    except csv.Error as error:
        raise _QuoteError(
            f"{path}, row {number + 1}: a quoted cell is not closed where it should be ({error}); "
            'write a quote inside a quoted cell as ""'
        ) from None


def _collect(
    header: Sequence[str], places: dict[str, int], rows: Iterator[Sequence[str]], first: int
) -> Cells:
    """Rows into columns, a slice at a time, so that few Python strings are alive at once."""
    chunks: dict[str, list[pa.Array]] = {name: [] for name in places}
    count = 0
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        count += len(batch)
        for name, place in places.items():
            cells = [row[place] if place < len(row) else "" for row in batch]
            chunks[name].append(pa.array(cells, pa.large_string()))
    columns = {name: pa.chunked_array(parts, pa.large_string()) for name, parts in chunks.items()}
    return Cells(header, columns, np.arange(count) + first)


def read_json_lines(path: Path, wanted: Columns) -> Cells:
    """One object a line. A key that a line lacks is an empty cell."""
    header: list[str] = []
    place_of: dict[str, int] = {}
    place_of_key: dict[str, int] = {}

    def rows(lines: Iterable[str]) -> Iterator[list[str]]:
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, row {number}: not JSON: {getattr(error, 'msg', error)}") from None
            if not isinstance(record, dict):
                raise InputError(f"{path}, row {number}: expected one {{...}} object a line")
            for name in [name for name in record if name not in place_of]:
                place_of[name] = place_of_key.setdefault(header_key(name), len(header))
                if place_of[name] == len(header):
                    header.append(name)
            row = [""] * len(header)
            for name, value in record.items():
                if row[place_of[name]] and cell_text(value):
                    raise InputError(f"{path}, row {number}: two keys are both named {name!r}")
                row[place_of[name]] = cell_text(value) or row[place_of[name]]
            yield row

    parts: list[Cells] = []
    with path.open(encoding="utf-8-sig") as file:
        records = rows(text_lines(file, path))
        while batch := list(islice(records, _ROWS_AT_ONCE)):
            parts.append(_collect(header, {name: place_of[name] for name in header}, iter(batch), 1))
    wanted.find_header([[header]])
    columns = {}
    for name, place in wanted.places(header).items():
        filled = [part.columns.get(header[place]) or _blank(len(part.rows)) for part in parts]
        columns[name] = pa.chunked_array([chunk for column in filled for chunk in column.chunks])
    return Cells(header, columns, np.arange(sum(len(part.rows) for part in parts)) + 1)


def _blank(count: int) -> pa.ChunkedArray:
    return pa.chunked_array([[""] * count], pa.large_string())


def read_parquet(path: Path, wanted: Columns) -> Cells:
    """Parquet. Only the wanted columns are read."""
    with pyarrow.parquet.ParquetFile(path) as file:
        header = file.schema_arrow.names
        wanted.find_header([[header]])
        places = wanted.places(header)
        table = file.read(sorted({header[place] for place in places.values()}))
    columns = {name: _column_text(table[header[place]]) for name, place in places.items()}
    return Cells(header, columns, np.arange(len(table)) + 1)


def _column_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    if pa.types.is_integer(column.type) or column.type in (pa.string(), pa.large_string(), pa.binary()):
        return column.cast(pa.large_string()).fill_null("")
    chunks = [[cell_text(value) for value in chunk.to_pylist()] for chunk in column.chunks]
    return pa.chunked_array(chunks, pa.large_string())


def read_workbook(path: Path, wanted: Columns) -> Cells:
    """The one visible sheet of an .xlsx file that has the wanted columns."""
    import openpyxl

    check_unpacked_size(path, MAX_WORKBOOK)
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not read
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as results,
        closing(openpyxl.load_workbook(path, read_only=True)) as typed,
    ):
        names = [sheet.title for sheet in typed.worksheets if sheet.sheet_state == "visible"]
        tops = [list(islice(_sheet_rows(typed[name], results[name]), HEADER_WITHIN)) for name in names]
        fitting = [name for name, top in zip(names, tops, strict=True) if any(map(wanted.fits, top))]
        if len(fitting) > 1:
            raise InputError(f"{path}: the sheets {', '.join(fitting)} each hold such a table; keep one")
        sheet, skipped = wanted.find_header(tops)
        header = tops[sheet][skipped]
        rows = islice(_sheet_rows(typed[names[sheet]], results[names[sheet]]), skipped + 1, None)
        return _collect(header, wanted.places(header), rows, skipped + 2)


def _sheet_rows(typed: Any, results: Any) -> Iterator[list[str]]:
    """A formula gives its saved result. With none saved it is text, such as a label that starts with `=`."""
    typed.reset_dimensions()  # some exporters declare a wrong size
    results.reset_dimensions()
    result_rows = enumerate(results.iter_rows())
    for number, cells in enumerate(typed.iter_rows()):
        values = [cell.value for cell in cells]
        if any(cell.data_type == "f" for cell in cells):
            saved = next(row for other, row in result_rows if other == number)
            values = [
                value if cell.value is None and cell.data_type == "n" else cell.value
                for value, cell in zip(values, saved, strict=True)
            ]
        yield [cell_text(value) for value in values]


READERS: dict[str, Callable[[Path, Columns], Cells]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".jsonl": read_json_lines,
    ".parquet": read_parquet,
    ".xlsx": read_workbook,
}
