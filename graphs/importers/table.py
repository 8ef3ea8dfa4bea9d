"""From a shop's export to a stream."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, count, quoted
from mscgl.graphs.data.columns import column_notes
from mscgl.graphs.data.links import KINDS_READ
from mscgl.graphs.data.raw import RawGraph, link_notes
from mscgl.graphs.data.splits import split_labels
from mscgl.graphs.encoders.features import Progress, silent, source_for
from mscgl.graphs.folders.links import log_of
from mscgl.graphs.folders.recipe import Recipe, folder_recipes
from mscgl.graphs.folders.targets import settled
from mscgl.graphs.importers.building import GraphBuilder, listings
from mscgl.graphs.importers.drafts import Draft, Imported, link_table
from mscgl.graphs.importers.exports import Export, by_role, columns_of, each_distinct, read_columns
from mscgl.graphs.importers.folding import fold, heads_to_learn
from mscgl.graphs.importers.names import folder_names, task_ending
from mscgl.graphs.importers.output import check_free, check_not_shrunk, write_tasks
from mscgl.graphs.importers.roles import read_first_export
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.tables import TEXT
from mscgl.graphs.tables.formats import table_name
from mscgl.graphs.tables.headers import MissingColumnError
from mscgl.graphs.tables.ids import ROUNDED, ROUNDED_ADVICE
from mscgl.graphs.tables.reading import Table, name_of
from mscgl.graphs.values.labels import refuse_lists
from mscgl.graphs.values.measurements import refuse_measurements


class _Task(NamedTuple):
    recipe: Recipe
    export: Export


@dataclass(frozen=True)
class TableImport:
    """One run of `mscgl import table`."""

    files: Sequence[Table]
    settings: ImportSettings
    overwrite: bool
    edges: Table | None = None
    interactions: Table | None = None
    progress: Progress = silent
    notes: list[str] = field(default_factory=list)

    def first(self, asked: Sequence[Recipe], out: Path) -> Imported:
        """Tasks to learn, for each of a table's targets."""
        drafts = [draft for recipe in asked for draft in self._first(recipe, out)]
        return self._write(out, drafts)

    def _first(self, asked: Recipe, out: Path) -> list[Draft]:
        recipe, export = read_first_export(self.files, asked, self.settings, self.notes)
        kind = recipe.kind.model_copy(update={"levels": recipe.kind.levels or self.settings.data.levels})
        recipe = recipe.changed(
            kind=settled(kind, export.get("label")),
            encoders=self._given_encoders(),
            data=self.settings.data.model_dump(mode="json", exclude_defaults=True),
        )
        existing = {
            name: one.changed(format=2) for name, one in folder_recipes(out).items()
        }  # by today's names
        builder = self._builder(recipe, learning=True)
        if builder.edges and recipe.directed is None:
            recipe = recipe.changed(
                directed=builder.edges.links.commonest(KINDS_READ).tidy(self.settings.data.directed).directed
            )
        tasks = self._tasks(export, recipe, existing, self.notes)
        check_free(out, tasks, self.overwrite)
        graphs = self._learnable(self._nodes(tasks, builder))
        for name, graph in graphs.items():
            check_not_shrunk(out / name, graph.labels or [], name_of(self.files[0]))
        kinds = sorted(
            {k for graph in graphs.values() for k, items in graph.to_encode.items() if any(items.keys)}
        )
        learned: dict[str, Any] = {} if "image" in kinds else {"image": None}
        if recipe.nearest:
            learned["sources"] = {kind: source_for(kind, self.settings.encoders) for kind in kinds}
        tasks = {name: _Task(tasks[name].recipe.changed(**learned), tasks[name].export) for name in graphs}
        return self._drafts(tasks, graphs, builder)

    def later(self, recipes: Mapping[str, Recipe], out: Path, same_stream: bool) -> Imported:
        """Rows that need no labels, read as the tasks of an earlier import were."""
        drafts = []
        for target in dict.fromkeys(recipe.kind.shared for recipe in recipes.values()):
            own = {name: recipe for name, recipe in recipes.items() if recipe.kind.shared == target}
            drafts += self._later(own, out, same_stream)
        return self._write(out, drafts)

    def _later(self, recipes: Mapping[str, Recipe], out: Path, same_stream: bool) -> list[Draft]:
        tasks = self._by_recipes(recipes)
        builder = self._builder(next(iter(tasks.values())).recipe, learning=False)
        check_free(out, tasks, self.overwrite)
        graphs = self._nodes(tasks, builder)
        for name, graph in graphs.items():
            if same_stream:
                check_not_shrunk(out / name, graph.labels or [], name_of(self.files[0]))
            if name not in recipes:
                graph.notes.append(
                    "the recipe has no such task, so it must be learned before it can be predicted"
                )
        if self.edges is None and any(task.recipe.edge_file for task in tasks.values()):
            self.notes.append("the recipe took edges from a file; --edges gives those of this export")
        return self._drafts(tasks, graphs, builder)

    def _write(self, out: Path, drafts: list[Draft]) -> Imported:
        return Imported(out, write_tasks(out, drafts, self.overwrite), list(dict.fromkeys(self.notes)))

    def _builder(self, recipe: Recipe, learning: bool) -> GraphBuilder:
        for option, table in (("--edges", self.edges), ("--interactions", self.interactions)):
            if table is not None and not recipe.id:
                raise InputError(f"{option} names rows by their ids; say which column holds those with --id")
        names = self.settings.with_defaults(recipe.data).data.columns.standard
        edges, log = listings(self.edges, self.interactions, names, self.notes)
        return GraphBuilder(self.settings, learning, edges, log, progress=self.progress)

    def _given_encoders(self) -> dict[str, Any]:
        """With folders made absolute, as `learn` may run elsewhere."""
        given = self.settings.encoders.model_dump(mode="json", exclude_unset=True)
        paths = {key: Path(value).expanduser() for key, value in given.items() if isinstance(value, str)}
        return given | {
            key: str(path.resolve()) for key, path in paths.items() if key == "cache" or path.is_dir()
        }

    def _by_recipes(self, recipes: Mapping[str, Recipe]) -> dict[str, _Task]:
        """Each known task as its own recipe reads it, and new ones as the recipe that fits best does."""
        readings, refusals = [], []
        for recipe in {recipe.reading: recipe for recipe in recipes.values()}.values():
            own = {name for name in recipes if recipes[name].reading == recipe.reading}
            required = columns_of(recipe, without=("label", "split", "group", "time"))
            try:
                tables = [read_columns(path, [recipe], required)[0] for path in self.files]
            except MissingColumnError as error:
                refusals.append(error)
                continue
            parts = [
                by_role(cells, recipe, name_of(path)) for cells, path in zip(tables, self.files, strict=True)
            ]
            notes = [note for cells in tables for note in cells.notes]
            tasks = self._tasks(Export.joined(parts), recipe, recipes, notes)
            known = len(own & tasks.keys())
            if not recipe.task and len(own) == len(tasks) == 1 and not tasks.keys() & recipes.keys():
                tasks = dict(zip(own, tasks.values(), strict=True))
            readings.append((known, own, tasks, notes))
        if not readings:
            raise refusals[0]
        _, _, chosen, notes = max(readings, key=lambda reading: reading[0])
        self.notes.extend(notes)
        for _, own, tasks, _ in readings:
            chosen |= {name: tasks[name] for name in own & tasks.keys() & chosen.keys()}
        return chosen

    def _tasks(
        self, export: Export, recipe: Recipe, existing: Mapping[str, Recipe], notes: list[str]
    ) -> dict[str, _Task]:
        """The products of each task, by the name of its folder."""
        if not recipe.task:
            names = [
                recipe.sheet if recipe.sheet and len(self.files) == 1 else table_name(f) for f in export.files
            ]
            export = export.having(task=np.array(names, object)[export.file])
        if not recipe.id:
            notes.append("the ids are row numbers; --id names a column of your own, which corrections need")
            export = export.having(id=export.row_ids())
        export = fold(export, heads_to_learn(export, needs_ids=True), notes)
        if rounded := next(filter(ROUNDED.fullmatch, export.cells["id"]), None):
            notes.append(f"the id {quoted(rounded)} has an exponent; {ROUNDED_ADVICE}")
        values = export.cells["task"]
        if len(lost := np.flatnonzero(values == "")):
            notes.append(f"{count(len(lost), 'row')} with no task, left out: {export.places(lost)}")
        ending = task_ending(recipe.kind)
        same = {
            name.removesuffix(ending): one
            for name, one in existing.items()
            if one.kind.shared == recipe.kind.shared
        }
        folders = folder_names([value for value, _ in Counter(values).most_common() if value], same, notes)
        folders = {value: name + ending for value, name in folders.items()}
        if not folders:
            raise InputError(
                f"{name_of(self.files[0])}: no row has a task in the column {quoted(recipe.task)}"
            )
        members = pd.Series(values).groupby(each_distinct(folders.get, values)).indices
        stands_for: dict[str, list[str]] = {}
        for value, name in folders.items():
            stands_for.setdefault(name, []).append(value)
        return {
            name: _Task(recipe.changed(task_values=stands_for[name]), export.of(members[name]))
            for name in sorted(stands_for)
        }

    def _nodes(self, tasks: Mapping[str, _Task], builder: GraphBuilder) -> dict[str, RawGraph]:
        problems, graphs = Problems(), {}
        for name, (recipe, export) in tasks.items():
            with problems.collecting():
                graphs[name] = builder.nodes(export, recipe)
        problems.raise_if_any()
        return graphs

    def _learnable(self, graphs: Mapping[str, RawGraph]) -> dict[str, RawGraph]:
        kept = {}
        for name, graph in graphs.items():
            where, labels = f"task {name} is left out", pd.Series(graph.labels, dtype=TEXT)
            inputs = [*(items.keys for items in graph.to_encode.values()), *graph.columns.values()]
            sizes = Counter(filter(None, graph.labels or ()) if graph.kind.type.single else ())
            refuse_lists(sizes, str(graph.folder))
            if not self.settings.data.numeric_classes:
                refuse_measurements(sizes, str(graph.folder))
            try:
                if not any(map(any, inputs)) and (inputs or self.edges is self.interactions is None):
                    raise InputError("; ".join([f"{where}: no row has a text or a picture", *graph.notes]))
                split_labels(
                    graph.ids, labels, graph.parts, 0, where, graph.notes, times=graph.times, kind=graph.kind
                )
            except InputError as error:
                self.notes.append(str(error))
                continue
            kept[name] = graph
            graph.notes.extend(column_notes(graph.columns))
            graph.notes.extend(
                f"rows that share a {quoted(column)} always share their label; if that column is derived "
                "from the label, leave it out"
                for column, cells in {**graph.columns, **graph.groups}.items()
                if _decides_label(pd.Series(cells, dtype=TEXT), labels)
            )
        if not kept:
            raise InputError(
                "\n".join([f"{name_of(self.files[0])}: no task is left to import", *self.notes[:20]])
            )
        return kept

    def _drafts(
        self, tasks: Mapping[str, _Task], graphs: Mapping[str, RawGraph], builder: GraphBuilder
    ) -> list[Draft]:
        drafts, interactions = [], 0
        for name, graph in graphs.items():
            recipe, export = tasks[name]
            graph = builder.linked(graph, recipe)
            graph.notes.extend(link_notes(graph) if len(graph.links) else ())
            cells = {role: column for role, column in export.cells.items() if role not in ("task", "image")}
            nodes = pd.DataFrame(
                cells | ({} if graph.labels is None else {"label": graph.labels}), dtype=TEXT
            )
            draft = Draft(name, nodes, graph.links, graph.notes, graph.to_encode.get("image"))
            if log := builder.interactions:
                own = log_of(log, graph.ids)
                interactions += len(own)
                graph.notes.append(f"{count(len(own), 'interaction')}, which link the rows that share users")
                draft = replace(draft, interactions=link_table(own, log.names.array, nodes["id"].array))
            drafts.append(replace(draft, outside=graph.outside, recipe=recipe))
        if (log := builder.interactions) and builder.learning and not interactions:
            raise InputError(
                f"{log.path}: no target is an imported id; the sources are users, and the targets rows"
            )
        if (edges := builder.edges) and builder.learning:
            if len(edges.absent) == len(edges.links) > 0:
                raise InputError(
                    f"{edges.path}: no edge joins two imported ids; the first unknown one is "
                    + "; ".join([edges.first_absent, *edges.notes])
                )
            self.notes.extend(edges.left_out())
        elif loose := sum(len(draft.outside) for draft in drafts):
            self.notes.append(f"{count(loose, 'edge')} to rows outside their task, kept for --known")
        return drafts


def _decides_label(shared: pd.Series, labels: pd.Series) -> bool:
    """Whether there are enough shared values for it to matter, and none spans two labels."""
    both = (shared != "") & (labels != "")
    kinds = labels[both].groupby(shared[both]).nunique()
    return bool(both.sum() >= 2 * len(kinds) > 0 and kinds.max() == 1)
