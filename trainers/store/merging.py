"""The manifest that follows from a new task, or from new parts of one."""

from collections.abc import Callable

from mscgl.graphs.data.arrays import Arrays
from mscgl.trainers.store.manifest import BlockRecord, FileRecord, Manifest, MemberRecord, TaskRecord
from mscgl.trainers.store.sharing import Retention
from mscgl.trainers.store.weights import Block, Delta, Trained


class Merge:
    """`hold` takes the arrays of a new file, and `read` gives those of one by its name."""

    def __init__(
        self, manifest: Manifest, hold: Callable[[Arrays], FileRecord], read: Callable[[str], Arrays]
    ) -> None:
        self._manifest, self._hold, self._read = manifest, hold, read
        self._blocks, self._written = dict(manifest.blocks), 0

    def added(self, trained: Trained, retention: Retention) -> Manifest:
        """In place of any task of its name."""
        manifest, card, rows = self._manifest, trained.card, self._hold(trained.rows.arrays())
        members = {}
        for name, weights in trained.members.items():
            parents = [manifest.blocks[delta.reference] for delta in weights.deltas if delta.reference]
            taught = _taught(rows.name, parents)
            used = tuple(self._stored(delta, card.name, taught, retention) for delta in weights.deltas)
            members[name] = MemberRecord(file=self._hold(weights.arrays), spec=weights.spec, blocks=used)
        task = TaskRecord(
            card=card,
            generation=manifest.generation + 1,
            members=members,
            blend=self._hold(trained.blend),
            rows=rows,
            taught=_taught(rows.name, [manifest.task(name) for name in trained.teachers]),
        )
        others = [other for other in manifest.tasks if other.card.name != card.name]
        merged = manifest.changed(tasks=(*others, task), blocks=self._blocks).maintained()
        sizes = {
            "stored_parameters": merged.stored_parameters,
            "network_parameters": merged.network_parameters,
        }
        return merged.changed(tasks=(*others, task.model_copy(update=sizes)))

    def amended(self, trained: Trained) -> Manifest:
        """With a new card, blend and rows, and some new members."""
        task, rows = self._manifest.task(trained.card.name), self._hold(trained.rows.arrays())
        members = dict(task.members)
        for name, weights in trained.members.items():
            used = list(members[name].blocks)
            for at, change in enumerate(weights.changes):
                used[at] = self._changed(used[at], change, task.card.name, rows.name)
            members[name] = MemberRecord(
                file=self._hold(weights.arrays), spec=weights.spec, blocks=tuple(used)
            )
        inherited = [name for name in task.taught or () if task.rows and name != task.rows.name]
        parts = {"card": trained.card, "members": members, "blend": self._hold(trained.blend), "rows": rows}
        new = task.model_copy(update=parts | {"taught": (*inherited, rows.name)})
        tasks = tuple(new if one is task else one for one in self._manifest.tasks)
        self._manifest = self._manifest.changed(tasks=tasks, blocks=dict(self._blocks))
        return self._manifest.maintained()

    def _stored(self, delta: Delta, task: str, taught: tuple[str, ...], retention: Retention) -> str:
        name, parent, block = "", delta.reference, delta.block
        if parent and not len(block.units):
            return parent
        if parent and retention == "overwrite":
            steps = (self._block(self._manifest.blocks[step]) for step in self._manifest.lineage(parent))
            name, parent, block = parent, None, Block.total([Block.total(list(steps)), block])
            del self._blocks[name]  # it comes back as the newest
        taught = taught if delta.key.layer >= 0 else ()  # a stem has seen no label
        return self._write(
            name, block, key=delta.key, choice=delta.choice, task=task, parent=parent, taught=taught
        )

    def _changed(self, name: str, change: Block, task: str, rows: str) -> str:
        """All the updates of a task share one delta, so its blocks get no deeper."""
        old = self._blocks[name]
        again = old.updated and old.task == task
        parent, block = (old.parent, Block.total([self._block(old), change])) if again else (name, change)
        before = self._blocks[parent or name]
        taught = None if before.taught is None else _taught(rows, [before])
        return self._write(
            "", block, key=old.key, choice=old.choice, task=task, parent=parent, taught=taught, updated=True
        )

    def _block(self, record: BlockRecord) -> Block:
        return Block(**self._read(record.file.name))

    def _write(self, name: str, block: Block, **values: object) -> str:
        name, self._written = name or f"{self._manifest.generation + 1}.{self._written}", self._written + 1
        file = self._hold({"units": block.units, "matrix": block.matrix})
        self._blocks[name] = BlockRecord.model_validate(values | {"rows": len(block.units), "file": file})
        return name


def _taught(own: str, teachers: list[TaskRecord] | list[BlockRecord]) -> tuple[str, ...]:
    return tuple(sorted({own, *(name for teacher in teachers for name in teacher.taught or ())}))
