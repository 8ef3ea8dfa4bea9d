"""What every kind of target does. By default each label is one class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import log_softmax

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Target:
    """Logits are [rows, width], and only their differences count. `y` is as `Labelled.y`."""

    names: tuple[str, ...]
    """Of the outputs."""
    metric: ClassVar[str] = "accuracy"
    """What its `score` is, in percent."""
    single: ClassVar[bool] = True
    """Whether a label is the name of one output, and an answer is right or wrong by that alone."""

    @property
    def width(self) -> int:
        return len(self.names)

    @classmethod
    def counts(cls, labels: Sequence[str]) -> dict[str, int]:
        """Rows by class or by tag."""
        return dict(sorted(Counter(filter(None, labels)).items()))

    @classmethod
    def strata(cls, labels: pd.Series, learned: np.ndarray) -> pd.Series:
        """What a split keeps in proportion, as text. Only the `learned` rows' labels shape that."""
        return labels

    @classmethod
    def outputs(cls, labels: Sequence[str], earlier: Sequence[str] = ()) -> tuple[str, ...]:
        """The `names` for a task with those labels, after any `earlier` ones."""
        return (*earlier, *sorted(set(labels) - set(earlier)))

    @classmethod
    def renamed(cls, label: str, names: Mapping[str, str]) -> str:
        return names.get(label, label)

    def encode(
        self, labels: Sequence[str], places: Mapping[str, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """As the `labels` and `values` of a `Labelled`, with −1 for none. `places` may know more names."""
        places = places or {name: place for place, name in enumerate(self.names)}
        return np.array([places.get(label, -1) for label in labels], np.int64), None

    def beyond(self, labels: Sequence[str]) -> list[str]:
        """Notes on later labels that it cannot express."""
        return []

    def spelt(self, y: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        return np.array(self.names, object)[y]

    def link(self, logits: np.ndarray) -> np.ndarray:
        """Each output's probability."""
        return np.exp(log_softmax(logits, axis=-1))

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """The likeliest outputs."""
        return logits.argmax(axis=-1)

    @staticmethod
    def loss(logits: np.ndarray, y: np.ndarray) -> float:
        """The mean negative log-likelihood. Of tags, each is set against the first output."""
        if y.ndim == 2:
            margins = (logits[:, 1:] - logits[:, :1]) * np.where(y[:, 1:], np.float32(-1), np.float32(1))
            return float(np.logaddexp(0, margins).sum(dtype=np.float64)) / len(y)
        columns = np.asfortranarray(logits)  # numpy is slow along short rows
        return -float(log_softmax(columns, axis=-1)[np.arange(len(y)), y].mean(dtype=np.float64))

    def pooled(self, logits: np.ndarray) -> np.ndarray:
        """The sets that a blend weighs, from a member's own. Outputs that are akin may borrow."""
        return logits

    def priors(self, counts: np.ndarray) -> np.ndarray:
        """[sets, width] logits that hold for every row, given the rows that each output has."""
        return np.log1p(counts)[None]

    def judged(self, predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """[rows] bool: those whose label can tell whether the predicted output is right."""
        return np.ones(len(labels), bool)

    def score(self, logits: np.ndarray, y: np.ndarray, lone: np.ndarray) -> float:
        """Of held-out rows, in percent. The `lone` ones are of classes that would be unknown."""
        return 100 * float(np.mean((self.decide(logits) == y) & ~lone))

    def cut(self, logits: np.ndarray, y: np.ndarray) -> float:
        """What `columns` needs, from held-out rows."""
        return 0

    def columns(self, probabilities: np.ndarray, cut: float) -> Columns:
        """Of an answer, where those are not the likeliest class and its probability."""
        return {}

    def doubt(self, probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[rows]: the probability that each label is wrong, where the target is not `single`."""
        raise NotImplementedError

    def standing(self, logits: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """[rows]: what an explanation explains. It is the log-odds of the `chosen` outputs."""
        pro, contra = (np.logaddexp.reduce(np.where(side, logits, -1e4), 1) for side in (chosen, ~chosen))
        return pro - contra

    def right(self, answers: Columns, labels: Sequence[str]) -> np.ndarray:
        """[rows] bool, from the columns of `predict`."""
        return answers["prediction"] == np.array(labels, object)

    def figures(self, answers: Columns, labels: Sequence[str]) -> dict[str, float]:
        """Its own measures, by name. Where the target is not `single`, its `metric` is one."""
        return {}


class Classes(Target):
    """One output for each row, whether a class, a path or a range of numbers."""
