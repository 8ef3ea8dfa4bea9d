"""Reading the wanted columns of a table in any format, as tidy text."""

import csv
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mscgl.base.errors import InputError
from mscgl.graphs.tables.bare_lines import read_pairs
from mscgl.graphs.tables.cells import TEXT, Cells, cell_text
from mscgl.graphs.tables.delimited import read_delimited
from mscgl.graphs.tables.escaping import unescape, unwrap
from mscgl.graphs.tables.formats import ALL_READERS, READERS
from mscgl.graphs.tables.headers import Columns, is_index_column
from mscgl.graphs.tables.opening import PACKED, unpacked
from mscgl.graphs.tables.stray_rows import drop_closing_fence, drop_repeated_header
from mscgl.graphs.tables.typed import read_frame, read_parquet
from mscgl.graphs.tables.workbooks import read_workbook

Table: TypeAlias = Path | pd.DataFrame
_DAMAGE = (
    *(csv.Error, pa.ArrowException, ParseError, KeyError, UnicodeError, json.JSONDecodeError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError),
)


def find_table(folder: Path, stem: str) -> Path | None:
    """The file `stem.csv`, `stem.tsv` and so on in a folder, in any letter case."""
    names = {stem + suffix for suffix in READERS}
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder}: has both {found[0].name} and {found[1].name}; keep one")
    return found[0] if found else None


def name_of(table: Table) -> Path:
    """What messages call a table."""
    return Path("table") if isinstance(table, pd.DataFrame) else table


def read_table(
    path: Table,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    rename: Mapping[str, str] | None = None,
    others: bool = False,
    prefixes: Sequence[str] = (),
    untrimmed: Collection[str] = (),
    commas: Collection[str] = (),
) -> pd.DataFrame:
    """The wanted columns of a file or a frame, as text, indexed by their row numbers.

    Empty cells are "", empty rows are left out, and cells lose the spaces around them unless their column is
    in `untrimmed`. The column `image` may hold bytes. `rename` gives the table's own name for a wanted
    column. `others` keeps the remaining columns too, and `prefixes` those whose names start so; the rest are
    named in `frame.attrs["unused"]`. What the user should know of the reading is in `frame.attrs["notes"]`.
    In the columns `commas`, a typed number gets a decimal comma.
    """
    wanted = Columns(
        name_of(path),
        required,
        optional,
        rename or {},
        others,
        untrimmed,
        prefixes=tuple(prefixes),
        typed=commas,
    )
    return read_wanted(path, wanted)


def read_wanted(table: Table, wanted: Columns) -> pd.DataFrame:
    """`read_table`, with all that `Columns` can ask for."""
    cells = read_cells(table, wanted)
    frame = pd.DataFrame(index=pd.Index(cells.rows, name="row"))
    for name in list(cells.columns):
        if name in cells.pictures:
            frame[name] = values_of(cells, name)
        elif name in wanted.typed:
            frame[name] = pd.array(values_of(cells, name, with_comma), TEXT)
        else:
            frame[name] = pd.arrays.ArrowStringArray(cells.columns.pop(name))
    frame.attrs = {"unused": unused_columns(cells, wanted), "notes": cells.notes}
    return frame


def read_cells(table: Table, wanted: Columns, keep_empty: bool = False) -> Cells:
    """`read_table` without pandas, whose overhead is most of the time that a few rows take."""
    reader, cells = (
        (None, read_frame(table, wanted)) if isinstance(table, pd.DataFrame) else _read(table, wanted)
    )
    cells.has_header_rows = reader in (read_delimited, read_pairs, read_workbook)
    filled = np.zeros(len(cells.rows), bool)
    for name, column in cells.columns.items():
        trimmed = pc.utf8_trim_whitespace(column)
        filled |= pc.binary_length(trimmed).to_numpy() > 0
        column = column if name in wanted.untrimmed else trimmed
        column = unwrap(column) if cells.has_header_rows else column
        cells.columns[name] = unescape(column) if reader in (read_delimited, read_pairs) else column
    for pictures in cells.pictures.values():
        filled |= pictures.astype(bool)
    cells.keep(filled | keep_empty)
    if reader in (read_delimited, read_pairs):
        drop_closing_fence(cells)
    if cells.has_header_rows and wanted.layout.header_rows != 0:
        drop_repeated_header(cells, wanted)
    return cells


def with_comma(value: Any) -> str:
    """A typed value for a column with decimal commas, in which `1.125` would be read in thousands."""
    return cell_text(value).replace(".", ",") if np.isscalar(value) else cell_text(value)


def values_of(cells: Cells, name: str, spell: Callable[[Any], str] | None = None) -> np.ndarray:
    """A column as Python's own texts, or bytes where it holds a picture. `spell` writes its typed values."""
    texts = cells.columns[name].to_numpy(zero_copy_only=False)
    if spell and (typed := cells.typed.get(name)):
        rows = cells.rows.tolist()
        texts[[row in typed for row in rows]] = [spell(typed[row]) for row in rows if row in typed]
    pictures = cells.pictures.get(name)
    return texts if pictures is None else np.where(pictures.astype(bool), pictures, texts)


def unused_columns(cells: Cells, wanted: Columns) -> list[str]:
    used = wanted.places(cells.header).values()
    return [
        name.strip() for at, name in enumerate(cells.header) if at not in used and not is_index_column(name)
    ]


def _read(path: Path, wanted: Columns) -> tuple[object, Cells]:
    try:
        path.stat()
        with unpacked(path, tuple(ALL_READERS)) as plain:
            reader = read_parquet if plain.is_dir() else ALL_READERS.get(plain.suffix.lower())
            reader = read_pairs if wanted.bare and reader in (None, read_delimited) else reader
            if reader is None:
                raise InputError(
                    f"{path}: not a table; the name should end in one of {', '.join(ALL_READERS)}, "
                    f"perhaps packed as {', '.join(PACKED)}"
                )
            return reader, reader(plain, wanted)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot be read as {path.suffix or 'Parquet'}: {error}") from None
