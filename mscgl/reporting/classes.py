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

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        cells: Iterable[tuple[int, int, int]],
        trained: Mapping[str, int] | None = None,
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

        def rate(name: str, totals: Counter[str]) -> float | None:
            return 100 * right[name] / totals[name] if totals[name] else None

        names = sorted({*classes, *(trained or ())}, key=lambda name: (right[name] - tested[name], name))
        return cls(
            [
                ClassRow(one, tested[one], predicted[one], rate(one, predicted), rate(one, tested))
                for one in names
            ],
            [
                Pair(true, said, rows, 100 * rows / tested[true])
                for (true, said), rows in wrong.most_common(_MOST_PAIRS)
            ],
            len(wrong),
            wrong.total(),
            trained or {},
        )
