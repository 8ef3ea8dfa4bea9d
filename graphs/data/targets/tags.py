"""Any number of tags for each row. A label is its tags, sorted, with `;` between."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from mscgl.graphs.data.targets.base import Columns, Target

NO_TAG = "(no tag)"
"""The first output, which no row has. A tag's log-odds are its logit less that one's."""
_CUTS = np.linspace(0.6, 0.15, 19)
_NOISE = 0.05
"""The share of labels that `doubt` takes to have a tag too many or too few."""


def tags_in(label: str) -> list[str]:
    return label.split(";") if label else []


def joined(tags: Iterable[str]) -> str:
    return ";".join(sorted(set(filter(None, tags))))


class Tags(Target):
    """Outputs go from the commonest tag to the rarest. Where one must stand for a row, it is its last."""

    metric, single = "micro-F1", False

    @classmethod
    def counts(cls, labels: Sequence[str]) -> dict[str, int]:
        return super().counts([tag for label in labels for tag in tags_in(label)])

    @classmethod
    def strata(cls, labels: pd.Series, learned: np.ndarray) -> pd.Series:
        sizes = Counter(cls.counts(labels[learned].tolist()))
        return labels.map(lambda label: min(tags_in(label), key=sizes.__getitem__, default=""))

    @classmethod
    def outputs(cls, labels: Sequence[str], earlier: Sequence[str] = ()) -> tuple[str, ...]:
        by_size = (tag for tag, _ in Counter(cls.counts(labels)).most_common())
        return tuple(dict.fromkeys([NO_TAG, *earlier, *by_size]))

    @classmethod
    def renamed(cls, label: str, names: Mapping[str, str]) -> str:
        return joined(names.get(tag, tag) for tag in tags_in(label))

    def encode(
        self, labels: Sequence[str], places: Mapping[str, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, tags = np.repeat(np.arange(len(labels)), [len(tags_in(one)) for one in labels]), []
        for label in labels:
            tags += tags_in(label)
        found, last = super().encode(tags, places)[0], np.full(len(labels), -1)
        values = np.zeros((len(labels), self.width), bool)
        values[rows[found > 0], found[found > 0]] = True
        np.maximum.at(last, rows, found)
        return last, values

    def spelt(self, y: np.ndarray) -> np.ndarray:
        names = np.array(self.names, object)
        return np.array([joined(names[row]) for row in y], object)

    def link(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits - logits[..., :1]) * (np.arange(logits.shape[-1]) > 0)

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return 1 + logits[..., 1:].argmax(axis=-1)

    def priors(self, counts: np.ndarray) -> np.ndarray:
        sets = np.array([np.ones(len(counts)), np.log1p(counts) - np.log1p(counts.max())])
        sets[:, 0] = 0
        return np.concatenate([sets, -sets])

    def score(self, logits: np.ndarray, y: np.ndarray, lone: np.ndarray) -> float:
        return _f1(_chosen(self.link(logits), self.cut(logits, y)), y)

    def cut(self, logits: np.ndarray, y: np.ndarray) -> float:
        """The probability from which a tag is given, for the best micro-F1."""
        chances = self.link(logits)
        return float(max(_CUTS, key=lambda cut: _f1(_chosen(chances, cut), y)))

    def columns(self, probabilities: np.ndarray, cut: float) -> Columns:
        """`confidence` is the probability that no tag is wrong or missing."""
        chosen = _chosen(probabilities, cut)
        return {
            "prediction": self.spelt(chosen),
            "confidence": np.where(chosen, probabilities, 1 - probabilities).clip(0, 1).prod(axis=1),
        }

    def doubt(self, probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
        own = np.where(y, probabilities, 1 - probabilities)[:, 1:].clip(1e-9, 1)
        odds = _NOISE * ((1 - own) / own).mean(axis=1)
        return odds / (odds + 1 - _NOISE)

    def standing(self, logits: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.where(chosen, logits, -1e4).max(axis=1) - logits[:, 0]

    def figures(self, answers: Columns, labels: Sequence[str]) -> dict[str, float]:
        every = Tags(self.outputs([*labels, *answers["prediction"]]))
        said, true = (every.encode(list(one))[1] for one in (answers["prediction"], labels))
        each = (_f1(said[:, tag], true[:, tag]) for tag in np.flatnonzero(true.any(axis=0)))
        return {
            self.metric: _f1(said, true),
            "macro-F1": float(np.mean(list(each))),
            "tags given that are right": 100 * float(true[said].mean()),
            "tags found": 100 * float(said[true].mean()),
            "rows with every tag right": 100 * self.right(answers, labels).mean(),
        }


def _chosen(probabilities: np.ndarray, cut: float) -> np.ndarray:
    """A row gets at least its likeliest tag, since every labelled row has one."""
    chosen = probabilities >= cut
    chosen[np.arange(len(chosen)), 1 + probabilities[:, 1:].argmax(axis=1)] = True
    return chosen


def _f1(said: np.ndarray, true: np.ndarray) -> float:
    return 200 * int(np.count_nonzero(said & true)) / max(1, int(said.sum() + true.sum()))
