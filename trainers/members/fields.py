"""The SVM of `words` on all of a row's text fields, each with the same voice however long it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mscgl.graphs.data.arrays import chunks
from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.task import FIELD_BREAK, Graph
from mscgl.models.text.ngrams import GROUP_SHIFT, Counts
from mscgl.models.text.vocabulary import count_grams
from mscgl.trainers.members.words import Words
from mscgl.trainers.store.weights import Weights

_ROWS = 2048


class Fields(Words):
    """`words` reads the first field alone, so a further one counts only as far as this member pays."""

    styles = ((1.0, 0.8, 1.0),)

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.vocabulary = None

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return any(FIELD_BREAK in text for text in graph.texts or ())

    @staticmethod
    def counts(graph: Graph, rows: np.ndarray, columns: Sequence[Column]) -> list[Counts]:
        return [_balanced(graph, rows[part]) for part in chunks(len(rows), _ROWS)]


def _balanced(graph: Graph, rows: np.ndarray) -> Counts:
    """A vocabulary takes 1 + log(count), so these counts are the inverse of that."""
    fields = [(graph.texts[row] if graph.texts else "").split(FIELD_BREAK) for row in rows]
    owners, texts = (
        np.repeat(np.arange(len(rows)), list(map(len, fields))),
        [one for row in fields for one in row],
    )
    parts = count_grams(replace(graph, texts=texts), np.arange(len(texts)), ())
    starts = np.cumsum([0, *(part.rows[-1] + 1 for part in parts)])
    places = np.concatenate([part.rows + start for part, start in zip(parts, starts, strict=False)])
    keys, weights = (
        np.concatenate([part.keys for part in parts]),
        1 + np.log(np.concatenate([part.counts for part in parts])),
    )
    groups = places << 3 | keys >> GROUP_SHIFT
    weights /= np.sqrt(np.bincount(groups, weights**2))[groups]
    distinct, merged = np.unique(owners[places] << 32 | keys, return_inverse=True)
    counts = np.exp(np.bincount(merged, weights) - 1).astype(np.float32)
    return Counts((distinct >> 32).astype(np.int32), distinct.astype(np.uint32), counts)
