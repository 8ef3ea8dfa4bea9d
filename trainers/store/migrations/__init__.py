"""Earlier formats, brought up to date as they are read. Nothing else knows of them."""

from pathlib import Path
from typing import Any

from mscgl.trainers.store.files import Files
from mscgl.trainers.store.manifest import Manifest
from mscgl.trainers.store.migrations import format_1, format_2
from mscgl.trainers.store.migrations.format_1 import measurement
from mscgl.trainers.store.migrations.format_2 import blend, rows

__all__ = ["blend", "changed_defaults", "manifest", "measurement", "rows"]


def manifest(version: int, store: dict[str, Any], folder: Path, files: Files) -> Manifest:
    if version == 1:
        return format_1.converted(store, folder, lambda file: files.read(file.name), files.hold)
    return format_2.converted(store, files.hold) if version == 2 else Manifest.model_validate(store)


def changed_defaults(recorded: dict[str, Any], now: dict[str, Any], usual: dict[str, Any]) -> list[str]:
    """The settings in which an experiment of an earlier release may differ, though the user changed none."""
    if not usual.keys() - recorded.keys():
        return []
    return [*now.keys() ^ recorded.keys(), *(key for key in usual if now.get(key) == usual[key])]
