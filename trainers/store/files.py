"""The store's safetensors files, each named by its checksum and never rewritten."""

import contextlib
import hashlib
from collections.abc import Collection
from pathlib import Path

import safetensors.numpy

from mscgl.base.files import write_atomically
from mscgl.graphs.data.arrays import Arrays
from mscgl.trainers.store.manifest import FileRecord, StoreError


class Files:
    """A file is held in memory until a commit needs it on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._held: dict[str, bytes] = {}

    def hold(self, arrays: Arrays) -> FileRecord:
        content = safetensors.numpy.save({name: array.copy(order="C") for name, array in arrays.items()})
        numbers = sum(array.size for array in arrays.values())
        record = FileRecord(sha256=hashlib.sha256(content).hexdigest(), numbers=numbers)
        self._held[record.name] = content
        return record

    def write(self, names: Collection[str]) -> None:
        """Those of the names that are held."""
        for name in sorted(self._held.keys() & names):
            write_atomically(self.folder / name, self._held[name])

    def release(self) -> None:
        self._held.clear()

    def read(self, name: str) -> Arrays:
        path = self.folder / name
        try:
            content = self._held.get(name) or path.read_bytes()
        except OSError as error:
            raise StoreError(f"{path} cannot be read: {error.strerror}. Restore it from a copy.") from None
        if not hashlib.sha256(content).hexdigest().startswith(path.stem):
            raise StoreError(f"{path} is damaged: it does not match its checksum. Restore it from a copy.")
        return safetensors.numpy.load(content)

    def keep_only(self, names: Collection[str]) -> None:
        """Delete the others, and what a failed commit left."""
        for path in [*self.folder.glob("*.safetensors"), *self.folder.glob(".*.json")]:
            if path.name not in names:
                with contextlib.suppress(OSError):
                    path.unlink()
