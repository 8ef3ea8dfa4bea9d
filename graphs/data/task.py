"""A task in memory: a graph with features, and its labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mscgl.base.settings import Settings
from mscgl.graphs.data.relations import Relation, as_kinds, within
from mscgl.graphs.data.targets import Classes, Target


class Source(Settings):
    """Where a modality's features come from: all that is needed to encode new nodes the same way."""

    encoder: str | None = None
    """A hub name or an absolute folder. None stands for ready features."""
    revision: str | None = None
    """The hub commit, or a digest of a local folder's files."""
    max_tokens: int | None = None
    """The length that text is cut to."""
    prompt: str = ""
    """What is put before each text."""
    pooling: str | None = None
    """How a text's tokens are summed up, several ways joined by `+`. None is the mean."""
    pools_prompt: bool = True
    layers: tuple[str, ...] = ()
    """What follows the pooling."""


@dataclass(frozen=True)
class Modality:
    """One row of features for each node."""

    features: np.ndarray
    """[nodes, width], of any float type, and possibly memory-mapped."""
    source: Source
    missing: np.ndarray | None = None
    """[nodes] bool: the nodes that lack this modality, whose rows are zero. None if there is none."""
    keys: np.ndarray | None = None
    """[nodes] uint64: a hash of each text or picture, 0 where missing. None for ready features."""

    def of(self, rows: np.ndarray) -> "Modality":
        """Those rows alone."""
        missing, keys = (None if part is None else part[rows] for part in (self.missing, self.keys))
        return Modality(self.features[rows], self.source, missing, keys)

    def followed_by(self, other: "Modality") -> "Modality":
        missing = [
            np.zeros(len(one.features), bool) if one.missing is None else one.missing for one in (self, other)
        ]
        return Modality(np.concatenate([self.features, other.features]), self.source, np.concatenate(missing))


@dataclass(frozen=True)
class Graph:
    """All that prediction needs. Models read its links as a `relation`."""

    ids: list[str]
    modalities: dict[str, Modality]
    """In order of name."""
    edges: np.ndarray
    """[2, edges] int64 row numbers: each undirected edge once, lower row first, sorted, no self-loops."""
    links: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The same edges by kind, each as `edges`, which is their union. Empty where they have no kinds."""
    texts: Sequence[str] | None = None
    """Each node's text as written, "" where it has none. None if the text is not an input."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Numbers and categories, by name: each node's cell as written, "" where it is empty."""

    @property
    def linked(self) -> bool:
        return bool(self.edges.size)

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(self.links)

    def relation(self, kind: str | None = None) -> Relation:
        """The links of one kind, or of all."""
        edges = self.edges if kind is None else self.links.get(kind, self.edges[:, :0])
        return Relation(edges, len(self.ids))

    def with_kinds(self, kinds: Collection[str]) -> "Graph":
        """Its links under those kinds. Any other counts as the kind ""."""
        return replace(self, links=as_kinds(self.edges, self.links, kinds, len(self.ids)) if kinds else {})

    def of(self, rows: np.ndarray) -> "Graph":
        """Those nodes in that order, with the edges among them."""
        return Graph(
            [self.ids[row] for row in rows],
            {name: modality.of(rows) for name, modality in self.modalities.items()},
            within(self.edges, rows, len(self.ids)),
            {kind: within(edges, rows, len(self.ids)) for kind, edges in self.links.items()},
            None if self.texts is None else [self.texts[row] for row in rows],
            {name: [cells[row] for row in rows] for name, cells in self.columns.items()},
        )

    def followed_by(self, other: "Graph") -> "Graph":
        """With the other's nodes, which have the same modalities, but not its edges."""

        def cells(graph: Graph, name: str) -> Sequence[str]:
            return graph.columns.get(name, [""] * len(graph.ids))

        return replace(
            self,
            ids=self.ids + other.ids,
            modalities={
                name: one.followed_by(other.modalities[name]) for name, one in self.modalities.items()
            },
            texts=None if self.texts is None else [*self.texts, *(other.texts or ())],
            columns={
                name: [*cells(self, name), *cells(other, name)] for name in {**self.columns, **other.columns}
            },
        )

    def beside(self, other: "Graph") -> "Graph":
        """As `followed_by`, with the edges of both, of no kind."""
        edges = np.hstack([self.edges, other.edges + len(self.ids)])
        return replace(self.followed_by(other), edges=edges, links={})

    def unlinked(self) -> "Graph":
        """The same nodes with no edge."""
        return replace(self, edges=self.edges[:, :0], links={})


@dataclass(frozen=True)
class Labelled:
    """Some nodes and their classes."""

    nodes: np.ndarray
    """int64 row numbers, ascending."""
    labels: np.ndarray
    """int64 positions in the task's classes."""
    groups: np.ndarray = None  # type: ignore[assignment]
    """int64, equal for nodes that are held out together. By default each is alone."""

    def __post_init__(self) -> None:
        if self.groups is None:
            object.__setattr__(self, "groups", self.nodes)

    def of(self, places: np.ndarray | slice) -> "Labelled":
        """Some of them, by position or by a mask."""
        return Labelled(self.nodes[places], self.labels[places], self.groups[places])

    def __add__(self, other: "Labelled") -> "Labelled":
        both = Labelled(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
        return both.of(both.nodes.argsort(kind="stable"))

    def by_node(self, nodes: int) -> np.ndarray:
        """[nodes]: each one's label, or -1."""
        labels = np.full(nodes, -1)
        labels[self.nodes] = self.labels
        return labels

    def folds(self, count: int) -> np.ndarray:
        """[nodes]: each class's groups are dealt round that many folds."""
        _, first, places = np.unique(self.groups, return_index=True, return_inverse=True)
        luck = np.random.default_rng(0).permutation(len(first)).argsort()
        return stratified_folds(self.labels[first], luck, count)[places]

    def lone(self) -> np.ndarray:
        """[nodes] bool: those whose class no other group has, and so would be unknown without them."""
        pairs = np.unique(self.groups << 24 | self.labels)
        return np.bincount(pairs & (2**24 - 1))[self.labels] == 1


@dataclass(frozen=True)
class TrainingTask:
    """What a trainer or a search is handed. It has no test labels."""

    name: str
    graph: Graph
    classes: tuple[str, ...]
    """The sorted labels of the training and validation nodes."""
    train: Labelled
    val: Labelled
    names: Graph | None = None
    """A node for each class, whose text is its name. None where the task has no text."""
    tested: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """Which nodes are test nodes, so that no weight that was trained on one is inherited."""
    seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """The training nodes that inherited weights were trained on."""

    @property
    def target(self) -> Target:
        return Classes(len(self.classes))


@dataclass(frozen=True)
class Task:
    """A task with its held-out labels, for the code that measures."""

    training: TrainingTask
    test_nodes: np.ndarray
    """int64 row numbers, ascending. May be empty."""
    test_labels: tuple[str, ...]
    """As text, since a test label need not be one of the classes."""
    groups: np.ndarray | None = None
    """[nodes], as `Labelled.groups`."""

    @property
    def test_groups(self) -> np.ndarray:
        return self.test_nodes if self.groups is None else self.groups[self.test_nodes]


NO_LABELS = Labelled(np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass(frozen=True)
class UpdateBatch:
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


def dense_modalities(graph: Graph) -> list[str]:
    """Those that have features."""
    return [name for name, modality in graph.modalities.items() if modality.features.shape[1]]


def stratified_folds(strata: np.ndarray, luck: np.ndarray, count: int) -> np.ndarray:
    """Each one's fold, dealt in order of `luck`. The folds differ by at most one, in all and in a stratum."""
    return np.lexsort((luck, strata)).argsort() % count
