"""Which rows may be filed with nobody looking, by a record of how rows that were not yet learned have fared.

Only a fair sample of new rows goes into the record: held-out rows, an audit's, or those of `update --sample`.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit

from mscgl.graphs.data.context import Needs
from mscgl.trainers.constants import MARGIN, SWALLOWING_MARGIN
from mscgl.trainers.metrics import copies

KEPT_ROWS = 5000
USUAL_PRECISION = 0.95
"""The one that reports are for."""

_STRAYS = 2
"""The misfiled groups of a class that are put down to chance."""
_MEMORY, _SURPRISE, _DOUBTED_SHARE = 5000, 2.5, 0.5
"""Old rows fade over so many new ones. If those stray by so many standard errors, to this share of them."""
_TOO_GOOD = 7
"""If more errors were due among a sample's surest rows before its first, nobody looked at them."""


@dataclass(frozen=True)
class Record:
    """Every array has an entry for each row."""

    level: np.ndarray
    """The `Needs` of the blend that answered it."""
    confidence: np.ndarray
    right: np.ndarray
    true: np.ndarray
    """Its output, or -1 where the task had none for it."""
    predicted: np.ndarray
    weight: np.ndarray
    copies: np.ndarray
    """The rows of its group, which are right or wrong together."""
    intake: np.ndarray
    """The number of the update that brought it, or 0."""

    @classmethod
    def of(
        cls,
        level: np.ndarray,
        confidence: np.ndarray,
        true: np.ndarray,
        predicted: np.ndarray,
        groups: np.ndarray,
    ) -> "Record":
        """An even selection of them, if they are many, in an order that says nothing of the rows'."""
        kept = np.arange(len(true))[:: 1 + len(true) // KEPT_ROWS]
        kept = kept[confidence[kept].argsort(kind="stable")]
        ones = np.ones(len(kept))
        found = np.array([level, confidence, true == predicted, true, predicted])[:, kept]
        return cls(*np.array([*found, ones, copies(groups[kept]), 0 * ones], np.float32))

    def array(self) -> np.ndarray:
        return np.array(list(vars(self).values()), np.float32)

    def some(self, rows: np.ndarray) -> "Record":
        return Record(*self.array()[:, rows])

    def __add__(self, other: "Record") -> "Record":
        return Record(*np.hstack([self.array(), other.array()]))

    def by_class(self, outputs: np.ndarray) -> "Record":
        """With each output's class in its place, so that merged classes are not confused."""
        true, predicted = (np.append(outputs, -1)[one.astype(int)] for one in (self.true, self.predicted))
        return replace(
            self, true=true, predicted=predicted, right=np.where(true < 0, self.right, true == predicted)
        )

    def serving(self, has: int) -> int:
        """The level that stands for rows which meet those needs."""
        return int(self.level[self.level <= has].max(initial=0))

    def thresholds(self, precision: float, has: int, classes: int) -> np.ndarray:
        """[classes]: the least confidence with which a prediction of each is accepted. Infinite for none."""
        rows = np.flatnonzero(self.level == self.serving(has))
        own = self.some(rows[np.argsort(-self.confidence[rows], kind="stable")])
        thresholds = np.full(classes, own._lowest_confidence(precision))
        swallowed = own.some(own._swallowed())
        np.maximum.at(thresholds, swallowed.predicted.astype(int), swallowed.confidence + 1e-6)
        return thresholds

    def thresholds_by_level(self, precision: float, classes: int) -> np.ndarray:
        """[needs, classes]."""
        return np.array([self.thresholds(precision, level, classes) for level in Needs])

    def is_echoed_by(self, sample: "Record") -> bool:
        """Whether its surest rows are right so unfailingly that their labels must be our own answers."""
        order = np.argsort(-sample.confidence, kind="stable")
        unbroken = order[: np.append(sample.right[order], 0).argmin()]
        return bool((self.error_rates(sample.confidence) / sample.copies)[unbroken].sum() > _TOO_GOOD)

    def following(self, sample: "Record", whole: bool) -> "Record":
        """With a later sample, before which older rows fade, and at once if it belies them.

        One that is not `whole` was drawn from accepted rows. The less sure old rows then keep their share.
        """
        levels = np.array([self.serving(level) for level in range(int(sample.level.max()) + 1)])
        sample, weights = replace(sample, level=levels[sample.level.astype(int)]), self.weight.copy()
        for level in np.unique(sample.level):
            new, old = sample.some(sample.level == level), self.level == level
            rivals = old & (whole | (self.confidence >= new.confidence.min()))
            if not (mass := weights[rivals].sum()):
                continue
            due, rows = self.error_rates(new.confidence), len(new.right)
            spread = np.sqrt((due * (1 - due) * new.copies).sum() * (1 + rows / mass) + 1)
            kept = np.exp(-rows / _MEMORY)
            if abs(rows - new.right.sum() - due.sum()) > _SURPRISE * spread:
                kept = min(kept, _DOUBTED_SHARE * rows / mass)
            weights[old] *= np.where(rivals, kept, kept + rows / mass)[old]
        both = replace(self, weight=weights) + sample
        return both.some(np.sort(np.argsort(-both.weight, kind="stable")[: 6 * KEPT_ROWS]))

    def error_rates(self, confidence: np.ndarray) -> np.ndarray:
        """How often its rows were wrong at about each of those."""
        ours, theirs = (
            logit(one.clip(0.02, 0.998)).round().astype(int) + 4 for one in (self.confidence, confidence)
        )
        errors, rows = (np.bincount(ours, one, 11) for one in (self.weight * (1 - self.right), self.weight))
        return (errors[theirs] + 1 - confidence) / (rows[theirs] + 1)

    def _lowest_confidence(self, precision: float) -> float:
        """For rows in order of falling confidence. One error is added, so a few lucky rows prove nothing."""
        weights = self.weight.astype(np.float64)
        total = weights.cumsum()
        groups = total**2 / (weights**2 * self.copies).cumsum()
        share = (weights * self.right).cumsum() / total * groups / (groups + 1)
        enough = share - MARGIN * np.sqrt(share * (1 - share) / groups) >= precision
        enough[:-1] &= self.confidence[:-1] > self.confidence[1:]
        return float(self.confidence[np.flatnonzero(enough)[-1]]) if enough.any() else np.inf

    def _swallowed(self) -> np.ndarray:
        """For rows in that order: the errors with which most of a class might go under other labels."""
        wrong = 1 - self.right
        values = [self.weight, self.weight * wrong, 1 / self.copies, wrong / self.copies]
        by_class = pd.DataFrame(np.transpose(values)).groupby(self.true)
        (rows, _, groups, _) = by_class.transform("sum").T.values
        (_, lost, _, strays) = by_class.cumsum().T.values
        most = lost / rows > 0.5 - SWALLOWING_MARGIN * 0.5 / np.sqrt(groups)
        return most & (strays > _STRAYS) & (wrong > 0) & (self.true >= 0)
