"""A table of links or of interactions, which names its rows by their ids."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mscgl.base.problems import Problems, count, quoted
from mscgl.graphs.data.links import Links, Outside
from mscgl.graphs.tables import TEXT, without_point_zero
from mscgl.graphs.tables.edge_lists import ENDS, read_edge_table
from mscgl.graphs.tables.reading import Table, name_of
from mscgl.graphs.values.labels import NOTHING
from mscgl.graphs.values.numbers import BLANKS, read_column
from mscgl.graphs.values.times import ADVICE, read_times

_DETAILS: dict[str, tuple[Callable[[pd.Series], np.ndarray], str]] = {
    "weight": (read_column, "is not a number"),
    "time": (read_times, f"is not a time; {ADVICE}"),
}
_LARGEST = {"weight": 1e30, "time": np.inf}


class Listing:
    """The file is read once, and remembers which of its links have found their rows."""

    def __init__(self, table: Table, rename: Mapping[str, str], interactions: bool = False) -> None:
        """With `interactions`, the sources are users and not rows. A column renamed to "" is not read."""
        self.path = name_of(table)
        optional = [name for name in ("kind", *_DETAILS)[interactions:] if rename.get(name, name)]
        listed = read_edge_table(table, rename, optional, interactions)
        self.notes: list[str] = listed.attrs["notes"]
        codes, names = pd.factorize(pd.concat([listed[end] for end in ENDS]))
        details = (detail_of(listed, name, str(self.path), self.notes) for name in _DETAILS)
        self.names, self.rows = pd.Series(names, dtype=TEXT), listed.index
        self.links = Links.listed(codes.reshape(2, -1), listed.get("kind"), *details)
        """Their ends are positions in `names`."""
        self._known = np.zeros(len(names), bool)
        self._used = np.zeros(len(listed), bool)

    def among(self, ids: Sequence[str] | pd.Series) -> Links:
        """Those with both ends among `ids`, numbered by position there."""
        positions = self.positions(ids)
        self._used |= (positions[self.links.index] >= 0).all(axis=0)
        return self.links.renumbered(positions)

    def leaving(self, ids: Sequence[str] | pd.Series) -> Outside:
        """Those with only one end among `ids`."""
        positions, ends = self.positions(ids), self.links.index
        named = (self.names != "").to_numpy(bool)[ends].all(axis=0)
        links = self.links.some(((positions[ends] >= 0).sum(axis=0) == 1) & named)
        others = np.unique(links.index[positions[links.index] < 0])
        positions[others] = ~np.arange(len(others))
        return Outside(self.names.iloc[others].tolist(), replace(links, index=positions[links.index]))

    def positions(self, ids: Sequence[str] | pd.Series) -> np.ndarray:
        """Of each of `names` among the ids, or −1."""
        found = find_ids(self.names, pd.Series(ids, dtype=TEXT)).astype(np.int64)
        self._known |= found >= 0
        return found

    @property
    def absent(self) -> np.ndarray:
        """The places of the links with an end that was never found."""
        return np.flatnonzero(~self._known[self.links.index].all(axis=0))

    def absent_ends(self, place: int) -> dict[str, str]:
        ends = zip(ENDS, self.links.index[:, place], strict=True)
        return {end: self.names.iloc[code] for end, code in ends if not self._known[code]}

    @property
    def first_absent(self) -> str:
        place = self.absent[0]
        return f"{quoted(next(iter(self.absent_ends(place).values())))} in row {self.rows[place]}"

    def left_out(self) -> list[str]:
        """Notes on the links that no call of `among` has returned."""
        notes, absent = [], len(self.absent)
        if absent:
            notes.append(
                f"{self.path}: left out {count(absent, 'edge')} to absent ids, such as {self.first_absent}"
            )
        if total := int((~self._used).sum()) - absent:
            notes.append(f"{self.path}: left out {count(total, 'edge')} between different tasks")
        return notes


def detail_of(table: pd.DataFrame, name: str, where: str, notes: list[str]) -> np.ndarray | None:
    """The column `weight` or `time`. One that mostly holds something else is passed over."""
    if name not in table:
        return None
    (read, fault), cells = _DETAILS[name], table[name]
    values = read(cells)
    found = np.abs(values) < _LARGEST[name]
    others = cells[~found]
    blank = [cell.lower() in BLANKS or bool(NOTHING.fullmatch(cell)) for cell in others.tolist()]
    unread = others[~np.array(blank, bool)]
    if len(unread) > found.sum():
        notes.append(f"{where}: the column {name!r} is not used, as {quoted(unread.iloc[0])} {fault}")
        return None
    problems, written = Problems(), dict(unread.items())
    problems.add_rows(where, unread.index, lambda row: f"the {name} {quoted(written[row])} {fault}")
    if problems.lines:
        problems.add(f"{where}: to go on without that column, set data.columns.{name}=''")
    problems.raise_if_any()
    return values if found.any() else None


def find_ids(cells: pd.Series, ids: pd.Series) -> np.ndarray:
    """The position of each cell among `ids`, or -1.

    `12.0` finds `12` where there is no `12.0`, and an accent is found however it is stored.
    """

    def search(values: pd.Series, known: pd.Series) -> np.ndarray:
        return np.asarray(pc.index_in(pa.array(values), pa.array(known.astype(TEXT))).fill_null(-1)).copy()

    found = search(cells, ids)
    if (absent := found < 0).any():
        found[absent] = search(without_point_zero(cells[absent]), ids)
    if (absent := found < 0).any() and cells[absent].str.contains("[^ -~]").any():
        found[absent] = search(*(one.str.normalize("NFC").astype(TEXT) for one in (cells[absent], ids)))
    return found
