"""A task that is ready to be written, and the files of its folder."""

import io
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from mscgl.base.files import replacing
from mscgl.graphs.data.raw import Items, LooseLink
from mscgl.graphs.folders.recipe import MARK, Recipe
from mscgl.graphs.tables import TEXT
from mscgl.graphs.tables.writing import write_delimited

FEATURES = "features.npy"
WRITTEN = re.compile(r"\.imported|(nodes|edges|outside)\.csv|pictures/[0-9a-f]{32}(\.\w+)?")
"""The files that any import may write into a task folder."""


@dataclass(frozen=True)
class ImportedTask:
    """What was written for one task."""

    folder: Path
    nodes: int
    edges: int
    classes: dict[str, int]
    """Nodes by label, largest first."""
    notes: list[str]


@dataclass(frozen=True)
class Imported:
    """What an import wrote, and what it left out and why. It can stand for the stream's path."""

    stream: Path
    tasks: list[ImportedTask]
    notes: list[str] = field(default_factory=list)

    def __fspath__(self) -> str:
        return str(self.stream)


@dataclass(frozen=True)
class Draft:
    """A task that is ready to be written."""

    name: str
    nodes: pd.DataFrame
    edges: np.ndarray
    notes: list[str]
    pictures: Items | None = None
    features: Path | None = None
    """A .npy file with one row for each node."""
    links: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The edges by kind, if they have kinds."""
    loose: Sequence[LooseLink] = ()
    recipe: Recipe | None = None

    def write(self, folder: Path) -> None:
        folder.mkdir()
        with replacing(folder / MARK) as mark:
            mark.write_bytes(self.recipe.as_json() if self.recipe else b"")
        nodes, ids = self.nodes, self.nodes["id"].array
        if self.pictures is not None:
            nodes = nodes.assign(image=_gather(self.pictures, folder))
        if self.features:
            link_or_copy(self.features, folder / FEATURES)
        usual = [name for name in ("id", "text", "image", "label", "split") if name in nodes]
        pairs = np.concatenate(list(self.links.values()), axis=1) if self.links else self.edges
        edges = pd.DataFrame({"source": ids[pairs[0]], "target": ids[pairs[1]]})
        if self.links:
            sizes = [some.shape[1] for some in self.links.values()]
            edges["kind"] = pd.array(list(self.links), TEXT).repeat(sizes)
        tables = {"nodes": nodes[usual + [name for name in nodes if name not in usual]], "edges": edges}
        if self.loose:
            rows, others, kinds = zip(*self.loose, strict=True)
            tables["outside"] = pd.DataFrame({"source": ids[list(rows)], "target": others, "kind": kinds})
        for name, table in tables.items():
            with replacing(folder / f"{name}.csv") as temporary:
                write_delimited(table, temporary)

    def summary(self, stream: Path) -> ImportedTask:
        counts = self.nodes["label"].value_counts().items() if "label" in self.nodes else ()
        classes = {str(label): int(total) for label, total in counts if label}
        return ImportedTask(stream / self.name, len(self.nodes), self.edges.shape[1], classes, self.notes)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:  # another disk, or one without hard links
        shutil.copyfile(source, target)


def _gather(pictures: Items, folder: Path) -> list[str]:
    """Bring the pictures into the task folder, so that it can be moved alone, and return their cells."""
    cells = {b"": ""}
    if any(pictures.keys):
        (folder / "pictures").mkdir()
    for value, key in zip(pictures.values, pictures.keys, strict=True):
        if key in cells:
            continue
        if isinstance(value, bytes):
            cells[key] = f"pictures/{key.hex()}.{str(Image.open(io.BytesIO(value)).format).lower()}"
            (folder / cells[key]).write_bytes(value)
        else:
            suffix = Path(value).suffix.lower()
            cells[key] = f"pictures/{key.hex()}{suffix if suffix[1:].isalnum() else ''}"
            link_or_copy(Path(value), folder / cells[key])
    return [cells[key] for key in pictures.keys]
