"""The TU Dortmund format, from a folder or a zip archive: NAME_A.txt, NAME_graph_indicator.txt and so on."""

import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.files import MIB, check_unpacked_size, text_lines
from mscgl.base.problems import Problems
from mscgl.graphs.collections.attributes import LARGEST, read_attributes
from mscgl.graphs.collections.collection import Dataset, assemble
from mscgl.graphs.collections.numbering import renumbered, restarts
from mscgl.graphs.values.numbers import Mark, read_numbers

MAX_UNPACKED = 2048 * MIB
"""Bytes in an archive, once unpacked."""
_INDICATOR = "graph_indicator.txt"
_WHOLE = re.compile(r"^([+-]?\d+)\.0*$")
_INNER_COMMA = re.compile(r"\d,\d")
_GAP = re.compile(r"\s*;\s*|,?\s+")


@dataclass(frozen=True)
class _File:
    path: Path
    open: Callable[[], IO[bytes]]

    def text(self) -> Iterator[str]:
        try:
            with io.TextIOWrapper(self.open(), encoding="utf-8-sig") as text:
                yield from map(str.strip, text_lines(text, self.path))
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{self.path}: cannot be read: {error}") from None

    def lines(self) -> Iterator[str]:
        """Each line, with spaces for its separators."""
        return (line.replace(",", " ").replace(";", " ").strip() for line in self.text())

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
        if (values := _parsed(self.lines(), kind, width)) is not None:
            return values
        expected = f"{width} {'whole ' * (kind is int)}number{'s' * (width > 1)}"
        for number, line in self.filled():
            if _parsed([line], kind, width) is None:
                raise InputError(f"{self.path}, line {number}: expected {expected}, found {line[:80]!r}")
        raise InputError(f"{self.path}: changed while it was being read")

    def check_length(self, found: int, expected: int, what: str) -> None:
        if found != expected:
            cause = f"has {found:,} entries, but the graph indicator has {expected:,} {what}"
            raise self.fault(min(found, expected), cause)


def _parsed(lines: Iterable[str], kind: type, width: int) -> np.ndarray | None:
    """A whole number may be written as `5.0`, or as `np.savetxt` writes it."""
    try:
        values = np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError:
        return None
    fits = kind is float or ((np.abs(values) < 2**53) & (values == values.round())).all()
    return values.astype(kind, copy=False) if fits and values.shape[1] == width else None


def tu_files(folder: Path) -> list[Path]:
    """The graph indicators in a folder or, failing that, up to two levels down, where unpacking puts them."""
    for pattern in ("*", "*/*", "*/*/*"):
        if found := [path for path in sorted(folder.glob(pattern)) if _is_indicator(path.name)]:
            return found
    return []


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def read_tu(path: Path, decimal: Mark | None) -> Dataset:
    """The one set in a folder or an archive. Nothing is unpacked to disk."""
    if path.is_dir():
        paths = {file for indicator in tu_files(path) for file in indicator.parent.iterdir()}
        return _read(path, [_File(file, partial(_open, file)) for file in sorted(paths)], decimal)
    try:
        check_unpacked_size(path, MAX_UNPACKED)
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as a zip archive: {error}") from None
    with archive:
        members = [(PurePosixPath(name.lstrip("/")), name) for name in archive.namelist()]
        return _read(
            path, [_File(path / shown, partial(archive.open, name)) for shown, name in members], decimal
        )


def numbered_attributes(width: int) -> list[str]:
    """Names for the columns of a format that has none."""
    return [f"attribute {number + 1}" for number in range(width)]


def _is_indicator(name: str) -> bool:
    return name.lower().endswith(_INDICATOR) and not name.startswith(".")  # macOS adds `._NAME` files


def _read(path: Path, files: list[_File], decimal: Mark | None) -> Dataset:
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
    attributes = _attributes(parts.get("node_attributes"), nodes, decimal)
    edges, notes = _edges(parts["a"], owners)
    unused = [name for name in ("edge_labels", "edge_attributes", "graph_attributes") if name in parts]
    return assemble(
        owners=owners,
        edges=edges.T,
        attributes=attributes,
        attribute_names=numbered_attributes(attributes.shape[1]),
        node_labels=_labels(parts.get("node_labels"), nodes, "nodes"),
        graph_labels=_labels(parts.get("graph_labels"), graphs, "graphs"),
        node_ids=np.arange(1, nodes + 1),
        graph_ids=np.arange(1, graphs + 1),
        notes=notes + [f"{parts[name].path.name} is not used" for name in unused],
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


def _edges(file: _File, owners: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """[edges, 2] node rows, and notes."""
    pairs = file.numbers(int, 2) - 1
    if len(outside := np.argwhere((pairs < 0) | (pairs >= len(owners)))):
        node = pairs[tuple(outside[0])] + 1
        cause = f"no node {node}: the graph indicator has nodes 1 to {len(owners)}"
        raise file.fault(outside[0, 0], cause)
    rule = "the TU format numbers nodes through the whole collection"
    if restarts(pairs, owners):
        if (meant := renumbered(pairs, owners)) is None:
            cause = "nodes seem numbered from 1 in each graph, and the order of the lines does not show which"
            raise InputError(f"{file.path}: {cause} graph each edge is in; {rule}")
        return meant, [f"{file.path.name} numbers nodes from 1 in each graph, and is read so; {rule}"]
    ends = owners[pairs] + 1
    if len(crossing := np.flatnonzero(ends[:, 0] != ends[:, 1])):
        (source, target), (one, other) = pairs[crossing[0]] + 1, ends[crossing[0]]
        cause = f"the edge joins two graphs: node {source} is in graph {one}, node {target} in graph {other}"
        raise file.fault(crossing[0], f"{cause}; {rule}")
    graphs = owners.max() + 1
    if (bare := graphs - len(np.unique(ends))) > graphs / 2:
        return pairs, [f"{file.path.name} gives {bare:,} of {graphs:,} graphs no edge; {rule}"]
    return pairs, []


def _attributes(file: _File | None, nodes: int, decimal: Mark | None) -> np.ndarray:
    if file is None:
        return np.empty((nodes, 0))
    if (cells := _cells_with_commas(file, decimal)) is None:
        values = file.numbers(float)
    else:
        problems = Problems()
        values = read_attributes(file.path, cells, list(cells), decimal, problems)
        problems.raise_if_any()
    file.check_length(len(values), nodes, "nodes")
    if len(huge := np.argwhere(np.abs(values) > LARGEST)):
        raise file.fault(huge[0, 0], f"{values[tuple(huge[0])]} is too large for an attribute")
    return values


def _cells_with_commas(file: _File, decimal: Mark | None) -> pd.DataFrame | None:
    """The cells by line, if they are set apart by more than a comma and hold one, as in `0,5; 1,25`."""
    sample = _GAP.split(next(filter(_INNER_COMMA.search, file.text()), ""))
    with_commas = read_numbers([cell for cell in sample if "," in cell], ".")
    if (len(sample) < 2 and decimal != ",") or np.isnan(with_commas).any():
        return None
    rows = {number: _GAP.split(line) for number, line in enumerate(file.text(), 1) if line}
    if {len(row) for row in rows.values()} != {len(sample)}:
        return None
    return pd.DataFrame(list(rows.values()), list(rows), numbered_attributes(len(sample)))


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
