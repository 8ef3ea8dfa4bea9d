"""`history`: the versions of a run that are kept, and what made each."""

from pathlib import Path

import pandas as pd

from mscgl.runs.folder import open_store
from mscgl.runs.remote import run_folder


def history(run: str | Path) -> pd.DataFrame:
    """`version`, `time` in UTC, `command`, `changes`, `after` and `current`, the oldest first.

    `after` is the version that the command was given, which is not the one before it if that was undone.
    """
    *others, present = open_store(run_folder(run)).versions()
    rows = []
    for one in sorted((one for one in (*others, present) if one.version), key=lambda one: one.version):
        change, cards = one.last, [task.card for task in one.tasks]
        learned = {
            card.name: f"{sum(card.sizes):,} rows in {len(card.classes):,} classes"
            for card in cards
            if change and card.name in change.tasks
        }
        details = learned | (change.details if change else {})
        rows.append(
            {
                "version": one.version,
                "time": change and change.time,
                "command": change.what if change else "",
                "changes": "\n".join(f"{task}: {detail}" for task, detail in details.items()),
                "after": one.parent or None,
                "current": one is present,
            }
        )
    table = pd.DataFrame(rows, columns=["version", "time", "command", "changes", "after", "current"])
    return table.astype({"after": "Int64"})
