"""Tables whose columns have types: Parquet, and pandas' frames."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from mscgl.base.errors import InputError
from mscgl.graphs.tables.cells import Cells, Column, cell_text, text_column
from mscgl.graphs.tables.headers import Columns


def read_parquet(path: Path, wanted: Columns) -> Cells:
    """One file, or a folder of parts as Spark and Hugging Face write. Only the wanted columns are read."""
    if path.is_dir():
        found = (part for part in sorted(path.rglob("*")) if part.suffix.lower() in (".parquet", ".pq"))
        parts = [str(p) for p in found if not any(n[0] in "._" for n in p.relative_to(path).parts)]
        if not parts:
            raise InputError(f"{wanted.path}: is a folder with no Parquet files; name a table")
        names = pyarrow.dataset.dataset(parts, partitioning="hive", partition_base_dir=str(path)).schema
        schemas = [*map(pyarrow.parquet.read_schema, parts), names]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        source = pyarrow.dataset.dataset(parts, schema, partitioning="hive", partition_base_dir=str(path))
    else:
        source = pyarrow.dataset.dataset(path)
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
            cells.columns[name] = _column_text(column)
    return cells


def read_frame(frame: pd.DataFrame, wanted: Columns) -> Cells:
    """A named index counts as a column. Rows are counted from 1."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [cell_text(name) for name in frame.columns.tolist()]
    wanted.find_header([[header]])
    cells, columns = Cells(header, {}, np.arange(len(frame)) + 1), [column for _, column in frame.items()]
    for name, place in wanted.places(header).items():
        column = columns[place]
        values = list(column.to_numpy()) if column.dtype == np.float32 else column.tolist()
        if name in wanted.pictures:
            cells.add_pictures(name, values)
        else:
            cells.columns[name] = text_column([cell_text(value) for value in values])
    return cells


def _class_names(schema: pa.Schema, column: str) -> dict[int, str]:
    """Hugging Face stores a class as its number, or -1 for none, and the names in the file's metadata."""
    with suppress(KeyError, TypeError, ValueError):
        names = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]["names"]
        if pa.types.is_integer(schema.field(column).type):
            return dict(enumerate(map(str, names)))
    return {}


def _column_text(column: pa.ChunkedArray) -> Column:
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    if pa.types.is_integer(column.type) or column.type in (pa.string(), pa.large_string()):
        return column.cast(pa.large_string()).fill_null("")
    short = column.type == pa.float32()  # as a Python float, its 0.1 would be 0.10000000149011612
    chunks = (chunk.to_numpy(zero_copy_only=False) if short else chunk.to_pylist() for chunk in column.chunks)
    return pa.chunked_array([list(map(cell_text, chunk)) for chunk in chunks], pa.large_string())
