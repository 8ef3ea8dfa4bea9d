"""How many rows of each class hold each hashed n-gram or cell, and what any number of such counts say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mscgl.base.hashing import hashed
from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.task import Graph
from mscgl.models.text.ngrams import CELLS, GROUP_SHIFT, LETTERS, Counts, Grams, Spelling

_LETTERS_WEIGHT = 0.15
"""A word has some twenty letter n-grams, which mostly say the same."""
_SMOOTHING, _LEAST_VOTE = 0.3, 1e-3
_PRODUCT_WEIGHT, _VOTE_WEIGHT = 0.25, 0.75
_STEPS_A_DOUBLING = 2
_MOST_LETTERS = 1000


def text_keys(graph: Graph, rows: np.ndarray) -> Counts:
    spelling = Spelling([graph.texts[row][:_MOST_LETTERS] if graph.texts else "" for row in rows])
    return Counts.of([spelling.words(), spelling.pairs(), spelling.letters()])


def cell_keys(column: Column, graph: Graph, rows: np.ndarray) -> Counts:
    """A category's value, or a number's magnitude, which unlike its rank is the same in every task."""
    cells = column.cells(graph, rows)
    if column.knots:
        numbers = column.numbers(cells)
        steps = np.sign(numbers) * np.round(_STEPS_A_DOUBLING * np.arcsinh(numbers) / np.log(2)) + 0.0
        hashes = hashed(("" if step != step else repr(step) for step in steps.tolist()), column.name)
    else:
        hashes = column.hashes(cells)
    return Counts.of([Grams.of(np.flatnonzero(hashes), hashes[hashes != 0], CELLS)])


@dataclass(frozen=True)
class CountTable:
    """An entry for each key of each class, in order of key and then of class."""

    keys: np.ndarray
    labels: np.ndarray
    counts: np.ndarray

    @classmethod
    def empty(cls) -> "CountTable":
        return cls(*np.zeros((3, 0), np.uint32))

    @classmethod
    def of(cls, arrays: Arrays, name: str) -> "CountTable":
        """The inverse of `arrays`."""
        return cls(arrays[f"keys.{name}"], arrays[f"labels.{name}"], arrays[f"tallies.{name}"])

    def arrays(self, name: str) -> Arrays:
        """Six or seven bytes an entry."""
        labels, counts = (
            one.astype(np.min_scalar_type(one.max(initial=0))) for one in (self.labels, self.counts)
        )
        return {f"keys.{name}": self.keys, f"labels.{name}": labels, f"tallies.{name}": counts}

    def counting(self, found: Counts, labels: np.ndarray, sign: int = 1) -> "CountTable":
        """With those rows added, or taken away."""
        new, times = np.unique(_joined(found.keys, labels[found.rows]), return_counts=True)
        old, counts = _joined(self.keys, self.labels), self.counts.astype(np.int64)
        places = np.searchsorted(old, new)
        held = np.append(old, ~np.uint64(0))[places] == new
        counts[places[held]] += sign * times[held]
        entries = np.insert(old, places[~held], new[~held])
        counts = np.insert(counts, places[~held], sign * times[~held])
        entries = entries[counts > 0]
        return CountTable(
            (entries >> np.uint64(32)).astype(np.uint32), entries.astype(np.uint32), counts[counts > 0]
        )

    def cut(self, most: int, sizes: np.ndarray) -> "CountTable":
        """Without the entries that are rarest for the size of their class. Of equals, letters go first."""
        if len(self.keys) <= most:
            return self
        worth = self.counts / np.sqrt(sizes.clip(1))[self.labels]
        least = np.partition(worth, -most)[-most]
        kept = worth > least
        kept[np.flatnonzero(worth == least)[: most - kept.sum()]] = True
        return CountTable(self.keys[kept], self.labels[kept], self.counts[kept])


class Bayes:
    """Two readings of the counts, in which a key weighs more the fewer classes share it.

    Naive Bayes multiplies what a row's keys say, so one key can rule a class out. A vote adds it up, so one
    key can rule a class in.
    """

    def __init__(self, tables: Sequence[CountTable], classes: Sequence[int]) -> None:
        starts = np.cumsum([0, *classes])
        labels = np.concatenate(
            [one.labels.astype(int) + start for one, start in zip(tables, starts, strict=False)]
        )
        counts = np.concatenate([one.counts for one in tables], dtype=np.float32)
        keys = np.concatenate([one.keys for one in tables])
        order = keys.argsort(kind="stable")
        keys, labels, counts = keys[order], labels[order].astype(np.int32), counts[order]
        first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
        places = np.cumsum(first) - 1
        self._keys = np.append(
            keys[first], ~np.uint32(0)
        )  # no group has the last, which stands for any other
        totals = np.bincount(places, counts, len(self._keys))
        purity = np.bincount(places, counts**2, len(self._keys)) / (totals * (totals + 1)).clip(1)
        self._purity = purity.astype(np.float32)
        priors = np.bincount(labels, counts) / counts.sum()
        ends = np.append(np.flatnonzero(first), [len(keys)] * 2).astype(np.int32)
        self._lifts, self._shares = (
            sparse.csr_array((values.astype(np.float32), labels, ends), (len(self._keys), starts[-1]))
            for values in (np.log1p(counts / (_SMOOTHING * priors[labels])), counts / totals[places])
        )

    def logits(self, found: Counts, rows: int) -> np.ndarray:
        """[rows, classes of all the tables], the same for every class where a row has no known key."""
        places = self._places(found)
        purity, weights = self._purity[places], _weights(found)
        ends = np.searchsorted(found.rows, np.arange(rows + 1)).astype(np.int32)

        def sums(values: np.ndarray, matrix: sparse.csr_array, mass: np.ndarray) -> tuple[np.ndarray, ...]:
            picks = sparse.csr_array((weights * values, places, ends), (rows, len(self._keys)))
            return (picks @ matrix).toarray(), np.bincount(found.rows, weights * mass, rows)[:, None]

        lifts, length = sums(np.sqrt(purity), self._lifts, purity)
        votes, voters = sums(purity**2, self._shares, purity**2)
        product, vote = lifts / np.sqrt(length + 0.1), np.log1p(votes / (voters + 0.01) / _LEAST_VOTE)
        return (_PRODUCT_WEIGHT * product + _VOTE_WEIGHT * vote).astype(np.float32)

    def unknown(self, found: Counts, rows: int) -> np.ndarray:
        """[rows]: the share of each row's keys that no class has, and NaN if it has none."""
        weights, new = _weights(found), self._places(found) == len(self._keys) - 1
        totals = np.bincount(found.rows, weights, rows)
        return np.bincount(found.rows, weights * new, rows) / np.where(totals > 0, totals, np.nan)

    def _places(self, found: Counts) -> np.ndarray:
        places = np.searchsorted(self._keys, found.keys).astype(np.int32)
        places[self._keys[places] != found.keys] = len(self._keys) - 1
        return places


def _joined(keys: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return keys.astype(np.uint64) << np.uint64(32) | labels.astype(np.uint64)


def _weights(found: Counts) -> np.ndarray:
    return np.where(found.keys >> GROUP_SHIFT == LETTERS, np.float32(_LETTERS_WEIGHT), np.float32(1))
