"""A graph in compressed sparse rows, and the blocks of it that compute a few rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


class Transposed(NamedTuple):
    """The same entries, grouped by source."""

    offsets: Tensor
    """[sources + 1] int32."""
    indices: Tensor
    """[entries] int32: each entry's target."""
    order: Tensor
    """[entries] int32: each entry's position in the adjacency."""


@dataclass(frozen=True, eq=False)
class Adjacency:
    """`targets` rows by `sources` columns. Row u lists N(u): u itself first, then its neighbours.

    The targets are the first of the sources. A tensor "for each entry" is in the order of `indices`.
    """

    offsets: Tensor
    """[targets + 1] int32: where each row starts."""
    indices: Tensor
    """[entries] int32: each entry's source."""
    degree: Tensor
    """[sources] float32: |N(v)| in the whole graph, which counts v itself."""
    multiplicity: Tensor | None = None
    """[entries] float32: how many neighbours each entry stands for. None if each is one."""
    relation: Tensor | None = None
    """[entries] int32: which relation each is of. A row may then list a neighbour once for each."""
    strength: Tensor | None = None
    """[sources, relations] float32: log(1 + all that each hears in each relation), in the whole graph."""
    _memo: dict[Hashable, Tensor] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_edges(cls, edges: np.ndarray, nodes: int) -> "Adjacency":
        """Build from [2, edges] row numbers: each undirected edge once, and no self-loops."""
        if edges.size and not 0 <= edges.min() <= edges.max() < nodes:
            raise ValueError(f"edges join rows {edges.min()} to {edges.max()}, but there are {nodes} nodes")
        count = edges.shape[1]
        if 2 * count + nodes >= 2**31:
            raise ValueError(f"{count:,} edges and {nodes:,} nodes do not fit 32-bit positions")
        # One 64-bit key an entry, sorted in place: the row above, the column + 1 below, and 0 for the loop.
        keys = np.empty(2 * count + nodes, dtype=np.int64)
        keys[:count], keys[count : 2 * count], keys[2 * count :] = edges[0], edges[1], np.arange(nodes)
        keys <<= 32
        keys[:count] += edges[1]
        keys[count : 2 * count] += edges[0]
        keys[: 2 * count] += 1
        keys.sort()
        offsets = np.searchsorted(keys, np.arange(nodes + 1, dtype=np.int64) << 32).astype(np.int32)
        indices = keys.astype(np.int32)
        indices -= 1
        indices[offsets[:-1]] = np.arange(nodes)
        degree = np.diff(offsets).astype(np.float32)
        return cls(torch.from_numpy(offsets), torch.from_numpy(indices), torch.from_numpy(degree))

    @classmethod
    def from_relations(cls, matrices: Sequence[sparse.csr_array], apart: bool = True) -> "Adjacency":
        """From each relation's [nodes, nodes] weights, which count only against others of their row.

        A row's relations count alike. Unless `apart`, there is one, and it has no weights.
        """
        nodes, count = matrices[0].shape[0], len(matrices)
        totals = np.stack([matrix.sum(axis=1) for matrix in matrices], axis=1, dtype=np.float32)
        whole = sparse.hstack([sparse.eye_array(nodes, format="csr", dtype=np.float32), *matrices], "csr")
        if whole.nnz >= 2**31 or nodes * count >= 2**31:
            raise ValueError(f"{whole.nnz:,} entries and {nodes:,} nodes do not fit 32-bit positions")
        relation, indices = np.divmod(whole.indices.astype(np.int32), np.int32(nodes))
        degree, relation = np.diff(whole.indptr), (relation - 1).clip(0)
        arrays = [whole.indptr.astype(np.int32), indices, degree.astype(np.float32)]
        if apart:
            each = (degree[:, None] - 1) / (count * totals).clip(1e-30)
            multiplicity = (whole.data * each[np.repeat(np.arange(nodes), degree), relation]).clip(1e-6)
            multiplicity[whole.indptr[:-1]] = 1
            arrays += [multiplicity.astype(np.float32), relation, np.log1p(totals)]
        return cls(*map(torch.from_numpy, arrays))

    @property
    def targets(self) -> int:
        return self.offsets.shape[0] - 1

    @property
    def sources(self) -> int:
        return self.degree.shape[0]

    @property
    def entries(self) -> int:
        return self.indices.shape[0]

    @property
    def device(self) -> torch.device:
        return self.indices.device

    def to(self, device: torch.device | str) -> "Adjacency":
        """A copy on `device`, or this very object, with what it has memoised, if it is there already."""
        indices = self.indices.to(device)
        if indices is self.indices:
            return self
        rest = (self.degree, self.multiplicity, self.relation, self.strength)
        degree, *details = (None if one is None else one.to(device) for one in rest)
        return Adjacency(self.offsets.to(device), indices, cast(Tensor, degree), *details)

    def memoised(self, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        """A tensor that depends on the graph alone, computed once."""
        if key not in self._memo:
            with torch.inference_mode(False):  # a later training step may need to save it
                self._memo[key] = compute()
        return self._memo[key]

    @cached_property
    def rows(self) -> Tensor:
        """[entries] int32: each entry's target."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=self.entries)

    @cached_property
    def stacked(self) -> "Adjacency":
        """The same entries, where each source is there once for each relation. So one sum serves them all."""
        assert self.relation is not None and self.strength is not None
        count = self.strength.shape[1]
        return Adjacency(
            self.offsets, self.indices * count + self.relation, self.degree.repeat_interleave(count)
        )

    @cached_property
    def transposed(self) -> Transposed:
        """What a backward pass walks on a GPU, so that it needs no atomic adds."""
        columns, order = torch.sort(self.indices, stable=True)
        bounds = torch.arange(self.sources + 1, dtype=torch.int32, device=self.device)
        return Transposed(torch.searchsorted(columns, bounds, out_int32=True), self.rows[order], order.int())

    def block(
        self, rows: Tensor, fanout: int | None = None, generator: torch.Generator | None = None
    ) -> tuple["Adjacency", Tensor]:
        """The graph that computes just `rows`, and the nodes that it reads, which start with `rows`.

        With a `fanout`, a longer row's neighbours are cut into that many runs, and one is drawn from each
        to stand for its run. Sums are then unbiased, and a hub costs no more than any other row.
        """
        if fanout is not None and fanout < 1:
            raise ValueError(f"fanout must be 1 or more, not {fanout}")
        rows = rows.to(self.device, torch.int64)
        starts = self.offsets[rows].long()
        neighbours = self.offsets[rows + 1] - starts - 1
        kept = neighbours if fanout is None else neighbours.clamp(max=fanout)
        offsets = torch.cat([kept.new_zeros(1), (kept + 1).cumsum(0)])
        row = torch.repeat_interleave(kept + 1)
        place = torch.arange(len(row), device=self.device) - offsets[row]
        run = None
        if not torch.equal(kept, neighbours):
            place, run = _draw(place, neighbours[row], kept[row], generator)
        chosen = starts[row] + place
        if self.multiplicity is not None:
            run = self.multiplicity[chosen] * (1 if run is None else run)
        indices, nodes = _renumber(self.indices[chosen], rows, loops=offsets[:-1])
        return Adjacency(offsets.int(), indices, self.degree[nodes], run, *self.details(chosen, nodes)), nodes

    def details(self, entries: Tensor, sources: Tensor | slice) -> tuple[Tensor, ...]:
        """Their `relation` and `strength`, if there are relations."""
        return (
            ()
            if self.relation is None or self.strength is None
            else (self.relation[entries], self.strength[sources])
        )


def _draw(
    place: Tensor, neighbours: Tensor, runs: Tensor, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """For place j ≥ 1 of a row, a random place in its j-th run, and the run's length. Place 0 stays."""
    runs = runs.clamp(min=1)
    first = torch.where(place > 0, 1 + (place - 1) * neighbours // runs, 0)
    length = 1 + place * neighbours // runs - first
    device = place.device if generator is None else generator.device
    draws = torch.randint(2**62, place.shape, generator=generator, device=device).to(place.device)
    return first + draws % length, length.float()


def _renumber(columns: Tensor, rows: Tensor, loops: Tensor) -> tuple[Tensor, Tensor]:
    """Number the nodes in `columns` from 0, with `rows`, which stand at `loops`, first."""
    nodes, inverse = torch.unique(columns, return_inverse=True)
    other = torch.ones_like(nodes, dtype=torch.bool).index_fill_(0, inverse[loops], False)
    ordered = torch.cat([rows, nodes[other].long()])
    if len(ordered) != len(nodes):
        raise ValueError("a block's rows must be distinct")
    number = other.cumsum(0) + (len(rows) - 1)
    number[inverse[loops]] = torch.arange(len(rows), device=rows.device)
    return number.int()[inverse], ordered
