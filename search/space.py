"""The architectures that a search may propose, as sequences of tokens."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from mscgl.base.settings import Settings
from mscgl.models.architecture import LAYERS, Architecture
from mscgl.models.choices import (
    ACTIVATIONS,
    AGGREGATIONS,
    CORRELATIONS,
    Activation,
    Aggregation,
    CellChoice,
    Correlation,
)

FIELDS: dict[str, tuple[Any, ...]] = {
    "self_path": (True, False),
    "correlation": CORRELATIONS,
    "aggregation": AGGREGATIONS,
    "activation": ACTIVATIONS,
}
"""A cell's tokens, in the order that they are emitted, and what each can stand for."""

_one_or_several = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class SpaceSettings(Settings):
    """The options for each choice. A single value fixes that choice in every cell."""

    correlation: Annotated[tuple[Correlation, ...], _one_or_several] = Field(CORRELATIONS, min_length=1)
    """How neighbours are weighted."""
    aggregation: Annotated[tuple[Aggregation, ...], _one_or_several] = Field(AGGREGATIONS, min_length=1)
    """How they are combined."""
    activation: Annotated[tuple[Activation, ...], _one_or_several] = Field(ACTIVATIONS, min_length=1)
    """The function after each cell."""
    self_path: Annotated[tuple[bool, ...], _one_or_several] = Field((True, False), min_length=1)
    """Whether a node's own features get a matrix of their own."""
    cells: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """Both cells of a modality, fixed: `cells.text=[gat/mean/relu+self, gcn/sum/elu]`."""

    @field_validator("cells")
    @classmethod
    def _readable(cls, cells: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
        return {name: (str(parse_cell(one)), str(parse_cell(two))) for name, (one, two) in cells.items()}


def parse_cell(text: str) -> CellChoice:
    """The inverse of `str(CellChoice)`."""
    for values in itertools.product(*FIELDS.values()):
        if str(cell := _cell(values)) == text.strip().lower():
            return cell
    raise ValueError(f"{text!r} is not correlation/aggregation/activation, with or without +self")


class SearchSpace:
    """For one task's modalities: which values each token may take. Equal functions count as one."""

    def __init__(self, modalities: Sequence[str], settings: SpaceSettings, literal: bool) -> None:
        self.modalities, self._literal = list(modalities), literal
        self.allowed: list[list[int]] = []
        self._cells: list[set[CellChoice]] = []
        for modality, layer in itertools.product(modalities, range(LAYERS)):
            fixed = parse_cell(settings.cells[modality][layer]) if modality in settings.cells else None
            options = [[getattr(fixed, name)] if fixed else getattr(settings, name) for name in FIELDS]
            self.allowed += [
                sorted(set(map(every.index, some)))
                for every, some in zip(FIELDS.values(), options, strict=True)
            ]
            self._cells.append({_cell(values).canonical(literal) for values in itertools.product(*options)})

    @property
    def size(self) -> int:
        """The number of different architectures."""
        return math.prod(map(len, self._cells))

    def __contains__(self, architecture: Architecture) -> bool:
        slots = zip(architecture.slots(), self._cells, strict=False)
        return list(architecture.cells) == self.modalities and all(cell in some for (*_, cell), some in slots)

    def decode(self, tokens: Sequence[int]) -> Architecture:
        """The canonical architecture that the tokens spell."""
        values = (every[token] for every, token in zip(itertools.cycle(FIELDS.values()), tokens))
        cells = {
            modality: tuple(_cell(list(itertools.islice(values, len(FIELDS)))) for _ in range(LAYERS))
            for modality in self.modalities
        }
        return Architecture(cells=cells).canonical(self._literal)

    def encode(self, architecture: Architecture) -> list[int]:
        """Its tokens, as they stand in the canonical form."""
        return [
            every.index(getattr(cell, name))
            for *_, cell in architecture.slots()
            for name, every in FIELDS.items()
        ]

    def uniform(self, cell: CellChoice) -> Architecture:
        """The architecture with that cell everywhere."""
        return Architecture(cells=dict.fromkeys(self.modalities, (cell,) * LAYERS))


def _cell(values: Sequence[Any]) -> CellChoice:
    return CellChoice.model_construct(**dict(zip(FIELDS, values, strict=True)))
