"""What a task takes over from earlier ones: its split makes room for that, and the user is told."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mscgl.base.problems import count, listed
from mscgl.graphs.data.raw import RawTask
from mscgl.graphs.data.splits import NONE, TEST, TRAIN
from mscgl.trainers.store.inheritance import Seen, bearable, enough, union
from mscgl.trainers.store.manifest import Manifest, TaskRecord

_FEW_ROWS, _FEW_SHARE = 3, 0.02
"""The most that is left out of a test set that the user made."""


def resplit(raw: RawTask, seen: Seen, seed: int) -> tuple[RawTask, str | None]:
    """With no test row that inherited weights have learned, and a note if that changed anything.

    Where too few rows would be left, it stays as it is, and so will not inherit those weights.
    """
    split, nodes = raw.split, np.flatnonzero(raw.split.parts)
    tested = split.parts[nodes] == TEST
    if split.given:
        few = min(max(_FEW_ROWS, _FEW_SHARE * tested.sum()), tested.sum() / 4)
        files = bearable(seen, lambda taken: (taken & tested).sum() <= few)
    else:
        files = bearable(seen, lambda taken: enough(np.ones_like(taken), taken, parts=2))
    taken = np.zeros(len(raw.ids), bool)
    taken[nodes] = union({file: seen[file] for file in files}, len(nodes))
    parts = split.parts.copy()
    if split.given and (moved := taken & (parts == TEST)).any():
        parts[moved] = NONE
        note = f"left out of the test rows, as earlier tasks have learned them: {count(moved.sum(), 'row')}"
        return replace(raw, parts=parts).resplit(parts, seed), note
    if split.given or not (taken & (parts != TRAIN)).any():
        return raw, None
    if raw.times is None:
        parts[parts == TRAIN] = NONE  # these make up for the held-out rows that are lost
        taken = np.isin(split.groups, split.groups[taken])
    parts[taken] = TRAIN
    note = f"{count(taken.sum(), 'row')} that earlier tasks have learned neither validate nor test"
    return replace(replace(raw, times=None).resplit(parts, seed), times=raw.times), note


def inheritance_notes(manifest: Manifest, task: TaskRecord) -> list[str]:
    """What it inherited, from which tasks, and what it added."""
    card, numbers, notes = task.card, Counter[str](), []
    for step in {step for block in task.blocks for step in manifest.lineage(block)}:
        numbers[manifest.blocks[step].task] += manifest.blocks[step].file.numbers
    added = numbers.pop(card.name, 0) + sum(one.file.numbers for one in task.members.values() if one.blocks)
    if added:
        sources = listed(f"{size:,} from {name}" for name, size in sorted(numbers.items()))
        notes.append(f"its networks add {added:,} numbers" + f", and inherit {sources}" * bool(numbers))
    notes += [f"its member {name} builds on that of {listed(tasks)}" for name, tasks in card.borrowed.items()]
    if card.declined:
        notes.append(
            f"it does not inherit from {listed(card.declined)}, which learned too many of its held-out rows"
        )
    return notes
