"""The weights that go into the store and come out of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mscgl.trainers.store.manifest import BlockKey, TaskCard

Arrays = dict[str, np.ndarray]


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
    reference: str | None
    block: Block


@dataclass(frozen=True)
class Trained:
    """A task that is ready to be committed."""

    card: TaskCard
    own: Arrays
    """Scaling, head, linear path and the operators' small weights."""
    deltas: tuple[Delta, ...]


@dataclass(frozen=True)
class Stored:
    """A task as the store gives it back: all that prediction needs."""

    card: TaskCard
    own: Arrays
    blocks: tuple[Block, ...]
