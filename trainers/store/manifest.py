"""The manifest: what the store holds, and the checksum of every file, itself included."""

import hashlib
import json
from pathlib import Path
from typing import Any

from mscgl.base.errors import InputError
from mscgl.base.files import write_json
from mscgl.base.settings import Settings
from mscgl.graphs.task import Source
from mscgl.models.architecture import Architecture, ModelSettings
from mscgl.models.choices import CellChoice

FORMAT = 1


class StoreError(InputError):
    """A store that is damaged, or from a later release."""


class FileRecord(Settings):
    """A safetensors file in the store's folder."""

    sha256: str
    numbers: int

    @property
    def name(self) -> str:
        """Files are named by content, so none is ever rewritten."""
        return f"{self.sha256[:32]}.safetensors"


class BlockKey(Settings):
    """What a block is filed by: only a cell with the same key can start from it."""

    modality: str
    source: Source
    layer: int
    shape: tuple[int, int]


class BlockRecord(Settings):
    """A cell's W and W_self: some rows, added to the parent's if there is one."""

    key: BlockKey
    choice: CellChoice
    task: str
    """The task that wrote it."""
    parent: str | None
    rows: int
    file: FileRecord


class InputRecord(Settings):
    """A modality that a task reads."""

    source: Source
    width: int


class TaskCard(Settings):
    """All that is known of a learned task, but for its weights."""

    name: str
    fingerprint: str
    """Of the data that it was learned from."""
    classes: tuple[str, ...]
    inputs: dict[str, InputRecord]
    architecture: Architecture
    model: ModelSettings
    trials: int
    validation_accuracy: float
    dense_parameters: int


class TaskRecord(Settings):
    """A committed task."""

    card: TaskCard
    generation: int
    """The store's generation that the commit made."""
    blocks: tuple[str, ...]
    """One for each cell."""
    file: FileRecord
    stored_parameters: int
    """The size of the whole store just after the commit."""


class Manifest(Settings):
    """Tasks in the order learned, and blocks in the order written."""

    generation: int = 0
    """Rises with every change."""
    tasks: tuple[TaskRecord, ...] = ()
    blocks: dict[str, BlockRecord] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def names(self) -> list[str]:
        return [task.card.name for task in self.tasks]

    @property
    def files(self) -> list[FileRecord]:
        return [task.file for task in self.tasks] + [block.file for block in self.blocks.values()]

    @property
    def stored_parameters(self) -> int:
        return sum(file.numbers for file in self.files)

    def task(self, name: str) -> TaskRecord:
        """The task of that name, or an error that lists the names."""
        for task in self.tasks:
            if task.card.name == name:
                return task
        raise InputError(f"the run has no task {name!r}; it has {', '.join(self.names) or 'none'}")

    def lineage(self, block: str | None) -> list[str]:
        """A block and those it builds on, oldest first."""
        return [] if block is None else [*self.lineage(self.blocks[block].parent), block]


def read_manifest(path: Path, content: bytes) -> Manifest:
    """Parse and verify the manifest that was read from `path`."""
    try:
        document = json.loads(content)
        version = document["format"]
        if version == FORMAT and _checksum(document["store"]) == document["sha256"]:
            return Manifest.model_validate(document["store"])
        newer = version > FORMAT
    except (ValueError, KeyError, TypeError):
        newer = False
    if newer:
        raise StoreError(
            f"{path} is in store format {version}, and this mscgl reads format {FORMAT}: upgrade"
        )
    raise StoreError(f"{path} is damaged: it does not match its checksum. Restore it from a copy.")


def write_manifest(path: Path, manifest: Manifest) -> None:
    """Replace the manifest in one rename, which is the moment of a commit."""
    store = manifest.model_dump(mode="json")
    write_json(path, {"format": FORMAT, "sha256": _checksum(store), "store": store})


def _checksum(store: Any) -> str:
    return hashlib.sha256(json.dumps(store, separators=(",", ":")).encode()).hexdigest()
