"""Reading within the stated limits, and writing so that a file is either whole or absent."""

import hashlib
import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from mscgl.base.errors import InputError

MIB = 2**20
MAX_LINE = 16 * MIB
"""Characters in one line or one cell."""
KEY_BYTES = 16


def content_key(content: bytes | memoryview) -> bytes:
    """What identifies a text or a picture, wherever it is kept."""
    return hashlib.blake2b(content, digest_size=KEY_BYTES).digest()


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


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, and sync its folder so that the rename survives a power cut."""
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON, whole or not at all."""
    write_atomically(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode())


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
