"""What all of a task's networks read: each wide modality's principal components, or the graph's structure.

The components are those of a node's features plus twice its neighbours' mean, so they keep what is left after
averaging. They need no label, so any network of any task may share them, as a block of the store.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import linalg

from mscgl.graphs.data.arrays import row_slices
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.task import Graph, Modality, Source, dense_modalities
from mscgl.models.linear.scaling import Scaling
from mscgl.models.tabular.table import GraphTable

STRUCTURE = "structure"
"""The modality of a graph that has no features."""
_WIDE = 1.5
_SAMPLE, _FANOUT, _SMOOTHING, _WHITENING = 6000, 8, 2, 0.5
_STILL_FITS = 0.85
"""Earlier components serve if they hold this share of the variance that new ones would."""


@dataclass(frozen=True)
class Stem:
    """From a graph to the networks' inputs."""

    scalings: Mapping[str, Scaling]
    bases: Mapping[str, np.ndarray]
    """[components, width], for the modalities that are projected."""
    table: GraphTable | None = None

    @classmethod
    def fit(
        cls,
        graph: Graph,
        components: int | None,
        earlier: Callable[[str], Sequence[np.ndarray]] = lambda _: (),
    ) -> "Stem":
        """`earlier` gives the bases that the store has for a modality."""
        table = None if dense_modalities(graph) else GraphTable.of(graph)
        graph = _with_structure(graph, table)
        scalings, bases = {name: Scaling.fit(graph.modalities[name]) for name in dense_modalities(graph)}, {}
        for name, scaling in scalings.items():
            if components and min(len(scaling.mean), len(graph.ids) / 2) > _WIDE * components:
                bases[name] = _basis(*_sample(graph, name, scaling), components, earlier(name))
        return cls(scalings, bases, table)

    @cached_property
    def identity(self) -> str:
        """Only cells on stems of one identity can start from each other."""
        contents = b"".join(basis.tobytes() for basis in self.bases.values())
        return hashlib.sha256(contents).hexdigest()[:16] if contents else ""

    @property
    def after(self) -> dict[str, Scaling]:
        """How the features that `read` gives are still to be scaled."""
        done = {
            name: Scaling(np.zeros(len(one), "f4"), np.ones(len(one), "f4"))
            for name, one in self.bases.items()
        }
        return {**self.scalings, **done}

    def read(self, graph: Graph) -> Graph:
        graph = _with_structure(graph, self.table)
        modalities = {name: graph.modalities[name] for name in self.scalings}
        for name, basis in self.bases.items():
            whole, scaling = modalities[name], self.scalings[name]
            parts = [
                (scaling.read(whole, part) @ basis.T).astype(np.float16)
                for part in row_slices(whole.features)
            ]
            modalities[name] = Modality(np.vstack(parts), whole.source)
        return Graph(graph.ids, modalities, graph.links, times=graph.times)


def _with_structure(graph: Graph, table: GraphTable | None) -> Graph:
    if table is None:
        return graph
    parts = table.own(graph, np.arange(len(graph.ids))), np.arcsinh(table.sums(GraphContext(graph)))
    return replace(graph, modalities={STRUCTURE: Modality(np.nan_to_num(np.hstack(parts)), Source())})


def _sample(graph: Graph, name: str, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """Some nodes' features, and the same with the mean of some of their neighbours'."""
    random, modality = np.random.default_rng(0), graph.modalities[name]
    rows = np.sort(random.permutation(len(graph.ids))[: min(_SAMPLE, 2**26 // len(scaling.mean))])
    own, links = scaling.read(modality, rows), graph.adjacency()[rows]
    smoothed, degrees = own.copy(), np.diff(links.indptr)
    for turn in range(_FANOUT):
        has, taken = degrees > turn, degrees.clip(1, _FANOUT)
        others = links.indices[(links.indptr[:-1] + turn * degrees // taken)[has]]
        smoothed[has] += scaling.read(modality, others) * (_SMOOTHING / taken[has, None]).astype(np.float32)
    return own, smoothed


def _basis(own: np.ndarray, smoothed: np.ndarray, count: int, earlier: Sequence[np.ndarray]) -> np.ndarray:
    def held(basis: np.ndarray) -> float:
        return float(np.square(smoothed[1::2] @ linalg.orth(basis.T)).sum())

    fitting = [basis for basis in earlier if basis.shape == (count, own.shape[1])]
    if fitting and held(best := max(fitting, key=held)) >= _STILL_FITS * held(_axes(smoothed[::2], count)):
        return best
    axes = _axes(smoothed, count)
    spread = (own @ axes.T).std(axis=0)
    factors = spread.clip(1e-3 * spread.max() + 1e-12) ** -_WHITENING
    return (axes * factors[:, None] / max(1e-6, np.sqrt(np.mean(np.square(spread * factors))))).astype(
        np.float32
    )


def _axes(x: np.ndarray, count: int) -> np.ndarray:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return torch.svd_lowrank(torch.tensor(x), min(count + 10, *x.shape))[2].T[:count].contiguous().numpy()
