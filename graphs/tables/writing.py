"""Writing a table, whole or not at all, in the format that its name asks for."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from mscgl.base.errors import InputError
from mscgl.base.files import replacing
from mscgl.graphs.tables import xlsx
from mscgl.graphs.tables.cells import ROWS_AT_ONCE, TEXT
from mscgl.graphs.tables.escaping import escape

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LETTERS = 2**20 - 1, 2**14, 2**15 - 1
_EXACT_BELOW = 10**15
"""Excel keeps 15 digits of a number."""


def check_table_name(path: str | Path) -> None:
    """Refuse, before the work is done, a name that `write_table` would refuse."""
    if _format_and_packing(Path(path))[0] not in _WRITERS:
        raise InputError(
            f"{path}: cannot be written in that format; end the name in one of "
            f"{', '.join(filter(None, _WRITERS))}, perhaps packed as {', '.join([*_PACKERS, '.zip'])}"
        )


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Parquet and JSON hold the values untouched. In TSV, CSV and a workbook, no text is a formula."""
    check_table_name(path)
    suffix, packing = _format_and_packing(path)
    if suffix == ".xlsx":
        _check_fits_a_sheet(frame, path)
    try:
        with replacing(path) as temporary, _packed(temporary, packing, path.stem) as file:
            _WRITERS[suffix](frame, file)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


def write_delimited(frame: pd.DataFrame, path: Path | IO[bytes], separator: str = ",") -> None:
    """Straight to `path`, for a caller that does its own renaming."""
    columns = [_safe(column) for _, column in frame.reset_index(drop=True).items()]
    header = escape(frame.columns.to_series())
    # The csv module quotes a lone carriage return only if it is part of the line ending.
    texts = [header, *(column for column in columns if column.dtype == TEXT)]
    ending = "\r\n" if any(text.str.contains("\r", regex=False).any() for text in texts) else "\n"
    safe = pd.DataFrame(dict(enumerate(columns)))
    safe.to_csv(path, sep=separator, header=header.tolist(), index=False, lineterminator=ending, mode="wb")


def _safe(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) == "boolean":
        return escape(column).str.lower()
    return column if pd.api.types.is_numeric_dtype(column) else escape(column)


def _records(frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for start in range(0, len(frame), ROWS_AT_ONCE):
        rows = frame.iloc[start : start + ROWS_AT_ONCE].astype(object)
        yield from rows.where(rows.notna(), None).to_dict("records")


def _json_rows(frame: pd.DataFrame) -> Iterator[bytes]:
    """pandas' own writer rounds numbers."""
    return (json.dumps(record, ensure_ascii=False, default=str).encode() for record in _records(frame))


def _write_json_lines(frame: pd.DataFrame, file: IO[bytes]) -> None:
    file.writelines(row + b"\n" for row in _json_rows(frame))


def _write_json(frame: pd.DataFrame, file: IO[bytes]) -> None:
    file.write(b"[\n" + b",\n".join(_json_rows(frame)) + b"\n]\n")


def _write_parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    file.write(frame.to_parquet(index=False))


def _check_fits_a_sheet(frame: pd.DataFrame, path: Path) -> None:
    texts = (cell for _, column in frame.items() for cell in column if isinstance(cell, str))
    longest = max(map(len, map(xlsx.escape, texts)), default=0)
    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS or longest > _CELL_LETTERS:
        raise InputError(
            f"{path}: a sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and {_CELL_LETTERS:,} "
            f"letters a cell, not {len(frame):,}, {frame.shape[1]:,} and {longest:,}; write .csv or .parquet"
        )


def _write_workbook(frame: pd.DataFrame, file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if value is None or (isinstance(value, int | float) and abs(value) < _EXACT_BELOW):
            return value
        text = WriteOnlyCell(sheet, xlsx.escape(str(value)))
        text.data_type = "s"  # or `=1+1` would be a formula, and `#N/A` an error
        return text

    sheet.append([cell(name) for name in frame.columns])
    for record in _records(frame):
        sheet.append([cell(value) for value in record.values()])
    book.save(content := io.BytesIO())
    file.write(content.getbuffer())


_WRITERS: dict[str, Callable[[pd.DataFrame, IO[bytes]], None]] = {
    **dict.fromkeys([".csv", ".txt", ""], write_delimited),
    **dict.fromkeys([".tsv", ".tab"], partial(write_delimited, separator="\t")),
    **dict.fromkeys([".parquet", ".pq"], _write_parquet),
    **dict.fromkeys([".jsonl", ".ndjson"], _write_json_lines),
    ".json": _write_json,
    ".xlsx": _write_workbook,
}
_PACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file),  # or it would record the temporary name
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
    ".zst": partial(pa.output_stream, compression="zstd"),
}


def _format_and_packing(path: Path) -> tuple[str, str]:
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in (*_PACKERS, ".zip") else (last, "")


@contextmanager
def _packed(path: Path, packing: str, name: str) -> Iterator[IO[bytes]]:
    """`name` is that of the file inside an archive."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("wb"))
        if packing == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED))
            name += "" if Path(name).suffix else ".csv"
            file = stack.enter_context(archive.open(name, "w", force_zip64=True))
        elif packing:
            file = stack.enter_context(_PACKERS[packing](file))
        yield file
