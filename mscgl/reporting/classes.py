"""Results by class, from the cells of a confusion matrix that are not zero."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MOST_PAIRS = 50


class ClassRow(NamedTuple):
    """Rates are in percent, and None where there is nothing to divide by."""

    name: str
    tested: int
    predicted: int
    precision: float | None
    recall: float | None
    accepted: float | None
    """The share of its rows that were accepted."""
    swallowed: float | None
    """The share that were accepted under another label."""


class Pair(NamedTuple):
    """Rows of one class that were taken for another."""

    true: str
    predicted: str
    rows: int
    share: float
    """Of the true class's rows, in percent."""


@dataclass(frozen=True)
class Breakdown:
    """Every class, the one with the most missed rows first, and the commonest pairs."""

    rows: list[ClassRow]
    pairs: list[Pair]
    every_pair: int
    errors: int
    trained: Mapping[str, int]
    """Each class's training rows, if that is known."""
    accepting: bool
    """Whether it is known which rows were accepted."""

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        cells: Iterable[tuple[int, int, int]],
        trained: Mapping[str, int] | None = None,
        accepted: Iterable[tuple[int, int, int]] | None = None,
    ) -> "Breakdown":
        """Classes of one name, as after a merge, are one class."""
        tested, predicted, right, wrong = Counter[str](), Counter[str](), Counter[str](), Counter[tuple]()
        for row, column, rows in cells:
            true, said = classes[row], classes[column]
            tested[true] += rows
            predicted[said] += rows
            if true == said:
                right[true] += rows
            else:
                wrong[true, said] += rows

        taken, misfiled = Counter[str](), Counter[str]()
        for row, column, rows in accepted or ():
            taken[classes[row]] += rows
            misfiled[classes[row]] += rows * (classes[row] != classes[column])

        def row_of(name: str) -> ClassRow:
            pairs = (right, predicted), (right, tested), (taken, tested), (misfiled, tested)
            rates = (100 * part[name] / whole[name] if whole[name] else None for part, whole in pairs)
            return ClassRow(name, tested[name], predicted[name], *rates)

        names = sorted({*classes, *(trained or ())}, key=lambda name: (right[name] - tested[name], name))
        return cls(
            list(map(row_of, names)),
            [
                Pair(true, said, rows, 100 * rows / tested[true])
                for (true, said), rows in wrong.most_common(_MOST_PAIRS)
            ],
            len(wrong),
            wrong.total(),
            trained or {},
            accepted is not None,
        )
