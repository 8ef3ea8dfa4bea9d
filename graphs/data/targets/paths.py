"""Classes that are paths in a tree, such as `Food > Tea > Green`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from mscgl.graphs.data.targets.base import Classes, Columns

_MOST_HANDED_DOWN = 4
"""A path that others continue gives them its probability, up to so many times their own."""


@dataclass(frozen=True)
class Paths(Classes):
    """A label that stops short says nothing of the levels below it."""

    separator: str = " > "

    def steps(self, path: str) -> list[str]:
        return [step.strip() for step in path.split(self.separator.strip() or self.separator) if step.strip()]

    def start(self, path: str, depth: int | None = None) -> str:
        return self.separator.join(self.steps(path)[:depth])

    def link(self, logits: np.ndarray) -> np.ndarray:
        chances, below = super().link(logits), self._below
        if not below.nnz:
            return chances
        under = chances @ below.T
        handed = np.minimum(chances, _MOST_HANDED_DOWN * under)
        return chances - handed + chances * ((handed / under.clip(1e-30)) @ below)

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return self.link(logits).argmax(axis=-1) if self._below.nnz else super().decide(logits)

    def pooled(self, logits: np.ndarray) -> np.ndarray:
        """Each path also gets the best logit under each of its starts, so a rare one borrows."""
        shared = np.zeros_like(logits)
        for starts in self._starts[:-1, : logits.shape[-1]]:
            order, places = starts.argsort(kind="stable"), np.unique(starts, return_inverse=True)[1]
            firsts = np.flatnonzero(np.diff(starts[order], prepend=-1))
            shared += np.maximum.reduceat(logits[..., order], firsts, axis=-1)[..., places]
        return np.concatenate([logits, shared])

    def judged(self, predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
        inner = np.append(np.diff(self._below.indptr) > 0, False)
        return ~inner[labels] | inner[predicted]

    def score(self, logits: np.ndarray, y: np.ndarray, lone: np.ndarray) -> float:
        predicted = self.decide(logits)
        return 100 * float(np.mean(((predicted == y) | (self._below[y, predicted] > 0)) & ~lone))

    def safe_starts(self, probabilities: np.ndarray, predicted: np.ndarray, least: np.ndarray) -> np.ndarray:
        """For each row, the longest start short of its whole prediction that has the `least` probability."""
        depths = np.zeros(len(predicted), int)
        for starts in self._starts[:-1]:
            depths += (probabilities * (starts == starts[predicted, None])).sum(axis=1) >= least
        paths = (self.steps(self.names[one])[:-1] for one in predicted)
        return np.array(
            [self.separator.join(one[:at]) for one, at in zip(paths, depths, strict=True)], object
        )

    def right(self, answers: Columns, labels: Sequence[str]) -> np.ndarray:
        pairs = zip(answers["prediction"], map(self.steps, labels), strict=True)
        return np.array([self.steps(said)[: len(true)] == true for said, true in pairs], bool)

    def figures(self, answers: Columns, labels: Sequence[str]) -> dict[str, float]:
        """Each level is measured on the rows whose label reaches it."""
        depths, found = np.array([len(self.steps(label)) for label in labels]), {}
        for depth in range(1, depths.max() + 1):
            true, said = (
                pd.Series([self.start(path, depth) for path in paths])[depths >= depth]
                for paths in (labels, answers["prediction"])
            )
            sizes, hits = true.value_counts(), true[true == said].value_counts()
            f1 = 2 * hits / sizes.add(said.value_counts(), fill_value=0)
            found[f"level {depth}: accuracy"] = 100 * hits.sum() / len(true)
            found[f"level {depth}: weighted F1"] = 100 * (f1 * sizes).sum() / len(true)
        return found

    @cached_property
    def _starts(self) -> np.ndarray:
        """[depths, outputs]: equal for the paths that start alike, down to that depth."""
        deepest = max(len(self.steps(name)) for name in self.names)
        starts = ([self.start(name, depth + 1) for name in self.names] for depth in range(deepest))
        return np.array([pd.factorize(np.array(one, object))[0] for one in starts])

    @cached_property
    def _below(self) -> sparse.csr_array:
        """[outputs, outputs]: 1 where the second continues the first."""
        places = {self.start(name): place for place, name in enumerate(self.names)}
        pairs = [
            (places[start], place)
            for place, name in enumerate(self.names)
            for depth in range(1, len(self.steps(name)))
            if (start := self.start(name, depth)) in places
        ]
        entries = np.ones(len(pairs), np.float32), np.reshape(pairs, (-1, 2)).astype(int).T
        return sparse.csr_array(entries, (self.width, self.width))
