"""From a benchmark graph in gnn-benchmark's .npz layout to a stream, a few classes a task."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mscgl.base.errors import InputError
from mscgl.base.files import MIB, check_unpacked_size
from mscgl.base.problems import count, listed, quoted
from mscgl.graphs.data.arrays import check_shape, row_slices
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.splits import SMALLEST_CLASS, split_labels
from mscgl.graphs.importers.drafts import Draft, Imported
from mscgl.graphs.importers.names import folder_name, numbered
from mscgl.graphs.importers.output import check_free, write_tasks
from mscgl.graphs.tables import TEXT

MAX_UNPACKED = 8192 * MIB
"""The limit for the archive's arrays, and for its features once they are dense."""


@dataclass(frozen=True)
class _Benchmark:
    path: Path
    nodes: pd.DataFrame
    links: Links
    features: Any
    """Dense or sparse."""
    classes: list[str]
    """In the order of their numbers."""


def import_benchmarks(
    files: Sequence[Path], out: Path, classes_per_task: int, between_tasks: bool, overwrite: bool
) -> Imported:
    """With `between_tasks` each task is the whole graph, in which only its own classes are labelled."""
    if classes_per_task < 2:
        raise InputError(f"--classes-per-task {classes_per_task}: a task needs two or more classes")
    notes: list[str] = []
    plans = []
    for path in files:
        graph = _read(path, notes)
        plans += [(graph, classes) for classes in _grouped(graph, classes_per_task, notes)]
    stems = [folder_name(f"{graph.path.stem}-{'+'.join(classes)}") for graph, classes in plans]
    names = numbered(out, stems)
    check_free(out, names, overwrite)

    def drafts(scratch: Path) -> Iterator[Draft]:
        for name, (graph, classes) in zip(names, plans, strict=True):
            own = graph.nodes["label"].isin(classes).to_numpy(bool)
            members = np.arange(len(own)) if between_tasks else np.flatnonzero(own)
            nodes = graph.nodes.assign(label=graph.nodes["label"].where(own, "")).iloc[members]
            found: list[str] = []
            split_labels(nodes["id"].tolist(), nodes["label"], None, 0, str(graph.path), found)
            if not between_tasks and (cut := int((own[graph.links.edges].sum(axis=0) == 1).sum())):
                found.append(f"left out {count(cut, 'edge')} to nodes outside the task")
            features = scratch / f"{files.index(graph.path) if between_tasks else name}.npy"
            if not features.exists():
                _save_rows(graph, members, features)
            yield Draft(name, nodes, graph.links.among(members, len(own)), found, features=features)

    with tempfile.TemporaryDirectory() as scratch:
        return Imported(out, write_tasks(out, drafts(Path(scratch)), overwrite), notes)


def _grouped(graph: _Benchmark, size: int, notes: list[str]) -> list[list[str]]:
    """Classes in order. One left over joins the last task, and one too small to split fills no place."""
    totals = graph.nodes["label"].value_counts()
    groups: list[list[str]] = [[]]

    def large(group: list[str]) -> int:
        return sum(totals[name] >= SMALLEST_CLASS for name in group)

    for name in graph.classes:
        if large(groups[-1]) == size:
            groups.append([])
        groups[-1].append(name)
    if len(groups) > 1 and large(groups[-1]) < 2:
        notes.append(
            f"{graph.path.name}: left over, so added to the last task: {listed(map(quoted, groups[-1]))}"
        )
        groups[-2:] = [groups[-2] + groups[-1]]
    return groups


def _read(path: Path, notes: list[str]) -> _Benchmark:
    try:
        check_unpacked_size(path, MAX_UNPACKED)
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return _parse(path, arrays, notes)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as a graph in .npz: {error}") from None


def _parse(path: Path, arrays: Mapping[str, np.ndarray], notes: list[str]) -> _Benchmark:
    adjacency, features = _matrix(path, arrays, "adj"), _matrix(path, arrays, "attr")
    if "labels" not in arrays:
        raise InputError(f"{path}: has no `labels`; found {listed(arrays)}")
    codes = arrays["labels"]
    if codes.ndim != 1 or codes.dtype.kind not in "iu":
        raise InputError(
            f"{path}: `labels` must be one whole number a node, found {codes.dtype} {codes.shape}"
        )
    check_shape(features, f"{path}: the features")
    total = len(codes)
    if adjacency.shape != (total, total) or features.shape[0] != total:
        raise InputError(
            f"{path}: {total:,} labels, but adjacency {adjacency.shape} and features {features.shape}"
        )
    if 4 * total * features.shape[1] > MAX_UNPACKED:
        raise InputError(
            f"{path}: features {features.shape} are past the limit of {MAX_UNPACKED // MIB:,} MiB"
        )

    present = np.unique(codes[codes >= 0]).tolist()
    ids = _names(path, arrays, "node_names", total, notes)
    names = _names(path, arrays, "class_names", max(present, default=-1) + 1, notes)
    name_of = {code: names[code] if names else str(code) for code in present}
    if empty := [name for code, name in enumerate(names) if code not in name_of]:
        notes.append(f"{path.name}: classes with no nodes: {listed(map(quoted, empty))}")
    if unlabelled := int((codes < 0).sum()):
        notes.append(f"{path.name}: {count(unlabelled, 'node')} with a negative label, in no class")
    columns = {
        "id": ids[:total] or list(map(str, range(total))),
        "label": [name_of.get(k, "") for k in codes.tolist()],
    }
    links = Links.of(np.stack(adjacency.nonzero()))
    return _Benchmark(path, pd.DataFrame(columns, dtype=TEXT), links, features, list(name_of.values()))


def _matrix(path: Path, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    """`adj_data`, `adj_indices`, ... or `adj_matrix.data`, ... as CSR; or a dense `adj_matrix`."""
    for prefix in (f"{name}_", f"{name}_matrix."):
        keys = [prefix + part for part in ("data", "indices", "indptr", "shape")]
        if all(key in arrays for key in keys):
            data, indices, offsets, shape = (arrays[key] for key in keys)
            data = data.astype(np.float32) if data.dtype == np.float16 else data  # which scipy lacks
            matrix = sparse.csr_array((data, indices, offsets), shape=tuple(shape))
            matrix.check_format(full_check=True)
            return matrix
    if f"{name}_matrix" in arrays:
        return arrays[f"{name}_matrix"]
    raise InputError(f"{path}: has no {name}_data, _indices, _indptr and _shape; found {listed(arrays)}")


def _names(
    path: Path, arrays: Mapping[str, np.ndarray], key: str, needed: int, notes: list[str]
) -> list[str]:
    """The names under `key`, or none if they cannot serve."""
    if key not in arrays:
        return []
    try:
        names = [name.strip() for name in arrays[key].astype(str).ravel().tolist()]
    except ValueError:
        notes.append(f"{path.name}: `{key}` is pickled or not text, so numbers are used instead")
        return []
    if len(names) < needed or len(set(names)) < len(names) or not all(names):
        notes.append(f"{path.name}: `{key}` has gaps or repeats, so numbers are used instead")
        return []
    return names


def _save_rows(graph: _Benchmark, members: np.ndarray, path: Path) -> None:
    """By plain writes, as a full disk ends a process that writes through a memory map."""
    shape = (len(members), int(graph.features.shape[1]))
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for rows in row_slices(np.broadcast_to(np.float32(0), shape)):
            block = graph.features[members[rows]]
            with np.errstate(over="ignore"):
                block = (block.toarray() if sparse.issparse(block) else block).astype("<f4")
            if not (finite := np.isfinite(block).all(axis=1)).all():
                raise InputError(
                    f"{graph.path}, row {members[rows][finite.argmin()]}: a feature is NaN or infinite"
                )
            file.write(block.tobytes())
