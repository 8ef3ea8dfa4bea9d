"""Read rows to answer or to take in, as each of a run's tasks reads them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import listed, quoted
from mscgl.graphs.data.raw import RawGraph
from mscgl.graphs.encoders.settings import EncoderSettings
from mscgl.graphs.folders.reading import read_graph
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.folders.streams import task_folders, task_name
from mscgl.graphs.importers.names import task_ending
from mscgl.graphs.importers.pyg import read_data_graph
from mscgl.graphs.importers.respelling import with_known_ids, with_known_labels
from mscgl.graphs.importers.rows import UnknownTaskError, read_rows
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.tables.headers import MissingColumnError
from mscgl.graphs.tables.reading import Table
from mscgl.runs.inputs import Input, Listed, is_rows, opened
from mscgl.runs.offers import Offer, Offers, given_ids
from mscgl.runs.recipes import has_inputs, reads_tables, recipe_of, settings_of
from mscgl.trainers.store.card import TaskCard


class Reader:
    """Reads by the tasks' own recipes and settings, over which `data` holds any that the user gave."""

    def __init__(
        self,
        cards: Mapping[str, TaskCard],
        data: Mapping[str, object],
        encoders: EncoderSettings,
        open_paths: bool,
        has_ids: Callable[[str, Sequence[str]], np.ndarray],
    ) -> None:
        """`has_ids` says which ids, as they are spelt, a task has recorded."""
        self._has_ids = has_ids
        self._cards, self._data, self._encoders, self._open_paths = cards, data, encoders, open_paths
        self._recipes = {name: recipe_of(card) for name, card in cards.items()}
        self._settings = {name: settings_of(card, data) for name, card in cards.items()}

    def settings(self, task: str) -> DataSettings:
        return self._settings[task]

    def read_each(
        self,
        source: Input,
        task: str | None,
        any_task: bool,
        files: Listed,
        loose: bool,
        learning: bool = False,
    ) -> dict[str, Offers]:
        """As `read`, once for each of a table's targets, by its name. With one target that is ""."""
        source = opened(source)
        groups: dict[str, dict[str, TaskCard]] = {}
        for name, card in self._cards.items():
            if task in (None, name.removesuffix(task_ending(card.kind))):
                groups.setdefault(card.kind.shared, {})[name] = card
        if not any(groups) or task in self._cards or not is_rows(source):
            return {"": self.read(source, task, any_task, files, loose, learning)}
        found, errors = {}, []
        for target, cards in groups.items():
            reader = Reader(cards, self._data, self._encoders, self._open_paths, self._has_ids)
            try:
                found[target] = reader.read(
                    source, task and next(iter(cards)), any_task, files, loose, learning
                )
            except (MissingColumnError, UnknownTaskError) as error:
                errors.append((target, error))
        if not found:
            raise errors[0][1]
        next(iter(found.values())).notes += [f"{name or 'other tasks'}: {error}" for name, error in errors]
        return found

    def read(
        self,
        source: Input,
        task: str | None,
        any_task: bool,
        files: Listed,
        loose: bool,
        learning: bool = False,
    ) -> Offers:
        """With `loose`, links may lead to rows that are not in the input. `learning` is for labelled rows."""
        if task is not None and any_task:
            raise InputError("give --task or --any-task, not both")
        if not self._cards:
            raise InputError("the run has no task yet")
        if task is not None and task not in self._cards:
            raise InputError(f"the run has no task {quoted(task)}; it has {listed(self._cards)}")
        offers = self._read(opened(source), task, any_task, files, loose, learning)
        for at, offer in enumerate(offers.offers):
            graphs = {
                name: self._as_learned(name, graph, learning, loose, offers.notes)
                for name, graph in offer.graphs.items()
            }
            offers.offers[at] = replace(offer, graphs=graphs)
        return offers

    def _as_learned(
        self, task: str, graph: RawGraph, learning: bool, loose: bool, notes: list[str]
    ) -> RawGraph:
        """With cells, ids and labels as the task spells them. An answer needs the last two only for links."""
        card = self._cards[task]
        cells = {
            one.name: one.respelt(graph.columns[one.name], notes)
            for one in card.columns
            if one.name in graph.columns
        }
        if any(
            cells[name] is not graph.columns[name] for name in cells
        ):  # tasks that share a graph encode it once
            graph = replace(graph, columns={**graph.columns, **cells})
        if graph.kind.column != card.kind.column:  # its labels are of another target
            graph = replace(graph, labels=None, kind=card.kind)
        if not (learning or (card.linked and (loose or len(graph.links)))):
            return graph
        if graph.own_ids:
            graph = with_known_ids(graph, functools.partial(self._has_ids, task), learning, notes)
        return with_known_labels(graph, [*card.classes, *card.renamed], learning, notes)

    def _read(
        self,
        source: Any,
        task: str | None,
        any_task: bool,
        files: Listed,
        loose: bool,
        learning: bool,
    ) -> Offers:
        if is_rows(source):
            edges, log = (Path(one).expanduser() if isinstance(one, str) else one for one in files)
            return self._table(source, task, any_task, edges, log, learning)
        for name, one in files._asdict().items():
            if one is not None:
                raise InputError(f"--{name} goes with a table; a task folder has its own {name}.csv")
        offers = Offers()
        if isinstance(source, Path):
            folders = task_folders(source)
            for folder in [one for one in folders if task_name(one) == task] or folders:

                def read(name: str, folder: Path = folder) -> RawGraph:
                    sources, commas = self._cards[name].sources, self._recipes[name].commas
                    return read_graph(folder, self._settings[name], sources, loose=loose, commas=commas)

                self._add(offers, read, None if any_task else task or task_name(folder), str(folder))
        else:
            for data in source if isinstance(source, list) else [source]:
                graph, name = read_data_graph(data), task or str(getattr(data, "name", ""))
                self._add(offers, lambda _: graph, None if any_task else name, "Data")  # noqa: B023
        if not offers.ids:
            raise InputError("the list of rows or Data objects is empty")
        return offers

    def _add(self, offers: Offers, read: Callable[[str], RawGraph], task: str | None, where: str) -> None:
        """One graph, for that task or for every one whose inputs it has."""
        if task is not None and task not in self._cards:
            known = listed(self._cards)
            raise InputError(
                f"the run has no task {quoted(task)}. Name one with --task; it has {known}.\n"
                "Or give --any-task."
            )
        by_reading: dict[str, RawGraph] = {}
        graphs = {}
        for name in [task] if task else self._cards:
            card = self._cards[name]
            encoded = [(kind, bool(one.encoder)) for kind, one in card.sources.items()]
            key = repr((self._settings[name], self._recipes[name].commas, encoded))
            graph = by_reading[key] = by_reading.get(key) or read(name)
            if task or has_inputs(graph, card):
                graphs[name] = graph
                offers.notes += graph.notes
                absent = (one.name for one in card.columns if one.name not in graph.columns)
                offers.notes += [
                    f"no column {quoted(column)}, so its cells count as empty" for column in absent
                ]
        if not graphs:
            raise InputError(f"{where}: has the inputs of none of the tasks {listed(self._cards)}")
        if not task and (others := [name for name in self._cards if name not in graphs]):
            offers.notes.append(f"{where} lacks the inputs of {listed(others)}, which take no part")
        rows = np.arange(len(graph.ids))
        offers.offers.append(Offer(graphs, rows, len(offers.ids) + rows, named=bool(task)))
        offers.ids += graph.ids

    def _table(
        self,
        table: Table,
        task: str | None,
        any_task: bool,
        edges: Table | None,
        log: Table | None,
        learning: bool,
    ) -> Offers:
        recipes = {
            name: recipe
            for name, recipe in self._recipes.items()
            if learning or reads_tables(self._cards[name])
        }
        settings = ImportSettings(data=self._settings[task or list(self._cards)[-1]], encoders=self._encoders)

        def read(any_task: bool) -> tuple[dict[str, tuple[np.ndarray, RawGraph]], Offers, bool]:
            try:
                rows = read_rows(
                    table,
                    recipes,
                    settings,
                    task=task,
                    any_task=any_task,
                    edges=edges,
                    interactions=log,
                    open_paths=self._open_paths,
                    learning=learning,
                )
            except MissingColumnError as error:
                bare = [
                    name for name, card in self._cards.items() if not card.recipe and task in (None, name)
                ]
                if not bare:
                    raise
                raise MissingColumnError(
                    f"{error}\nThe run keeps no recipe for {listed(bare)}. If a table was imported for that, "
                    "`mscgl import table FILE --recipe STREAM --out NEW` makes folders that it can read."
                ) from None
            is_users = isinstance(table, pd.DataFrame) and self._open_paths  # a server's ids are text
            given = given_ids(table, rows) if is_users else None
            return rows.graphs, Offers(rows.ids, [], rows.notes, given), rows.named

        graphs, offers, named = read(any_task)
        claims = np.bincount(np.concatenate([places for places, _ in graphs.values()]))
        if named or (len(self._cards) == 1 and not any_task):
            for name, (places, graph) in graphs.items():
                if len(rows := np.flatnonzero(claims[places] == 1)):
                    offers.offers.append(Offer({name: graph}, rows, places[rows], named=True))
            if not len(free := np.flatnonzero(claims > 1)):
                return offers
            graphs = read(any_task=True)[0]
        else:
            free = np.arange(len(claims))
        offers.offers.append(
            Offer({name: graph for name, (_, graph) in graphs.items()}, free, free, named=False)
        )
        if others := [name for name in self._cards if name not in recipes]:
            offers.notes.append(f"{listed(others)} cannot read a table, and take no part")
        return offers
