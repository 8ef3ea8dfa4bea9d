"""Reading within the stated limits, and writing so that a file is either whole or absent."""

import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mscgl.graphs.errors import InputError

MIB = 2**20
MAX_LINE = 16 * MIB
"""Characters in one line or one cell."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `path` if the block succeeds and is removed if it fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def text_lines(file: IO[str], path: Path) -> Iterator[str]:
    """The lines of an open UTF-8 file. An endless line is refused before it fills the memory."""
    number = 0
    try:
        while line := file.readline(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE // MIB} MiB")
            yield line
    except UnicodeDecodeError as error:
        number += error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {number}: not UTF-8 text; save the file as UTF-8") from None


def check_unpacked_size(path: Path, limit: int) -> None:
    """Refuse a zip archive from its directory alone. `zipfile` never yields more than that declares."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > limit:
        raise InputError(f"{path}: unpacks to {size // MIB:,} MiB, past the limit of {limit // MIB:,} MiB")
