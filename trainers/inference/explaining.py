"""Why a row got its class: the words, columns and neighbours that weighed most, and the rows most like it.

A weight is a change in the log-odds of the predicted class. A word or a cell weighs what is lost when it is
left out, with the encoders' features held as they are. A neighbour weighs what its link adds, alone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import sparse

from mscgl.graphs.data.arrays import batches, chunks
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.task import Graph, Labelled, dense_modalities
from mscgl.models.linear.scaling import Scaling, normalize
from mscgl.models.text.ngrams import MOST_LETTERS
from mscgl.models.text.vocabulary import count_grams
from mscgl.trainers.inference.predictor import Outputs, Predictor

_SHOWN, _LEAST = 3, 0.05
_MOST_TRIED = 100
"""The words of a text, and the neighbours of a row, that are weighed."""
_ROWS = 16
_LETTERS = 200_000
"""In the variants that are answered at once. Their n-grams take some 200 bytes a letter."""
_WORD = re.compile(r"[\u2e80-\U0010ffff]|\w[^\s,;:!?()/\"\u2e80-\U0010ffff-]*")
"""An ideograph, or from a letter to the next space or separator: some scripts' vowels are no letters."""
Cause = tuple[int, str]
"""A row's place among those being explained, and what to call the thing that is weighed."""


class Examples:
    """Labelled rows, among which to find the most similar: by the cosine of words plus that of features."""

    def __init__(self, predictor: Predictor, graph: Graph, labels: Sequence[str]) -> None:
        self._predictor, self._ids, self._labels = predictor, graph.ids, labels
        self._scalings = {name: Scaling.fit(graph.modalities[name]) for name in dense_modalities(graph)}
        self._spaces = [vectors.T for vectors in self._vectors(graph, np.arange(len(graph.ids)))]

    def nearest(self, graph: Graph, rows: np.ndarray) -> list[str]:
        """A cell for each row. A known row is not shown as like itself."""
        likeness = np.zeros((len(rows), len(self._ids)), np.float32)
        for own, known in zip(self._vectors(graph, rows), self._spaces, strict=True):
            likeness += (own @ known).toarray() if sparse.issparse(own) else own @ known
        cells = []
        for row, alike in zip(rows, likeness, strict=True):
            best = np.argpartition(-alike, min(_SHOWN, len(alike) - 1))[: _SHOWN + 1]
            best = best[np.lexsort((best, -alike[best]))]
            others = [at for at in best if self._ids[at] != graph.ids[row] and alike[at] > 0]
            cells.append("; ".join(f"{self._ids[at]} ({self._labels[at]})" for at in others[:_SHOWN]))
        return cells

    def _vectors(self, graph: Graph, rows: np.ndarray) -> Iterator[np.ndarray | sparse.csr_array]:
        for name, scaling in self._scalings.items():
            yield normalize(scaling.read(graph.modalities[name], rows))
        if vocabulary := self._predictor.vocabulary:
            x = vocabulary.vectors(count_grams(graph, rows, self._predictor.card.columns))
            yield (sparse.diags_array(x.power(2).sum(axis=1).clip(1e-12) ** -0.5) @ x).tocsc()


def explain(
    predictor: Predictor,
    context: GraphContext,
    rows: np.ndarray,
    outputs: Outputs,
    examples: Examples | None = None,
) -> dict[str, list[str]]:
    """By column name, a cell for each row. A task has the columns for what it reads."""
    found: dict[str, list[str]] = {}
    for part in chunks(len(rows), _ROWS):
        case, cells = _Case(predictor, context, rows[part], outputs.predicted[part]), {}
        if context.graph.texts is not None:
            cells["why_words"] = case.words()
        if predictor.card.columns:
            cells["why_columns"] = case.columns()
        if predictor.card.linked:
            cells["why_neighbours"] = case.neighbours()
        if examples:
            cells["similar"] = examples.nearest(case.graph, np.arange(len(case.graph.ids)))
        for name, some in cells.items():
            found.setdefault(name, []).extend(some)
    return found


class _Case:
    """A few rows, and the members' answers for them, against which variants of the rows are weighed."""

    def __init__(
        self, predictor: Predictor, context: GraphContext, rows: np.ndarray, classes: np.ndarray
    ) -> None:
        self._predictor, self._context, self._rows = predictor, context, rows
        self._answers = predictor.answers(context, rows)
        self._has = context.memoised("has", context.has)[rows]
        self._chosen = np.array(predictor.card.outputs) == classes[:, None]
        self._alone = [name for name in self._answers if predictor.members[name].needs == Needs.ROW]
        self.graph = context.graph.unlinked().of(rows)
        self._by_links = {  # what a member that reads links too owes to them
            name: self._answers[name]
            - member.weighed(
                member.decision_function(GraphContext(self.graph), np.arange(len(rows))), predictor.target
            )
            for name in self._alone
            if (member := predictor.members[name]).reach
        }

    def words(self) -> list[str]:
        causes, texts = [], []
        for place, whole in enumerate(self.graph.texts or ()):
            spans: dict[str, list[re.Match]] = {}
            for match in _WORD.finditer(text := whole[:MOST_LETTERS]):
                spans.setdefault(match[0].casefold(), []).append(match)
            for matches in islice(spans.values(), _MOST_TRIED):
                ends = [0, *(end for match in matches for end in match.span()), len(text)]
                texts.append("".join(text[a:b] for a, b in zip(ends[::2], ends[1::2], strict=True)))
                causes.append((place, matches[0][0]))
        return self._lost(causes, replace(self.graph.of(_places(causes)), texts=texts))

    def columns(self) -> list[str]:
        cells = self.graph.columns
        names = [column.name for column in self._predictor.card.columns if column.name in cells]
        filled = [(place, name) for name in names for place, cell in enumerate(cells[name]) if cell]
        blanked = {name: [cells[name][at] * (name != out) for at, out in filled] for name in names}
        causes = [(place, f"{name}={cells[name][place]}") for place, name in filled]
        return self._lost(causes, replace(self.graph.of(_places(causes)), columns=blanked))

    def neighbours(self) -> list[str]:
        """Each link becomes a graph of two nodes. Of very many neighbours, those with labels come first."""
        context, names = self._context, self._predictor.card.output_names
        labels = context.memoised("labels", lambda: context.known.by_node(len(context.graph.ids)))
        causes, ends = [], []
        for place, row in enumerate(self._rows):
            others = context.adjacency()[[row]].indices
            for other in others[np.argsort(labels[others] < 0, kind="stable")[:_MOST_TRIED]]:
                label = f" ({names[labels[other]]})" if labels[other] >= 0 else ""
                causes.append((place, context.graph.ids[other] + label))
                ends.append((row, other))
        linked = [name for name in self._answers if self._predictor.members[name].reach]
        if not causes or not linked:
            return [""] * len(self._rows)
        own, others = np.transpose(ends)
        paired, places = context.pairs(own, others), _places(causes)
        known = Labelled(len(own) + np.arange(len(own)), labels[others]).of(labels[others] >= 0)
        joined, apart = GraphContext(paired, known, context.memory), paired.unlinked()
        return self._cells(
            causes, self._odds(places, joined, linked) - self._odds(places, GraphContext(apart), linked)
        )

    def _lost(self, causes: list[Cause], variants: Graph) -> list[str]:
        if not causes:
            return [""] * len(self._rows)
        places, context = _places(causes), GraphContext(variants)
        return self._cells(causes, self._odds(places, context, []) - self._odds(places, context, self._alone))

    def _odds(self, places: np.ndarray, context: GraphContext, asked: Sequence[str]) -> np.ndarray:
        """For the context's first nodes, which stand for the rows at `places`. Only the `asked` see them."""
        predictor, odds = self._predictor, []
        longest = max(map(len, context.graph.texts or ()), default=0)
        step = _LETTERS // int(np.clip(longest, 1, MOST_LETTERS))
        for nodes in batches(np.arange(len(places)), len(predictor.card.outputs), step):
            at = places[nodes]
            answers = {name: answer[:, at] for name, answer in self._answers.items()}
            answers |= {
                name: member.weighed(member.decision_function(context, nodes), predictor.target)
                for name, member in predictor.members.items()
                if name in asked
            }
            answers |= {
                name: answers[name] + one[:, at] for name, one in self._by_links.items() if name in asked
            }
            odds.append(
                predictor.target.standing(predictor.blended(answers, self._has[at]), self._chosen[at])
            )
        return np.concatenate(odds)

    def _cells(self, causes: list[Cause], weights: np.ndarray) -> list[str]:
        shown: list[list[str]] = [[] for _ in self._rows]
        for at in np.argsort(-weights.round(3), kind="stable"):
            if weights[at] >= _LEAST:
                shown[causes[at][0]].append(f"{causes[at][1]} +{weights[at]:.1f}")
        return ["; ".join(some[:_SHOWN]) for some in shown]


def _places(causes: list[Cause]) -> np.ndarray:
    return np.array([place for place, _ in causes], np.int64)
