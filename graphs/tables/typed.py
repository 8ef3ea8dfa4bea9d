"""Tables whose columns have types: Parquet, and pandas' frames."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from mscgl.graphs.tables.cells import Cells, cell_text, text_column
from mscgl.graphs.tables.frames import with_named_index
from mscgl.graphs.tables.headers import Columns
from mscgl.graphs.tables.parquet_folders import open_folder


def read_parquet(path: Path, wanted: Columns) -> Cells:
    """One file, or a folder of parts. Only the wanted columns are read."""
    source = open_folder(path, wanted.path) if path.is_dir() else pyarrow.dataset.dataset(path)
    header = source.schema.names
    wanted.find_header([[header]])
    places = wanted.places(header)
    table = source.to_table(sorted({header[place] for place in places.values()}))
    cells = Cells(header, {}, np.arange(len(table)) + 1)
    for name, place in places.items():
        column = table[header[place]]
        if name in wanted.pictures:
            cells.add_pictures(name, column.to_pylist())
        elif classes := _class_names(source.schema, header[place]):
            cells.columns[name] = text_column([classes.get(code, "") for code in column.to_pylist()])
        else:
            _add_column(cells, name, column, name in wanted.typed)
    return cells


def read_frame(frame: pd.DataFrame, wanted: Columns) -> Cells:
    """Rows are counted from 1."""
    frame = with_named_index(frame)
    header = [cell_text(name) for name in frame.columns.tolist()]
    wanted.find_header([[header]])
    cells, columns = Cells(header, {}, np.arange(len(frame)) + 1), [column for _, column in frame.items()]
    for name, place in wanted.places(header).items():
        column = columns[place]
        values = list(column.to_numpy()) if column.dtype == np.float32 else column.tolist()
        if name in wanted.pictures:
            cells.add_pictures(name, values)
        else:
            cells.add_values(name, values, name in wanted.typed)
    return cells


def _class_names(schema: pa.Schema, column: str) -> dict[int, str]:
    """Hugging Face stores a class as its number, or -1 for none, and the names in the file's metadata."""
    with suppress(KeyError, TypeError, ValueError):
        names = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]["names"]
        if pa.types.is_integer(schema.field(column).type):
            return dict(enumerate(map(str, names)))
    return {}


def _add_column(cells: Cells, name: str, column: pa.ChunkedArray, typed: bool) -> None:
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    if pa.types.is_integer(column.type) or column.type in (pa.string(), pa.large_string()):
        cells.columns[name] = column.cast(pa.large_string()).fill_null("")
    elif column.type == pa.float32():  # as a Python float, its 0.1 would be 0.10000000149011612
        cells.add_values(name, list(column.to_numpy()), typed)
    else:
        cells.add_values(name, column.to_pylist(), typed)
