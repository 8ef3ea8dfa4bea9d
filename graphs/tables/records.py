"""JSON: one object a line, or one array of objects. A key that an object lacks is an empty cell."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mscgl.base.errors import InputError
from mscgl.base.files import MIB
from mscgl.graphs.tables.cells import ROWS_AT_ONCE, Cells, cell_text, collect, picture_text
from mscgl.graphs.tables.headers import Columns, header_key
from mscgl.graphs.tables.opening import encoding_of, read_lines

MAX_DOCUMENT = 1024 * MIB
"""Bytes of a .json file, which is held in memory whole."""


def read_json_lines(path: Path, wanted: Columns) -> Cells:
    def records() -> Iterator[Any]:
        for number, line in enumerate(read_lines(path, wanted), 1):
            try:
                yield json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise InputError(f"{wanted.path}, row {number}: not JSON: {cause}") from None

    return _read_records(records(), wanted)


def read_json(path: Path, wanted: Columns) -> Cells:
    """An array of objects, bare or as in `{"products": [...]}`; or JSON lines under this name."""
    if path.stat().st_size > MAX_DOCUMENT:
        raise InputError(f"{wanted.path}: past the limit of {MAX_DOCUMENT // MIB:,} MiB; use .jsonl")
    text = path.read_text(encoding_of(path, wanted)).strip()
    try:
        document, end = json.JSONDecoder().raw_decode(text or "[]")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{wanted.path}: not JSON: {error}") from None
    if end < len(text):
        return read_json_lines(path, wanted)
    if isinstance(document, dict):
        arrays = [one for one in document.values() if one and isinstance(one, list)]
        tables = [one for one in arrays if isinstance(one[0], dict) and wanted.fits(list(one[0]))]
        if len(tables) == 1 and not wanted.fits(list(document)):
            document = tables[0]
        elif document and all(isinstance(one, dict) for one in document.values()):  # as pandas writes
            index = next(iter(document.values()))
            document = [{name: column.get(at) for name, column in document.items()} for at in index]
    return _read_records(document if isinstance(document, list) else [document], wanted)


def _read_records(records: Iterable[Any], wanted: Columns) -> Cells:
    header: list[str] = []
    place_of: dict[str, int] = {}
    place_of_key: dict[str, int] = {}
    pictures = {header_key(wanted.rename.get(name, name)) for name in wanted.pictures}
    readers = {}

    def rows() -> Iterator[list[str]]:
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise InputError(f"{wanted.path}, row {number}: expected one {{...}} object for each row")
            for name in [name for name in record if name not in place_of]:
                place_of[name] = place_of_key.setdefault(header_key(name), len(header))
                readers[name] = picture_text if header_key(name) in pictures else cell_text
                if place_of[name] == len(header):
                    header.append(name)
            row = [""] * len(header)
            for name, value in record.items():
                if text := readers[name](value):
                    if row[place_of[name]]:
                        raise InputError(f"{wanted.path}, row {number}: two keys are both named {name!r}")
                    row[place_of[name]] = text
            yield row

    parts: list[Cells] = []
    typed: dict[str, dict[int, Any]] = {}
    remaining = rows()
    while batch := list(islice(remaining, ROWS_AT_ONCE)):
        places = wanted.places(header)
        used = {header[place]: place for place in places.values()}
        parts.append(collect(header, used, iter(batch), 1 + ROWS_AT_ONCE * len(parts)))
        for name in places.keys() & wanted.typed:
            typed.setdefault(name, {}).update(parts[-1].typed[header[places[name]]])
        parts[-1].typed.clear()
    wanted.find_header([[header]])
    columns = {}
    for name, place in wanted.places(header).items():
        filled = [part.columns.get(header[place]) or _blank(len(part.rows)) for part in parts]
        columns[name] = pa.chunked_array([chunk for column in filled for chunk in column.chunks])
    return Cells(header, columns, np.arange(sum(len(part.rows) for part in parts)) + 1, typed=typed)


def _blank(count: int) -> pa.ChunkedArray:
    return pa.chunked_array([[""] * count], pa.large_string())
