"""A task folder's .npy files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.problems import count, quoted
from mscgl.graphs.arrays import first_fault, open_features, scan
from mscgl.graphs.folders.nodes import Nodes
from mscgl.graphs.folders.streams import visible
from mscgl.graphs.raw import KINDS


def feature_files(folder: Path) -> dict[str, Path]:
    """By modality."""
    return {
        path.stem.lower() if path.stem.lower() in KINDS else path.stem: path
        for path in visible(folder)
        if path.suffix.lower() == ".npy"
    }


def read_features(files: Mapping[str, Path], nodes: Nodes) -> tuple[dict[str, np.ndarray], dict[str, bytes]]:
    """The features and their digests, by modality."""
    ready, digests = {}, {}
    for name, path in files.items():
        with nodes.problems.collecting():
            ready[name], digests[name] = _read(path, nodes)
    return ready, digests


def _read(path: Path, nodes: Nodes) -> tuple[np.ndarray, bytes]:
    features, ids, table = open_features(path), nodes.ids, nodes.path.name
    if len(features) != len(ids):
        raise InputError(f"{path}: has {count(len(features), 'row')}, but {table} has {len(ids):,}")
    digest, faulty = scan(features)
    nodes.problems.add_rows(
        path,
        faulty,
        lambda at: f"id {quoted(ids.iloc[at])} ({table} row {ids.index[at]}) {first_fault(features[at])}",
    )
    return features, digest
