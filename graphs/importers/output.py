"""Writing task folders into a stream: each whole or not at all, and never over a folder of the user's."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.graphs.raw import Items
from mscgl.graphs.tables import write_table

MARK = ".imported"
"""Only a folder that holds this file is ever replaced."""


@dataclass(frozen=True)
class Draft:
    """A task that is ready to be written."""

    name: str
    nodes: pd.DataFrame
    edges: np.ndarray
    notes: list[str]
    pictures: Items | None = None
    features: Path | None = None
    """A .npy file with one row for each node."""


@dataclass(frozen=True)
class ImportedTask:
    """What was written for one task."""

    folder: Path
    nodes: int
    edges: int
    classes: dict[str, int]
    """Nodes by label, largest first."""
    notes: list[str]


@dataclass(frozen=True)
class Imported:
    """What an import wrote, and what it left out and why. It can stand for the stream's path."""

    stream: Path
    tasks: list[ImportedTask]
    notes: list[str] = field(default_factory=list)

    def __fspath__(self) -> str:
        return str(self.stream)


def folder_name(text: str) -> str:
    """A name from a user's cell that is one visible folder on any system, and needs no shell quoting."""
    return re.sub(r"[^\w.+]+", "-", text).encode()[:120].decode(errors="ignore").strip("-.") or "task"


def numbered(out: Path, names: Sequence[str]) -> list[str]:
    """Number tasks after those already in the stream. A task that is imported again keeps its number."""
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two tasks would both be named {twice[0]}; rename one of the files")
    matches = [re.fullmatch(r"([0-9]+)-(.+)", path.name) for path in (out.iterdir() if out.is_dir() else ())]
    numbers = {match[2]: int(match[1]) for match in matches if match}
    for name in names:
        numbers.setdefault(name, max(numbers.values(), default=0) + 1)
    return [f"{numbers[name]}-{name}" for name in names]


def check_free(out: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse, before any slow work, to write where something would be lost."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; --out names the folder for the tasks")
    for folder in (out / name for name in names):
        if folder.exists() and (folder.is_symlink() or not (folder / MARK).is_file()):
            raise InputError(f"{folder}: exists and was not made by an import; choose another --out")
        if folder.exists() and not overwrite:
            raise InputError(f"{folder}: already imported; add --overwrite to replace it")


def write_tasks(out: Path, drafts: Iterable[Draft]) -> list[ImportedTask]:
    """Write all drafts into a hidden folder, and only then move them into place. Call `check_free` first."""
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".importing-", dir=out) as hidden:
            tasks = [_write(draft, Path(hidden) / draft.name, out / draft.name) for draft in drafts]
            for task in tasks:
                if task.folder.exists():
                    task.folder.rename(Path(hidden) / f".old-{task.folder.name}")
                (Path(hidden) / task.folder.name).rename(task.folder)
    except OSError as error:
        raise InputError(f"{error.filename or out}: cannot be written: {error.strerror}") from None
    finally:
        if is_new and out.is_dir() and not any(out.iterdir()):
            out.rmdir()
    return tasks


def _write(draft: Draft, folder: Path, destination: Path) -> ImportedTask:
    folder.mkdir()
    (folder / MARK).touch()
    nodes = draft.nodes
    if draft.pictures is not None:
        nodes = nodes.assign(image=_gather(draft.pictures, folder))
    if draft.features:
        _link_or_copy(draft.features, folder / "features.npy")
    order = [name for name in ("id", "text", "image", "label", "split") if name in nodes]
    write_table(nodes[order], folder / "nodes.csv")
    ids = nodes["id"].array
    write_table(
        pd.DataFrame({"source": ids[draft.edges[0]], "target": ids[draft.edges[1]]}), folder / "edges.csv"
    )
    counts = nodes["label"].value_counts().items() if "label" in nodes else ()
    classes = {str(label): int(total) for label, total in counts if label}
    return ImportedTask(destination, len(nodes), draft.edges.shape[1], classes, draft.notes)


def _gather(pictures: Items, folder: Path) -> list[str]:
    """Bring the pictures into the task folder, so that it can be moved alone, and return their cells."""
    cells = {b"": ""}
    for path, key in zip(pictures.values, pictures.keys, strict=True):
        if key not in cells:
            cells[key] = f"pictures/{key.hex()}{Path(path).suffix.lower().strip()}"
            (folder / "pictures").mkdir(exist_ok=True)
            _link_or_copy(Path(path), folder / cells[key])
    return [cells[key] for key in pictures.keys]


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:  # another disk, or one without hard links
        shutil.copyfile(source, target)
