"""The weights that go into the store and come out of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mscgl.graphs.data.arrays import Arrays
from mscgl.models.gnn.choices import CellChoice
from mscgl.trainers.store.card import TaskCard
from mscgl.trainers.store.manifest import BlockKey
from mscgl.trainers.store.rows import Rows


@dataclass(frozen=True)
class Block:
    """The rows of a cell's W and W_self that are not zero."""

    units: np.ndarray
    """[rows] int32, ascending: the output unit of each row."""
    matrix: np.ndarray
    """[parts, rows, width_in] float32: W, then W_self if there is one."""

    @classmethod
    def total(cls, blocks: Sequence["Block"]) -> "Block":
        """The sum of the blocks, added in the order given, so that it is the same bit for bit each time."""
        units = np.unique(np.concatenate([block.units for block in blocks]))
        parts = max(len(block.matrix) for block in blocks)
        matrix = np.zeros((parts, len(units), blocks[0].matrix.shape[2]), np.float32)
        for block in blocks:
            matrix[: len(block.matrix), np.searchsorted(units, block.units)] += block.matrix
        return cls(units, matrix)

    def select(self, parts: int, units: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
        """[parts, units, columns] of the dense matrices. `units` must be ascending."""
        matrix = np.zeros((parts, len(units), self.matrix.shape[2]), np.float32)
        wanted = np.isin(self.units, units)
        matrix[: len(self.matrix), np.searchsorted(units, self.units[wanted])] = self.matrix[:parts, wanted]
        return matrix if columns is None else np.ascontiguousarray(matrix[:, :, columns])


@dataclass(frozen=True)
class Delta:
    """ψ: what a task adds to the block that a cell started from, if it had one."""

    key: BlockKey
    choice: CellChoice
    reference: str | None
    block: Block


@dataclass(frozen=True)
class Weights:
    """One member's, of which the store knows no more than this."""

    arrays: Arrays
    spec: dict[str, Any] = field(default_factory=dict)
    """Anything that JSON can hold."""
    blocks: tuple[Block, ...] = ()
    """Its shared blocks, as the store gives them back."""
    deltas: tuple[Delta, ...] = ()
    """What it adds to shared blocks, on its way into the store."""
    changes: tuple[Block, ...] = ()
    """What an update has added to its first blocks, on its way into the store."""

    def changed_by(self, changes: Sequence[Block]) -> "Weights":
        changed = [Block.total(pair) for pair in zip(self.blocks, changes, strict=False)]
        return replace(self, blocks=(*changed, *self.blocks[len(changed) :]), changes=tuple(changes))


@dataclass(frozen=True)
class Stored:
    """A task as the store gives it back: all that prediction needs."""

    card: TaskCard
    members: dict[str, Weights]
    blend: Arrays


@dataclass(frozen=True)
class Trained(Stored):
    """A task that is ready to be committed."""

    rows: Rows
    teachers: tuple[str, ...] = ()
    """The tasks whose members were its source models."""
