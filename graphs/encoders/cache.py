"""Encoded features on disk, by encoder and content."""

import functools
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mscgl.base.errors import MscglError
from mscgl.base.files import MIB, content_key, is_writable, make_private, naming
from mscgl.base.terminal import Terminal
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.settings import EncoderSettings

FORMAT = 2
"""Raise it when the features of an item change, as with another resizing."""
FEATURES, DOWNLOADS = "features", "downloads"
"""The cache's folders that hold something of users' rows."""
_AT_ONCE = 900
_SETUP = """
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS features (key BLOB, space BLOB, row BLOB, crc INTEGER, UNIQUE (key, space));
"""
"""A kill is rolled back. What a power cut damages is found by SQLite or the checksum, and encoded again."""


def feature_space(kind: str, source: Source, precision: str) -> bytes:
    """A name for all that an item's features depend on but the item. Where the encoder lies is no part."""
    described = source.model_dump_json(exclude={"encoder"}, exclude_defaults=True)
    return content_key(f"{FORMAT} {kind} {precision} {described}".encode())[:8]


class FeatureCache:
    """One private SQLite file, which several processes may share, and which may be deleted at any time."""

    def __init__(self, root: Path) -> None:
        self.path, self._usable = root / FEATURES / "cache.sqlite3", True

    def add(self, space: bytes, keys: Sequence[bytes], features: np.ndarray) -> None:
        rows = zip(keys, map(bytes, features.astype("<f2")), strict=True)
        values = [(key, space, row, zlib.crc32(key + space + row)) for key, row in rows]
        self._if_usable("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", values, many=True)

    def find(self, space: bytes, keys: Sequence[bytes]) -> Iterator[tuple[list[bytes], np.ndarray]]:
        """Those of the keys that are there, with their features, some at a time."""
        for start in range(0, len(keys) if os.access(self.path, os.R_OK) else 0, _AT_ONCE):
            some = keys[start : start + _AT_ONCE]
            query = (
                f"SELECT key, row, crc FROM features WHERE space = ? AND key IN ({','.join('?' * len(some))})"
            )
            asked = set(some)
            found = {
                key: row
                for key, row, crc in self._if_usable(query, [space, *some])
                if key in asked and isinstance(row, bytes) and zlib.crc32(key + space + row) == crc
            }
            if found:
                yield list(found), np.frombuffer(b"".join(found.values()), "<f2").reshape(len(found), -1)

    def erase(self, keys: Iterable[bytes]) -> None:
        """Overwrite every encoder's features of these items. A key's first 8 bytes or more are enough."""
        ranges = [(key, key + b"\xff" * 16) for key in keys if len(key) >= 8]
        if self.path.exists():
            self._execute("DELETE FROM features WHERE key BETWEEN ? AND ?", ranges, many=True)

    def _if_usable(self, statement: str, values: Sequence[Any], many: bool = False) -> list[Any]:
        """The cache only saves time, so one that fails is done without."""
        if self._usable:
            try:
                return self._execute(statement, values, many)
            except MscglError as error:
                self._usable = False
                _warn_once(f"{error}. Going on without it; MSCGL_CACHE chooses another folder")
        return []

    def _execute(self, statement: str, values: Sequence[Any], many: bool = False) -> list[Any]:
        for _ in range(3):  # another process may remove a damaged file under this one
            try:
                if is_writable(self.path.parent):
                    make_private(self.path.parent)
                with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                    if os.access(self.path, os.W_OK):
                        self.path.chmod(0o600)
                    database.text_factory = bytes
                    database.executescript(_SETUP)
                    return (database.executemany if many else database.execute)(statement, values).fetchall()
            except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
                cause = getattr(error, "strerror", None) or error
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
                if code in damage or isinstance(error, UnicodeDecodeError):
                    with suppress(OSError):
                        self.path.unlink()
        raise MscglError(f"{self.path}: cannot use the feature cache: {cause}")


def erase_cached(settings: EncoderSettings, sources: Mapping[str, Source]) -> bool:
    """Remove all that may have come from the rows of a task with these inputs. Returns whether there was any.

    The cache does not know whose a row is, so other tasks' rows go too, and are encoded again when needed.
    """
    encoded = {name for name, source in sources.items() if source.encoder}
    features, downloads = (settings.cache_folder / name for name in (FEATURES, DOWNLOADS))
    if has_features := bool(encoded) and features.exists():
        for path in filter(Path.is_file, features.rglob("*")):
            _overwrite(path)
        shutil.rmtree(features.resolve())
    if has_downloads := "image" in encoded and downloads.exists():
        shutil.rmtree(downloads.resolve())  # not overwritten, as task folders hold hard links to them
    return has_features or has_downloads


def _overwrite(path: Path) -> None:
    with naming(path), suppress(FileNotFoundError), path.open("rb+") as file:
        size = os.fstat(file.fileno()).st_size
        for start in range(0, size, MIB):
            file.write(bytes(min(MIB, size - start)))
        file.flush()
        os.fsync(file.fileno())


@functools.cache
def _warn_once(line: str) -> None:
    Terminal().warn(line)
