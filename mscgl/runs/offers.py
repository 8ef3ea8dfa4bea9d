"""Rows that have been read, and the tasks that they may belong to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mscgl.graphs.data.raw import RawGraph
from mscgl.graphs.importers.rows import TableRows
from mscgl.graphs.tables.frames import with_named_index


@dataclass(frozen=True)
class Offer:
    """Some rows, as each task that they may belong to reads them."""

    graphs: Mapping[str, RawGraph]
    rows: np.ndarray
    """The rows of those graphs that are meant. The others only lend their links."""
    places: np.ndarray
    """Their places in the input."""
    named: bool
    """Whether the user said which task they belong to."""


@dataclass
class Offers:
    """A whole input."""

    ids: list[str] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    given_ids: pd.Series | None = None
    """For a frame: `ids` in their own type, under its index."""

    def table(self, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """The ids, and beside them columns that have an entry for each."""
        if self.given_ids is None:
            return pd.DataFrame({"id": np.array(self.ids, object), **columns})
        table, index = pd.DataFrame({"id": self.given_ids.array, **columns}), self.given_ids.index
        # pandas cannot merge or sort by a name that both the index and a column have.
        return table.set_axis(index.set_names([None if name in table else name for name in index.names]))


def given_ids(frame: pd.DataFrame, rows: TableRows) -> pd.Series:
    """Ids of several types stay text, which any file can hold."""
    ids = pd.Series(rows.ids)
    if rows.id_column is not None:
        own = with_named_index(frame).iloc[rows.numbers - 1, rows.id_column]
        ids = own.infer_objects() if len(set(map(type, own))) == 1 else ids
    return ids.set_axis(frame.index[rows.numbers - 1])
