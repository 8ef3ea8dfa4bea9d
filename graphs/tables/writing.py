"""Writing a table, whole or not at all, in the format that its name asks for."""

import json
from pathlib import Path

import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.files import replacing
from mscgl.graphs.tables.cells import ROWS_AT_ONCE, TEXT
from mscgl.graphs.tables.escaping import escape


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Parquet and JSON lines hold the values untouched. In TSV and CSV, no cell or header is a formula."""
    suffix = path.suffix.lower()
    try:
        with replacing(path) as temporary:
            if suffix == ".parquet":
                frame.to_parquet(temporary, index=False)
            elif suffix in (".jsonl", ".ndjson"):
                _write_json_lines(frame, temporary)
            else:
                write_delimited(frame, temporary, "\t" if suffix == ".tsv" else ",")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


def write_delimited(frame: pd.DataFrame, path: Path, separator: str = ",") -> None:
    """Straight to `path`, for a caller that does its own renaming."""
    columns = [_safe(column) for _, column in frame.reset_index(drop=True).items()]
    header = escape(frame.columns.to_series())
    # The csv module quotes a lone carriage return only if it is part of the line ending.
    texts = [header, *(column for column in columns if column.dtype == TEXT)]
    ending = "\r\n" if any(text.str.contains("\r", regex=False).any() for text in texts) else "\n"
    with path.open("w", encoding="utf-8", newline="") as file:
        safe = pd.DataFrame(dict(enumerate(columns)))
        safe.to_csv(file, sep=separator, header=header.tolist(), index=False, lineterminator=ending)


def _safe(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) == "boolean":
        return escape(column).str.lower()
    return column if pd.api.types.is_numeric_dtype(column) else escape(column)


def _write_json_lines(frame: pd.DataFrame, path: Path) -> None:
    """pandas' own writer rounds numbers."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for start in range(0, len(frame), ROWS_AT_ONCE):
            rows = frame.iloc[start : start + ROWS_AT_ONCE].astype(object)
            for record in rows.where(rows.notna(), None).to_dict("records"):
                file.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")
