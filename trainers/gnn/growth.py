"""A task's network on top of the store: every cell trains W = W_ref + ψ."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mscgl.graphs.data.arrays import Arrays
from mscgl.models.gnn.adamgnn import AdaMGNN
from mscgl.models.gnn.architecture import Architecture, ModelSettings
from mscgl.trainers.gnn.batches import Batch
from mscgl.trainers.gnn.footprint import row_budget
from mscgl.trainers.gnn.loop import Learner
from mscgl.trainers.gnn.penalties import gram, overlap, row_norms
from mscgl.trainers.store import StoreSettings
from mscgl.trainers.store.weights import Block

_PRUNING = (0.1, 0.35)
"""The shares of the epochs at which pruning starts and ends."""
_BESIDE_A_BLOCK = 0.3
"""New rows start this much smaller beside stored ones, or their random start alone would win the pruning."""


class SharedMatrix(nn.Module):
    """One cell's W_ref + ψ, on the units that are stored or may be added, and the columns that are fed."""

    reference: Tensor
    reference_gram: Tensor
    stored: Tensor
    changing: Tensor

    def __init__(
        self,
        block: Block | None,
        parts: int,
        shape: tuple[int, int],
        columns: np.ndarray | None,
        rows: int,
        spare: int,
        units: np.ndarray | None = None,
    ) -> None:
        """Given its `units`, it adds none, and ψ starts at zero."""
        super().__init__()
        self.shape, self.columns, self.rows, self.has_block = shape, columns, rows, block is not None
        block = block or Block(np.empty(0, np.int32), np.empty((parts, 0, shape[1]), np.float32))
        free = np.setdiff1d(np.arange(shape[0], dtype=np.int32), block.units)
        self.units = np.union1d(block.units, free[: rows + spare]) if units is None else units
        self._left = len(self.units)
        self.register_buffer("reference", torch.from_numpy(block.select(parts, self.units, columns)))
        self.register_buffer("reference_gram", gram(self.reference))
        self.register_buffer("stored", torch.from_numpy(np.isin(self.units, block.units)))
        self.register_buffer("changing", torch.ones(len(self.units), 1))
        bound = (_BESIDE_A_BLOCK if self.has_block else 1) / math.sqrt(
            min(parts, 2) * self.reference.shape[2]
        )
        start = torch.empty_like(self.reference).uniform_(-bound, bound)
        self.change = nn.Parameter(start * ~self.stored[:, None])
        if units is not None:
            self.restore(Block(block.units, 0 * block.matrix))

    @torch.no_grad()
    def restore(self, delta: Block) -> None:
        """The inverse of `export`."""
        self.change.copy_(torch.from_numpy(delta.select(len(self.change), self.units, self.columns)))
        self.changing.copy_(torch.from_numpy(np.isin(self.units, delta.units)[:, None]))
        self._left = len(delta.units)

    @property
    def alive(self) -> Tensor:
        """Which units have a row at all."""
        return self.stored | self.changing[:, 0].bool()

    def delta(self) -> Tensor:
        """ψ, whose pruned rows are exactly zero."""
        return self.change * self.changing

    @torch.no_grad()
    def prune(self, done: float) -> None:
        """Keep the largest rows of ψ: all of them when `done` is 0, and the budget when it is 1."""
        keep = self.rows + math.ceil((1 - done) * (len(self.units) - self.rows))
        if keep < self._left:
            self._left = keep
            norms = row_norms(self.delta()) + self.changing[:, 0]  # a pruned row never comes back
            self.changing.zero_().index_fill_(0, norms.topk(keep).indices, 1)

    def export(self) -> Block:
        """ψ's rows, at the block's full width."""
        kept = self.changing[:, 0].bool().cpu().numpy()
        rows = self.change.detach().cpu().numpy()[:, kept]
        matrix = np.zeros((*rows.shape[:2], self.shape[1]), np.float32)
        matrix[:, :, slice(None) if self.columns is None else self.columns] = rows
        return Block(self.units[kept], matrix)


class GrowingNetwork(Learner):
    """AdaMGNN with its shared matrices, both penalties, and pruning to the store's row budget."""

    def __init__(
        self,
        architecture: Architecture,
        blocks: Sequence[Block | None],
        widths: Mapping[str, int],
        classes: int,
        model: ModelSettings,
        store: StoreSettings,
        first: bool,
        dropout: float,
        own: Arrays | None = None,
    ) -> None:
        """Given the `own` weights of a network that `export` gave, it has that one's units."""
        super().__init__()
        self.store, self._sparse = store, not architecture.width
        self.shared: list[SharedMatrix] = []
        slots, shapes = architecture.slots(), architecture.shapes(widths, model)
        for block, (_, layer, choice), shape in zip(blocks, slots, shapes, strict=True):
            rows = (
                row_budget(architecture, model, store, first) if block or not architecture.width else shape[0]
            )
            spare = shape[0] if architecture.width else 0 if block else store.spare_rows
            columns = self.shared[-1].units if layer else None
            fixed = None if own is None else own[f"units.{len(self.shared)}"]
            self.shared.append(
                SharedMatrix(block, architecture.parts(choice), shape, columns, rows, spare, fixed)
            )
        self.registered = nn.ModuleList(self.shared)
        units = [len(matrix.units) for matrix in self.shared]
        self.network = AdaMGNN(architecture, widths, units, classes, model, dropout)

    @torch.no_grad()
    def start_from(self, own: Arrays, outputs: Sequence[int]) -> None:
        """From a network's own weights. `outputs` has that one's output for each of this one's, or −1."""
        theirs = np.array(outputs)
        rows = {
            "head.weight": theirs,
            "head.bias": theirs,
            "labels": np.append(0, (theirs + 1) - (theirs < 0)),
        }
        for name, value in self.network.state_dict().items():
            if (given := own.get(f"network.{name}")) is None or name.endswith(".alive"):
                continue
            if name in rows and given.shape[1:] == value.shape[1:]:
                known = rows[name] >= 0
                value[torch.from_numpy(known)] = torch.tensor(given[rows[name][known]]).to(value)
            elif given.shape == value.shape or given.size == value.numel() == 1:
                value.copy_(torch.tensor(given).view(value.shape))
        self.after_epoch(0)

    def forward(self, batch: Batch) -> Tensor:
        return self.network(batch.features, batch.adjacencies, self.matrices(), batch.rows, batch.known)

    def matrices(self) -> list[Tensor]:
        """Each cell's W_ref + ψ."""
        return [matrix.reference.addcmul(matrix.change, matrix.changing) for matrix in self.shared]

    def hidden_matrices(self) -> list[Tensor]:
        """None in the paper's frame, where pruning goes by the rows' sizes, which Muon evens out."""
        return [] if self._sparse else [*(one.change for one in self.shared), self.network.fusion.weight]

    def penalty(self, batch: Batch) -> Tensor | float:
        """λ_b Σ‖M[i, :]‖₂ + λ_o ‖W_refᵀ ψ‖², where M is ψ, and under `overwrite` W as well.

        A cell of a given width with no block keeps every row, so it has neither term.
        """
        total: Tensor | float = 0.0
        for matrix in self.shared:
            delta = matrix.delta()
            if self.store.lambda_b and (self._sparse or matrix.has_block):
                total = total + self.store.lambda_b * row_norms(delta).sum()
                if matrix.has_block and self.store.retention == "overwrite":
                    total = total + self.store.lambda_b * row_norms(matrix.reference + delta).sum()
            if self.store.lambda_o and matrix.has_block:
                total = total + self.store.lambda_o * overlap(matrix.reference_gram, delta)
        return total

    def after_epoch(self, progress: float) -> bool:
        start, end = _PRUNING
        done = min(1, max(0, (progress - start) / (end - start)))
        for matrix, layer in zip(self.shared, self.network.layers, strict=True):
            matrix.prune(done)
            layer.get_buffer("alive").copy_(matrix.alive)
        return done == 1 or all(len(matrix.units) <= matrix.rows for matrix in self.shared)

    def export(self) -> tuple[Arrays, list[Block]]:
        """The task's own weights, and each cell's ψ."""
        own = {f"network.{name}": value.cpu().numpy() for name, value in self.network.state_dict().items()}
        own |= {f"units.{slot}": matrix.units for slot, matrix in enumerate(self.shared)}
        return own, [matrix.export() for matrix in self.shared]


def dense_size(
    architecture: Architecture, widths: Mapping[str, int], classes: int, model: ModelSettings
) -> int:
    """The parameters of the network with every unit of every cell."""
    shapes = architecture.shapes(widths, model)
    with torch.random.fork_rng(devices=[]):
        network = AdaMGNN(architecture, widths, [units for units, _ in shapes], classes, model)
    return sum(weight.numel() for weight in network.parameters()) + sum(
        architecture.parts(slot.choice) * math.prod(shape)
        for slot, shape in zip(architecture.slots(), shapes, strict=True)
    )
