"""Tell rows that are unlike those a task was learned on.

A row's novelty is 0 while it is ordinary, and 1 or more when it is unfamiliar. It follows from the row
and the task's own arrays alone, so neither the batch nor another task can change it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mscgl.base.settings import Settings
from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.task import Graph

_DOUBTED, _MARKED = 0.95, 0.99
"""The shares of held-out rows that keep their whole confidence, and that are not marked."""
_LEAST_SPREAD, _LEAST_RAMP = 0.04, 0.3
_TRUST_AT_MARK, _LEAST_TRUST = 0.3, 0.02
FEWEST_SAMPLED, _OLD_ROWS = 50, 200
"""A fair sample of so many rows moves the levels, against which the old ones count as so many."""
_FEW_ROWS = 20
"""Levels found on this few rows are moved twice as far from the median."""


class NoveltyScore(NamedTuple):
    """One measure of how odd some rows are."""

    source: str
    """The input that it is of."""
    values: np.ndarray
    """[rows], higher for odder, and NaN where the row lacks the input."""
    ready: bool = False
    """Whether that is ready features. A rare value among them may be what tells a class."""


class NoveltyThresholds(Settings):
    """The mean of some standardised scores, against the levels that held-out rows reached."""

    usual: dict[str, tuple[float, float]]
    """Each score's centre and spread."""
    doubted: float = 0
    marked: float = 1

    @classmethod
    def fit(cls, scores: Mapping[str, NoveltyScore]) -> "NoveltyThresholds":
        """Texts and pictures are marked from the 99th percentile, and ready features only well past it."""
        tamed = {name: without_tails(score.values) for name, score in scores.items()}
        usual = {name: (one.mean(), max(one.std(), _LEAST_SPREAD)) for name, one in tamed.items()}
        combined = cls(usual=usual).combined(scores)
        combined = combined[~np.isnan(combined)]
        middle, doubted, marked = np.quantile(combined, [0.5, _DOUBTED, _MARKED], method="lower")
        marked = min(marked, middle + 3 * max(doubted - middle, 1))  # a few wild rows are not the rule
        if any(score.ready for score in scores.values()):
            doubted, marked = marked, marked + max(marked - middle, 2) / 2
        unsure = (marked - middle) * _FEW_ROWS / max(len(combined), _FEW_ROWS / 2)
        return cls(usual=usual, doubted=doubted + unsure, marked=max(marked, doubted + _LEAST_RAMP) + unsure)

    def following(self, scores: Mapping[str, NoveltyScore]) -> "NoveltyThresholds":
        """Moved towards the levels of a later fair sample, the further the larger it is."""
        own = {name: scores[name] for name in self.usual}
        rows = min(np.count_nonzero(~np.isnan(score.values)) for score in own.values())
        if rows < FEWEST_SAMPLED:
            return self
        new, share = NoveltyThresholds.fit(own), rows / (rows + _OLD_ROWS)
        usual = {name: np.average([self.usual[name], new.usual[name]], 0, [1 - share, share]) for name in own}
        return NoveltyThresholds(
            usual={name: tuple(both) for name, both in usual.items()},
            doubted=self.doubted + share * (new.doubted - self.doubted),
            marked=self.marked + share * (new.marked - self.marked),
        )

    def standard(self, scores: Mapping[str, NoveltyScore]) -> dict[str, np.ndarray]:
        return {
            name: (scores[name].values - centre) / spread for name, (centre, spread) in self.usual.items()
        }

    def combined(self, scores: Mapping[str, NoveltyScore]) -> np.ndarray:
        stack = np.array(list(self.standard(scores).values()))
        present = np.count_nonzero(~np.isnan(stack), axis=0)
        return np.nansum(stack, axis=0) / np.where(present, present, np.nan)

    def novelty(self, scores: Mapping[str, NoveltyScore]) -> np.ndarray:
        return np.fmax(0, (self.combined(scores) - self.doubted) / (self.marked - self.doubted))


def fit_thresholds(scores: Mapping[str, NoveltyScore]) -> list[NoveltyThresholds]:
    """From held-out rows: one for the texts and pictures together, and one for each set of ready features."""
    groups: dict[str, dict[str, NoveltyScore]] = {}
    for name, score in scores.items():
        if not np.isnan(score.values).all():
            groups.setdefault(score.source if score.ready else "", {})[name] = score
    return [NoveltyThresholds.fit(group) for group in groups.values()]


def without_tails(values: np.ndarray) -> np.ndarray:
    """Those that are not NaN, with the outer 2% at either end drawn in."""
    values = values[~np.isnan(values)]
    return values.clip(*np.quantile(values, [0.02, 0.98], method="lower"))


def out_of_range(column: Column, graph: Graph, rows: np.ndarray) -> np.ndarray:
    """A number is unfamiliar two widths outside its usual range, or at a fifth of a positive minimum."""
    low, high = column.knots[0], column.knots[-1]
    if low == high:
        return np.zeros(len(rows))
    numbers = column.numbers(column.cells(graph, rows))
    with np.errstate(over="ignore"):
        novelty = np.maximum(numbers - high, low - numbers) / (high - low) - 1
        if low > 0:
            novelty = np.maximum(novelty, np.log2(low / 2.5 / numbers.clip(low / 100)))
    return np.fmax(0, novelty)


def flattened(probabilities: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """Mixed with equal chances, as far as keeps the highest under a ceiling that falls with novelty."""
    if not len(odd := np.flatnonzero(novelty)):
        return probabilities
    even, some = 1 / probabilities.shape[1], probabilities[odd]
    trust = np.maximum(_TRUST_AT_MARK ** novelty[odd, None].clip(max=10) ** 2, _LEAST_TRUST)
    kept = (trust * (1 - even) / (some.max(axis=1, keepdims=True) - even).clip(1e-9)).clip(max=1)
    probabilities = probabilities.copy()
    probabilities[odd] = kept * some + (1 - kept) * even
    return probabilities
