"""A column as an input: a number, such as a price, or a category, such as a brand."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from mscgl.base.hashing import hashed, plain
from mscgl.base.settings import Settings
from mscgl.graphs.numbers import decimal_mark, read_numbers
from mscgl.graphs.task import Graph

_KNOTS = np.linspace(0.01, 0.99, 33)
_SAMPLE = 50_000
_MOSTLY = 0.8
_NOTHING = frozenset(["", "-", "n/a", "#n/a", "na", "nan", "null", "none"])


class Column(Settings):
    """How a task reads one column. It is settled when the task is learned, so no batch can change it."""

    name: str
    knots: tuple[float, ...] = ()
    """A number's quantiles, from 1% to 99%. A category has none."""
    mark: Literal[".", ","] = "."
    """The decimal mark, for cells that do not show theirs."""

    @classmethod
    def fit(cls, name: str, cells: Sequence[str]) -> "Column":
        """It is a number if most of its filled cells are."""
        filled = [cell for cell in cells[:: 1 + len(cells) // _SAMPLE] if plain(cell) not in _NOTHING]
        mark = decimal_mark(filled) or "."
        numbers = read_numbers(filled, mark)
        numbers = numbers[np.isfinite(numbers)]
        if len(numbers) <= _MOSTLY * len(filled):
            return cls(name=name)
        return cls(name=name, knots=np.quantile(numbers, _KNOTS).tolist(), mark=mark)

    def cells(self, graph: Graph, rows: np.ndarray) -> list[str]:
        """As written, and empty where the graph lacks the column."""
        cells = graph.columns.get(self.name)
        return [""] * len(rows) if cells is None else [cells[row] for row in rows]

    def numbers(self, cells: Sequence[str]) -> np.ndarray:
        """NaN where there is none."""
        return read_numbers(cells, self.mark)

    def ranks(self, cells: Sequence[str]) -> np.ndarray:
        """Where each number stands among the task's, from 0 to 1, so that no value can weigh too much."""
        knots, first, ties = np.unique(self.knots, return_index=True, return_counts=True)
        numbers = self.numbers(cells)
        ranks = np.interp(numbers, knots, (first + ties / 2) / len(self.knots), left=0, right=1)
        return np.where(np.isnan(numbers), np.nan, ranks)

    def hashes(self, cells: Sequence[str]) -> np.ndarray:
        """Equal for equal values, however they are written, and 0 for an empty cell."""
        if self.knots:
            return hashed(("" if x != x else repr(x) for x in self.numbers(cells).tolist()), self.name)
        return hashed(("" if text in _NOTHING else text for text in map(plain, cells)), self.name)


def fit_columns(columns: Mapping[str, Sequence[str]]) -> list[Column]:
    """In order of name."""
    return [Column.fit(name, cells) for name, cells in sorted(columns.items())]
