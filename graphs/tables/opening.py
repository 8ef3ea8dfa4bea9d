"""From a file on disk to its lines: unpacking and decoding, within the stated limits."""

import bz2
import gzip
import json
import lzma
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from mscgl.base.errors import InputError
from mscgl.base.files import MAX_LINE, MIB
from mscgl.base.problems import listed, quoted
from mscgl.graphs.tables.headers import Columns

_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
}
PACKED = (*_UNPACKERS, ".zip")
MAX_EXPANSION = 100
"""Times its packed size that a file may unpack to, once past 64 MiB. Real tables reach about 10."""


@contextmanager
def unpacked(path: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """The file itself, or a temporary copy of what it packs. Of a zip archive, the one file of `suffixes`."""
    suffix, name = path.suffix.lower(), path.stem
    if suffix not in PACKED:
        yield path
        return
    limit = max(64 * MIB, MAX_EXPANSION * path.stat().st_size)
    with ExitStack() as stack:
        if suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            name = _only_table(archive, path, suffixes)
            source = stack.enter_context(archive.open(name))
        else:
            source = stack.enter_context(_UNPACKERS[suffix](path))
        copy = Path(
            stack.enter_context(tempfile.TemporaryDirectory()), "table" + (Path(name).suffix or ".csv")
        )
        with copy.open("wb") as file:
            while block := source.read(MIB):
                if file.tell() + len(block) > limit:
                    raise InputError(f"{path}: unpacks past the limit of {MAX_EXPANSION} times its size")
                file.write(block)
        yield copy


def _only_table(archive: zipfile.ZipFile, path: Path, suffixes: tuple[str, ...]) -> str:
    names = [name for name in archive.namelist() if not PurePosixPath(name).name.startswith(".")]
    tables = [name for name in names if name.lower().endswith(suffixes)]
    tables = [name for name in tables if not name.lower().endswith(".txt")] or tables  # such as a README
    if len(tables) != 1:
        found = listed(map(quoted, tables or names)) or "nothing"
        raise InputError(f"{path}: should hold one table, and holds {found}; unpack it and name the file")
    return tables[0]


def encoding_of(path: Path, wanted: Columns) -> str:
    """What a byte-order mark says, or else the user, or else UTF-8."""
    with path.open("rb") as file:
        found = json.detect_encoding(file.read(4))
    return wanted.layout.encoding if wanted.layout.encoding and found == "utf-8" else found


def read_lines(path: Path, wanted: Columns) -> Iterator[str]:
    """The lines with their ends. An endless one is refused before it fills the memory."""
    number, encoding = 0, encoding_of(path, wanted)
    try:
        with path.open(encoding=encoding, newline="") as file:
            while line := file.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise InputError(
                        f"{wanted.path}, line {number}: longer than the limit of {MAX_LINE // MIB} MiB"
                    )
                yield line
    except UnicodeDecodeError as error:
        number += error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{wanted.path}, line {number}: not {encoding.removesuffix('-sig').upper()} text; save the "
            "file as UTF-8, or import it with --encoding, such as cp1252 for Excel in Western languages"
        ) from None
