"""Splits of a collection into whole graphs, stratified by graph label."""

import numpy as np

from mscgl.graphs.collections.collection import UNLABELLED, Collection
from mscgl.graphs.data.task import stratified_folds


def deal(graphs: Collection, parts: int, seed: int) -> np.ndarray:
    """A part number for each graph. The parts differ by at most one graph, in all and in any class.

    Graphs with no label at all are dealt last, so that the labelled ones spread as widely as they can.
    """
    has_node_labels = np.maximum.reduceat(graphs.node_labels, graphs.node_offsets[:-1]) != UNLABELLED
    shuffled = np.random.default_rng(seed).permutation(len(graphs))
    return stratified_folds(~has_node_labels - 2 * graphs.graph_labels, shuffled, parts)


def split(graphs: Collection, parts: int, held_out: int, seed: int) -> tuple[Collection, Collection]:
    """All the parts but one, and that one. Graphs that the user marked for testing are that part."""
    held = deal(graphs, parts, seed) == held_out if graphs.tested is None else graphs.tested
    return graphs.take(np.flatnonzero(~held)), graphs.take(np.flatnonzero(held))
