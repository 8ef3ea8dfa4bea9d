"""The options for each of an architecture's choices. Importing this loads neither torch nor Optuna."""

import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from mscgl.base.settings import Settings
from mscgl.models.gnn.architecture import LAYERS, Norm
from mscgl.models.gnn.choices import (
    ACTIVATIONS,
    AGGREGATIONS,
    CORRELATIONS,
    Aggregation,
    CellChoice,
)

CELL = ("self_path", "correlation", "aggregation", "activation")
"""A cell's choices."""
PAPER_FRAME: dict[str, Any] = {
    "depth": LAYERS,
    "fusion": "late",
    "width": None,
    "growth": 1,
    "residual": False,
    "norm": "none",
    "degree": False,
    "labels": False,
    "kinds": False,
    "directions": False,
    "weights": False,
    "decay": 0,
    "input_dropout": 0,
    "dropout": None,
    "learning_rate": None,
    "weight_decay": None,
}
"""The choices around the cells, as the paper has them."""

Value = TypeVar("Value")
Options = Annotated[
    tuple[Value, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]


class SpaceSettings(Settings):
    """A single value fixes a choice. Fixed cells stand in the paper's frame, but for what you set of it."""

    correlation: Options[str] = tuple(CORRELATIONS.own)
    """How neighbours are weighted."""
    aggregation: Options[Aggregation] = AGGREGATIONS
    """How they are combined."""
    activation: Options[str] = tuple(ACTIVATIONS.own)
    """The function after each cell."""
    self_path: Options[bool] = (True, False)
    """Whether a node's own features get a matrix of their own."""
    cells: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """A modality's first cell and its later ones, fixed: `cells.text=[gat/mean/relu+self, gcn/sum/elu]`."""
    depth: Options[Annotated[int, Field(ge=0, le=64)]] = (0, 1, 2, 3, 4, 6, 8, 12)
    """The cells that read neighbours, one after another."""
    fusion: Options[Literal["late", "middle", "early"]] = ("late", "middle", "early")
    """The modalities are joined after the last of those, after the first, or before it."""
    width: Options[PositiveInt | None] = (64, 32, 128, 256)
    """Units in a cell. `null`: as the store's row budget gives, with late fusion and no residuals."""
    growth: Options[PositiveInt] = (1, 2, 8)
    """The row budget, in multiples of `store.rows`."""
    residual: Options[bool] = (False, True)
    """Whether a cell adds its input to its output."""
    norm: Options[Norm] = ("none", "batch", "layer")
    """What normalises a cell's output."""
    degree: Options[bool] = (False, True)
    """Whether the logarithm of a node's degree is an input."""
    labels: Options[bool] = (False, True)
    """Whether the known labels of other nodes are an input."""
    kinds: Options[bool] = (True, False)
    """Whether each kind of link has a matrix of its own."""
    directions: Options[bool] = (True, False)
    """Whether incoming and outgoing links have."""
    weights: Options[bool] = (True, False)
    """Whether a link counts by its weight. Those below 0 then have a matrix of their own."""
    decay: Options[NonNegativeFloat] = (0, 0.25, 0.04)
    """The age at which a link counts half, as a share of the time that the links span. 0: no decay."""
    input_dropout: Options[Annotated[float, Field(ge=0, lt=1)]] = (0, 0.2, 0.5)
    """Of the features."""
    dropout: Options[Annotated[float, Field(ge=0, lt=1)] | None] = (None, 0.2, 0.05, 0.7)
    """After each cell. `null` is `training.dropout`."""
    learning_rate: Options[PositiveFloat | None] = (None, 1e-2)
    """The step size. `null` is `training.learning_rate`."""
    weight_decay: Options[NonNegativeFloat | None] = (None, 0.7)
    """The decay for a step on the whole graph; others get less. `null` is `training.weight_decay`."""

    @field_validator("cells")
    @classmethod
    def _readable(cls, cells: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
        return {name: (str(parse_cell(one)), str(parse_cell(two))) for name, (one, two) in cells.items()}

    @property
    def fixes_cells(self) -> bool:
        return bool(self.cells) or all(len(getattr(self, name)) == 1 for name in CELL)


def parse_cell(text: str) -> CellChoice:
    """The inverse of `str(CellChoice)`."""
    if not (
        parts := re.fullmatch(rf"([\w-]+)/({'|'.join(AGGREGATIONS)})/([\w-]+)(\+self)?", text.strip().lower())
    ):
        raise ValueError(f"{text!r} is not correlation/aggregation/activation, with or without +self")
    return CellChoice(
        correlation=parts[1], aggregation=parts[2], activation=parts[3], self_path=bool(parts[4])
    )
