"""Features that training never changes, with what has been computed from them."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from weakref import ref

import torch
from torch import Tensor

from mscgl.models.sparse import Adjacency


class Constant:
    """A first layer's input. Keep one for as long as the task, and every trial shares its aggregates.

    It remembers results for the latest adjacency only, and drops the least recently used beyond `budget`
    bytes. The latest result always stays, as the step that asked for it holds it anyway.
    """

    def __init__(self, features: Tensor, budget: int = 256 * 2**20) -> None:
        self.features = features.detach()
        self.budget = budget
        self._graph: ref[Adjacency] | None = None
        self._results: OrderedDict[Hashable, Tensor] = OrderedDict()

    @property
    def held(self) -> int:
        """The bytes of the remembered results."""
        return sum(result.nbytes for result in self._results.values())

    def memoised(self, graph: Adjacency, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        """The result of `compute`, which must depend on nothing but the features, `graph` and `key`."""
        if self._graph is None or self._graph() is not graph:
            self._graph = ref(graph)
            self._results.clear()
        if key not in self._results:
            with torch.inference_mode(False):  # a later training step may need to save it
                self._results[key] = compute()
            while len(self._results) > 1 and self.held > self.budget:
                self._results.popitem(last=False)
        self._results.move_to_end(key)
        return self._results[key]


def features_of(h: Tensor | Constant) -> Tensor:
    return h.features if isinstance(h, Constant) else h


def leading(x: Tensor, rows: int) -> Tensor:
    """x[:rows], without the copy that a slice costs the backward pass when that is all of x."""
    return x if x.shape[0] == rows else x[:rows]
