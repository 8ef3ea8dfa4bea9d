"""`tfidf`: the ten lines of scikit-learn that a catalogue's owner would write. It needs no torch."""

import contextlib
import warnings
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from mscgl.graphs.data.columns import fit_columns
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask

COSTS = (0.3, 1.0)


class Wording:
    """A row's text, followed by its category columns."""

    def __init__(self, graph: Graph) -> None:
        self._columns = [column for column in fit_columns(graph.columns) if not column.knots]

    def __call__(self, graph: Graph, nodes: np.ndarray) -> list[str]:
        texts = [graph.texts[node] if graph.texts else "" for node in nodes]
        cells = [column.cells(graph, nodes) for column in self._columns]
        return [" ".join(parts) for parts in zip(texts, *cells, strict=True)]


class Vectoriser:
    """TF-IDF of words and pairs of words, beside that of runs of two to five letters."""

    def fit_transform(self, texts: Sequence[str]) -> sparse.csr_matrix:
        self.parts: list[TfidfVectorizer] = []
        found = []
        for options in ({"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2}):
            with contextlib.suppress(ValueError):  # the texts hold no n-gram of that kind
                found.append((part := TfidfVectorizer(sublinear_tf=True, **options)).fit_transform(texts))
                self.parts.append(part)
        return _joined(found, len(texts))

    def transform(self, texts: Sequence[str]) -> sparse.csr_matrix:
        return _joined([part.transform(texts) for part in self.parts], len(texts))


def _joined(parts: list[sparse.csr_matrix], rows: int) -> sparse.csr_matrix:
    return sparse.hstack(parts or [sparse.csr_matrix((rows, 1))], format="csr")


class Yardstick:
    """A linear SVM, whose cost is chosen on the validation rows. `refit` then adds their labels."""

    def __init__(self, task: TrainingTask, refit: bool = True) -> None:
        self.wording, self._classes = Wording(task.graph), len(task.classes)
        models = self._fitted(task.graph, task.train, COSTS)
        x = self.vectors(task.graph, task.val.nodes)
        scores = [100 * model.score(x, task.val.labels) for model in models]
        self.model, self.validation_accuracy = models[np.argmax(scores)], max(scores)
        self.before_refit = self.validation_accuracy if refit else None
        if refit:
            (self.model,) = self._fitted(task.graph, task.train + task.val, [self.model.C])

    def vectors(self, graph: Graph, nodes: np.ndarray) -> sparse.csr_matrix:
        return self.vectoriser.transform(self.wording(graph, nodes))

    def scores(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """[nodes, classes] margins. A class that had no row gets a margin that cannot win."""
        margins = self.model.decision_function(self.vectors(graph, nodes))
        scores = np.full((len(nodes), self._classes), -1e4)
        scores[:, self.model.classes_] = margins if margins.ndim == 2 else np.outer(margins, [-1, 1])
        return scores

    def __call__(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """Positions in the task's classes."""
        return self.model.predict(self.vectors(graph, nodes))

    @property
    def stored(self) -> int:
        rarities = sum(part.idf_.size for part in self.vectoriser.parts)
        return rarities + self.model.coef_.size + self.model.intercept_.size

    def _fitted(self, graph: Graph, rows: Labelled, costs: Sequence[float]) -> list[LinearSVC]:
        self.vectoriser = Vectoriser()
        x = self.vectoriser.fit_transform(self.wording(graph, rows.nodes))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            return [LinearSVC(C=cost, random_state=0).fit(x, rows.labels) for cost in costs]


def yardstick(task: TrainingTask) -> Yardstick:
    """Fitted on the task's training and validation rows. Call it with a graph and some of its nodes."""
    return Yardstick(task)
