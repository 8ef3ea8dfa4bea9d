"""Tables as people save them, and CSV files that are safe to open in a spreadsheet."""

import csv
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mscgl.base.errors import InputError
from mscgl.base.files import replacing
from mscgl.graphs.tables.formats import READERS, read_delimited
from mscgl.graphs.tables.headers import Columns, is_index_column

TEXT = pd.StringDtype("pyarrow")
_DAMAGE = (csv.Error, pa.ArrowException, zipfile.BadZipFile, zlib.error, ParseError, KeyError, UnicodeError)
_FORMULA = r"^'*(?:[\t\r]|\s*[=+\-@])"
_NUMBER = r"^'*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"
_WHOLE = r"^(-?(?:0|[1-9][0-9]*))[.,]00?$"
_DECIMAL = r"^-?[0-9]+[.,][0-9]+$"


def find_table(folder: Path, stem: str) -> Path | None:
    """The file `stem.csv`, `stem.tsv` and so on in a folder, in any letter case."""
    names = {stem + suffix for suffix in READERS}
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder}: has both {found[0].name} and {found[1].name}; keep one")
    return found[0] if found else None


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    rename: Mapping[str, str] | None = None,
    others: bool = False,
    untrimmed: Collection[str] = (),
) -> pd.DataFrame:
    """The wanted columns of a table, as text, indexed by their row numbers in the file.

    Empty cells are "", empty rows are left out, and cells lose the spaces around them unless their column is
    in `untrimmed`. `rename` gives the file's own name for a wanted column. `others` keeps the remaining
    columns too; without it, their names are in `frame.attrs["unused"]`.
    """
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: not a table; the name should end in one of {', '.join(READERS)}")
    wanted = Columns(path, required, optional, rename or {}, others)
    try:
        cells = reader(path, wanted)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot be read as {path.suffix}: {error}") from None

    frame = pd.DataFrame(index=pd.Index(cells.rows, name="row"))
    filled = pd.Series(False, frame.index)
    for name in list(cells.columns):
        column = cells.columns.pop(name)
        trimmed = pc.utf8_trim_whitespace(column)
        filled |= pc.not_equal(trimmed, "").to_numpy()
        frame[name] = pd.arrays.ArrowStringArray(column if name in untrimmed else trimmed)
        if reader is read_delimited:
            frame[name] = _unescape(frame[name])
    frame = frame if filled.all() else frame[filled]
    used = wanted.places(cells.header).values()
    frame.attrs["unused"] = [
        name.strip() for at, name in enumerate(cells.header) if at not in used and not is_index_column(name)
    ]
    return frame


def without_point_zero(cells: pd.Series) -> pd.Series:
    """`12.0` as `12`."""
    return cells.str.replace(_WHOLE, r"\1", regex=True)


def restore_ids(ids: pd.Series) -> pd.Series:
    """Undo a spreadsheet's `12.0`, unless the ids show it to be meant: `12.5` or `12` is among them too."""
    whole = ids.str.contains(_WHOLE.replace("(-", "(?:-"))
    if not whole.any() or ids[~whole].str.contains(_DECIMAL).any():
        return ids
    restored = without_point_zero(ids)
    return restored if restored.nunique() == ids.nunique() else ids


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a CSV file, whole or not at all, in which no cell or header is a formula to a spreadsheet.

    A text that starts with `=`, `+`, `-`, `@`, a tab or a carriage return, and is not a plain number, gets an
    apostrophe in front. So does one that already looks escaped, which lets `read_table` undo this exactly.
    """
    safe = pd.DataFrame(
        {
            place: column if pd.api.types.is_numeric_dtype(column) else _escape(column)
            for place, (_, column) in enumerate(frame.reset_index(drop=True).items())
        }
    )
    header = _escape(frame.columns.to_series()).tolist()
    # The csv module quotes a lone carriage return only if it is part of the line ending.
    texts = [pd.Series(header, dtype=TEXT), *(safe[place] for place in safe if safe[place].dtype == TEXT)]
    ending = "\r\n" if any(text.str.contains("\r", regex=False).any() for text in texts) else "\n"
    try:
        with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            safe.to_csv(file, header=header, index=False, lineterminator=ending)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


def _is_formula(cells: pd.Series) -> pd.Series:
    return cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)


def _escape(column: pd.Series) -> pd.Series:
    cells = column.astype(TEXT).fillna("")
    risky = _is_formula(cells)
    return cells.mask(risky, "'" + cells) if risky.any() else cells


def _unescape(cells: pd.Series) -> pd.Series:
    marked = cells.str.startswith("'")
    return cells.mask(marked & _is_formula(cells), cells.str[1:]) if marked.any() else cells
