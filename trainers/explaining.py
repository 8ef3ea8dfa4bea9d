"""Why a row got its class: the words, columns and neighbours that weighed most, and the rows most like it.

A weight is a change in the log-odds of the predicted class. A word or a cell weighs what is lost when it is
left out, with the encoders' features held as they are. A neighbour weighs what its link adds, alone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from scipy import sparse, special

from mscgl.graphs.task import Graph, Labelled
from mscgl.models.ngrams import MOST_LETTERS
from mscgl.trainers.blend import opinions
from mscgl.trainers.members.member import Needs, Scene, dense_modalities
from mscgl.trainers.members.words import Words
from mscgl.trainers.predictor import Outputs, Predictor
from mscgl.trainers.scaling import Scaling
from mscgl.trainers.vocabulary import count_grams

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
            x = scaling.read(graph.modalities[name], rows)
            yield x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-6)
        if isinstance(words := self._predictor.members.get("words"), Words):
            x = words.lexicon.vocabulary.vectors(count_grams(graph, rows, self._predictor.card.columns))
            yield (sparse.diags_array(x.power(2).sum(axis=1).clip(1e-12) ** -0.5) @ x).tocsc()


def explain(
    predictor: Predictor, scene: Scene, rows: np.ndarray, outputs: Outputs, examples: Examples | None = None
) -> dict[str, list[str]]:
    """By column name, a cell for each row. A task has the columns for what it reads."""
    found: dict[str, list[str]] = {}
    for start in range(0, len(rows), _ROWS):
        part = slice(start, start + _ROWS)
        case, cells = _Case(predictor, scene, rows[part], outputs.predicted[part]), {}
        if scene.graph.texts is not None:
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

    def __init__(self, predictor: Predictor, scene: Scene, rows: np.ndarray, classes: np.ndarray) -> None:
        self._predictor, self._scene, self._rows = predictor, scene, rows
        self._answers, self._has = predictor.answers(scene, rows), scene.memoised("has", scene.has)[rows]
        self._chosen = np.array(predictor.card.outputs) == classes[:, None]
        self._alone = [name for name in self._answers if predictor.members[name].needs == Needs.ROW]
        self.graph = scene.graph.unlinked().of(rows)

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
        scene, names = self._scene, self._predictor.card.output_names
        labels = scene.memoised("labels", lambda: _spread(scene.known, len(scene.graph.ids)))
        causes, ends = [], []
        for place, row in enumerate(self._rows):
            others = scene.adjacency()[[row]].indices
            for other in others[np.argsort(labels[others] < 0, kind="stable")[:_MOST_TRIED]]:
                label = f" ({names[labels[other]]})" if labels[other] >= 0 else ""
                causes.append((place, scene.graph.ids[other] + label))
                ends.append((row, other))
        linked = [name for name in self._answers if name not in self._alone]
        if not causes or not linked:
            return [""] * len(self._rows)
        own, others = np.transpose(ends)
        pairs, places = np.arange(2 * len(ends)).reshape(2, -1), _places(causes)
        apart = scene.graph.unlinked().of(np.concatenate([own, others]))
        kinds = {kind: pairs[:, scene.adjacency(kind)[own, others] > 0] for kind in scene.graph.links}
        known = Labelled(pairs[1], labels[others]).of(labels[others] >= 0)
        joined = Scene(replace(apart, edges=pairs, links=kinds), known, scene.memory)
        return self._cells(
            causes, self._odds(places, joined, linked) - self._odds(places, Scene(apart), linked)
        )

    def _lost(self, causes: list[Cause], variants: Graph) -> list[str]:
        if not causes:
            return [""] * len(self._rows)
        places, scene = _places(causes), Scene(variants)
        return self._cells(causes, self._odds(places, scene, []) - self._odds(places, scene, self._alone))

    def _odds(self, places: np.ndarray, scene: Scene, asked: Sequence[str]) -> np.ndarray:
        """For the scene's first nodes, which stand for the rows at `places`. Only the `asked` see them."""
        predictor, odds = self._predictor, []
        longest = max(map(len, scene.graph.texts or ()), default=0)
        step = _LETTERS // int(np.clip(longest, 1, MOST_LETTERS))
        slices = np.split(np.arange(len(places)), range(step, len(places), step))
        for nodes in chain.from_iterable(map(predictor.parts, slices)):
            at = places[nodes]
            answers = {name: answer[:, at] for name, answer in self._answers.items()}
            answers |= {name: opinions(predictor.members[name].answer(scene, nodes)) for name in asked}
            logits, chosen = predictor.blend.logits(answers, self._has[at]), self._chosen[at]
            pro, contra = (special.logsumexp(np.where(side, logits, -1e4), 1) for side in (chosen, ~chosen))
            odds.append(pro - contra)
        return np.concatenate(odds)

    def _cells(self, causes: list[Cause], weights: np.ndarray) -> list[str]:
        shown: list[list[str]] = [[] for _ in self._rows]
        for at in np.argsort(-weights.round(3), kind="stable"):
            if weights[at] >= _LEAST:
                shown[causes[at][0]].append(f"{causes[at][1]} +{weights[at]:.1f}")
        return ["; ".join(some[:_SHOWN]) for some in shown]


def _places(causes: list[Cause]) -> np.ndarray:
    return np.array([place for place, _ in causes], np.int64)


def _spread(known: Labelled, nodes: int) -> np.ndarray:
    """[nodes]: each one's label, or -1."""
    labels = np.full(nodes, -1)
    labels[known.nodes] = known.labels
    return labels
