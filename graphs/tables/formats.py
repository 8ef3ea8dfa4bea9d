"""Which reader a file's name calls for. Each finds the header and returns the wanted columns."""

from collections.abc import Callable
from pathlib import Path

from mscgl.graphs.tables.cells import Cells
from mscgl.graphs.tables.delimited import read_delimited
from mscgl.graphs.tables.headers import Columns
from mscgl.graphs.tables.opening import PACKED
from mscgl.graphs.tables.records import read_json, read_json_lines
from mscgl.graphs.tables.typed import read_parquet
from mscgl.graphs.tables.workbooks import read_workbook

READERS: dict[str, Callable[[Path, Columns], Cells]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".jsonl": read_json_lines,
    ".parquet": read_parquet,
    ".xlsx": read_workbook,
}
"""The names that are looked for in a folder, where a .txt or .json file is seldom a table."""
ALL_READERS = READERS | {
    ".txt": read_delimited,
    ".tab": read_delimited,
    ".json": read_json,
    ".ndjson": read_json_lines,
    ".pq": read_parquet,
    ".xlsm": read_workbook,
}


def is_text(path: Path, unknown: bool = False) -> bool:
    """Whether its name says delimited text or, with `unknown`, says no other format."""
    suffix = (path.with_suffix("") if path.suffix.lower() in PACKED else path).suffix.lower()
    return not path.is_dir() and ALL_READERS.get(suffix, unknown) in (read_delimited, True)


def table_name(path: Path) -> str:
    """`shoes`, of `shoes.csv` or `shoes.csv.gz`."""
    path = path.resolve() if path.is_dir() else path
    for suffixes in (PACKED, ALL_READERS):
        path = path.with_suffix("") if path.suffix.lower() in suffixes else path
    return path.name
