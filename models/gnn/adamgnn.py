"""AdaMGNN (Cai et al., WWW 2022, Section 4.2), at any depth: cells, a fusion layer and a head."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import linear

from mscgl.models.gnn.architecture import Architecture, ModelSettings, Norm
from mscgl.models.gnn.cell import Cell
from mscgl.models.gnn.choices import ACTIVATIONS, CellChoice
from mscgl.models.gnn.constant import Constant, features_of, leading
from mscgl.models.sparse import Adjacency

_NORMS: dict[Norm, Callable[[int], nn.Module]] = {
    "batch": partial(nn.BatchNorm1d, momentum=0.3),
    "layer": nn.LayerNorm,
}
"""Out of training, batch norm uses its stored statistics, so no row's answer depends on the rest."""
_USUAL_LOG_DEGREE = 2
_SPARE_DRAWS = 2**16


class Layer(nn.Module):
    """A cell with its bias and norm. `alive` is 0 for the units that were pruned, which put out nothing."""

    alive: Tensor

    def __init__(
        self, choice: CellChoice, width_in: int, units: int, literal: bool, norm: Norm = "none"
    ) -> None:
        super().__init__()
        self.choice = choice
        self.cell = Cell(choice.model_copy(update={"activation": "identity"}), width_in, literal)
        self.norm = _NORMS.get(norm, nn.Identity)(units)
        self.bias = nn.Parameter(torch.zeros(units))
        self.register_buffer("alive", torch.ones(units))

    def forward(self, h: Tensor | Constant, adjacency: Adjacency | None, matrix: Tensor) -> Tensor:
        """`matrix` is [parts, units, width_in]: as `Architecture.parts` has them."""
        if adjacency is None:
            out = linear(features_of(h), matrix[0], self.bias)
        else:
            own, others = matrix[1] if self.choice.self_path else None, matrix[1 + self.choice.self_path :]
            out = self.cell(h, adjacency, matrix[0], own, self.bias, others if len(others) else None)
        out = ACTIVATIONS[self.choice.activation](self.norm(out))
        return (
            out * self.alive if out.is_cuda or torch.compiler.is_exporting() or not self.alive.all() else out
        )


class AdaMGNN(nn.Module):
    """The weights that belong to one task. The cells' large matrices are arguments, as tasks share them.

    A cell computes only the `units` that have a row in its matrices, so a row-sparse model is a quick one.
    """

    def __init__(
        self,
        architecture: Architecture,
        widths: Mapping[str, int],
        units: Sequence[int],
        classes: int,
        settings: ModelSettings,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.architecture, self.slots = architecture, list(architecture.slots())
        self.literal, self.dropout = settings.literal, dropout
        self.layers = nn.ModuleList(
            Layer(
                choice, units[at - 1] if layer else widths[name], units[at], self.literal, architecture.norm
            )
            for at, (name, layer, choice) in enumerate(self.slots)
        )
        last = [
            count for count, slot in zip(units, self.slots, strict=True) if slot.layer == self.slots[-1].layer
        ]
        self.fusion = nn.Linear(sum(last), settings.fusion)
        self.head = nn.Linear(settings.fusion, classes)
        self.degree = nn.Parameter(torch.randn(units[0]) / 4) if architecture.degree else None
        self.labels = nn.Parameter(torch.randn(classes + 1, units[0]) / 4) if architecture.labels else None
        relations = len(architecture.relations)
        self.strength = nn.Parameter(torch.randn(relations, units[0]) / 4) if relations else None
        self._masks: dict[float, Tensor] = {}

    def forward(
        self,
        features: Mapping[str, Tensor | Constant],
        adjacencies: Sequence[Adjacency],
        matrices: Sequence[Tensor],
        rows: Tensor,
        known: Tensor | None = None,
    ) -> Tensor:
        """Logits for some targets of the last of the adjacencies, one for each hop and at least one."""
        dense = self.slots[0].choice.correlation == "none"

        def run(at: int, h: Tensor | Constant) -> Tensor:
            _, layer, choice = self.slots[at]
            adjacency = None if choice.correlation == "none" else adjacencies[layer - dense]
            if not layer and self.training and self.architecture.input_dropout:
                h = self._drop(features_of(h), self.architecture.input_dropout)
            return self.step(at, h, adjacency, matrices[at])

        last = self.flow(features, run, adjacencies[0], known)
        return self.classify(self.fuse([h.index_select(0, rows) for h in last]))

    def flow(self, features: Mapping, run: Callable, graph: Adjacency, known: Tensor | None) -> list[Tensor]:
        """The last cells' outputs, where `run(slot, input)` gives a cell's.

        `known` is each node's class, or −1. It and the degrees are added to the very first cell's output.
        """
        outputs: list[Tensor] = []
        for at, (name, layer, _) in enumerate(self.slots):
            if name not in self.architecture.cells:
                outputs = [sum(outputs[1:], start=outputs[0])]
            h = run(at, outputs.pop() if layer else features[name])
            if at == 0 and self.degree is not None:
                h = h.addr(graph.degree[: h.shape[0]].log() - _USUAL_LOG_DEGREE, self.degree)
            if at == 0 and self.strength is not None and graph.strength is not None:
                h = h.addmm(graph.strength[: h.shape[0]] - 1, self.strength)
            if at == 0 and self.labels is not None and known is not None:
                h = h + self.labels.index_select(0, known[: h.shape[0]] + 1)
            outputs.append(h)
        return outputs

    def step(self, at: int, h: Tensor | Constant, adjacency: Adjacency | None, matrix: Tensor) -> Tensor:
        """One cell, with its dropout and residual."""
        out = self._drop(self.layers[at](h, adjacency, matrix), self.dropout)
        residual = self.architecture.residual and self.slots[at].layer
        return out + leading(features_of(h), out.shape[0]) if residual else out

    def fuse(self, outputs: Sequence[Tensor]) -> Tensor:
        """Node embeddings, from the last cells (Eq. 4)."""
        return functional.elu(self.fusion(torch.cat(list(outputs), dim=1)))

    def classify(self, embeddings: Tensor) -> Tensor:
        """Logits (Eq. 5). The paper's tanh caps a two-class probability at 0.88, so only `literal` has it."""
        logits = self.head(embeddings)
        return logits.tanh() if self.literal else logits

    def _drop(self, h: Tensor, rate: float) -> Tensor:
        """Drawing a mask costs as much as a narrow cell, so each is a random stretch of one long draw."""
        if not (self.training and rate):
            return h
        if len(self._masks.get(rate, ())) < h.numel() + _SPARE_DRAWS:
            draws = torch.rand(2 * h.numel() + _SPARE_DRAWS, device=h.device)
            self._masks[rate] = draws.ge_(rate).div_(1 - rate)
        start = int(torch.randint(len(self._masks[rate]) - h.numel(), ()))
        return h * self._masks[rate][start : start + h.numel()].view(h.shape)
