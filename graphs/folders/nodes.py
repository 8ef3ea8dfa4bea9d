"""A task folder's nodes table: its ids, labels, split, columns, texts and pictures."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from mscgl.base.errors import InputError
from mscgl.base.problems import SHOWN, Problems, count, listed, quoted
from mscgl.graphs.data.listing import detail_of
from mscgl.graphs.data.raw import KINDS, Items, cell_list, picture_items, text_items
from mscgl.graphs.data.splits import TEST, read_parts, spelled_parts
from mscgl.graphs.data.targets import TargetKind
from mscgl.graphs.folders.recipe import task_recipe
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.folders.streams import nodes_table
from mscgl.graphs.folders.targets import read_labels, settled
from mscgl.graphs.tables import read_table, restore_ids
from mscgl.graphs.tables.headers import MissingColumnError
from mscgl.graphs.values.labels import group_names_of

COLUMN, LINK = "column:", "link:"
"""How the headers start of the columns that are inputs, and of those whose equal cells link nodes."""
TARGETS = ("label", "tags", "number")
"""The first of these columns that a table has is learned."""


class Nodes:
    """The table, with what is wrong with its folder and what the user should know.

    Unless `learning`, nothing about labels or the split is a problem. The inputs `commas` were learned with
    decimal commas.
    """

    def __init__(
        self, folder: Path, settings: DataSettings, learning: bool, commas: Sequence[str] = ()
    ) -> None:
        self.settings, self.learning, self.path = settings, learning, nodes_table(folder)
        self.problems, self._commas = Problems(), commas
        self.notes: list[str] = []
        inputs = [*KINDS, *["time"] * bool(settings.columns.optional("time"))]
        held = [*inputs, "split", *["group"] * bool(settings.columns.optional("group"))]
        try:
            self.table = self._read([*held, "label"])
            if "label" not in self.table:
                self.table = self._read(
                    [*held, *(one for one in TARGETS[1:] if settings.columns.optional(one))]
                )
        except InputError as error:
            if learning:
                raise
            self.table = self._read(inputs)
            self.notes.append(f"labels are not read: {error}")
        if self.table.empty:
            raise InputError(f"{self.path}: has a header and no rows")
        self.notes += self.table.attrs["notes"]
        if learning and self.table.attrs["unused"]:
            self.notes.append(f"columns not used: {listed(map(quoted, self.table.attrs['unused']))}")
        self.ids = restore_ids(self.table["id"])
        self.times = None
        with self.problems.collecting():
            self.times = row_times(self.table, str(self.path), self.notes)
        check_ids(self.ids, self.path, self.problems, self.times)

    def _read(self, optional: Sequence[str]) -> pd.DataFrame:
        # An input is `column:NAME`, or else `NAME`. The space keeps it apart from a standard column's name.
        inputs = {f" {name}": COLUMN + name for name in self.settings.columns.inputs}
        try:
            table = read_table(
                self.path,
                ["id"],
                [*optional, *inputs],
                rename=self.settings.columns.standard | inputs,
                prefixes=(COLUMN, LINK),
                untrimmed=["label"],
                commas=[f" {name}" for name in self._commas],
            )
        except MissingColumnError as error:
            raise InputError(f"{error}; to use another column, set data.columns.id=NAME") from None
        return table.rename(columns=inputs)

    def hint(self, setting: str) -> str:
        """The end of a message about a column that is absent."""
        others = listed(map(quoted, self.table.attrs["unused"]))
        return f"; to use one of {others}, set data.columns.{setting}=NAME" if others else ""

    def marked(self, prefix: str) -> dict[str, Sequence[str]]:
        """The cells of the columns whose header starts with `prefix`, by the rest of the header."""
        headers = [header for header in self.table if header.lower().startswith(prefix)]
        by_name = {header[len(prefix) :].strip(): header for header in headers}
        return {name: cell_list(self.table[by_name[name]]) for name in sorted(by_name)}

    @cached_property
    def kind(self) -> TargetKind:
        if recipe := task_recipe(self.path.parent):
            return recipe.kind
        column = next((one for one in TARGETS if one in self.table), "label")
        kind = TargetKind(column=column, levels=self.settings.levels * (column == "label"))
        return settled(kind, self.table[column]) if column in self.table else kind

    def labels(self) -> pd.Series | None:
        if (column := self.kind.column) not in self.table:
            return None
        notes, commas = self.notes if self.learning else [], not task_recipe(self.path.parent)
        with self.problems.collecting() if self.learning else suppress(InputError):
            return read_labels(self.table[column], self.kind, self.settings, str(self.path), notes, commas)
        return None

    def group_names(self) -> list[str] | None:
        return group_names_of(self.table["group"].tolist()) if "group" in self.table else None

    def parts(self) -> np.ndarray | None:
        """A word that is not understood holds its row out, so that the label cannot leak."""
        if "split" not in self.table:
            return None
        if self.learning:
            with self.problems.collecting():
                return read_parts(self.table, self.path)
        return spelled_parts(self.table["split"]).fillna(TEST).to_numpy(np.int8)

    def items(self, kind: str) -> Items:
        cells = self.table[kind]
        if kind == "text":
            items = text_items(cells)
        else:
            items, faults = picture_items(cells.tolist(), self.path.parent.absolute())
            causes = {
                cells.index[at]: f"picture {quoted(cells.iloc[at])} {why}" for at, why in faults.items()
            }
            report_pictures(causes, self.path, self.settings, self.problems, self.notes)
        if not all(items.keys):
            self.notes.append(items.gaps)
        return items


def row_times(table: pd.DataFrame, where: str, notes: list[str]) -> np.ndarray | None:
    """As `Graph.times`, from the column `time`."""
    if (times := detail_of(table, "time", where, notes)) is None:
        return None
    if blank := int(np.isnan(times).sum()):
        notes.append(f"no time for {count(blank, 'node')}, which no node with a time hears")
    return np.where(np.isnan(times), np.inf, times)


def check_ids(ids: pd.Series, path: Path, problems: Problems, times: np.ndarray | None = None) -> None:
    """Every node needs an id of its own, among those of its time."""
    repeated = (ids if times is None else ids.to_frame().assign(time=times)).duplicated()
    problems.add_rows(path, ids.index[ids == ""], lambda _: "the id is empty")
    problems.add_rows(
        path,
        ids.index[repeated & (ids != "")],
        lambda row: f"duplicate id {quoted(ids[row])}, first used in row {(ids == ids[row]).idxmax()}",
    )


def report_pictures(
    causes: Mapping[int, str], path: Path, settings: DataSettings, problems: Problems, notes: list[str]
) -> None:
    """Pictures that cannot be used, by row: problems, or notes if the user chose to go on without them."""
    if causes and settings.unreadable_pictures_as_missing:
        notes.append(f"{count(len(causes), 'unreadable picture')}, treated as missing")
        notes += [f"{path.name}, row {row}: {causes[row]}" for row in list(causes)[:SHOWN]]
    elif causes:
        problems.add_rows(path, list(causes), causes.__getitem__)
        problems.add(f"{path}: to go on without these pictures, set data.unreadable_pictures_as_missing=true")
