"""What a member is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse

from mscgl.graphs.task import Graph, Labelled, TrainingTask
from mscgl.trainers.store.weights import Weights

Value = TypeVar("Value")
NO_LABELS = Labelled(np.empty(0, np.int64), np.empty(0, np.int64))
_JUDGED_CELLS, _FEWEST_JUDGED, _MOST_JUDGED = 2_000_000, 2_000, 20_000


class Needs(IntEnum):
    """What a row must have for a member to speak of it. A task keeps a blend for each."""

    ROW = 0
    LINKS = 1
    LABELS = 2
    """A link to a row whose label is known."""


@dataclass(frozen=True, eq=False)
class Scene:
    """A graph to answer for, and the labels that may be looked at. A row must never see its own."""

    graph: Graph
    known: Labelled = NO_LABELS
    memory: float | None = None
    """The bytes that may be used, if not the machine's."""
    _links: dict[str | None, sparse.csr_array] = field(default_factory=dict, repr=False)
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def memoised(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """For work on the whole graph, as its rows are asked for a few at a time."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def knowing(self, known: Labelled) -> "Scene":
        """With other labels, and the same links."""
        return replace(self, known=known)

    def adjacency(self, kind: str | None = None) -> sparse.csr_array:
        """Ones for the links of one kind, or of all. A node is not its own neighbour."""
        if kind not in self._links:
            graph = self.graph
            edges = graph.edges if kind is None else graph.links.get(kind, graph.edges[:, :0])
            ends = edges.astype(np.int32)
            upper = sparse.csr_array((np.ones(ends.shape[1], np.float32), ends), (len(graph.ids),) * 2)
            self._links[kind] = upper + upper.T
        return self._links[kind]

    def has(self) -> np.ndarray:
        """[nodes]: the most `Needs` that each node meets."""
        has, labelled = np.zeros((2, len(self.graph.ids)), np.int8)
        labelled[self.known.nodes] = 1
        has[self.graph.edges] = Needs.LINKS
        for here, there in (self.graph.edges, self.graph.edges[::-1]):
            has[here[labelled[there] == 1]] = Needs.LABELS
        return has


@dataclass(frozen=True)
class Lesson:
    """The same member of an earlier task, which was trained on none of this task's rows."""

    classes: tuple[str, ...]
    """The name of each of its outputs."""
    weights: Weights


@dataclass(frozen=True)
class Fit:
    """A fitted member."""

    weights: Weights
    held_out: np.ndarray
    """As `answer` gives them, for the rows of `judged(task)`, each from a fit that had not seen its group."""


@dataclass(frozen=True)
class News:
    """Labelled rows for a task that is learned already. Labels are positions in the outputs."""

    graph: Graph
    added: Labelled
    removed: Labelled
    """Rows that were taken in before under these labels, which were wrong."""
    reminders: Labelled
    """Rows that were taken in before, and happen to be at hand."""
    classes: tuple[str, ...]
    """The name of each output: the old ones, then any new."""
    names: Graph | None
    """As `TrainingTask.names`."""
    sample: Labelled = NO_LABELS
    """Those of the added rows that are a fair sample of new rows."""


class Member(ABC):
    """One kind of evidence. An instance is built from its stored weights alone."""

    needs: ClassVar[Needs] = Needs.ROW
    searched: ClassVar[bool] = False
    """Whether the architecture search trains it, in place of `fit`."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.arrays = weights, weights.arrays

    @classmethod
    @abstractmethod
    def reads(cls, graph: Graph) -> bool:
        """Whether the graph has anything for it."""

    @classmethod
    def fit(cls, task: TrainingTask, lessons: Sequence[Lesson], trained: Labelled) -> Fit:
        """From the `trained` rows: the training rows and, unless there is no refit, the validation rows."""
        raise NotImplementedError

    @abstractmethod
    def answer(self, scene: Scene, rows: np.ndarray) -> np.ndarray:
        """[rows, outputs] logits, or several, [opinions, rows, outputs], for the blend to weigh apart."""

    @classmethod
    def grows(cls) -> bool:
        """Whether it takes in rows."""
        return cls.take_in is not Member.take_in

    @property
    def reach(self) -> int:
        """How many links away it looks."""
        return 2 if self.needs else 0

    def embed(self, scene: Scene) -> np.ndarray | None:
        """[nodes, width]: what its last layer reads, if it has layers."""
        return None

    def take_in(self, news: News) -> Weights | None:
        """New weights from the old ones and the new rows, or None if it cannot."""
        return None


def judged(task: TrainingTask) -> Labelled:
    """The rows that the blend is fitted on: all training and validation rows, or a sample of a large task.

    Rows that earlier tasks have seen are left out.
    """
    total, random = len(task.train.nodes) + len(task.val.nodes), np.random.default_rng(0)
    share = np.clip(_JUDGED_CELLS // len(task.classes), _FEWEST_JUDGED, _MOST_JUDGED) / total
    train, val = (
        part.of(np.sort(random.permutation(len(part.nodes))[: max(1, int(share * len(part.nodes)))]))
        for part in (task.train, task.val)
    )
    return train.of(~np.isin(train.nodes, task.seen)) + val


def dense_modalities(graph: Graph) -> list[str]:
    """Those that have features."""
    return [name for name, modality in graph.modalities.items() if modality.features.shape[1]]


def one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(classes)).astype(np.float32)


def widened(matrix: np.ndarray, classes: int) -> np.ndarray:
    """With zeros for new classes, along the last axis."""
    return np.pad(matrix, [(0, 0)] * (matrix.ndim - 1) + [(0, classes - matrix.shape[-1])])
