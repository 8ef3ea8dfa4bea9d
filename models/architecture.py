"""What the search chooses, and the fixed frame around it. Importing this does not import torch."""

from collections.abc import Iterator, Mapping

from pydantic import Field

from mscgl.base.settings import Settings
from mscgl.models.choices import CellChoice

LAYERS = 2
HOPS = 3
"""The linear path reads a node, the mean of its neighbours, and the mean of their neighbours."""


class ModelSettings(Settings):
    """The frame of AdaMGNN."""

    width: int = Field(256, ge=1)
    """Units in a cell. Under exact retention a task trains only some of them (see `store.rows`)."""
    fusion: int = Field(64, ge=1)
    """Units in the layer that joins the modalities."""
    literal: bool = False
    """Read the paper's operators and its tanh head as they are printed."""
    linear_path: bool = True
    """Blend the network with the other members. Without them, it answers alone."""


class Architecture(Settings):
    """Two cells for each modality."""

    cells: dict[str, tuple[CellChoice, ...]]

    def __hash__(self) -> int:
        return hash(tuple(sorted(self.cells.items())))

    def __str__(self) -> str:
        return "; ".join(f"{name}: {' > '.join(map(str, cells))}" for name, cells in self.cells.items())

    def slots(self) -> Iterator[tuple[str, int, CellChoice]]:
        """Each cell with its modality and layer. Every list with an entry for each cell is in this order."""
        for modality, cells in self.cells.items():
            for layer, choice in enumerate(cells):
                yield modality, layer, choice

    def canonical(self, literal: bool) -> "Architecture":
        """The one architecture that stands for all that compute this function."""
        return Architecture(
            cells={name: tuple(cell.canonical(literal) for cell in row) for name, row in self.cells.items()}
        )


def input_width(widths: Mapping[str, int], modality: str, layer: int, model: ModelSettings) -> int:
    """The number of columns of a cell's dense W."""
    return model.width if layer else widths[modality]
