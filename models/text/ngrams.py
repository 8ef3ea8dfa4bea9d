"""Hashed word and letter n-grams, which need no vocabulary and no language.

A key is 32 bits: three for its group, and the rest of a hash. Stored tasks hold keys, so nothing here may
change what a text hashes to.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mscgl.base.hashing import mixed, plain

CONSTANT, WORDS, PAIRS, LETTERS, CELLS, CELL_LETTERS, CROSSED, RANGES = range(8)
GROUP_SHIFT = 29
MOST_LETTERS = 5000
"""Longer text is cut to this."""

_LONGEST = 5
_SPACE = ord(" ")
_PRIME = np.uint64(0x9E3779B97F4A7C15)
_IDEOGRAPHS = 0x2E80
"""From here on, one letter is a syllable or a word, and counts as a word."""


class Grams(NamedTuple):
    """An entry for each occurrence."""

    rows: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, hashes: np.ndarray, group: int) -> "Grams":
        low = (mixed(hashes) >> np.uint64(64 - GROUP_SHIFT)).astype(np.uint32)
        return cls(rows, low | np.uint32(group << GROUP_SHIFT))


class Counts(NamedTuple):
    """An entry for each distinct key of each row, in order of row and then of key."""

    rows: np.ndarray
    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, parts: Iterable[Grams]) -> "Counts":
        joined = np.concatenate([part.rows.astype(np.int64) << 32 | part.keys for part in parts])
        distinct, counts = np.unique(joined, return_counts=True)
        return cls((distinct >> 32).astype(np.int32), distinct.astype(np.uint32), counts.astype(np.uint16))


class Spelling:
    """Some texts as one array of letters. A word is a run of letters and digits, or one other sign."""

    def __init__(self, texts: Sequence[str]) -> None:
        padded = [f" {plain(text[:MOST_LETTERS])} " for text in texts]
        codes = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), "<u4")
        self._codes, self._solid = codes.astype(np.uint64), codes != _SPACE
        self._rows = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, padded)))
        distinct = np.unique(codes)
        joins = [
            code < _IDEOGRAPHS and unicodedata.category(chr(code))[0] in "LNM" for code in distinct.tolist()
        ]
        joined = np.array(joins, bool)[np.searchsorted(distinct, codes)]
        starts = self._solid.copy()
        starts[1:] &= ~(joined[1:] & joined[:-1])
        first, letters = np.flatnonzero(starts), np.flatnonzero(self._solid)
        word = np.cumsum(starts)[letters] - 1
        places = (letters - first[word] + 1).astype(np.uint64)
        self._words, self._word_rows = np.zeros(len(first), np.uint64), self._rows[first]
        np.add.at(self._words, word, mixed(self._codes[letters] + places * _PRIME))

    def words(self) -> Grams:
        return Grams.of(self._word_rows, self._words, WORDS)

    def pairs(self) -> Grams:
        """Each word with the one before it. The start and the end of a text count as words."""
        rows, words = self._word_rows, self._words
        before = np.zeros_like(words)
        before[1:] = words[:-1] * (rows[1:] == rows[:-1])
        last = np.diff(rows, append=-1) != 0
        hashes = np.concatenate([before * _PRIME + words, words[last] * _PRIME])
        return Grams.of(np.concatenate([rows, rows[last]]), hashes, PAIRS)

    def letters(self, group: int = LETTERS) -> Grams:
        """Each run of two to five letters, which may begin or end with a space but holds none."""
        hashes, whole = self._codes, self._solid[:-1] | self._solid[1:]
        rows, runs = [], []
        for last in range(1, _LONGEST):
            hashes = hashes[:-1] * _PRIME + self._codes[last:]
            whole = whole if last == 1 else whole[:-1] & self._solid[last - 1 : -1]
            rows.append(self._rows[:-last][whole])
            runs.append(hashes[whole])
        return Grams.of(np.concatenate(rows), np.concatenate(runs), group)

    def crossed(self, cells: np.ndarray) -> Grams:
        """Each word together with its row's hashed cell, where that is not 0."""
        own = cells[self._word_rows]
        return Grams.of(self._word_rows[own != 0], (self._words * _PRIME + own)[own != 0], CROSSED)
