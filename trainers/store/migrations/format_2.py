"""Open a store that release 0.2 wrote. Nothing else knows of format 2.

It kept one earlier manifest inside the latest, and less of each row. Its files stay as they are, and
what they lack is filled in as they are read.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.splits import TRAIN, VAL
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.manifest import Change, FileRecord, Manifest, Version
from mscgl.trainers.store.rows import Rows

_UNKNOWN = -1


def converted(store: dict[str, Any], hold: Callable[[Arrays], FileRecord]) -> Manifest:
    """`store` is the old manifest's content, and `hold` takes the arrays of a new file."""
    values = {key: value for key, value in store.items() if key != "before"}
    for task in values["tasks"]:
        for name, member in task["members"].items():
            if name.partition(".")[0] == "network":
                member["spec"]["networks"] = [{"architecture": member["spec"].pop("architecture")}]
    if values["last"]:
        values["last"] = Change(**values["last"], time=None)
    manifest = Manifest.model_validate(values | {"version": int(bool(store["generation"]))})
    if not store["before"]:
        return manifest
    before = converted(store["before"], hold)
    history = (Version.of(before, hold),)
    return manifest.changed(version=before.version + 1, parent=before.version, history=history)


def blend(arrays: Arrays) -> Arrays:
    """Its record had each row's level, its confidence and whether it was right."""
    if len(record := arrays.get("record", ())) != 3:
        return arrays
    rest = np.outer([_UNKNOWN, _UNKNOWN, 1, 1, 0], np.ones(arrays["record"].shape[1]))
    return arrays | {"record": np.vstack([record, rest], dtype=np.float32)}


def rows(arrays: Arrays, card: TaskCard | None = None) -> Rows:
    """The rows of updates came last. One that a later form replaced had lost its id."""
    found = Rows.stored(arrays)
    if "counted" in arrays:
        return found
    updated = sum(intake.added + intake.corrected for intake in card.intakes) if card else 0
    return replace(
        found,
        counted=np.isin(found.parts, (TRAIN, VAL) if not card or card.refit else TRAIN),
        former=((found.ids == 0) & found.ids.any()).astype(np.uint64),
        intake=(np.arange(len(found.ids), 0, -1) <= updated).astype(np.int32),
    )
