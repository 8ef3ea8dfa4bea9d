"""A number for each row, predicted as a distribution over ranges (Imani and White, 2018).

Each output is a range, named by its middle value. So any member can learn it, and the answer has an interval.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from mscgl.graphs.data.targets.base import Classes, Columns

COVERAGE = 0.9
_FEWEST_RANGES, _MOST_RANGES, _STRATA, _OUTLYING = 12, 48, 8, 0.002
_TAILS = np.geomspace(1e-4, 0.3, 300)
_NOISE = 0.02
"""The share of labels that `doubt` takes to be any number at all."""
Scale = Callable[[np.ndarray], np.ndarray]


class Numbers(Classes):
    """Ranges are equally wide on a scale that suits the numbers, such as the logarithm of prices."""

    metric, single = "R²", False

    @classmethod
    def counts(cls, labels: Sequence[str]) -> dict[str, int]:
        return {}

    @classmethod
    def strata(cls, labels: pd.Series, learned: np.ndarray) -> pd.Series:
        numbers = _numbers(labels.tolist())
        known = numbers[learned & ~np.isnan(numbers)]
        if not len(known):
            return labels
        parts = int(np.clip(len(known) // _STRATA, 2, _STRATA))
        ends = np.quantile(known, np.arange(1, parts) / parts)
        places = np.searchsorted(ends, numbers, "left") + np.searchsorted(ends, numbers, "right")
        return labels.where(labels == "", [f"range {place:02}" for place in places])

    @classmethod
    def outputs(cls, labels: Sequence[str], earlier: Sequence[str] = ()) -> tuple[str, ...]:
        """A task keeps its ranges. Of few distinct numbers, each has its own."""
        if earlier:
            return tuple(earlier)
        numbers = _numbers(labels)
        most = int(np.clip(2 * len(numbers) ** 0.5, _FEWEST_RANGES, _MOST_RANGES))
        if len(middles := np.unique(numbers)) > most:
            scale = min(_scales(numbers), key=lambda one: _skewness(one(numbers)))
            low, high = np.quantile(scale(middles), [_OUTLYING, 1 - _OUTLYING])
            ranges = np.searchsorted(np.linspace(low, high, most + 1)[1:-1], scale(numbers))
            middles = pd.Series(numbers).groupby(ranges).median().to_numpy()
        return tuple(map(repr, middles.tolist()))

    def encode(
        self, labels: Sequence[str], places: Mapping[str, int] | None = None
    ) -> tuple[np.ndarray, None]:
        numbers = _numbers(labels)
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.edges[1:-1], numbers)), None

    def beyond(self, labels: Sequence[str]) -> list[str]:
        numbers, (low, high) = _numbers(labels), self.edges[[0, -1]]
        rows = int(((numbers < low) | (numbers > high)).sum())
        note = f"outside {low:.4g} to {high:.4g}, so learned as the nearer end until a relearn: {rows:,}"
        return [f"numbers {note}"] * bool(rows)

    @cached_property
    def middles(self) -> np.ndarray:
        return _numbers(self.names)

    @cached_property
    def edges(self) -> np.ndarray:
        """[outputs + 1]. They have no sign that the middles lack."""
        middles = self.middles
        ends = np.concatenate([2 * middles[:1] - middles[1:2], middles, 2 * middles[-1:] - middles[-2:-1]])
        return ((ends[1:] + ends[:-1]) / 2).clip(
            0 if middles[0] >= 0 else None, 0 if middles[-1] <= 0 else None
        )

    @cached_property
    def places(self) -> np.ndarray:
        """[outputs]: standard scores, on the scale that spaces the middles most evenly."""
        spaced = (one(self.middles) for one in _scales(self.middles))
        scaled = min(spaced, key=lambda one: round(np.diff(one).std() / np.diff(one).mean(), 6))
        return ((scaled - scaled.mean()) / scaled.std()).astype(np.float32)

    def pooled(self, logits: np.ndarray) -> np.ndarray:
        """An estimate m gives the logits m·z. With the prior's −z², their sum is a Gaussian's about m."""
        estimates = logits @ self.places
        return np.concatenate([logits[:1], estimates[..., None] * self.places])

    def priors(self, counts: np.ndarray) -> np.ndarray:
        sets = np.array([self.places, self.places**2, np.log1p(counts)])
        return np.concatenate([sets, -sets])

    def score(self, logits: np.ndarray, y: np.ndarray, lone: np.ndarray) -> float:
        return _r2(self._estimates(self.link(logits)), self.middles[y])

    def cut(self, logits: np.ndarray, y: np.ndarray) -> float:
        """The probability that an interval leaves out at each end, so that it covers what it says."""
        chances = self.link(logits.astype(float))
        own, upto = (one[np.arange(len(y)), y] for one in (chances.clip(1e-12), chances.cumsum(axis=1)))

        def covered(tail: float) -> float:
            return float(np.mean((np.minimum(upto, 1 - tail) - np.maximum(upto - own, tail)).clip(0) / own))

        wanted = min(1, COVERAGE * (1 + 1 / len(y)))
        return max((tail for tail in _TAILS.tolist() if covered(tail) >= wanted), default=_TAILS[0])

    def columns(self, probabilities: np.ndarray, cut: float) -> Columns:
        upto, rows = probabilities.cumsum(axis=1, dtype=float), np.arange(len(probabilities))

        def quantile(share: float) -> np.ndarray:
            at = (upto < share).sum(axis=1).clip(max=self.width - 1)
            place = at + 1 - (upto[rows, at] - share) / probabilities[rows, at].clip(1e-12)
            return np.interp(place, np.arange(self.width + 1), self.edges)

        estimates = self._estimates(probabilities)
        low, high = np.minimum(quantile(cut), estimates), np.maximum(quantile(1 - cut), estimates)
        digits = 3 - int(np.floor(np.log10(np.diff(self.middles).min())))
        return {"prediction": estimates.round(digits), "low": low.round(digits), "high": high.round(digits)}

    def doubt(self, probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _NOISE / (_NOISE + (1 - _NOISE) * self.width * probabilities[np.arange(len(y)), y])

    def standing(self, logits: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """How far the estimate is from the middle, on the side of the prediction, in ranges."""
        return self.link(logits) @ np.arange(self.width) * np.sign(chosen @ self.places)

    def right(self, answers: Columns, labels: Sequence[str]) -> np.ndarray:
        return (answers["low"] <= (numbers := _numbers(labels))) & (numbers <= answers["high"])

    def figures(self, answers: Columns, labels: Sequence[str]) -> dict[str, float]:
        said, true = answers["prediction"].astype(float), _numbers(labels)
        return {
            self.metric: _r2(said, true),
            "RMSE": float(np.sqrt(np.mean(np.square(said - true)))),
            "MAE": float(np.mean(np.abs(said - true))),
            f"inside the {COVERAGE:.0%} interval": 100 * self.right(answers, labels).mean(),
        }

    def _estimates(self, probabilities: np.ndarray) -> np.ndarray:
        """The mean on its scale, so that a small chance of a huge number does not decide."""
        return np.interp(probabilities @ self.places, self.places, self.middles)


def _numbers(labels: Sequence[str]) -> np.ndarray:
    return np.array([label or "nan" for label in labels], float)


def _scales(numbers: np.ndarray) -> list[Scale]:
    """As they are, or drawn in towards 0 by a logarithm or towards their middle by its like."""
    middle = np.median(distinct := np.unique(numbers))
    spread, small = np.median(np.abs(distinct - middle)), np.abs(distinct[distinct != 0]).min()
    return [
        lambda x: x - middle,
        lambda x: np.arcsinh(x / small),
        lambda x: np.arcsinh((x - middle) / spread),
    ]


def _skewness(numbers: np.ndarray) -> float:
    """With heavy tails. It is 0 for any that is too slight to matter."""
    z = (numbers - numbers.mean()) / numbers.std()
    return max(0, abs(np.mean(z**3)) - 1) + max(0, np.mean(z**4) - 7)


def _r2(said: np.ndarray, true: np.ndarray) -> float:
    return float(100 * (1 - np.mean(np.square(said - true)) / true.var())) if true.var() else 0.0
