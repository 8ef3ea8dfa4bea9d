"""What the search chooses, and the fixed frame around it. Importing this does not import torch."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from pydantic import Field

from mscgl.base.settings import Settings
from mscgl.graphs.data.relations import Relation, traits
from mscgl.models.gnn.choices import CellChoice

LAYERS = 2
"""The paper's depth."""
HOPS = 3
"""The linear path reads a node, the mean of its neighbours, and the mean of their neighbours."""

Norm = Literal["none", "batch", "layer"]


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


class Slot(NamedTuple):
    """A cell's place. Its input is the modality's features at layer 0, and otherwise the slot's before it."""

    modality: str
    """For a joint cell, all of them with `+` between."""
    layer: int
    choice: CellChoice


class Architecture(Settings):
    """Equally many cells for each modality, then any that read the sum of their outputs.

    The defaults are the paper's frame.
    """

    cells: dict[str, tuple[CellChoice, ...]]
    joint: tuple[CellChoice, ...] = ()
    width: int | None = None
    """Units in every cell. None: as many of `model.width` as the store's row budget gives."""
    growth: int = 1
    """The task's row budget, in multiples of the store's."""
    residual: bool = False
    """Whether each cell after the first adds its input to its output. This and `joint` need a `width`."""
    norm: Norm = "none"
    degree: bool = False
    """Whether the logarithm of a node's degree is an input."""
    labels: bool = False
    """Whether the known labels of other nodes are."""
    relations: tuple[Relation, ...] = ()
    """Those that the links are read as, if not plainly. A cell that sums has a matrix for each."""
    input_dropout: float = 0
    dropout: float | None = None
    """This and the next two replace the training settings."""
    learning_rate: float | None = None
    weight_decay: float | None = None

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        rows = self.cells | ({"joint": self.joint} if self.joint else {})
        frame = self.model_dump(exclude={"cells", "joint", "relations"}, exclude_defaults=True)
        frame |= {name: value for name, value in traits(self.relations).items() if value}
        words = [name if value is True else f"{name} {value}" for name, value in frame.items()]
        return "; ".join(
            [f"{name}: {_chain(cells)}" for name, cells in rows.items()] + [", ".join(words)] * bool(words)
        )

    def rates(self, steps: float = 1) -> dict[str, float]:
        """The training settings that it replaces, where a pass over the labels takes that many steps.

        The decay falls with their root, as in Loshchilov and Hutter (2019).
        """
        rates = self.model_dump(include={"dropout", "learning_rate"}, exclude_none=True)
        if self.weight_decay is not None:
            rates["weight_decay"] = self.weight_decay / max(1, steps) ** 0.5
        return rates

    def slots(self) -> Iterator[Slot]:
        """Every list with an entry for each cell is in this order."""
        for modality, cells in self.cells.items():
            for layer, choice in enumerate(cells):
                yield Slot(modality, layer, choice)
        for layer, choice in enumerate(self.joint, start=len(self._tower)):
            yield Slot("+".join(self.cells), layer, choice)

    def parts(self, choice: CellChoice) -> int:
        """A cell's large matrices: W, any W_self, and what each further relation adds to W."""
        apart = choice.correlation != "none" and choice.aggregation in ("sum", "mean")
        return 1 + choice.self_path + max(0, len(self.relations) - 1) * apart

    @property
    def depth(self) -> int:
        """The hops that a node's answer depends on."""
        return sum(cell.correlation != "none" for cell in (*self._tower, *self.joint))

    def shapes(self, widths: Mapping[str, int], model: ModelSettings) -> list[tuple[int, int]]:
        """Each cell's dense W."""
        units = self.width or model.width
        return [(units, units if layer else widths[modality]) for modality, layer, _ in self.slots()]

    @property
    def _tower(self) -> tuple[CellChoice, ...]:
        return next(iter(self.cells.values()))


def _chain(cells: tuple[CellChoice, ...]) -> str:
    """More than two equal cells at the end are written once, with their number."""
    run = next((count for count, cell in enumerate(reversed(cells)) if cell != cells[-1]), len(cells))
    names = [*cells[:-run], f"{run} × {cells[-1]}"] if run > LAYERS else cells
    return " > ".join(map(str, names))
