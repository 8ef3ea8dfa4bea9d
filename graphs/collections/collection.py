"""Many graphs in a few flat arrays, so that taking some of them is a handful of array operations."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse

from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.graphs.data.links import KINDS_LEARNED, undirected
from mscgl.graphs.values.labels import NOTHING, loose_label

UNLABELLED = -1
HEADS = ("node", "graph")
"""The two things that carry labels."""
NUMBER = ("number",)
"""The classes of a head that predicts a number."""
LINKS = "links of the kind "
"""How the names start of the attributes that count a node's links."""


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Where runs of these lengths start when laid end to end, and then where the last one ends."""
    offsets = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def _runs(offsets: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions in the chosen runs, those runs' new offsets, and their lengths."""
    starts = offsets[chosen]
    counts = offsets[chosen + 1] - starts
    packed = offsets_of(counts)
    return np.repeat(starts - packed[:-1], counts) + np.arange(packed[-1]), packed, counts


@dataclass(frozen=True)
class Collection:
    """Undirected graphs whose nodes are numbered one graph after another. No graph is empty."""

    attributes: np.ndarray
    """[nodes, width], or 0 wide. float64 as read, with NaN where a value is missing; float32 once scaled."""
    node_offsets: np.ndarray
    """[graphs + 1]: where each graph's nodes start."""
    edge_offsets: np.ndarray
    """[nodes + 1]: where each node's neighbours start."""
    neighbours: np.ndarray
    """Node numbers. Each edge is there from both of its ends, and there are no self-loops."""
    node_labels: np.ndarray
    """[nodes] class numbers, or UNLABELLED."""
    graph_labels: np.ndarray
    """[graphs] class numbers, or UNLABELLED."""
    numbers: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each head that predicts one: the numbers, or NaN. Its labels are then 0 where there is one."""
    tested: np.ndarray | None = None
    """[graphs] bool, if the user has marked any for testing."""

    def __len__(self) -> int:
        return len(self.graph_labels)

    def labels(self, head: str) -> np.ndarray:
        """The labels of the nodes or of the graphs."""
        return self.node_labels if head == "node" else self.graph_labels

    def take(self, graphs: np.ndarray) -> "Collection":
        """These graphs, in this order."""
        nodes, node_offsets, _ = _runs(self.node_offsets, graphs)
        entries, edge_offsets, degrees = _runs(self.edge_offsets, nodes)
        neighbours = self.neighbours[entries] + np.repeat(np.arange(len(nodes)) - nodes, degrees)
        labels = self.node_labels[nodes], self.graph_labels[graphs]
        numbers = {head: one[nodes if head == "node" else graphs] for head, one in self.numbers.items()}
        attributes = self.attributes.take(nodes, axis=0)
        return Collection(attributes, node_offsets, edge_offsets, neighbours, *labels, numbers)

    def without_labels(self) -> "Collection":
        """The same graphs, as a model is given them to predict."""
        return replace(
            self,
            node_labels=np.full_like(self.node_labels, UNLABELLED),
            graph_labels=np.full_like(self.graph_labels, UNLABELLED),
            numbers={},
        )

    def digest(self) -> str:
        """Changes whenever the content does. Attributes count as float32, unless that is too coarse."""
        rounded = self.attributes.astype(np.float32)
        spread = np.fmax.reduce(self.attributes) - np.fmin.reduce(self.attributes)
        is_coarse = ((spread > 0) & (np.abs(rounded - self.attributes) > 1e-3 * spread)).any()
        graphs = self if is_coarse else replace(self, attributes=rounded)
        digest = hashlib.sha256()
        for array in (
            one for one in (*vars(graphs).values(), *self.numbers.values()) if isinstance(one, np.ndarray)
        ):
            digest.update(str(array.shape).encode() + array.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class Dataset:
    """A collection, with the names that its files gave to things."""

    graphs: Collection
    attribute_names: tuple[str, ...]
    classes: dict[str, tuple[str, ...]]
    """The class names of each head."""
    graph_ids: np.ndarray
    node_ids: np.ndarray
    """In the order of the input, which need not keep a graph's nodes together."""
    node_numbers: np.ndarray
    """The collection's number for each of `node_ids`."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the files were read."""


def assemble(
    *,
    owners: np.ndarray,
    edges: np.ndarray,
    attributes: np.ndarray,
    attribute_names: Sequence[str],
    node_labels: Sequence[str],
    graph_labels: Sequence[str],
    node_ids: np.ndarray,
    graph_ids: np.ndarray,
    notes: Sequence[str] = (),
    numbers: Mapping[str, np.ndarray] | None = None,
    kinds: Sequence[str] | None = None,
    learned: Sequence[str] | None = None,
    tested: np.ndarray | None = None,
) -> Dataset:
    """A dataset from each node's graph number, [2, edges] node rows, and labels as text ("" for none).

    A node's links of each of the edges' `kinds` are counted, as further attributes. `learned` are a model's.
    """
    attributes, attribute_names = _with_kinds(attributes, attribute_names, edges, kinds, learned)
    order = np.argsort(owners, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    ends = places[edges[:, edges[0] != edges[1]]]
    matrix = scipy.sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(order),) * 2)
    matrix = (matrix + matrix.T).sorted_indices()
    classes, codes, values = {}, {}, dict(numbers or {})
    for head, labels in zip(HEADS, (node_labels, graph_labels), strict=True):
        classes[head], codes[head] = _encode(labels)
    if marks := sorted({*node_labels, *graph_labels} - {"", *classes["node"], *classes["graph"]}):
        notes = [*notes, f"read as no label: {listed(map(quoted, marks))}"]
    for head, own in values.items():
        classes[head], codes[head] = NUMBER, np.where(np.isnan(own), UNLABELLED, 0)
    graphs = Collection(
        attributes[order].astype(np.float64, copy=False),
        offsets_of(np.bincount(owners)),
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int64),
        codes["node"][order],
        codes["graph"],
        {head: own[order] if head == "node" else own for head, own in values.items()},
        tested if tested is not None and tested.any() else None,
    )
    return Dataset(graphs, tuple(attribute_names), classes, graph_ids, node_ids, places, tuple(notes))


def _with_kinds(
    attributes: np.ndarray,
    names: Sequence[str],
    edges: np.ndarray,
    kinds: Sequence[str] | None,
    learned: Sequence[str] | None,
) -> tuple[np.ndarray, Sequence[str]]:
    own = np.array([LINKS + loose_label(kind) for kind in kinds or ()], object)
    common = [name for name, _ in Counter(own).most_common(KINDS_LEARNED)]
    wanted = (
        sorted(common) * (len(common) > 1)
        if learned is None
        else [one for one in learned if one.startswith(LINKS)]
    )
    if wanted and kinds is None and edges.size:
        raise InputError("the model was trained on links with a `kind`, which these lack")
    counts = [
        np.bincount(undirected(edges[:, own == name]).ravel(), minlength=len(attributes)) for name in wanted
    ]
    return np.column_stack([attributes, *counts]), [*names, *wanted]


def _encode(labels: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    classes = tuple(sorted(label for label in set(labels) if label and not NOTHING.fullmatch(label)))
    codes = {name: code for code, name in enumerate(classes)}
    return classes, np.array([codes.get(label, UNLABELLED) for label in labels], dtype=np.int64)
