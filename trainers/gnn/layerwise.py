"""Run a network on a whole graph exactly, layer by layer, and in chunks of rows if the graph is large."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from mscgl.models.gnn.adamgnn import AdaMGNN
from mscgl.trainers.gnn.inputs import Inputs

_MEMORY_SHARE = 0.3
_ROWS = 2**15


@torch.no_grad()
def embeddings(
    network: AdaMGNN, matrices: Sequence[Tensor], inputs: Inputs, known: Tensor, rows: Tensor, memory: float
) -> Tensor:
    """For those rows. `known` is each node's class, or −1, and `memory` the machine's, in bytes."""
    adjacency = inputs.adjacency

    def run(at: int, source: Tensor | Callable[[Tensor | slice], Tensor]) -> Tensor:
        read = source.__getitem__ if isinstance(source, Tensor) else source
        choice, (parts, units, width) = network.slots[at].choice, matrices[at].shape
        copies, linked = 3 if choice.aggregation == "max" else 1, choice.correlation != "none"
        sources = int(_MEMORY_SHARE * memory / (4 * (copies * width + (4 + parts) * units)))
        if adjacency.sources <= sources:
            return network.step(at, read(slice(None)), adjacency if linked else None, matrices[at])
        out = matrices[at].new_empty(adjacency.targets, units)
        sizes = (adjacency.offsets[:-1] // max(1, sources // 4)).unique_consecutive(return_counts=True)[1]
        for part in torch.arange(adjacency.targets, device=inputs.device).split(sizes.tolist()):
            block, nodes = adjacency.block(part) if linked else (None, part)
            out[part] = network.step(at, read(nodes), block, matrices[at])
        return out

    readers = {name: partial(inputs.read, name) for name in inputs.widths}
    last = network.eval().flow(readers, run, adjacency, known)
    return torch.cat([network.fuse([h[part] for h in last]) for part in rows.split(_ROWS)])
