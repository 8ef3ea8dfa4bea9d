"""Commit, load, change and forget tasks. Each change is one rename of the manifest."""

import functools
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from mscgl.base.errors import InputError, MscglError
from mscgl.trainers.store import migrations
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.files import Files
from mscgl.trainers.store.inheritance import Inheritance, Seen, seen_among
from mscgl.trainers.store.manifest import (
    KEPT_VERSIONS,
    Change,
    Manifest,
    MemberRecord,
    StoreError,
    Version,
    read_document,
    write_manifest,
)
from mscgl.trainers.store.merging import Merge
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.sharing import Retention
from mscgl.trainers.store.weights import Block, Delta, Stored, Trained, Weights


class ParameterStore:
    """A folder whose manifest is the only truth. Any number may read it while one writes."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._files = folder, Files(folder)
        self._path = folder / "manifest.json"
        self._parsed: tuple[bytes, Manifest] | None = None
        self._earlier = functools.lru_cache(2 * KEPT_VERSIONS)(functools.partial(_earlier, self._files))

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def prepare(self) -> None:
        """Make it ready to be written to, with a manifest that has a salt.

        That precedes any weights, so weights without a manifest always mean damage.
        """
        if not (manifest := self.manifest()).salt:
            self._publish(manifest.changed(salt=secrets.token_hex(16)))

    def manifest(self) -> Manifest:
        """What the store holds now."""
        try:
            content = self._path.read_bytes()
        except FileNotFoundError:
            if any(self.folder.glob("*.safetensors")):
                raise StoreError(f"{self._path} is missing. Restore it from a copy.") from None
            return Manifest()
        parsed = self._parsed
        if parsed is None or parsed[0] != content:
            manifest = migrations.manifest(*read_document(self._path, content), self.folder, self._files)
            self._parsed = parsed = content, manifest
        return parsed[1]

    def version(self, number: int) -> Manifest:
        """One of those that are kept."""
        manifest = self.manifest()
        if number == manifest.version:
            return manifest
        for version in manifest.history:
            if version.number == number:
                return self._earlier(version.file.name).changed(salt=manifest.salt)
        kept = sorted({manifest.version, *(version.number for version in manifest.history)} - {0})
        raise InputError(f"there is no version {number}; the run keeps {', '.join(map(str, kept)) or 'none'}")

    def versions(self, manifest: Manifest | None = None) -> list[Manifest]:
        """All that are kept, the present one last."""
        manifest = manifest or self.manifest()
        return [*(self._earlier(version.file.name) for version in manifest.history), manifest]

    def kept_files(self, manifest: Manifest | None = None) -> set[str]:
        """The files of every version."""
        manifest = manifest or self.manifest()
        files = {version.file.name for version in manifest.history}
        return files.union(*(version.files for version in self.versions(manifest)))

    def block(self, name: str) -> Block:
        """A block with all that it builds on."""
        return self._assemble(self.manifest(), name)

    def member(self, task: str, name: str) -> Weights:
        manifest = self.manifest()
        return self._weights(manifest, manifest.task(task).members[name])

    def rows(self, task: str, manifest: Manifest | None = None) -> Rows | None:
        """None if they were not recorded."""
        record = (manifest or self.manifest()).task(task)
        return migrations.rows(self._files.read(record.rows.name), record.card) if record.rows else None

    def load(self, name: str, manifest: Manifest | None = None) -> Stored:
        """A whole task, as of that manifest. Without one, a writer's newer manifest is followed."""
        while True:
            current = manifest or self.manifest()
            task = current.task(name)
            try:
                members = {name: self._weights(current, member) for name, member in task.members.items()}
                return Stored(task.card, members, migrations.blend(self._files.read(task.blend.name)))
            except StoreError:
                if manifest or self.manifest() is current:
                    raise

    def verify(self) -> None:
        """Check the present version's files, and the other versions' manifests, against their checksums."""
        manifest = self.manifest()
        for name in manifest.files | {version.file.name for version in manifest.history}:
            self._files.read(name)

    def seen(self, name: str, rows: Rows) -> Seen:
        """Which of a task's rows the other tasks' weights have learned."""
        files = self.manifest().without(name).teachers
        return {file: seen_among(rows, self._rows(file)) for file in files}

    def inheritance(self, name: str, rows: Rows) -> Inheritance:
        return Inheritance.of(self.manifest().without(name), self.seen(name, rows), rows)

    def assembled(self, trained: Trained) -> Stored:
        """A task that is not committed yet, as `load` would give it."""

        def whole(delta: Delta) -> Block:
            return Block.total([self.block(delta.reference), delta.block]) if delta.reference else delta.block

        members = {
            name: replace(one, blocks=tuple(map(whole, one.deltas))) for name, one in trained.members.items()
        }
        return Stored(trained.card, members, trained.blend)

    def commit(self, trained: Trained, retention: Retention, generation: int, change: Change) -> None:
        """Add a task, in place of any of the same name, as the store's given generation.

        Asking again for a commit that was made changes nothing, so a caller that got no answer may retry.
        """
        manifest, name = self.manifest(), trained.card.name
        if manifest.generation == generation and manifest.names[-1:] == [name]:
            return
        if manifest.generation != generation - 1:
            raise MscglError(f"{self.folder} changed while {name} was being learned; run the command again")
        self._change(lambda manifest: self._merge(manifest).added(trained, retention), change)

    def amend(self, changed: Sequence[Trained | TaskCard], change: Change) -> None:
        """Give some tasks a new card or, with that, a new blend, new rows and some new members."""

        def amended(manifest: Manifest) -> Manifest:
            merge, cards = (
                self._merge(manifest),
                {one.name: one for one in changed if isinstance(one, TaskCard)},
            )
            for one in changed:
                manifest = merge.amended(one) if isinstance(one, Trained) else manifest
            tasks = (
                task.model_copy(update={"card": cards.get(task.card.name, task.card)})
                for task in manifest.tasks
            )
            return manifest.changed(tasks=tuple(tasks))

        self._change(amended, change)

    def forget(self, name: str, erase: bool = False) -> list[str]:
        """Drop a task. Returns the tasks that still use blocks which it trained.

        With `erase` it leaves every earlier version too. One that was dropped may be named again for that.
        """
        manifest, change = self.manifest(), Change(what=f"forget {name}")
        dropped = any(
            name in one.names or (one.last and one.last.what == change.what) for one in self.versions()
        )
        if name in manifest.names or not dropped:
            manifest.task(name)
            manifest = self._changed(lambda manifest: manifest.without(name), change)
        if erase:
            *earlier, manifest = (
                one.without(name).changed(last=one.last and one.last.without(name))
                for one in self.versions(manifest)
            )
            history = tuple(Version.of(one, self._files.hold) for one in earlier if one.tasks)
            undoable = not manifest.last or manifest.last.what != change.what
            manifest = manifest.changed(history=history, parent=manifest.parent if undoable else None)
        self._publish(manifest)
        rest = self.manifest()
        return [
            task.card.name
            for task in rest.tasks
            if any(rest.blocks[block].task == name for used in task.blocks for block in rest.lineage(used))
        ]

    def undo(self, to: int | None = None) -> str:
        """Return to that version, or to the one before the last command. Says what that leaves behind.

        The version that is left stays in the history, so this can be taken back.
        """
        manifest = self.manifest()
        kept = {version.number for version in manifest.history}
        latest = manifest.version > max(kept, default=0)
        if to is None and (manifest.parent not in kept or not (manifest.parent or latest)):
            raise InputError(
                f"{self.folder.parent}: there is nothing to undo; `mscgl history` lists the versions"
            )
        target = self.version(manifest.parent or 0 if to is None else to)
        if target is manifest:
            raise InputError(f"the run is at version {to} already")
        history = self._history(manifest, target.version)
        self._publish(target.changed(generation=manifest.generation + 1, history=history))
        return (
            manifest.last.what if manifest.last and target.version == manifest.parent else f"to version {to}"
        )

    def _history(self, left: Manifest, present: int) -> tuple[Version, ...]:
        versions = {one.number: one for one in (*left.history, Version.of(left, self._files.hold))}
        others = sorted(versions.keys() - {present, left.version})[-(KEPT_VERSIONS - 1) :]
        return tuple(versions[number] for number in sorted([*others, left.version]))

    def _change(self, apply: Callable[[Manifest], Manifest], change: Change) -> None:
        self._publish(self._changed(apply, change))

    def _changed(self, apply: Callable[[Manifest], Manifest], change: Change) -> Manifest:
        """The commits of one command make one version."""
        self.prepare()
        old = self.manifest()
        new = apply(old).changed(generation=old.generation + 1, last=change)
        if old.last == change:
            return new
        number = 1 + max([old.version, *(version.number for version in old.history)])
        return new.changed(version=number, parent=old.version, history=self._history(old, number))

    def _publish(self, manifest: Manifest) -> None:
        try:
            self._files.write(self.kept_files(manifest))
            write_manifest(self._path, manifest)
            self._files.release()
        except OSError as error:
            cause = f"cannot write to {self.folder}: {error.strerror}"
            raise MscglError(f"{cause}\nThe change was not stored. Every earlier task is intact.") from None
        finally:
            self._tidy()

    def _tidy(self) -> None:
        if self.exists and (manifest := self.manifest()).salt:
            self._files.keep_only(self.kept_files(manifest))

    def _merge(self, manifest: Manifest) -> Merge:
        return Merge(manifest, self._files.hold, self._files.read)

    def _rows(self, file: str) -> Rows:
        return migrations.rows(self._files.read(file))

    def _weights(self, manifest: Manifest, member: MemberRecord) -> Weights:
        blocks = tuple(self._assemble(manifest, block) for block in member.blocks)
        return Weights(self._files.read(member.file.name), member.spec, blocks)

    def _assemble(self, manifest: Manifest, name: str) -> Block:
        steps = manifest.lineage(name)
        return Block.total([Block(**self._files.read(manifest.blocks[step].file.name)) for step in steps])


def _earlier(files: Files, name: str) -> Manifest:
    return Manifest.model_validate_json(files.read(name)["manifest"].tobytes())
