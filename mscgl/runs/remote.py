"""A run at a URI, such as `s3://bucket/run`. Commands work in a copy on this machine, and push each change.

The store's files go up before the manifest that names them, so a commit is as atomic there as it is here.
"""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
import pyarrow as pa

from mscgl.base.errors import InputError, MscglError
from mscgl.base.files import as_uri, content_key, make_private, write_atomically, write_json
from mscgl.graphs.encoders.settings import EncoderSettings

LOCK_FILE = ".lock"
_STATE, _MANIFEST = ".remote.json", "store/manifest.json"


def run_folder(run: str | os.PathLike[str]) -> Path:
    """The folder itself, or an up-to-date copy of what is at a URI."""
    if not (uri := as_uri(os.fspath(run))):
        return Path(run).expanduser()
    make_private(copies := EncoderSettings().cache_folder / "runs")
    (folder := copies / content_key(uri.encode()).hex()).mkdir(exist_ok=True)
    # If a command here is changing it, the copy is the later one.
    with contextlib.suppress(filelock.Timeout), filelock.FileLock(folder / LOCK_FILE, timeout=0):
        _Remote(uri, folder).pull()
    return folder


def pull(folder: Path) -> None:
    """If the folder, which must be locked, is such a copy."""
    if (folder / _STATE).exists():
        _Remote.of(folder).pull()


def push(folder: Path) -> None:
    """The same the other way."""
    if (folder / _STATE).exists():
        _Remote.of(folder).push()


def _folders(names: Iterable[str]) -> set[str]:
    return {name.rpartition("/")[0] for name in names}


class _Remote:
    """The copy's state has each file's size and time when both sides last had it, and their manifest."""

    def __init__(self, uri: str, folder: Path) -> None:
        from pyarrow import fs

        self._uri, self._folder, self._shown = uri, folder, re.sub(r"(?<=//)[^/]*@|\?.*", "", uri)
        try:
            self._system, self._root = fs.FileSystem.from_uri(uri)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self._shown}: {str(error).replace(uri, self._shown)}") from None
        self._listing = fs.FileSelector(self._root, allow_not_found=True, recursive=True)

    @classmethod
    def of(cls, folder: Path) -> "_Remote":
        return cls(json.loads((folder / _STATE).read_bytes())["uri"], folder)

    def pull(self) -> None:
        with self._reaching():
            manifest, here = self._manifest(), self._local()
            files = (one for one in self._system.get_file_info(self._listing) if one.is_file)
            there = {one.path.removeprefix(self._root).lstrip("/"): one.size for one in files}
            there = {name: size for name, size in there.items() if not re.search(r"(^|/)\.", name)}
            if there and "config.yaml" not in there:
                raise InputError(f"{self._shown} holds other files ({min(there)}); choose an empty place")
            for name in there.keys() - {_MANIFEST}:
                if not name.startswith(("store/", "tensorboard/")) or here.get(name, [-1])[0] != there[name]:
                    write_atomically(self._folder / name, self._read(name))
            if manifest and manifest != self._own_manifest():
                write_atomically(self._folder / _MANIFEST, manifest)
            for name in here.keys() - there.keys():
                (self._folder / name).unlink()
        self._note(self._local(), manifest)

    def push(self) -> None:
        state, here = json.loads((self._folder / _STATE).read_bytes()), self._local()
        changed = [name for name in here if state["files"].get(name) != here[name]]
        changed.sort(key=lambda name: (name != "config.yaml", name == _MANIFEST))
        manifest = self._own_manifest()
        with self._reaching():
            for name in changed:
                if (
                    name in (changed[0], _MANIFEST)
                    and content_key(self._manifest()).hex() != state["manifest"]
                ):
                    raise InputError(
                        f"{self._shown} was changed by another command meanwhile; run this one again"
                    )
                self._write(name, (self._folder / name).read_bytes())
            self._note(here, manifest)
            gone = state["files"].keys() - here.keys()
            # After a deletion pyarrow marks the folder. Some servers refuse that, or make a file of it.
            for emptied in _folders(gone) - _folders(here) - {""}:
                self._write(f"{emptied}/.keep", b"")
            for name in gone:
                with contextlib.suppress(OSError):  # the change is stored already
                    self._system.delete_file(f"{self._root}/{name}")

    def _local(self) -> dict[str, list[int]]:
        found = {path: path.stat() for path in self._folder.rglob("[!.]*") if path.is_file()}
        return {
            path.relative_to(self._folder).as_posix(): [one.st_size, one.st_mtime_ns]
            for path, one in found.items()
        }

    def _note(self, files: dict[str, list[int]], manifest: bytes) -> None:
        write_json(
            self._folder / _STATE, {"uri": self._uri, "manifest": content_key(manifest).hex(), "files": files}
        )

    def _own_manifest(self) -> bytes:
        return path.read_bytes() if (path := self._folder / _MANIFEST).exists() else b""

    def _manifest(self) -> bytes:
        return (
            self._read(_MANIFEST) if self._system.get_file_info(f"{self._root}/{_MANIFEST}").is_file else b""
        )

    def _read(self, name: str) -> bytes:
        with self._system.open_input_stream(f"{self._root}/{name}", compression=None) as file:
            return file.read()

    def _write(self, name: str, content: bytes) -> None:
        """An object appears whole or not at all. On other file systems a rename gives that."""
        path = first = f"{self._root}/{name}"
        if self._system.type_name not in ("s3", "gcs"):
            self._system.create_dir(parent := path.rpartition("/")[0])
            first = f"{parent}/.{uuid.uuid4().hex}"
        with self._system.open_output_stream(first, compression=None) as file:
            file.write(content)
        if first != path:
            self._system.move(first, path)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise MscglError(f"{self._shown} cannot be read or written: {error}") from None
