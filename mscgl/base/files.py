"""Reading within the stated limits, and writing so that a file is either whole or absent."""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
import weakref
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
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.:-]+:(?:[/\\]|$)")
"""As typed, or as `Path` leaves it, with one slash. A single letter is a drive."""
_UNSUPPORTED = (
    errno.EACCES,
    errno.EPERM,
    errno.EBADF,
    errno.EINVAL,
    errno.ENOSYS,
    errno.ENOTSUP,
    errno.EOPNOTSUPP,
)


def content_key(content: bytes | memoryview) -> bytes:
    """What identifies a text or a picture, wherever it is kept."""
    return hashlib.blake2b(content, digest_size=KEY_BYTES).digest()


def as_uri(path: str) -> str | None:
    """As it was typed, if it is one."""
    if not (found := _URI.match(path)):
        return None
    scheme, rest = found[0].rstrip("/\\"), path[found.end() :].lstrip("/")
    return f"{scheme}//{'/' * (scheme == 'file:')}{rest}".rstrip("/")


def lasting(path: Path) -> Path:
    """A Ray job's working folder may be deleted once the job ends, so there a path starts from home."""
    in_job = "working_dir_files" in Path.cwd().parts and not as_uri(str(path))
    return Path.home() / path.expanduser() if in_job else path


def refuse_uri(path: str | Path) -> None:
    """`s3://bucket/run` would be taken for a folder named `s3:`."""
    if found := _URI.match(str(path)):
        scheme = found[0].rstrip("/\\")
        raise InputError(
            f"{scheme}//... is a URI, which only the run of `learn` may be; "
            "use a local or mounted folder, and copy it"
        )


@contextmanager
def naming(path: Path, *stand_ins: Path) -> Iterator[None]:
    """Put `path` into an OSError that names no file, as a full disk's does, or only one of `stand_ins`."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and error.filename not in map(str, stand_ins):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `path` if the block succeeds and is removed if it fails."""
    refuse_uri(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    with naming(path, temporary):
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    sync_folder(path.parent)


def make_private(folder: Path) -> None:
    """A folder that only its owner can enter, whether it is new or not."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)


def is_writable(folder: Path) -> bool:
    """Whether this user may write in a folder, or make it. A full disk shows only when it is written to."""
    nearest = next(filter(os.path.exists, (folder, *folder.absolute().parents)))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, where the system can: Windows and some network mounts cannot."""
    try:
        with naming(folder):
            handle = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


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


class Scratch(os.PathLike[str]):
    """A temporary folder that lasts as long as this object."""

    def __init__(self) -> None:
        self._path = tempfile.mkdtemp(prefix="mscgl-")
        weakref.finalize(self, _remove_own, self._path, os.getpid())

    def __fspath__(self) -> str:
        return self._path


def _remove_own(path: str, owner: int) -> None:
    """A forked process has the object too."""
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
