"""Find the rows that belong together: one product's sizes, and any rows of the same content.

Titles are too short for a measure of likeness: `Milk S` is no nearer to `Milk XL` than `Peach jam` is to
`Plum jam`. What tells a size is that nearly every title with it has a twin without it. So a text's stem is
its set of words, less numbers, units and such variant words, and rows of one stem belong together. No label
is looked at. Stored tasks hold these hashes, so nothing here may change what a text hashes to.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mscgl.base.hashing import hashed, mixed
from mscgl.graphs.data.arrays import Sliceable, row_slices

GROUP, STEM, CONTENT, ROOT = range(4)
"""A row's keys: its `group` cell, its text's stem, its other content, and the stem less its last word."""
IsKnown = Callable[[np.ndarray, int], np.ndarray]
"""Which of some hashes a task has recorded as that key."""

_MEASURES = """g gm gr kg mg lb lbs oz fl l ml cl dl ltr gal mm cm m inch ft gb tb x pc pcs pk pack ct count
xxs xs s xl xxl xxxl size small medium large"""
_MOST_LETTERS, _WIDE = 2000, 32
_FIRST_WORDS, _LAST_WORDS, _LONGEST_PHRASE, _ROUNDS = 24, 6, 3, 6
_TWINNED, _BEYOND_CHANCE, _LEAST_SHARE = 0.9, 1.5, 0.01
"""A variant has a twin in that share of its texts and so many more, and stands in that share of all."""
_FEWEST_KNOWN = 5
"""So many texts are enough, if a task has learned each of them without the word."""
_MOST_FORMS, _MOST_SHARE, _FEW_ROWS = 50, 0.1, 8
"""More distinct texts than that, or more of a task's rows, are a template and not one product."""


@dataclass(frozen=True)
class Keys:
    """What sets some rows together."""

    hashes: np.ndarray
    """[rows, 4] uint64, and 0 for a key that a row lacks."""
    variants: tuple[int, ...] = ()
    """The hashes of the variant words."""

    @classmethod
    def of(
        cls,
        groups: Sequence[str] | None,
        texts: Sequence[str] | None,
        contents: np.ndarray,
        variants: Sequence[int] = (),
        is_known: IsKnown = lambda hashes, key: np.zeros(len(hashes), bool),
    ) -> "Keys":
        """Rows that follow a task's are given its `variants`, and take the stems that it knows."""
        hashes = np.zeros((len(contents), 4), np.uint64)
        hashes[:, CONTENT] = contents * (
            ~_too_many(contents, np.arange(len(contents))) | is_known(contents, CONTENT)
        )
        if groups is not None:
            hashes[:, GROUP] = hashed(groups)
        if texts is None:
            return cls(hashes)
        written = _Words.of(texts)
        plain = written.some(~written.measures)
        earlier = plain.without(np.array(variants, np.uint64))
        found = _variants(earlier, lambda stems: is_known(stems, STEM) | is_known(stems, ROOT))
        forms, unstripped, settled = written.sums(), earlier.sums(), np.zeros(len(contents), bool)
        for words in (written, plain, earlier, bare := earlier.without(found)):
            stems = words.sums()
            known = is_known(stems, STEM)
            if words is bare:  # the task may have learned one size alone, and so kept it in its stem
                known |= is_known(stems, ROOT) & (stems != unstripped)
            taken = ~settled & (stems != 0) & (known | ~_too_many(stems, forms))
            hashes[taken, STEM], hashes[taken, ROOT] = stems[taken], words.roots()[taken]
            settled |= known
        return cls(hashes, (*variants, *found.tolist()))

    def groups(self) -> np.ndarray:
        """[rows]: the first of the rows that each is joined to by any chain of equal keys."""
        rows, kinds = np.nonzero(self.hashes[:, :ROOT])
        codes = pd.factorize(self.hashes[rows, kinds])[0] + len(self.hashes)
        size = max(len(self.hashes), codes.max(initial=0) + 1)
        links = sparse.coo_array((np.ones(len(rows), bool), (rows, codes)), (size, size))
        joined = connected_components(links, directed=False)[1][: len(self.hashes)]
        chained = _too_many(joined[rows] + 1) & (np.diff(rows, prepend=-1) != 0)
        joined[rows[chained]] = size + codes[chained]  # such rows go by their first key alone
        _, first, places = np.unique(joined, return_index=True, return_inverse=True)
        return first[places]


def feature_keys(features: Sliceable, telling: bool = False) -> np.ndarray:
    """[rows] hashes of the values, whatever type holds them.

    With `telling`, zeros if they are a few whole numbers, which different rows share by chance.
    """
    factors = mixed(np.arange(1, features.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    keys, coarse = np.ones(features.shape[0], np.uint64), telling and features.shape[1] < _WIDE
    for part in row_slices(features):
        values = features[part].astype(np.float64) + 0.0
        bits, coarse = values.view(np.uint64), coarse and (values == values.round()).all()
        keys[part] += (bits ^ bits >> np.uint64(32)) @ factors
    return keys * (not coarse)


def column_keys(columns: Sequence[Sequence[str]], rows: np.ndarray) -> np.ndarray:
    """[rows] hashes of the cells, or zeros if no column is fine enough to tell rows apart."""
    keys, finest = np.zeros(len(rows), np.uint64), 0
    for cells in map(hashed, columns):
        keys, finest = mixed(keys) + cells, max(finest, len(np.unique(cells)))
    return keys * (len(columns) > 1 and 2 * finest > len(np.unique(keys)))


@dataclass(frozen=True)
class _Words:
    """An entry for each distinct word of each text, in the order written."""

    texts: np.ndarray
    hashes: np.ndarray
    measures: np.ndarray
    """Whether each is a number, a unit or a usual size."""
    count: int

    @classmethod
    def of(cls, texts: Sequence[str]) -> "_Words":
        cut = pc.utf8_slice_codeunits(pa.array(texts, pa.large_string()), 0, _MOST_LETTERS)
        spaced = pc.replace_substring_regex(pc.utf8_lower(cut), r"(\p{Han})", r" \1 ")
        lists = pc.ascii_split_whitespace(pc.replace_substring_regex(spaced, r"[^\pL\pN\pM\p{So} ]+", " "))
        words = pc.list_flatten(lists).dictionary_encode()
        owners, codes = pc.list_parent_indices(lists).to_numpy(), words.indices.to_numpy()
        distinct, measures = words.dictionary.to_pylist(), set(_MEASURES.split())
        hashes = hashed(distinct)[codes]
        is_measure = np.array([word[:1].isdigit() or word in measures for word in distinct], bool)[codes]
        first = ~pd.Index(owners << 32 | codes).duplicated() & (hashes != 0)
        return cls(owners, hashes, is_measure, len(texts)).some(first)

    def some(self, kept: np.ndarray) -> "_Words":
        return replace(self, texts=self.texts[kept], hashes=self.hashes[kept], measures=self.measures[kept])

    def without(self, words: np.ndarray) -> "_Words":
        return self.some(~np.isin(self.hashes, words))

    def sums(self) -> np.ndarray:
        """[texts]: a hash that ignores the words' order, and 0 for no word."""
        sums = np.zeros(self.count, np.uint64)
        np.add.at(sums, self.texts, self.hashes)
        return sums

    def roots(self) -> np.ndarray:
        return self.some(np.diff(self.texts, append=-1) == 0).sums()


def _variants(words: _Words, is_known: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Single words are tried first, since a phrase that holds a variant has a twin as well."""
    found, length = [np.empty(0, np.uint64)], 1
    while length <= _LONGEST_PHRASE and len(found) <= _ROUNDS:
        if len(more := _twinned(words, length, is_known)):
            words, length = words.without(more), 0
            found.append(more)
        length += 1
    return np.concatenate(found)


def _twinned(words: _Words, length: int, is_known: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The words of those phrases without which a text is mostly another, or another less a phrase."""
    stems = words.sums()
    distinct = ~pd.Index(stems).duplicated()
    words = words.some(distinct[words.texts])
    sizes = np.bincount(words.texts, minlength=words.count)
    place = np.arange(len(words.texts)) - (sizes.cumsum() - sizes)[words.texts]
    left, running = sizes[words.texts] - place, np.append(np.uint64(0), words.hashes.cumsum())
    near = (place < _FIRST_WORDS) | (left <= _LAST_WORDS)
    rests = [stems[distinct]]
    for span in range(1, length + 1):
        starts = np.flatnonzero(near & (left >= span))
        phrases = running[starts + span] - running[starts]
        rests.append(stems[words.texts[starts]] - phrases)
    own, shared = rests[-1], pd.Index(np.concatenate(rests)).duplicated(keep=False)
    known = is_known(own)
    twinned = (shared[len(shared) - len(own) :] | known) & (own != 0)
    codes = pd.factorize(phrases)[0]
    texts = np.bincount(codes)
    usual = np.bincount(codes, twinned) >= _TWINNED * texts + _BEYOND_CHANCE
    usual |= np.bincount(codes, known) >= np.maximum(_FEWEST_KNOWN, texts)
    starts = starts[(usual & (texts >= _LEAST_SHARE * distinct.sum()))[codes]]
    return np.unique(words.hashes[starts[:, None] + np.arange(length)])


def _too_many(keys: np.ndarray, forms: np.ndarray | None = None) -> np.ndarray:
    """[rows]: whether so many share each one's key that they cannot be one product."""
    codes = pd.factorize(keys)[0]
    many = np.bincount(codes) > max(_FEW_ROWS, _MOST_SHARE * len(keys))
    if forms is not None:
        many |= np.bincount(codes, ~pd.Index(forms).duplicated()) > _MOST_FORMS
    return many[codes]
