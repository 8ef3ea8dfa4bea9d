"""Commit, load and forget tasks."""

import contextlib
import hashlib
from pathlib import Path

import safetensors.numpy

from mscgl.base.errors import MscglError
from mscgl.base.files import write_atomically
from mscgl.trainers.store.manifest import (
    BlockRecord,
    FileRecord,
    Manifest,
    StoreError,
    TaskRecord,
    read_manifest,
    write_manifest,
)
from mscgl.trainers.store.sharing import Retention
from mscgl.trainers.store.weights import Arrays, Block, Stored, Trained


class ParameterStore:
    """A folder whose manifest is the only truth. Any number may read it while one writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / "manifest.json"
        self._parsed: tuple[bytes, Manifest] | None = None

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def create(self) -> None:
        """Write an empty manifest. It precedes any weights, so weights without one always mean damage."""
        write_manifest(self._path, Manifest())

    def manifest(self) -> Manifest:
        """What the store holds now."""
        try:
            content = self._path.read_bytes()
        except FileNotFoundError:
            if any(self.folder.glob("*.safetensors")):
                raise StoreError(f"{self._path} is missing. Restore it from a copy.") from None
            return Manifest()
        if self._parsed is None or self._parsed[0] != content:
            self._parsed = content, read_manifest(self._path, content)
        return self._parsed[1]

    def block(self, name: str) -> Block:
        """A block with all that it builds on."""
        return self._assemble(self.manifest(), name)

    def own(self, name: str) -> Arrays:
        """The weights of a task that are in no block."""
        return self._read(self.manifest().task(name).file)

    def load(self, name: str) -> Stored:
        """A whole task. If a writer tidies a file away meanwhile, its newer manifest is followed."""
        while True:
            manifest = self.manifest()
            task = manifest.task(name)
            try:
                blocks = tuple(self._assemble(manifest, block) for block in task.blocks)
                return Stored(task.card, self._read(task.file), blocks)
            except StoreError:
                if self.manifest().generation == manifest.generation:
                    raise

    def verify(self) -> None:
        """Check every file against its checksum."""
        for file in self.manifest().files:
            self._read(file)

    def commit(self, trained: Trained, retention: Retention, generation: int) -> None:
        """Add a task, in place of any of the same name, as the store's given generation.

        Asking again for a commit that was made changes nothing, so a caller that got no answer may retry.
        """
        manifest, name = self.manifest(), trained.card.name
        if manifest.generation == generation and manifest.names[-1:] == [name]:
            return
        if manifest.generation != generation - 1:
            raise MscglError(f"{self.folder} changed while {name} was being learned; run the command again")
        try:
            if not self.exists:
                self.create()
            write_manifest(self._path, self._merged(manifest, trained, retention))
        except OSError as error:
            cause = f"cannot write to {self.folder}: {error.strerror}"
            raise MscglError(f"{cause}\n{name} was not stored. Every earlier task is intact.") from None
        finally:
            self._tidy()

    def forget(self, name: str) -> list[str]:
        """Drop a task. Returns the tasks that still use blocks which it trained."""
        manifest = self.manifest()
        trained = manifest.task(name).blocks
        rest = without(manifest, name).model_copy(update={"generation": manifest.generation + 1})
        write_manifest(self._path, rest)
        self._tidy()
        return [
            task.card.name
            for task in rest.tasks
            if any(block in trained for used in task.blocks for block in rest.lineage(used))
        ]

    def _merged(self, manifest: Manifest, trained: Trained, retention: Retention) -> Manifest:
        generation, card = manifest.generation + 1, trained.card
        blocks, used = dict(manifest.blocks), []
        for slot, (delta, (*_, choice)) in enumerate(
            zip(trained.deltas, card.architecture.slots(), strict=True)
        ):
            name, parent, block = f"{generation}.{slot}", delta.reference, delta.block
            if retention == "overwrite" and parent is not None:
                block = Block.total([self._assemble(manifest, parent), block])
                name, parent = parent, None
                del blocks[name]  # it comes back as the newest
            file = self._write({"units": block.units, "matrix": block.matrix})
            blocks[name] = BlockRecord(
                key=delta.key, choice=choice, task=card.name, parent=parent, rows=len(block.units), file=file
            )
            used.append(name)
        task = TaskRecord(
            card=card,
            generation=generation,
            blocks=tuple(used),
            file=self._write(trained.own),
            stored_parameters=0,
        )
        others = [other for other in manifest.tasks if other.card.name != card.name]
        merged = _maintained(Manifest(generation=generation, tasks=(*others, task), blocks=blocks))
        task = task.model_copy(update={"stored_parameters": merged.stored_parameters})
        return merged.model_copy(update={"tasks": (*others, task)})

    def _tidy(self) -> None:
        """Delete the store's files that the manifest does not name, a failed commit's included."""
        wanted = {file.name for file in self.manifest().files}
        for path in [*self.folder.glob("*.safetensors"), *self.folder.glob(".*.json")]:
            if path.name not in wanted:
                with contextlib.suppress(OSError):
                    path.unlink()

    def _assemble(self, manifest: Manifest, name: str) -> Block:
        return Block.total(
            [Block(**self._read(manifest.blocks[step].file)) for step in manifest.lineage(name)]
        )

    def _write(self, arrays: Arrays) -> FileRecord:
        content = safetensors.numpy.save({name: array.copy(order="C") for name, array in arrays.items()})
        numbers = sum(array.size for array in arrays.values())
        record = FileRecord(sha256=hashlib.sha256(content).hexdigest(), numbers=numbers)
        write_atomically(self.folder / record.name, content)
        return record

    def _read(self, record: FileRecord) -> Arrays:
        path = self.folder / record.name
        try:
            content = path.read_bytes()
        except OSError as error:
            raise StoreError(f"{path} cannot be read: {error.strerror}. Restore it from a copy.") from None
        if hashlib.sha256(content).hexdigest() != record.sha256:
            raise StoreError(f"{path} is damaged: it does not match its checksum. Restore it from a copy.")
        return safetensors.numpy.load(content)


def without(manifest: Manifest, name: str) -> Manifest:
    """The manifest as it would be without a task."""
    tasks = tuple(task for task in manifest.tasks if task.card.name != name)
    return _maintained(manifest.model_copy(update={"tasks": tasks}))


def _maintained(manifest: Manifest) -> Manifest:
    """The paper's maintenance: only the blocks that some task refers to stay."""
    used = {step for task in manifest.tasks for block in task.blocks for step in manifest.lineage(block)}
    blocks = {name: block for name, block in manifest.blocks.items() if name in used}
    return manifest.model_copy(update={"blocks": blocks})
