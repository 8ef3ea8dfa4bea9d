"""How a stored task reads later rows, from what its card records."""

from collections.abc import Mapping
from typing import Any

from mscgl.base.configuration import flatten, nest
from mscgl.graphs.data.raw import RawGraph
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.values.literals import TRUTHS
from mscgl.trainers.store.card import TaskCard


def settings_of(card: TaskCard, data: Mapping[str, object]) -> DataSettings:
    """`data` holds the settings that the user gave."""
    inputs: dict[str, Any] = {"columns.inputs": [column.name for column in card.columns]}
    read = {
        "weight": card.links.weighted or card.users,
        "time": card.links.timed or card.timed or card.users,
    }
    inputs |= {f"columns.{name}": "" for name in read if not read[name]} | {"directed": card.links.directed}
    return DataSettings.model_validate(nest(flatten(card.reading) | inputs | dict(data)))


def reads_tables(card: TaskCard) -> bool:
    return bool(card.recipe) or all(source.encoder for source in card.sources.values())


def recipe_of(card: TaskCard) -> Recipe:
    """A task that came as a folder reads a table that has the columns of its nodes table."""
    commas = tuple(column.name for column in card.columns if column.knots and column.mark == ",")
    if card.recipe:
        return Recipe.model_validate(card.recipe | {"commas": commas, "directed": card.links.directed})
    names = DataSettings.model_validate(card.reading).columns
    encoded = [name for name, source in card.sources.items() if source.encoder]
    columns = tuple(column.name for column in card.columns)
    has_truths = any(name.casefold() in TRUTHS for name in card.classes)
    return Recipe(
        id=names.id,
        task="task",
        task_values=(card.name,),
        label=getattr(names, card.kind.column),
        kind=card.kind,
        split=names.split,
        group=names.optional("group") or None,
        time=names.time if card.timed else None,
        directed=card.links.directed,
        interaction_file=card.users,
        text=(names.text,) * ("text" in encoded),
        image=names.image if "image" in encoded else None,
        columns=columns,
        commas=commas,
        truths=(*columns, *[names.label] * has_truths),
    )


def has_inputs(graph: RawGraph, card: TaskCard) -> bool:
    widths = {name: summary.width for name, summary in graph.modalities.items()}
    ready = all(widths.get(name) == one.width for name, one in card.inputs.items() if not one.source.encoder)
    return ready and bool(
        widths.keys() & card.inputs.keys() if card.inputs else graph.columns or not card.columns
    )
