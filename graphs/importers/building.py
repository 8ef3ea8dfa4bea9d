"""One task's rows of an export as a graph, which is the same for an import and for rows to answer."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import quoted
from mscgl.graphs.data.links import KINDS_READ, Links
from mscgl.graphs.data.listing import Listing
from mscgl.graphs.data.raw import RawGraph, text_items
from mscgl.graphs.data.splits import SPELLINGS, TEST
from mscgl.graphs.encoders.features import Progress, encode_items, silent
from mscgl.graphs.folders.links import users_among
from mscgl.graphs.folders.nodes import COLUMN, LINK, row_times
from mscgl.graphs.folders.recipe import Recipe
from mscgl.graphs.folders.targets import read_labels
from mscgl.graphs.importers.exports import Export, each_distinct
from mscgl.graphs.importers.links import link_groups, link_nearest
from mscgl.graphs.importers.picture_cells import PictureFinder
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.tables import TEXT
from mscgl.graphs.tables.reading import Table
from mscgl.graphs.values.labels import group_names_of

NEAREST = "nearest"
"""The kind of the links that `--nearest` makes."""


def listings(
    edges: Table | None, interactions: Table | None, names: Mapping[str, str], notes: list[str]
) -> tuple[Listing | None, Listing | None]:
    """The files that name a table's rows. `names` are those of their columns."""
    links = None if edges is None else Listing(edges, names)
    log = None if interactions is None else Listing(interactions, names, interactions=True)
    notes += [note for one in (links, log) if one for note in one.notes]
    return links, log


@dataclass(frozen=True)
class GraphBuilder:
    """What the tasks of one table share."""

    settings: ImportSettings
    learning: bool
    edges: Listing | None = None
    interactions: Listing | None = None
    pictures: Path | None = None
    open_paths: bool = True
    progress: Progress = silent
    labelled: bool = True
    """Whether a label that cannot be read is a fault."""

    def nodes(self, export: Export, recipe: Recipe) -> RawGraph:
        """The rows with their inputs and labels, and no edges yet."""
        notes: list[str] = []
        inputs, labels, settings = {}, None, self.settings.with_defaults(recipe.data)
        if "image" in export.cells:
            finder = PictureFinder(recipe, settings, self.pictures, self.open_paths, self.progress)
            inputs["image"] = finder.items(export, notes)
        if "text" in export.cells:
            inputs["text"] = text_items(export.cells["text"])
        notes += [items.gaps for items in inputs.values() if not all(items.keys)]
        if "label" in export.cells:
            first: dict[str, str] = {}
            spelt = each_distinct(
                lambda cell: (
                    first.setdefault(cell.lower(), cell) if cell.lower() in ("true", "false") else cell
                ),
                export.cells["label"],
            )
            written, where = pd.Series(spelt, export.rows, object), str(export.files[0])
            with nullcontext() if self.labelled else suppress(InputError):
                labels = read_labels(written, recipe.kind, settings.data, where, notes).tolist()
        return RawGraph(
            export.files[0],
            export.cells["id"].tolist(),
            Links(),
            {},
            inputs,
            notes,
            columns=export.marked(COLUMN),
            groups=export.marked(LINK),
            group_names=group_names_of(export.cells["group"].tolist()) if "group" in export.cells else None,
            labels=labels,
            kind=recipe.kind,
            parts=self._parts(export) if "split" in export.cells else None,
            times=self._times(export, notes) if "time" in export.cells else None,
        )

    def linked(self, graph: RawGraph, recipe: Recipe) -> RawGraph:
        """With the links that the user asked for. Rows to answer are never joined for being alike."""
        ids, made = graph.ids, {}
        for kind, cells in graph.groups.items() if len(ids) > 1 else ():
            groups = np.asarray(cells, dtype=object)
            members = np.flatnonzero(groups != "")
            made[kind] = link_groups(ids, members, pd.factorize(groups[members])[0], recipe.neighbours)
        kinds = [
            kind for kind in recipe.sources if kind in graph.to_encode and any(graph.to_encode[kind].keys)
        ]
        if recipe.nearest and kinds and len(ids) > 1 and (self.learning or recipe.raw):
            encoded = [
                encode_items(
                    graph.to_encode[k], recipe.sources[k], self.settings.encoders, map, self.progress
                )
                for k in kinds
            ]
            made[NEAREST] = link_nearest(ids, encoded, recipe.neighbours)
        parts = [Links(), *(Links.of(pairs, kind) for kind, pairs in made.items())]
        if self.edges:
            parts.append(self.edges.among(ids).commonest(KINDS_READ).tidy(bool(recipe.directed)))
            graph = graph if self.learning else replace(graph, outside=self.edges.leaving(ids))
        return replace(graph, links=Links.joined(parts).commonest(KINDS_READ).tidy(bool(recipe.directed)))

    def whole(self, export: Export, recipe: Recipe) -> RawGraph:
        """As it would be read from the task's folder."""
        graph = self.linked(self.nodes(export, recipe), recipe)
        if self.interactions and recipe.interaction_file:
            graph = replace(graph, users=users_among(self.interactions, graph.ids, graph.times, []))
        return graph.completed()

    def _times(self, export: Export, notes: list[str]) -> np.ndarray | None:
        table, where = pd.DataFrame({"time": export.cells["time"]}, export.rows, dtype=TEXT), export.files[0]
        times = row_times(table, str(where), notes)
        if times is None and self.learning:
            raise InputError("\n".join([f"{where}: --time names a column that holds no times", *notes[-1:]]))
        return times

    def _parts(self, export: Export) -> np.ndarray:
        """In rows to answer, a word that names no part holds its row out, so that the label cannot leak."""
        words = export.cells["split"]
        parts = each_distinct(lambda word: SPELLINGS.get(word.lower(), -1), words).astype(np.int8)
        if self.learning and (parts < 0).any():
            lines = export.faults(
                np.flatnonzero(parts < 0),
                lambda at: f"split {quoted(words[at])} is not train, val, test or empty",
            )
            raise InputError("\n".join([*lines, "to import without this column, give --split ''"]))
        parts[parts < 0] = TEST
        return parts
