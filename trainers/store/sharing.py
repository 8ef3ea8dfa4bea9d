"""Which stored block a cell starts from."""

from collections.abc import Callable, Hashable, Mapping
from typing import Literal

from pydantic import Field

from mscgl.base.settings import Settings
from mscgl.models.gnn.architecture import Architecture, ModelSettings
from mscgl.models.gnn.choices import CellChoice
from mscgl.trainers.store.card import InputRecord
from mscgl.trainers.store.manifest import BlockKey, Manifest

Retention = Literal["exact", "overwrite"]

_MUST_MATCH: dict[str, Callable[[CellChoice], Hashable]] = {
    "all": lambda choice: (),
    "aggregation": lambda choice: (choice.correlation, choice.aggregation),
    "cell": lambda choice: choice,
}


class StoreSettings(Settings):
    """What tasks share, and what each may add."""

    retention: Retention = "exact"
    """`exact`: stored blocks never change. `overwrite`: a retrained block replaces the old one."""
    sharing: Literal["all", "aggregation", "cell", "none"] = "all"
    """A cell starts from any block that fits, one of its correlation and aggregation, its equal, or none."""
    rows: int = Field(16, ge=1)
    """The sparsity budget under exact retention: the rows that a later task adds to each cell."""
    first_rows: int = Field(48, ge=1)
    """The same for the first task, whose blocks the others build on."""
    spare_rows: int = Field(16, ge=0)
    """Further rows that start training and are pruned on the way."""
    depth: int = Field(4, ge=1)
    """The most deltas in a block that others may start from, so that time does not grow with the tasks."""
    later_share: float = Field(0.3, gt=0)
    """A task adds up to this share of the first networks that it builds on, unless more clearly pays."""
    lambda_b: float = Field(1e-3, ge=0)
    """The weight of the row-sparsity penalty."""
    lambda_o: float = Field(1e-3, ge=0)
    """The weight of the penalty on changes that overlap the stored block."""


def block_keys(
    architecture: Architecture, inputs: Mapping[str, InputRecord], model: ModelSettings, stem: str = ""
) -> list[BlockKey]:
    """The key of each cell. A joint cell has the first modality's source."""
    shapes = architecture.shapes({name: record.width for name, record in inputs.items()}, model)
    first = inputs[next(iter(architecture.cells))]
    return [
        BlockKey(
            modality=modality, source=inputs.get(modality, first).source, layer=layer, shape=shape, stem=stem
        )
        for (modality, layer, _), shape in zip(architecture.slots(), shapes, strict=True)
    ]


def find_reference(
    manifest: Manifest, key: BlockKey, choice: CellChoice, settings: StoreSettings
) -> str | None:
    """The newest block that the sharing strategy allows."""
    if settings.sharing == "none":
        return None
    trait = _MUST_MATCH[settings.sharing]
    for name, block in reversed(manifest.blocks.items()):
        fits = block.key == key and trait(block.choice) == trait(choice)
        if fits and len(manifest.lineage(name)) <= settings.depth:
            return name
    return None
