"""What the words member stores: sparse weights, and sums that stand in for its rows in an update."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mscgl.graphs.data.arrays import Arrays
from mscgl.models.linear import svm
from mscgl.models.linear.sums import class_sums
from mscgl.models.text.vocabulary import Vocabulary

KEYS, WEIGHTS, _MEANS = 100_000, 450_000, 150_000
"""The most that a task of up to 2,000 rows stores, which is 3 MB."""


def room(rows: int) -> float:
    """The factor by which a larger task may store more."""
    return max(1, rows / 2000) ** 0.5


@dataclass(frozen=True)
class Lexicon:
    """Both matrices are [keys, classes]."""

    vocabulary: Vocabulary
    matrix: sparse.csr_array
    means: sparse.csr_array
    counts: np.ndarray
    """[classes]: the rows behind each mean."""
    mass: np.ndarray
    """[keys]: Σx² over all the rows."""

    @classmethod
    def fresh(cls, vocabulary: Vocabulary, matrix: sparse.csr_array) -> "Lexicon":
        """With no rows counted yet."""
        means, (keys, classes) = sparse.csr_array(matrix.shape, dtype=np.float32), matrix.shape
        return cls(vocabulary, matrix, means, np.zeros(classes, np.int64), np.zeros(keys, np.float32))

    @classmethod
    def of(cls, arrays: Arrays) -> "Lexicon":
        """The inverse of `arrays`."""
        matrix, means = (_unpacked(arrays, name) for name in ("weights", "means"))
        return cls(
            Vocabulary(arrays["keys"], arrays["rarity"], arrays["lengths"]),
            matrix,
            means,
            arrays["counts"],
            arrays["mass"],
        )

    def arrays(self) -> Arrays:
        """Cut to the room that a task of its size has."""
        factor = room(self.counts.sum())
        matrix = _largest(self.matrix, int(factor * WEIGHTS))
        means = _largest(self.means, int(factor * _MEANS))
        worth = matrix.power(2).sum(axis=1) * (self.mass.clip(0) + 0.01) + 1e-9 * self.mass
        worth[0] = np.inf
        kept = svm.largest(worth, int(factor * KEYS))[0]
        vocabulary = self.vocabulary.over(self.vocabulary.keys[kept])
        arrays = {
            "keys": vocabulary.keys,
            "rarity": vocabulary.rarity,
            "lengths": vocabulary.lengths,
            "mass": self.mass[kept],
            "counts": self.counts,
        }
        return arrays | _packed(matrix[kept], "weights") | _packed(means[kept], "means")

    def with_matrix(self, matrix: np.ndarray | sparse.sparray) -> "Lexicon":
        return replace(self, matrix=sparse.csr_array(matrix, dtype=np.float32))

    def counting(self, x: sparse.csr_array, labels: np.ndarray, rows: np.ndarray, sign: int = 1) -> "Lexicon":
        """With those rows of x added to the sums, or taken from them."""
        counts = self.counts + sign * np.bincount(labels[rows], minlength=len(self.counts))
        sums = self.means @ sparse.diags_array(self.counts.astype(np.float32))
        sums = (sums + sign * class_sums(x, labels, len(counts), rows).T).maximum(0)
        means = sums @ sparse.diags_array(((counts > 0) / counts.clip(1)).astype(np.float32))
        squares = sparse.csr_array((x.data**2, x.indices, x.indptr), x.shape)
        mass = self.mass + sign * class_sums(squares, 0 * labels, 1, rows).toarray()[0]
        return replace(self, means=means.tocsr(), counts=counts, mass=mass)

    def grown(self, keys: np.ndarray, classes: int) -> "Lexicon":
        """With room for more keys and classes."""
        old = self.vocabulary
        vocabulary = old.over(np.union1d(old.keys, keys))
        matrix, means = vocabulary.moved(self.matrix, old), vocabulary.moved(self.means, old)
        for each in (matrix, means):
            each.resize(len(vocabulary.keys), classes)
        mass = np.append(self.mass, np.float32(0))[old.places(vocabulary.keys)]
        return Lexicon(vocabulary, matrix, means, np.pad(self.counts, (0, classes - len(self.counts))), mass)


def _largest(matrix: sparse.csr_array, keep: int) -> sparse.csr_array:
    """Each class keeps its share."""
    by_class, columns = matrix.tocsc(), []
    for start, end in zip(by_class.indptr[:-1], by_class.indptr[1:], strict=True):
        places, values = svm.largest(by_class.data[start:end], keep // matrix.shape[1])
        columns.append((by_class.indices[start:end][places], values))
    return svm.by_columns(columns, matrix.shape[0])


def _packed(matrix: sparse.csr_array, name: str) -> Arrays:
    """Three or four bytes a value."""
    small = np.min_scalar_type(matrix.shape[1])
    return {
        f"{name}.values": matrix.data.astype(np.float16),
        f"{name}.classes": matrix.indices.astype(small),
        f"{name}.sizes": np.diff(matrix.indptr).astype(small),
    }


def _unpacked(arrays: Arrays, name: str) -> sparse.csr_array:
    ends = np.append(0, np.cumsum(arrays[f"{name}.sizes"], dtype=np.int64)).astype(np.int32)
    parts = arrays[f"{name}.values"].astype(np.float32), arrays[f"{name}.classes"].astype(np.int32), ends
    return sparse.csr_array(parts, (len(arrays["keys"]), len(arrays["counts"])))
