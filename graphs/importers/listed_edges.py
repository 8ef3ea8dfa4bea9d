"""The edges of an `--edges` file, shared out among the tasks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mscgl.base.problems import count, quoted
from mscgl.graphs.data.raw import LooseLink
from mscgl.graphs.data.relations import find_ids
from mscgl.graphs.importers.settings import ImportSettings
from mscgl.graphs.tables import TEXT
from mscgl.graphs.tables.edge_lists import ENDS, read_edge_table
from mscgl.graphs.tables.reading import Table, name_of


class ListedEdges:
    """The file is read once, and remembers which of its edges have found their rows."""

    def __init__(self, table: Table, settings: ImportSettings) -> None:
        self.path = name_of(table)
        listing = read_edge_table(table, settings.data.columns.standard)
        self.notes: list[str] = listing.attrs["notes"]
        codes, names = pd.factorize(pd.concat([listing[end] for end in ENDS]))
        self._rows = listing.index
        self._ends = codes.reshape(2, -1)
        self._names = pd.Series(names, dtype=TEXT)
        self._kinds = listing["kind"] if "kind" in listing else pd.Series("", listing.index, TEXT)
        self._known = np.zeros(len(names), bool)
        self._used = np.zeros(len(listing), bool)

    def among(self, ids: Sequence[str]) -> tuple[np.ndarray, pd.Series]:
        """[2, n] positions in `ids`, and the kind of each pair."""
        pairs = self._positions(ids)
        inside = (pairs >= 0).all(axis=0)
        self._used |= inside
        return pairs[:, inside], self._kinds[inside]

    def leaving(self, ids: Sequence[str]) -> list[LooseLink]:
        """The edges with only one end among `ids`."""
        pairs = self._positions(ids)
        at = np.flatnonzero((pairs >= 0).sum(axis=0) == 1)
        others = self._names.iloc[self._ends[pairs[:, at].argmin(axis=0), at]].tolist()
        links = zip(pairs[:, at].max(axis=0).tolist(), others, self._kinds.iloc[at].tolist(), strict=True)
        return [link for link in dict.fromkeys(links) if link[1]]

    @property
    def fits_nothing(self) -> bool:
        return bool(len(self._used) and not self._known[self._ends].all(axis=0).any())

    @property
    def first_absent(self) -> str:
        known = self._known[self._ends]
        at = int(known.all(axis=0).argmin())
        return f"{quoted(self._names.iloc[self._ends[known[:, at].argmin(), at]])} in row {self._rows[at]}"

    def left_out(self) -> list[str]:
        """Notes on the edges that no call of `among` has returned."""
        notes, absent = [], ~self._known[self._ends].all(axis=0)
        if total := int(absent.sum()):
            notes.append(
                f"{self.path}: left out {count(total, 'edge')} to absent ids, such as {self.first_absent}"
            )
        if total := int((~self._used & ~absent).sum()):
            notes.append(f"{self.path}: left out {count(total, 'edge')} between different tasks")
        return notes

    def _positions(self, ids: Sequence[str]) -> np.ndarray:
        found = find_ids(self._names, pd.Series(ids, dtype=TEXT))
        self._known |= found >= 0
        return found[self._ends]
