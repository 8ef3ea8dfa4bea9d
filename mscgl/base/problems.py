"""Collecting what is wrong with the input, so that one run reports all of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mscgl.base.errors import InputError

SHOWN = 20
"""Faults of one kind that are spelled out for one file; the rest are counted."""


class Problems:
    """Lines that each name a file, a row and a cause."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, line: str) -> None:
        self.lines.append(line)

    def add_rows(
        self, path: Path | str, rows: Sequence[int] | np.ndarray, cause: Callable[[Any], str]
    ) -> None:
        """One kind of fault in many rows. `cause(row)` is called only for the rows shown."""
        self.lines += [f"{path}, row {row}: {cause(row)}" for row in rows[:SHOWN]]
        if len(rows) > SHOWN:
            self.add(f"{path}: and {count(len(rows) - SHOWN, 'more row')} like these")

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Keep an `InputError` raised in the block, and go on after it."""
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def raise_if_any(self) -> None:
        if self.lines:
            raise InputError("\n".join(self.lines))


def count(number: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def quoted(value: object) -> str:
    """A user's value in a message: on one line, its spaces visible, and not too long."""
    text = str(value)
    return repr(text if len(text) <= 120 else text[:117] + "...")


def listed(items: Iterable[str]) -> str:
    """The first few items, and a count of the rest."""
    every = list(items)
    return ", ".join(every[:SHOWN]) + (f" and {len(every) - SHOWN:,} more" if len(every) > SHOWN else "")
