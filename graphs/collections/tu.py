"""The TU Dortmund format, from a folder or a zip archive: NAME_A.txt, NAME_graph_indicator.txt and so on."""

import contextlib
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.files import MIB, check_unpacked_size, text_lines
from mscgl.graphs.collections.collection import Dataset, assemble

MAX_UNPACKED = 2048 * MIB
"""Bytes in an archive, once unpacked."""
_INDICATOR = "graph_indicator.txt"
_WHOLE = re.compile(r"^([+-]?\d+)\.0*$")


@dataclass(frozen=True)
class _File:
    path: Path
    open: Callable[[], IO[bytes]]

    def lines(self) -> Iterator[str]:
        """Each line, with spaces for its separators."""
        try:
            with io.TextIOWrapper(self.open(), encoding="utf-8-sig") as text:
                for line in text_lines(text, self.path):
                    yield line.replace(",", " ").replace(";", " ").strip()
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{self.path}: cannot be read: {error}") from None

    def filled(self) -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in enumerate(self.lines(), 1) if line)

    def fault(self, row: int, cause: str) -> InputError:
        """An error at a row of `numbers`, or just past the last line if there is no such row."""
        line = next(itertools.islice(self.filled(), row, None), None)
        number = line[0] if line else 1 + max((number for number, _ in self.filled()), default=0)
        return InputError(f"{self.path}, line {number}: {cause}")

    def numbers(self, kind: type, width: int | None = None) -> np.ndarray:
        """[rows, width], without the empty lines."""
        first = next(self.filled(), None)
        if first is None:
            return np.empty((0, width or 0), kind)
        width = width or len(first[1].split())
        with contextlib.suppress(ValueError):
            values: np.ndarray = np.loadtxt(self.lines(), dtype=kind, comments=None, ndmin=2)
            if values.shape[1] == width:
                return values
        expected = f"{width} {'whole ' * (kind is int)}number{'s' * (width > 1)}"
        for number, line in self.filled():
            with contextlib.suppress(ValueError):
                if np.loadtxt([line], dtype=kind, comments=None).size == width:
                    continue
            raise InputError(f"{self.path}, line {number}: expected {expected}, found {line[:80]!r}")
        raise InputError(f"{self.path}: changed while it was being read")

    def check_length(self, found: int, expected: int, what: str) -> None:
        if found != expected:
            cause = f"has {found:,} entries, but the graph indicator has {expected:,} {what}"
            raise self.fault(min(found, expected), cause)


def tu_files(folder: Path) -> list[Path]:
    """The graph indicators in a folder or, failing that, up to two levels down, where unpacking puts them."""
    for pattern in ("*", "*/*", "*/*/*"):
        if found := [path for path in sorted(folder.glob(pattern)) if _is_indicator(path.name)]:
            return found
    return []


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def read_tu(path: Path) -> Dataset:
    """The one set in a folder or an archive. Nothing is unpacked to disk."""
    if path.is_dir():
        paths = {file for indicator in tu_files(path) for file in indicator.parent.iterdir()}
        return _read(path, [_File(file, partial(_open, file)) for file in sorted(paths)])
    try:
        check_unpacked_size(path, MAX_UNPACKED)
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as a zip archive: {error}") from None
    with archive:
        members = [(PurePosixPath(name.lstrip("/")), name) for name in archive.namelist()]
        return _read(path, [_File(path / shown, partial(archive.open, name)) for shown, name in members])


def numbered_attributes(width: int) -> list[str]:
    """Names for the columns of a format that has none."""
    return [f"attribute {number + 1}" for number in range(width)]


def _is_indicator(name: str) -> bool:
    return name.lower().endswith(_INDICATOR) and not name.startswith(".")  # macOS adds `._NAME` files


def _read(path: Path, files: list[_File]) -> Dataset:
    indicators = [file for file in files if _is_indicator(file.path.name)]
    if len(indicators) != 1:
        found = ", ".join(str(file.path.relative_to(path)) for file in indicators[:5]) or "none"
        raise InputError(f"{path}: expected one file named NAME_{_INDICATOR}, found {found}")
    indicator = indicators[0]
    prefix = indicator.path.name[: -len(_INDICATOR)]
    parts = {
        file.path.stem[len(prefix) :].lower(): file
        for file in files
        if file.path.parent == indicator.path.parent
        and file.path.name.lower().startswith(prefix.lower())
        and file.path.suffix.lower() == ".txt"
    }
    if "a" not in parts:
        raise InputError(f"{indicator.path.parent}: has no {prefix}A.txt, the list of edges")
    owners = _owners(indicator)
    nodes, graphs = len(owners), int(owners.max()) + 1
    attributes = _attributes(parts, nodes)
    unused = [name for name in ("edge_labels", "edge_attributes", "graph_attributes") if name in parts]
    return assemble(
        owners=owners,
        edges=_edges(parts["a"], owners),
        attributes=attributes,
        attribute_names=numbered_attributes(attributes.shape[1]),
        node_labels=_labels(parts.get("node_labels"), nodes, "nodes"),
        graph_labels=_labels(parts.get("graph_labels"), graphs, "graphs"),
        node_ids=np.arange(1, nodes + 1),
        graph_ids=np.arange(1, graphs + 1),
        notes=[f"{parts[name].path.name} is not used" for name in unused],
    )


def _owners(file: _File) -> np.ndarray:
    ids = file.numbers(int, 1)[:, 0]
    if not len(ids):
        raise InputError(f"{file.path}: the file is empty")
    present, first_rows = np.unique(ids, return_index=True)
    if present[0] < 1:
        raise file.fault(first_rows[0], f"graphs are numbered from 1, found {present[0]}")
    if len(gaps := np.flatnonzero(present != np.arange(1, len(present) + 1))):
        raise file.fault(
            first_rows[gaps[0]], f"graph {present[gaps[0]]}, but graph {gaps[0] + 1} has no node"
        )
    return ids - 1


def _edges(file: _File, owners: np.ndarray) -> np.ndarray:
    pairs = file.numbers(int, 2)
    if len(outside := np.argwhere((pairs < 1) | (pairs > len(owners)))):
        node = pairs[tuple(outside[0])]
        cause = f"no node {node}: the graph indicator has nodes 1 to {len(owners)}"
        raise file.fault(outside[0, 0], cause)
    ends = owners[pairs - 1] + 1
    if len(crossing := np.flatnonzero(ends[:, 0] != ends[:, 1])):
        (source, target), (one, other) = pairs[crossing[0]], ends[crossing[0]]
        cause = f"the edge joins two graphs: node {source} is in graph {one}, node {target} in graph {other}"
        raise file.fault(crossing[0], cause)
    return pairs.T - 1


def _attributes(parts: Mapping[str, _File], nodes: int) -> np.ndarray:
    if (file := parts.get("node_attributes")) is None:
        return np.empty((nodes, 0))
    values = file.numbers(float)
    file.check_length(len(values), nodes, "nodes")
    if len(huge := np.argwhere(np.abs(values) > np.finfo(np.float32).max)):
        raise file.fault(huge[0, 0], f"{values[tuple(huge[0])]} is too large for an attribute")
    return values


def _labels(file: _File | None, count: int, what: str) -> list[str]:
    """In a file that has a line for each node or graph, an empty one means no label."""
    if file is None:
        return [""] * count
    lines = file.lines()
    labels = list(itertools.islice(lines, count))
    later = list(itertools.islice(filter(None, lines), count + 1))
    if later or len(labels) < count:
        labels = [*filter(None, labels), *later]
        if len(labels) != count:
            file.check_length(sum(1 for _ in file.filled()), count, what)
    tidy = {label: _WHOLE.sub(r"\1", " ".join(label.split())) for label in set(labels)}
    return [tidy[label] for label in labels]
