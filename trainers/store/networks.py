"""How an ensemble of networks is filed as one member. Importing this does not import torch."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from mscgl.base.settings import Settings
from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.targets import CLASSES, TargetKind
from mscgl.models.gnn.architecture import Architecture, ModelSettings

Item = TypeVar("Item")


class NetworkRecord(Settings):
    """One network of an ensemble."""

    architecture: Architecture
    share: float = 1
    """The factor of its logits."""
    trial: int | None = None
    """The number of the trial that it is, or that proposed it if it is a `finalist`."""
    finalist: bool = False
    accuracy: float | None = None
    """Its own, on validation rows."""
    epochs: int = 0


class EnsembleSpec(Settings):
    """The member's spec. Its blocks are each network's cells in turn, and then the stems."""

    networks: tuple[NetworkRecord, ...]
    model: ModelSettings
    classes: int
    kind: TargetKind = CLASSES
    stems: tuple[str, ...] = ()
    """The modalities that are projected."""
    table: dict[str, Any] | None = None
    """What stands for the features of a graph that has none."""
    linked: bool = True
    rows: int = 0
    """The labelled rows that it has learned."""
    settings: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The groups `training` and `store`, for its updates."""

    def cells(self, blocks: Sequence[Item]) -> Iterator[Sequence[Item]]:
        """Each network's."""
        for network in self.networks:
            size = len(list(network.architecture.slots()))
            yield blocks[:size]
            blocks = blocks[size:]


def filed(place: int, own: Arrays) -> Arrays:
    """A network's own weights, under their names among the member's arrays."""
    return {f"{place or ''}{name}": array for name, array in own.items()}


def own_weights(place: int, arrays: Arrays) -> Arrays:
    """The inverse of `filed`."""
    starts = tuple(f"{place or ''}{start}" for start in ("network.", "units."))
    return {name.lstrip("0123456789"): array for name, array in arrays.items() if name.startswith(starts)}
