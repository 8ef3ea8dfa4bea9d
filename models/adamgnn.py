"""AdaMGNN (Cai et al., WWW 2022, Section 4.2): two cells for each modality, a fusion layer and a head."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mscgl.models.architecture import LAYERS, Architecture, ModelSettings
from mscgl.models.cell import Cell, Constant
from mscgl.models.choices import CellChoice
from mscgl.models.sparse import Adjacency


class Layer(nn.Module):
    """A cell with its bias. `alive` is 0 for the units that were pruned, which then put out nothing."""

    alive: Tensor

    def __init__(self, choice: CellChoice, width_in: int, units: int, literal: bool) -> None:
        super().__init__()
        self.cell = Cell(choice, width_in, literal)
        self.bias = nn.Parameter(torch.zeros(units))
        self.register_buffer("alive", torch.ones(units))

    def forward(self, h: Tensor | Constant, adjacency: Adjacency, matrix: Tensor) -> Tensor:
        """`matrix` is [parts, units, width_in]: W, then W_self if the cell has a self path."""
        self_weight = matrix[1] if self.cell.choice.self_path else None
        return self.cell(h, adjacency, matrix[0], self_weight, self.bias) * self.alive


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
        self.modalities = list(architecture.cells)
        self.literal, self.dropout = settings.literal, dropout
        self.layers = nn.ModuleList(
            Layer(choice, units[slot - 1] if layer else widths[modality], units[slot], settings.literal)
            for slot, (modality, layer, choice) in enumerate(architecture.slots())
        )
        self.fusion = nn.Linear(sum(units[LAYERS - 1 :: LAYERS]), settings.fusion)
        self.head = nn.Linear(settings.fusion, classes)

    def forward(
        self,
        features: Mapping[str, Tensor | Constant],
        adjacencies: Sequence[Adjacency],
        matrices: Sequence[Tensor],
    ) -> Tensor:
        """Logits for the targets of the last of the layers' adjacencies."""
        outputs = []
        for position, modality in enumerate(self.modalities):
            h = features[modality]
            for slot, adjacency in enumerate(adjacencies, start=position * LAYERS):
                h = self._drop(self.layers[slot](h, adjacency, matrices[slot]))
            outputs.append(h)
        return self.classify(self.fuse(outputs))

    def fuse(self, outputs: Sequence) -> Tensor:
        """Node embeddings, from each modality's last cell (Eq. 4)."""
        return functional.elu(self.fusion(torch.cat(list(outputs), dim=1)))

    def classify(self, embeddings: Tensor) -> Tensor:
        """Logits (Eq. 5). The paper's tanh caps a two-class probability at 0.88, so only `literal` has it."""
        logits = self.head(embeddings)
        return logits.tanh() if self.literal else logits

    def _drop(self, h: Tensor) -> Tensor:
        if not (self.training and self.dropout):
            return h
        # On the CPU this is several times quicker than the Bernoulli draws of `functional.dropout`.
        return h * torch.rand_like(h).ge_(self.dropout).div_(1 - self.dropout)
