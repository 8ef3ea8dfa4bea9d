"""A task in memory: a graph with features, and its labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from pydantic import Field
from scipy import sparse

from mscgl.base.settings import Settings
from mscgl.graphs.data.interactions import USERS
from mscgl.graphs.data.links import Links
from mscgl.graphs.data.relations import ALL, Relation
from mscgl.graphs.data.targets import CLASSES, Target, TargetKind

FIELD_BREAK = "\n\u2029\n"
"""Between the fields of a text: a line with Unicode's paragraph separator, which tokenisers pass over."""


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
    first_field: bool = Field(False, exclude_if=lambda value: not value)
    """Whether a text ends at its first `FIELD_BREAK`."""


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
    """All that prediction needs. Models read its links as the `adjacency` of a relation."""

    ids: list[str]
    modalities: dict[str, Modality]
    """In order of name."""
    links: Links = field(default_factory=Links)
    texts: Sequence[str] | None = None
    """Each node's text as written, "" where it has none. None if the text is not an input."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Numbers and categories, by name: each node's cell as written, "" where it is empty."""
    times: np.ndarray | None = None
    """[nodes]: when each came, and ∞ for one that does not say. A node hears nothing that came later."""
    users: sparse.csr_array | None = None
    """[nodes, USERS]: the weight of each user's interactions with each."""

    @property
    def linked(self) -> bool:
        return bool(len(self.links))

    @property
    def edges(self) -> np.ndarray:
        return self.links.edges

    def adjacency(self, relation: Relation = ALL) -> sparse.csr_array:
        return relation.adjacency(self.links, len(self.ids), self.times)

    def of(self, rows: np.ndarray) -> "Graph":
        """Those nodes in that order, with the links among them."""
        return Graph(
            [self.ids[row] for row in rows],
            {name: modality.of(rows) for name, modality in self.modalities.items()},
            self.links.among(rows, len(self.ids)),
            None if self.texts is None else [self.texts[row] for row in rows],
            {name: [cells[row] for row in rows] for name, cells in self.columns.items()},
            None if self.times is None else self.times[rows],
            None if self.users is None else self.users[rows],
        )

    def followed_by(self, other: "Graph") -> "Graph":
        """With the other's nodes, which have the same modalities, but not its links."""

        def cells(graph: Graph, name: str) -> Sequence[str]:
            return graph.columns.get(name, [""] * len(graph.ids))

        both = self, other
        times = [np.full(len(one.ids), np.inf) if one.times is None else one.times for one in both]
        users = [sparse.csr_array((len(one.ids), USERS)) if one.users is None else one.users for one in both]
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
            times=None if self.times is None and other.times is None else np.concatenate(times),
            users=None if self.users is None and other.users is None else sparse.vstack(users, "csr"),
        )

    def beside(self, other: "Graph") -> "Graph":
        """As `followed_by`, with the edges of both."""
        edges = np.hstack([self.edges, other.edges + len(self.ids)])
        return replace(self.followed_by(other), links=Links(edges))

    def unlinked(self) -> "Graph":
        """The same nodes with no link."""
        return replace(self, links=Links())


@dataclass(frozen=True)
class Labelled:
    """Some nodes and their classes."""

    nodes: np.ndarray
    """int64 row numbers, ascending."""
    labels: np.ndarray
    """int64 positions in the task's classes."""
    groups: np.ndarray = None  # type: ignore[assignment]
    """int64, equal for nodes that are held out together. By default each is alone."""
    values: np.ndarray | None = None
    """[nodes, outputs], where a label does not say it all: which tags each has, or a number to regress on."""

    def __post_init__(self) -> None:
        if self.groups is None:
            object.__setattr__(self, "groups", self.nodes)

    def of(self, places: np.ndarray | slice) -> "Labelled":
        """Some of them, by position or by a mask."""
        values = None if self.values is None else self.values[places]
        return Labelled(self.nodes[places], self.labels[places], self.groups[places], values)

    def __add__(self, other: "Labelled") -> "Labelled":
        parts = [(one.nodes, one.labels, one.groups) for one in (self, other)]
        both = Labelled(*map(np.concatenate, zip(*parts, strict=True)))
        if widths := [one.values.shape[1] for one in (self, other) if one.values is not None]:
            width = max(*widths, 1 + both.labels.max(initial=0))
            both = replace(both, values=np.vstack([one.targets(width) > 0 for one in (self, other)]))
        return both.of(both.nodes.argsort(kind="stable"))

    @property
    def y(self) -> np.ndarray:
        """As scikit-learn has it: the labels or, for tags, an indicator matrix."""
        return self.labels if self.values is None else self.values

    def targets(self, width: int) -> np.ndarray:
        """[nodes, width] float32, for a regression."""
        if self.values is None:
            return (self.labels[:, None] == np.arange(width)).astype(np.float32)
        return np.pad(self.values.astype(np.float32), [(0, 0), (0, width - self.values.shape[1])])

    def sizes(self, width: int) -> np.ndarray:
        """The nodes that each output has."""
        return np.bincount(self.labels if self.values is None else self.values.nonzero()[1], minlength=width)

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
    """The names of the outputs, from the labels of the training and validation nodes."""
    train: Labelled
    val: Labelled
    names: Graph | None = None
    """A node for each class, whose text is its name. None where the task has no text."""
    tested: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """Which nodes are test nodes, so that no weight that was trained on one is inherited."""
    seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """The training nodes that inherited weights were trained on."""
    kind: TargetKind = CLASSES

    @cached_property
    def target(self) -> Target:
        return self.kind.of(self.classes)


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


def labelled_as(
    target: Target, nodes: np.ndarray, labels: Sequence[str], groups: np.ndarray | None = None
) -> Labelled:
    """From the nodes' labels as text."""
    outputs, values = target.encode(labels)
    return Labelled(nodes, outputs, nodes if groups is None else groups, values)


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
    known: Labelled = NO_LABELS
    """The labels that a row may be shown of its neighbours."""

    def among(self, rows: np.ndarray) -> "UpdateBatch":
        """With only the rows that a mask over the graph has."""
        parts = {name: getattr(self, name) for name in ("added", "removed", "reminders", "sample")}
        return replace(self, **{name: part.of(rows[part.nodes]) for name, part in parts.items()})


def dense_modalities(graph: Graph) -> list[str]:
    """Those that have features."""
    return [name for name, modality in graph.modalities.items() if modality.features.shape[1]]


def stratified_folds(strata: np.ndarray, luck: np.ndarray, count: int) -> np.ndarray:
    """Each one's fold, dealt in order of `luck`. The folds differ by at most one, in all and in a stratum."""
    return np.lexsort((luck, strata)).argsort() % count
