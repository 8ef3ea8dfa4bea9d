"""A task in memory: a graph with features, and its labels."""

from dataclasses import dataclass

import numpy as np

from mscgl.graphs.settings import Settings


class Source(Settings):
    """Where a modality's features come from: all that is needed to encode new nodes the same way."""

    encoder: str | None = None
    """A hub name or an absolute folder. None stands for ready features."""
    revision: str | None = None
    """The hub commit, or a digest of a local folder's files."""
    max_tokens: int | None = None
    """The length that text is cut to."""


@dataclass(frozen=True)
class Modality:
    """One row of features for each node."""

    features: np.ndarray
    """[nodes, width], of any float type, and possibly memory-mapped."""
    source: Source
    missing: np.ndarray | None = None
    """[nodes] bool: the nodes that lack this modality, whose rows are zero. None if there is none."""


@dataclass(frozen=True)
class Graph:
    """All that prediction needs."""

    ids: list[str]
    modalities: dict[str, Modality]
    """In order of name."""
    edges: np.ndarray
    """[2, edges] int64 row numbers: each undirected edge once, lower row first, sorted, no self-loops."""


@dataclass(frozen=True)
class Labelled:
    """Some nodes and their classes."""

    nodes: np.ndarray
    """int64 row numbers, ascending."""
    labels: np.ndarray
    """int64 positions in the task's classes."""


@dataclass(frozen=True)
class TrainingTask:
    """What a trainer or a search is handed. It has no test labels."""

    name: str
    graph: Graph
    classes: tuple[str, ...]
    """The sorted labels of the training and validation nodes."""
    train: Labelled
    val: Labelled


@dataclass(frozen=True)
class Task:
    """A task with its held-out labels, for the code that measures."""

    training: TrainingTask
    test_nodes: np.ndarray
    """int64 row numbers, ascending. May be empty."""
    test_labels: tuple[str, ...]
    """As text, since a test label need not be one of the classes."""
