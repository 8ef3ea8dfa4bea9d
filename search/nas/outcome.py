"""A trained network, as a job hands it over and as it waits on disk for its search to end."""

from dataclasses import dataclass, field

import numpy as np

from mscgl.graphs.data.arrays import Arrays
from mscgl.trainers.store.weights import Block


@dataclass(frozen=True)
class Outcome:
    """One that can no longer be chosen keeps its logits alone."""

    validation: np.ndarray
    """Its logits, from before any refit."""
    unaided: np.ndarray
    """The same with no label shown."""
    epochs: int
    """Up to its best."""
    own: Arrays = field(default_factory=dict)
    deltas: list[Block] = field(default_factory=list)

    @property
    def size(self) -> int:
        """The numbers that it would add to the store."""
        return sum(array.size for array in self.own.values()) + sum(one.matrix.size for one in self.deltas)

    def arrays(self) -> Arrays:
        arrays = {"validation": self.validation, "unaided": self.unaided, "epochs": np.array([self.epochs])}
        for at, delta in enumerate(self.deltas):
            arrays |= {f"{at}.{name}": array for name, array in vars(delta).items()}
        return arrays | {f"own.{name}": array for name, array in self.own.items()}

    @classmethod
    def of(cls, arrays: Arrays) -> "Outcome":
        """The inverse of `arrays`."""
        own = {name.removeprefix("own."): array for name, array in arrays.items() if name.startswith("own.")}
        cells = range(sum(name.startswith("units.") for name in own))
        deltas = [Block(arrays[f"{at}.units"], arrays[f"{at}.matrix"]) for at in cells]
        return cls(arrays["validation"], arrays["unaided"], int(arrays["epochs"][0]), own, deltas)
