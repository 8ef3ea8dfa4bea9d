"""The manifest: what the store holds, and the checksum of every file, itself included."""

import hashlib
import json
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from mscgl.base.errors import InputError
from mscgl.base.files import write_json
from mscgl.base.settings import Settings
from mscgl.graphs.data.task import Source
from mscgl.models.gnn.choices import CellChoice
from mscgl.trainers.store.card import TaskCard

FORMAT = 3
KEPT_VERSIONS = 10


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
    """−1 for a stem."""
    shape: tuple[int, int]
    stem: str = ""
    """The identity of the stems that its network reads."""


class BlockRecord(Settings):
    """A cell's W and W_self: some rows, added to the parent's if there is one."""

    key: BlockKey
    choice: CellChoice
    task: str
    """The task that wrote it."""
    parent: str | None
    rows: int
    file: FileRecord
    taught: tuple[str, ...] | None
    """As `TaskRecord.taught`."""
    updated: bool = False
    """Whether it is what its task's updates have added."""


class MemberRecord(Settings):
    """One member of a task."""

    file: FileRecord
    spec: dict[str, Any]
    blocks: tuple[str, ...] = ()


class TaskRecord(Settings):
    """A committed task."""

    card: TaskCard
    generation: int
    """The store's generation that the commit made."""
    members: dict[str, MemberRecord]
    blend: FileRecord
    rows: FileRecord | None
    taught: tuple[str, ...] | None
    """The files of the rows that shaped it: its own, and those behind what it inherited. None if unknown."""
    stored_parameters: int = 0
    """The size of the whole store just after the commit."""
    network_parameters: int = 0
    """The part of that which is searched networks."""

    @property
    def blocks(self) -> list[str]:
        return [block for member in self.members.values() for block in member.blocks]


class Change(Settings):
    """One command that changed the store, however many commits it made."""

    what: str
    tasks: tuple[str, ...] = ()
    """Those that it set out to learn."""
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    details: dict[str, str] = Field(default_factory=dict)
    """What it did to each task."""
    time: datetime | None = Field(default_factory=lambda: datetime.now(UTC))

    def without(self, name: str) -> "Change":
        """With no word of that task's classes."""
        start, details = f"relabel {name} ", {task: one for task, one in self.details.items() if task != name}
        what = start.strip() if self.what.startswith(start) else self.what
        return self.model_copy(update={"what": what, "details": details})


class Version(Settings):
    """A manifest that is not the present one."""

    number: int
    change: Change | None
    generation: int
    file: FileRecord

    @classmethod
    def of(cls, manifest: "Manifest", hold: Callable[[dict[str, np.ndarray]], FileRecord]) -> "Version":
        """`hold` takes the arrays of a new file."""
        content = manifest.changed(history=()).model_dump_json().encode()
        file = hold({"manifest": np.frombuffer(content, np.uint8)})
        return cls(number=manifest.version, change=manifest.last, generation=manifest.generation, file=file)


class Manifest(Settings):
    """Tasks in the order learned, and blocks in the order written."""

    generation: int = 0
    """Rises with every change."""
    salt: str = ""
    """For the hashes of rows."""
    tasks: tuple[TaskRecord, ...] = ()
    blocks: dict[str, BlockRecord] = Field(default_factory=dict)
    last: Change | None = None
    """The command that made this version."""
    version: int = 0
    parent: int | None = None
    """The version that `undo` returns to."""
    history: tuple[Version, ...] = ()
    """The other versions that are kept, by number."""

    @property
    def names(self) -> list[str]:
        return [task.card.name for task in self.tasks]

    @property
    def weights(self) -> list[FileRecord]:
        members = [member.file for task in self.tasks for member in task.members.values()]
        return members + [task.blend for task in self.tasks] + [block.file for block in self.blocks.values()]

    @property
    def teachers(self) -> set[str]:
        """The files of rows."""
        records: list[TaskRecord | BlockRecord] = [*self.tasks, *self.blocks.values()]
        return {name for record in records for name in record.taught or ()}

    @property
    def files(self) -> set[str]:
        return {file.name for file in self.weights} | self.teachers

    @property
    def stored_parameters(self) -> int:
        return sum({file.name: file.numbers for file in self.weights}.values())

    @property
    def network_parameters(self) -> int:
        networks = [one for task in self.tasks for one in task.members.values() if one.blocks]
        files = [one.file for one in networks] + [one.file for one in self.blocks.values()]
        return sum({file.name: file.numbers for file in files}.values())

    def changed(self, **values: Any) -> "Manifest":
        return self.model_copy(update=values)

    def without(self, name: str) -> "Manifest":
        """As it would be without a task."""
        return self.changed(tasks=tuple(task for task in self.tasks if task.card.name != name)).maintained()

    def maintained(self) -> "Manifest":
        """The paper's maintenance: only the blocks that some task refers to stay."""
        used = {step for task in self.tasks for block in task.blocks for step in self.lineage(block)}
        return self.changed(blocks={name: block for name, block in self.blocks.items() if name in used})

    def task(self, name: str) -> TaskRecord:
        """The task of that name, or an error that lists the names."""
        for task in self.tasks:
            if task.card.name == name:
                return task
        raise InputError(f"the run has no task {name!r}; it has {', '.join(self.names) or 'none'}")

    def checksum(self, name: str) -> str:
        """Of all that a task's answers depend on."""
        task = self.task(name)
        blocks = [self.blocks[step].file for block in task.blocks for step in self.lineage(block)]
        files = [task.blend, *(member.file for member in task.members.values()), *blocks]
        return _checksum([task.card.output_names, [file.sha256 for file in files]])

    def lineage(self, block: str | None) -> list[str]:
        """A block and those it builds on, oldest first."""
        return [] if block is None else [*self.lineage(self.blocks[block].parent), block]


def read_document(path: Path, content: bytes) -> tuple[int, dict[str, Any]]:
    """The format and the verified content of the manifest that was read from `path`."""
    try:
        document = json.loads(content)
        version = document["format"]
        if 1 <= version <= FORMAT and _checksum(document["store"]) == document["sha256"]:
            return version, document["store"]
        newer = version > FORMAT
    except (ValueError, KeyError, TypeError):
        newer = False
    if newer:
        raise StoreError(
            f"{path} is in store format {version}, and this mscgl reads up to format {FORMAT}: upgrade"
        )
    raise StoreError(f"{path} is damaged: it does not match its checksum. Restore it from a copy.")


def write_manifest(path: Path, manifest: Manifest) -> None:
    """Replace the manifest in one rename, which is the moment of a commit."""
    store = manifest.model_dump(mode="json")
    write_json(path, {"format": FORMAT, "sha256": _checksum(store), "store": store})


def _checksum(store: Any) -> str:
    return hashlib.sha256(json.dumps(store, separators=(",", ":")).encode()).hexdigest()
