"""Rows as sparse TF-IDF vectors over hashed n-grams and cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mscgl.base.hashing import hashed
from mscgl.graphs.data.arrays import chunks
from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.task import FIELD_BREAK, Graph
from mscgl.models.text import ngrams
from mscgl.models.text.ngrams import GROUP_SHIFT, Counts, Grams, Spelling

_ROWS = 4096
_RANGES = (3, 7, 16)
"""A number is cut into this many ranges, in each of these ways."""
_LONGEST_CELL = 60
CONSTANT = 0.5
"""Every row's value for the first key."""
_FOR_COLUMNS = (0.8, 0.45, 0.45, 0.3)


def group_lengths(words: float, letters: float) -> np.ndarray:
    """For `Vocabulary.lengths`, in the order of the groups in `ngrams`."""
    return np.array([CONSTANT, 0.92 * words, words, letters, *_FOR_COLUMNS], np.float32)


def count_grams(graph: Graph, rows: np.ndarray, columns: Sequence[Column]) -> list[Counts]:
    """For a few thousand rows at a time, each part numbered from 0. Of a text, the first field is read."""
    return [_count(graph, rows[part], columns) for part in chunks(len(rows), _ROWS)]


def _count(graph: Graph, rows: np.ndarray, columns: Sequence[Column]) -> Counts:
    every = np.arange(len(rows), dtype=np.int32)
    spelling = Spelling([graph.texts[row].partition(FIELD_BREAK)[0] if graph.texts else "" for row in rows])
    parts = [
        Grams(every, np.zeros(len(rows), np.uint32)),
        spelling.words(),
        spelling.pairs(),
        spelling.letters(),
    ]
    for column in columns:
        cells = column.cells(graph, rows)
        hashes = column.hashes(cells)
        filled = hashes != 0
        parts.append(Grams.of(every[filled], hashes[filled], ngrams.RANGES if column.knots else ngrams.CELLS))
        if column.knots:
            ranks = column.ranks(cells)[filled].clip(0, 0.999)
            for count in _RANGES:
                place = hashed([f"{count}"], column.name) + (ranks * count).astype(np.uint64)
                parts.append(Grams.of(every[filled], place, ngrams.RANGES))
        else:
            spelled = Spelling([text[:_LONGEST_CELL] for text in column.categories(cells)])
            parts += [spelling.crossed(hashes), spelled.letters(ngrams.CELL_LETTERS)]
    return Counts.of(parts)


@dataclass(frozen=True)
class Vocabulary:
    """The keys that have a column, the first of which is a constant."""

    keys: np.ndarray
    """uint32, ascending."""
    rarity: np.ndarray
    """float16: each key's factor, and last that of any other key."""
    lengths: np.ndarray
    """The length that each group of a row's n-grams is brought to."""

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Each key's column, or -1."""
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1).astype(np.int32)
        places[self.keys[places] != keys] = -1
        return places

    def vectors(self, parts: Sequence[Counts]) -> sparse.csr_array:
        """[rows, keys]. Unknown keys count in the length, so what is known of a strange row weighs less."""
        values, columns, sizes = [np.empty(0, np.float32)], [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
        for rows, keys, counts in parts:
            places, groups = self.places(keys), (keys >> GROUP_SHIFT).astype(np.int32)
            weights = (1 + np.log(counts, dtype=np.float32)) * self.rarity[places]
            cells = rows * len(self.lengths) + groups
            weights *= self.lengths[groups] / np.sqrt(np.bincount(cells, weights**2))[cells]
            values.append(weights[places >= 0])
            columns.append(places[places >= 0])
            sizes.append(np.bincount(rows[places >= 0]))
        ends = np.cumsum(np.concatenate(sizes))
        ends = ends.astype(np.int32) if ends[-1] < 2**31 else ends
        return sparse.csr_array(
            (np.concatenate(values), np.concatenate(columns), ends), (len(ends) - 1, len(self.keys))
        )

    def over(self, keys: np.ndarray) -> "Vocabulary":
        """With other keys, which changes no row's values."""
        return Vocabulary(keys, self.rarity[np.append(self.places(keys), -1)], self.lengths)

    def moved(self, matrix: sparse.csr_array, old: "Vocabulary") -> sparse.csr_array:
        """A matrix with a row for each of the `old` keys, as one with a row for each of these."""
        padded = sparse.vstack(
            [matrix, sparse.csr_array((1, matrix.shape[1]), dtype=matrix.dtype)], format="csr"
        )
        return padded[old.places(self.keys)]
