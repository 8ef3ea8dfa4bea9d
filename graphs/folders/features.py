"""A task folder's .npy files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mscgl.base.errors import InputError
from mscgl.base.problems import count, quoted
from mscgl.graphs.data.arrays import first_fault, scan
from mscgl.graphs.data.npy import SMALL, FeatureFile, Ready
from mscgl.graphs.data.raw import KINDS
from mscgl.graphs.folders.nodes import Nodes
from mscgl.graphs.folders.streams import visible


def feature_files(folder: Path) -> dict[str, Path]:
    """By modality."""
    return {
        path.stem.lower() if path.stem.lower() in KINDS else path.stem: path
        for path in visible(folder)
        if path.suffix.lower() == ".npy"
    }


def read_features(files: Mapping[str, Path], nodes: Nodes) -> Ready:
    """A large file to learn from is only checked here, since its task may turn out to be learned already."""
    held, digests = {}, {}
    for name, path in files.items():
        with nodes.problems.collecting():
            held[name], digests[name] = _read(FeatureFile(path), nodes)
    return Ready(held, digests)


def _read(file: FeatureFile, nodes: Nodes) -> tuple[np.ndarray | FeatureFile, bytes]:
    ids, table = nodes.ids, nodes.path.name
    if len(file) != len(ids):
        raise InputError(f"{file.path}: has {count(len(file), 'row')}, but {table} has {len(ids):,}")
    features = file if nodes.learning and file.nbytes > SMALL else file.copy()
    digest, faulty = scan(features)

    def cause(at: int) -> str:
        return (
            f"id {quoted(ids.iloc[at])} ({table} row {ids.index[at]}) {first_fault(features[at : at + 1][0])}"
        )

    nodes.problems.add_rows(file.path, faulty, cause)
    return features, digest
