"""Notes on a whole column or modality that is not as it was when a task was learned."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.context import GraphContext
from mscgl.models.statistics.classes import ClassStatistics
from mscgl.models.statistics.counts import CountTable

_FEWEST_ROWS, _MOST_ROWS = 20, 300
"""Drift is judged on no fewer rows, and on a sample of more."""
_MOVED = 0.4
"""The share of the rows that must have moved, beyond what chance would move."""
_ODD = 1.5
"""The standard score from which a row counts as moved. One ordinary row in twenty reaches it."""


def drift(statistics: ClassStatistics, context: GraphContext, rows: np.ndarray) -> list[str]:
    """It changes no answer, so it may look at the rows together."""
    if len(rows) < _FEWEST_ROWS:
        return []
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).astype(int)]
    notes = [*_emptied(statistics, context, rows), *_unlike(statistics, context, rows)]
    for name, column in statistics.columns.items():
        if column.holds == "dates":  # new rows are always later
            continue
        if column.knots:
            notes += _rescaled(name, column, column.numbers(column.cells(context.graph, rows)))
        else:
            notes += _renamed(name, statistics.tables[name], statistics.keys(context, name, rows).keys)
    return notes


def _moved(which: np.ndarray, usual: float = 0) -> bool:
    return len(which) >= _FEWEST_ROWS and which.mean() - usual > _MOVED + 1 / np.sqrt(len(which))


def _emptied(statistics: ClassStatistics, context: GraphContext, rows: np.ndarray) -> Iterator[str]:
    for name, filled in statistics.filled(context, rows).items():
        usual = 1 - statistics.arrays[f"filled.{name}"][0] / max(1, statistics.sizes.sum())
        if _moved(~filled, usual):
            now = 1 - filled.mean()
            yield f"the {name} has drifted: {now:.0%} of it is empty or unreadable, against {usual:.0%}"


def _unlike(statistics: ClassStatistics, context: GraphContext, rows: np.ndarray) -> Iterator[str]:
    scores, standards = statistics.scores(context, rows), defaultdict(list)
    for levels in statistics.thresholds:
        for name, standard in levels.standard(scores).items():
            standards[scores[name].source].append(standard)
    for name, some in standards.items():
        means = np.mean(some, axis=0)
        if _moved(odd := means[~np.isnan(means)] > _ODD):
            yield f"the {name} has drifted: {odd.mean():.0%} of it is unlike what was learned"


def _rescaled(name: str, column: Column, numbers: np.ndarray) -> Iterator[str]:
    """Most numbers lie beyond what was the top or the bottom tenth."""
    numbers, knots = numbers[np.isfinite(numbers)], column.knots
    if _moved(numbers < knots[3], 0.2) or _moved(numbers > knots[-4], 0.2):
        now, then = np.median(numbers), knots[len(knots) // 2]
        yield f"the {name} has drifted: its median is {now:g}, against {then:g}. Is the unit the same?"


def _renamed(name: str, table: CountTable, keys: np.ndarray) -> Iterator[str]:
    """As many values are expected to be new as were seen only once (Good, 1953)."""
    totals = np.bincount(np.unique(table.keys, return_inverse=True)[1], table.counts)
    if _moved(new := ~np.isin(keys, table.keys), np.sum(totals == 1) / max(1, totals.sum())):
        yield f"the {name} has drifted: {new.mean():.0%} of its values were never seen"
