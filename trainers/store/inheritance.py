"""Which stored weights a task may start from, given the rows that those have learned."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mscgl.graphs.data.splits import TEST, VAL
from mscgl.trainers.store.manifest import BlockRecord, Manifest, TaskRecord
from mscgl.trainers.store.rows import Rows

Seen = Mapping[str, np.ndarray]
"""For each file of rows behind some weights, a mask of the task's rows that it has."""
_ENOUGH, _LEAST_SHARE = 30, 0.1


class Inheritance(NamedTuple):
    """Only what a task may start from."""

    manifest: Manifest
    seen: np.ndarray
    """[rows] bool: those that it has learned. None is a test row, and none may validate."""
    declined: tuple[str, ...]
    """The tasks that are left out."""

    @classmethod
    def of(cls, manifest: Manifest, seen: Seen, rows: Rows) -> "Inheritance":
        """Weights are left out if they have learned a test row, or too many of the validation rows."""
        val, test = rows.parts == VAL, rows.parts == TEST
        files = bearable(seen, lambda taken: not (taken & test).any() and enough(val, taken))

        def clean(record: TaskRecord | BlockRecord) -> bool:
            return record.taught is not None and files.issuperset(record.taught)

        blocks = {key: block for key, block in manifest.blocks.items() if clean(block)}
        left = manifest.changed(tasks=tuple(filter(clean, manifest.tasks)), blocks=blocks, history=())
        declined = (task.card.name for task in manifest.tasks if task.taught and not clean(task))
        return cls(left, union({file: seen[file] for file in left.teachers}, len(val)), tuple(declined))


def seen_among(rows: Rows, theirs: Rows) -> np.ndarray:
    """A row that only validated there may validate again."""
    places = theirs.some(labelled := theirs.labels >= 0).by_content(rows)
    only_validated = np.append(((theirs.parts == VAL) & ~theirs.counted)[labelled], False)[places]
    return (places >= 0) & ~(only_validated & (rows.parts == VAL))


def bearable(seen: Seen, allowed: Callable[[np.ndarray], bool]) -> set[str]:
    """As many files as are `allowed` together, those that have the fewest rows first."""
    files: set[str] = set()
    taken: np.ndarray | bool = False
    for file in sorted(seen, key=lambda file: (seen[file].sum(), file)):
        if allowed(taken | seen[file]):
            files, taken = files | {file}, taken | seen[file]
    return files


def enough(wanted: np.ndarray, taken: np.ndarray, parts: int = 1) -> bool:
    """Whether the wanted rows that are not taken can still judge a model, in so many parts."""
    total = wanted.sum()
    return bool((wanted & ~taken).sum() >= max(min(parts * _ENOUGH, total / 2), _LEAST_SHARE * total))


def union(seen: Seen, rows: int) -> np.ndarray:
    return np.any([np.zeros(rows, bool), *seen.values()], axis=0)
