"""Take a stream in either of its forms: folders, or PyG `Data` objects."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mscgl.graphs.data.raw import RawTask
from mscgl.graphs.folders.reading import read_stream
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.importers.pyg import read_data
from mscgl.runs.settings import RunSettings
from mscgl.trainers.store.card import TaskCard

if TYPE_CHECKING:
    from torch_geometric.data import Data

StreamSource: TypeAlias = "str | Path | Iterable[Data]"


def read_tasks(
    stream: StreamSource,
    settings: RunSettings,
    learned: Sequence[TaskCard] = (),
    notes: list[str] | None = None,
) -> list[RawTask]:
    """Every task, checked but not encoded. One that is `learned` is read as it was then."""
    if isinstance(stream, str | os.PathLike):
        readings = {card.name: reading_of(card) for card in learned}
        return read_stream(Path(stream).expanduser(), settings.data, settings.seed, readings, notes)
    taken = {card.name: card.fingerprint for card in learned}
    return read_data(
        [stream] if hasattr(stream, "to_dict") else stream, settings.seed, taken, settings.data.directed
    )


def imported_encoders(recipe: Recipe | None, typed: Collection[str]) -> dict[str, Any]:
    """The encoder settings that a task's import was given. They give way only to a command's own."""
    given = recipe.encoders if recipe else {}
    return {key: value for key, value in given.items() if f"encoders.{key}" not in typed}


def reading_of(card: TaskCard) -> DataSettings:
    return DataSettings.model_validate(card.reading)
