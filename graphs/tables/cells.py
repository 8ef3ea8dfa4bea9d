"""What every reader returns: columns of text, or of pictures."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from mscgl.base.problems import listed

TEXT = pd.StringDtype("pyarrow")
ROWS_AT_ONCE = 20_000
Column: TypeAlias = pa.Array | pa.ChunkedArray
_PICTURE_KEYS = ("bytes", "path", "src", "url", "large")


class _Typed(str):
    """The text of a value that it does not pin down: a truth, a fraction, a list or an object."""

    value: Any


@dataclass
class Cells:
    """The wanted columns of one table."""

    header: Sequence[str]
    columns: dict[str, Column]
    rows: np.ndarray
    """The number that a spreadsheet shows beside each row."""
    pictures: dict[str, np.ndarray] = field(default_factory=dict)
    """For a column that holds pictures themselves, each row's bytes or None. Such a cell's text is empty."""
    typed: dict[str, dict[int, Any]] = field(default_factory=dict)
    """By column and row number, the truths, fractions, lists and objects behind the texts."""
    notes: list[str] = field(default_factory=list)
    has_header_rows: bool = False
    """Whether the names were found among the rows, as in a CSV file or a sheet."""

    def keep(self, wanted: np.ndarray) -> None:
        """Leave out the other rows."""
        if not wanted.all():
            self.columns = {name: column.filter(wanted) for name, column in self.columns.items()}
            self.pictures = {name: column[wanted] for name, column in self.pictures.items()}
            self.rows = self.rows[wanted]

    def add_values(self, name: str, values: Sequence[Any], typed: bool) -> None:
        """A column of any type, in rows that count from 1."""
        texts = [cell_text(value) for value in values]
        self.columns[name] = text_column(texts)
        self.typed[name] = typed_among(texts, 1) if typed else {}

    def add_pictures(self, name: str, values: Sequence[Any]) -> None:
        """A column whose typed values each name or hold a picture."""
        found = [_picture(value) for value in values]
        self.columns[name] = text_column([cell if isinstance(cell, str) else "" for cell in found])
        if any(isinstance(cell, bytes) for cell in found):
            self.pictures[name] = np.array([c if isinstance(c, bytes) else None for c in found], object)


def cell_text(value: Any) -> str:
    """A typed cell as its owner sees it: 12.0 is `12`, a list is its items, and NaN is empty."""
    if isinstance(value, str):
        return value
    text = _text(value)
    is_fraction = isinstance(value, float | np.floating | Decimal) and "." in text
    if is_fraction or isinstance(value, bool | np.bool_ | list | tuple | np.ndarray | dict):
        text = _Typed(text)
        text.value = value
    return text


def typed_among(texts: Sequence[str], first: int) -> dict[int, Any]:
    """`Cells.typed` of what `cell_text` gave for the rows from `first` on."""
    if _Typed not in set(map(type, texts)):
        return {}
    return {row: text.value for row, text in enumerate(texts, first) if isinstance(text, _Typed)}


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return "; ".join(filter(None, map(cell_text, value)))
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal):  # a database pads whole numbers; two places are a price's
        return re.sub(r"\.0{3,}$", "", f"{value:f}")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        if len(value) == 16 and ("\ufffd" in text or not text.isprintable()):
            return str(uuid.UUID(bytes=value))
        return value.hex() if "\ufffd" in text else text
    return str(value)


def row_numbers(rows: Sequence[int] | np.ndarray) -> str:
    """`row 4`, or `rows 4, 8`."""
    return f"{'row' if len(rows) == 1 else 'rows'} {listed(map(str, rows))}"


def text_column(cells: Sequence[str]) -> pa.Array:
    """Half of a surrogate pair, as is left where an exporter cut an emoji in two, becomes U+FFFD."""
    try:
        return pa.array(cells, pa.large_string())
    except UnicodeEncodeError:
        whole = [cell.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for cell in cells]
        return pa.array(whole, pa.large_string())


def collect(
    header: Sequence[str], places: Mapping[str, int], rows: Iterator[Sequence[str]], first: int
) -> Cells:
    """Rows into columns, a slice at a time, so that few Python strings are alive at once."""
    chunks: dict[str, list[pa.Array]] = {name: [] for name in places}
    typed: dict[str, dict[int, Any]] = {name: {} for name in places}
    count = 0
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        for name, place in places.items():
            texts = [row[place] if place < len(row) else "" for row in batch]
            chunks[name].append(text_column(texts))
            typed[name] |= typed_among(texts, first + count)
        count += len(batch)
    columns = {name: pa.chunked_array(parts, pa.large_string()) for name, parts in chunks.items()}
    return Cells(header, columns, np.arange(count) + first, typed=typed)


def _picture(value: Any) -> str | bytes:
    """The first of a list, and the content or address of a record such as Hugging Face's or Shopify's."""
    if isinstance(value, dict):
        value = [value.get(key) for key in _PICTURE_KEYS]
    if isinstance(value, list | tuple | np.ndarray):
        return next(filter(None, map(_picture, value)), "")
    return (bytes(value) or "") if isinstance(value, bytes | bytearray | memoryview) else cell_text(value)


def picture_text(value: Any) -> str:
    """The path or URL in a value that cannot hold bytes."""
    return str(_picture(value))
