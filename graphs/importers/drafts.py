"""A task that is ready to be written, and the files of its folder."""

import io
import os
import re
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from PIL import Image

from mscgl.base.files import replacing
from mscgl.graphs.data.links import Links, Outside
from mscgl.graphs.data.raw import Items
from mscgl.graphs.data.targets import CLASSES, TargetKind
from mscgl.graphs.folders.recipe import MARK, Recipe
from mscgl.graphs.tables import TEXT
from mscgl.graphs.tables.writing import write_delimited

FEATURES = "features.npy"
WRITTEN = re.compile(
    r"\.imported|(nodes|edges|outside)\.csv|interactions\.parquet|pictures/[0-9a-f]{32}(\.\w+)?"
)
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
    links: Links
    notes: list[str]
    pictures: Items | None = None
    features: Path | None = None
    """A .npy file with one row for each node."""
    outside: Outside = field(default_factory=Outside)
    interactions: pd.DataFrame | None = None
    recipe: Recipe | None = None

    @property
    def kind(self) -> TargetKind:
        return self.recipe.kind if self.recipe else CLASSES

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
        tables = {"nodes": nodes[usual + [name for name in nodes if name not in usual]]}
        tables["nodes"] = tables["nodes"].rename(columns={"label": self.kind.column})
        tables["edges"] = link_table(self.links, ids, ids)
        if self.outside:
            names = pd.array([*ids, *self.outside.ids[::-1]], TEXT)
            tables["outside"] = link_table(self.outside.links, names, names)
        if self.interactions is not None:
            with replacing(folder / "interactions.parquet") as temporary:
                self.interactions.to_parquet(temporary, index=False)
        for name, table in tables.items():
            with replacing(folder / f"{name}.csv") as temporary:
                write_delimited(table, temporary)

    def summary(self, stream: Path) -> ImportedTask:
        counts = self.kind.type.counts(self.nodes["label"].tolist() if "label" in self.nodes else [])
        classes = dict(Counter(counts).most_common())
        return ImportedTask(
            stream / self.name, len(self.nodes), self.links.edges.shape[1], classes, self.notes
        )


def link_table(links: Links, sources: ExtensionArray, targets: ExtensionArray) -> pd.DataFrame:
    """With the names of their ends."""
    table = pd.DataFrame({"source": sources[links.index[0]], "target": targets[links.index[1]]})
    if links.kind is not None:
        table["kind"] = pd.array(links.kinds, TEXT)[links.kind]
    if links.weight is not None:
        table["weight"] = links.weight
    if links.time is not None:
        table["time"] = np.where(np.isfinite(links.time), links.time, np.nan)
    return table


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
