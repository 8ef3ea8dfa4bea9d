"""Encoded features on disk, by encoder and content."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from mscgl.base.errors import MscglError
from mscgl.base.files import content_key
from mscgl.graphs.task import Source

FORMAT = 2
"""Raise it when the features of an item change, as with another resizing."""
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
    """One SQLite file, which several processes may share, and which may be deleted at any time."""

    def __init__(self, root: Path) -> None:
        self.path = root / "features" / "cache.sqlite3"

    def add(self, space: bytes, keys: Sequence[bytes], features: np.ndarray) -> None:
        rows = zip(keys, map(bytes, features.astype("<f2")), strict=True)
        values = [(key, space, row, zlib.crc32(key + space + row)) for key, row in rows]
        self._execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", values, many=True)

    def find(self, space: bytes, keys: Sequence[bytes]) -> Iterator[tuple[list[bytes], np.ndarray]]:
        """Those of the keys that are there, with their features, some at a time."""
        for start in range(0, len(keys) if self.path.exists() else 0, _AT_ONCE):
            some = keys[start : start + _AT_ONCE]
            query = (
                f"SELECT key, row, crc FROM features WHERE space = ? AND key IN ({','.join('?' * len(some))})"
            )
            asked = set(some)
            found = {
                key: row
                for key, row, crc in self._execute(query, [space, *some])
                if key in asked and isinstance(row, bytes) and zlib.crc32(key + space + row) == crc
            }
            if found:
                yield list(found), np.frombuffer(b"".join(found.values()), "<f2").reshape(len(found), -1)

    def erase(self, keys: Iterable[bytes]) -> None:
        """Overwrite every encoder's features of these items. A key's first 8 bytes or more are enough."""
        ranges = [(key, key + b"\xff" * 16) for key in keys if len(key) >= 8]
        if self.path.exists():
            self._execute("DELETE FROM features WHERE key BETWEEN ? AND ?", ranges, many=True)

    def _execute(self, statement: str, values: Sequence[Any], many: bool = False) -> list[Any]:
        for _ in range(3):  # another process may remove a damaged file under this one
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                    database.text_factory = bytes
                    database.executescript(_SETUP)
                    return (database.executemany if many else database.execute)(statement, values).fetchall()
            except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
                cause = getattr(error, "strerror", None) or error
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
                if code in damage or isinstance(error, UnicodeDecodeError):
                    self.path.unlink(missing_ok=True)
        raise MscglError(
            f"{self.path}: cannot use the feature cache: {cause}; choose another folder with MSCGL_CACHE"
        )
