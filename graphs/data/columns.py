"""A column as an input: a number, such as a price, a weight or a date, or a category, such as a brand."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Literal

import numpy as np

from mscgl.base.hashing import hashed, plain
from mscgl.base.problems import count, quoted
from mscgl.base.settings import Settings
from mscgl.graphs.data.task import Graph
from mscgl.graphs.values.dates import Order, date_order, dated, read_dates
from mscgl.graphs.values.literals import TRUTHS, number_key
from mscgl.graphs.values.numbers import Mark, decimal_mark, read_numbers
from mscgl.graphs.values.units import commonest_unit, in_unit

_KNOTS = np.linspace(0.01, 0.99, 33)
_SAMPLE = 50_000
_MOSTLY = 0.8
_NOTHING = frozenset(["", "-", "n/a", "#n/a", "na", "nan", "null", "none"])
_OTHER_MARK = str.maketrans(".,", ",.")


class Column(Settings):
    """How a task reads one column. It is settled when the task is learned."""

    name: str
    knots: tuple[float, ...] = ()
    """A number's quantiles, from 1% to 99%. A category has none."""
    mark: Mark = "."
    """The decimal mark, for cells that do not show theirs."""
    holds: Literal["", "codes", "truths", "dates"] = ""
    """Among `codes`, those that are numbers go by their values. "" is a number, or a category by spelling."""
    unit: str = ""
    order: Order | None = None
    """What comes first in a date that does not show it."""

    @classmethod
    def fit(cls, name: str, cells: Sequence[str]) -> "Column":
        """It is a number if most of its filled cells are numbers, or dates, or measures of one quantity."""
        filled = _filled(cells[:: 1 + len(cells) // _SAMPLE])
        for form in ({}, {"holds": "dates"}, {"unit": commonest_unit(set(filled))}):
            column = cls.model_validate({"name": name, **form})
            style = (
                {"order": date_order(filled)} if column.holds else {"mark": column._mark_of(filled) or "."}
            )
            numbers = column.model_copy(update=style).numbers(filled)
            if len(numbers := numbers[np.isfinite(numbers)]) > _MOSTLY * len(filled):
                return column.model_copy(
                    update=style | {"knots": tuple(np.quantile(numbers, _KNOTS).tolist())}
                )
        truths = filled and all(plain(cell) in TRUTHS for cell in filled)
        return cls(name=name, holds="truths" if truths else "codes")

    def cells(self, graph: Graph, rows: np.ndarray) -> list[str]:
        """As written, and empty where the graph lacks the column."""
        cells = graph.columns.get(self.name)
        return [""] * len(rows) if cells is None else [cells[row] for row in rows]

    def numbers(self, cells: Sequence[str]) -> np.ndarray:
        """NaN where there is none. A date is its year, with a fraction."""
        if self.knots and not self.unit and 0 <= self.knots[0] <= self.knots[-1] <= 1:
            cells = [str(int(TRUTHS[cell.lower()])) if cell.lower() in TRUTHS else cell for cell in cells]
        return self._read(cells, self.mark, self.order)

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
        return hashed(self.categories(cells), self.name)

    def categories(self, cells: Sequence[str]) -> list[str]:
        """One spelling for each value, and "" for none."""
        texts = ("" if text in _NOTHING else text for text in map(plain, cells))
        if self.holds == "truths":
            texts = (str(TRUTHS.get(text, text)).casefold() for text in texts)
        return list(map(number_key, texts) if self.holds == "codes" else texts)

    def respelt(self, cells: Sequence[str], notes: list[str]) -> Sequence[str]:
        """A later table's cells. `2.500` and `05/06/2024` follow their own table, if that shows how."""
        if not self.knots:
            return cells
        filled = _filled(dict.fromkeys(cells))
        open_ = np.isnan(self._read(filled, None, None))
        if not open_.any():
            return cells
        doubtful = np.array(filled, object)[open_ & np.isfinite(self._read(filled, ".", "day"))].tolist()
        clear, forms = np.array(filled, object)[~open_].tolist(), {}
        if self.holds == "dates":
            if (order := date_order(clear)) and order != self.order:
                forms, how = {cell: dated(cell, order) for cell in doubtful}, f"the {order} first"
        elif (mark := self._mark_of(clear)) and mark != self.mark:
            forms = {cell: cell.translate(_OTHER_MARK) for cell in doubtful}
            how = f"the decimal mark {mark!r}"
        if forms:
            notes.append(
                f"{quoted(self.name)} has {how} in this table, so {quoted(doubtful[0])} is read so too"
            )
            cells = [forms.get(cell, cell) for cell in cells]
        if unread := self._unread(cells):
            notes.append(f"{quoted(self.name)} was learned as {self._kind}{unread}")
        return cells

    def described(self, cells: Sequence[str]) -> str:
        """How the cells that it was fitted to are read."""
        start = f"the column {quoted(self.name)} is read as {self._kind}"
        if self.knots:
            return start + self._unread(cells)
        values = _filled(dict.fromkeys(cells))
        if np.isfinite(read_dates(values[:_SAMPLE], "day")).sum() > _MOSTLY * len(values[:_SAMPLE]):
            return f"{start}, since no date shows if the day or the month is first; write them as 2024-05-16"
        values_held = count(len(np.unique(self.hashes(values))), "value")
        return start if self.holds == "truths" else f"{start} with {values_held}"

    @property
    def _kind(self) -> str:
        if not self.knots:
            return "true or false" if self.holds == "truths" else "a category"
        if self.holds == "dates":
            return "a date" + (f" with the {self.order} first" if self.order else "")
        return (
            "a number" + f" in {self.unit}" * bool(self.unit) + " with a decimal comma" * (self.mark == ",")
        )

    def _unread(self, cells: Sequence[str]) -> str:
        """The end of a note."""
        unread = _filled(compress(cells, np.isnan(self.numbers(cells))))
        total = count(len(unread), "cell")
        return f"; unreadable, so counted as empty: {total}, such as {quoted(unread[0])}" if unread else ""

    def _mark_of(self, cells: Sequence[str]) -> Mark | None:
        return decimal_mark(in_unit(cells, self.unit)[0] if self.unit else cells)

    def _read(self, cells: Sequence[str], mark: Mark | None, order: Order | None) -> np.ndarray:
        if self.holds == "dates":
            return read_dates(cells, order)
        if not self.unit:
            return read_numbers(cells, mark)
        written, factors = in_unit(cells, self.unit)
        converted = (read_numbers(written, mark) * factors).tolist()
        return np.array([float(f"{x:.12g}") for x in converted])  # so that 700 g is exactly 0.7 kg


def fit_columns(columns: Mapping[str, Sequence[str]]) -> list[Column]:
    """In order of name."""
    return [Column.fit(name, cells) for name, cells in sorted(columns.items())]


def column_notes(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """How a task that is learned now reads each column."""
    return [one.described(columns[one.name]) for one in fit_columns(columns) if any(columns[one.name])]


def _filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if plain(cell) not in _NOTHING]
