"""Sums over a task's rows, in spaces that all tasks share. Rows come and go by addition.

They choose among tasks, tell unfamiliar rows, and give logits of their own.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from mscgl.graphs.data.arrays import Arrays, chunks
from mscgl.graphs.data.columns import Column, fit_columns
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.task import Graph, Labelled, UpdateBatch, dense_modalities
from mscgl.models.linear.scaling import Scaling, stored_scalings
from mscgl.models.linear.sums import widened
from mscgl.models.statistics.counts import Bayes, CountTable, cell_keys, text_keys
from mscgl.models.statistics.moments import Frame, Gaussians, Moments, discriminants
from mscgl.models.statistics.novelty import (
    FEWEST_SAMPLED,
    NoveltyScore,
    NoveltyThresholds,
    fit_thresholds,
    out_of_range,
    without_tails,
)
from mscgl.models.text.ngrams import Counts

TEXT, COLUMN = "text", "column "
_FOLDS, _ROWS, _CELLS = 5, 4096, 2**23
_ENTRIES, _ENTRIES_A_CLASS = 350_000, 200
"""The most that the text's table keeps, unless the classes are many. The columns' keep a fifth of that."""
_SHARPENING = 5.0


class ClassStatistics:
    """Class sizes, the `Moments` of each modality, and a `CountTable` of the text and of each column."""

    def __init__(self, arrays: Arrays, spec: dict[str, Any]) -> None:
        self.arrays, self.spec, self.sizes = arrays, spec, arrays["sizes"]
        self.frames = {name: Frame(scaling) for name, scaling in stored_scalings(self.arrays).items()}
        self.columns = {COLUMN + one["name"]: Column(**one) for one in spec["columns"]}
        self.tables = {
            name: CountTable.of(self.arrays, name) for name in [TEXT] * spec["text"] + [*self.columns]
        }
        self.thresholds = [NoveltyThresholds(**levels) for levels in spec["gauges"]]

    @classmethod
    def fit(
        cls, graph: Graph, trained: Labelled, held: Labelled, classes: int
    ) -> tuple["ClassStatistics", np.ndarray]:
        """Also gives the `held` rows' out-of-fold logits, on which the novelty thresholds are set."""
        whole = cls._empty(graph)._counting(graph, trained, classes)
        held_out, scores = whole.held_out(graph, held, trained)
        spec = whole.spec | {
            "gauges": [one.model_dump(mode="json") for one in fit_thresholds(scores)],
            "sharpness": {name: _sharpness(scores[f"distance {name}"].values) for name in whole.frames},
        }
        return cls(whole.arrays, spec), held_out

    def held_out(
        self, graph: Graph, rows: Labelled, counted: Labelled
    ) -> tuple[np.ndarray, dict[str, NoveltyScore]]:
        """Each fold's logits and novelty scores, by the sums without the `counted` rows of its groups."""
        context, folds, answers, found = GraphContext(graph), rows.folds(_FOLDS), [], []
        for fold in (rows.of(folds == number) for number in np.unique(folds)):
            rest = self._counting(
                graph, counted.of(np.isin(counted.groups, fold.groups)), len(self.sizes), -1
            )
            answers.append(rest.decision_function(context, fold.nodes))
            found.append(rest.scores(context, fold.nodes))
        order = folds.argsort(kind="stable").argsort()
        return np.concatenate(answers, axis=1)[:, order], {
            name: sign._replace(values=np.concatenate([one[name].values for one in found])[order])
            for name, sign in found[0].items()
        }

    def unaided(self, graph: Graph, rows: Labelled) -> np.ndarray:
        """The likeliest output of each of some rows that are in the sums, as if it were not."""
        factors = [*(self.spec["sharpness"][name] for name in self.frames), 1]
        step = max(_FOLDS, _CELLS // len(self.sizes))
        parts = (rows.of(part) for part in chunks(len(rows.nodes), step))
        return np.concatenate(
            [np.tensordot(factors, self.held_out(graph, one, one)[0], 1).argmax(1) for one in parts]
        )

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        """Logits for each modality, and for the count tables with the classes' sizes."""
        found = np.zeros((len(self.frames) + 1, len(rows), len(self.sizes)), np.float32)
        for place, (name, frame) in enumerate(self.frames.items()):
            distances = self._gaussians[name].distances(frame.points(context.graph.modalities[name], rows))
            found[place] = -distances / 2 * self.has(context, name, rows)[:, None]
        found[-1] = np.log(self.sizes + 0.5) / 4
        for name, bayes in self._bayes.items():
            found[-1] += bayes.logits(self.keys(context, name, rows), len(rows))
        return found

    def partial_fit(self, batch: UpdateBatch) -> "ClassStatistics":
        classes = len(batch.classes)
        rest = (
            self._counting(batch.graph, batch.removed, classes, sign=-1) if len(batch.removed.nodes) else self
        )
        whole = rest._counting(batch.graph, batch.added, classes)
        if len(batch.sample.nodes) < FEWEST_SAMPLED:
            return whole
        scores = whole.held_out(batch.graph, batch.sample, batch.added)[1]
        thresholds = [levels.following(scores).model_dump(mode="json") for levels in self.thresholds]
        return ClassStatistics(whole.arrays, whole.spec | {"gauges": thresholds})

    def moments(self, name: str) -> Moments:
        return Moments.of(self.arrays, name)

    def has(self, context: GraphContext, name: str, rows: np.ndarray) -> np.ndarray:
        """[rows]: whether each has that modality."""
        missing = context.graph.modalities[name].missing
        return np.ones(len(rows), bool) if missing is None else ~missing[rows]

    def content(self, context: GraphContext, name: str, rows: np.ndarray) -> Hashable:
        """All that `keys` depends on."""
        if column := self.columns.get(name):
            return column, *column.cells(context.graph, rows)
        return tuple(context.graph.texts[row] for row in rows) if context.graph.texts else ()

    def keys(self, context: GraphContext, name: str, rows: np.ndarray) -> Counts:
        """What those rows hold for one of the count tables. The last rows' are kept for the next to ask."""
        last: dict[bytes, Counts] = context.memoised((self.columns.get(name), "keys"), dict)
        if (wanted := rows.tobytes()) not in last:
            last.clear()
            column = self.columns.get(name)
            last[wanted] = (
                cell_keys(column, context.graph, rows) if column else text_keys(context.graph, rows)
            )
        return last[wanted]

    def filled(self, context: GraphContext, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For each input, whether each row has it."""
        filled = {name: self.has(context, name, rows) for name in self.frames}
        for name in self.tables:
            filled[name] = np.bincount(self.keys(context, name, rows).rows, minlength=len(rows)) > 0
        return filled

    def scores(self, context: GraphContext, rows: np.ndarray) -> dict[str, NoveltyScore]:
        """Each row's distance and angle to the nearest class, and its share of new n-grams."""
        scores = {}
        for name, frame in self.frames.items():
            modality, gaussians = context.graph.modalities[name], self._gaussians[name]
            points, ready = frame.points(modality, rows, tamed=False), modality.source.encoder is None
            absent = np.where(self.has(context, name, rows), 0, np.nan)
            nearest = gaussians.distances(points).min(1)
            scores[f"distance {name}"] = NoveltyScore(name, absent + np.log1p(nearest), ready)
            if not ready:
                scores[f"angle {name}"] = NoveltyScore(name, absent - gaussians.cosines(points).max(axis=1))
        if TEXT in self.tables:
            scores["n-grams"] = NoveltyScore(
                TEXT, self._bayes[TEXT].unknown(self.keys(context, TEXT, rows), len(rows))
            )
        return scores

    def novelty(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        """[rows], 0 for ordinary and from 1 for unfamiliar. A row with no input and no link is unfamiliar."""
        scores, linked = self.scores(context, rows), context.memoised("has", context.has)[rows] > 0
        parts = [levels.novelty(scores) for levels in self.thresholds]
        parts += [out_of_range(one, context.graph, rows) for one in self.columns.values() if one.knots]
        return np.max([*parts, 2.0 * ~np.any([linked, *self.filled(context, rows).values()], axis=0)], axis=0)

    @classmethod
    def _empty(cls, graph: Graph) -> "ClassStatistics":
        """With no rows, in the frames of that graph."""
        arrays: Arrays = {"sizes": np.zeros(0, np.int64)}
        columns, text = fit_columns(graph.columns), graph.texts is not None
        for name in dense_modalities(graph):
            scaling = Scaling.fit(graph.modalities[name])
            arrays |= scaling.arrays(name) | Moments.empty(Frame(scaling).unit).arrays(name)
        for name in [TEXT] * text + [COLUMN + column.name for column in columns]:
            arrays |= CountTable.empty().arrays(name)
        spec = {"text": text, "columns": [column.model_dump(mode="json") for column in columns], "gauges": []}
        return cls(arrays, spec)

    def _counting(self, graph: Graph, rows: Labelled, classes: int, sign: int = 1) -> "ClassStatistics":
        """With those rows added, or taken away, a few thousand at a time."""
        moments, tables = {name: self.moments(name) for name in self.frames}, dict(self.tables)
        context, sizes, arrays = GraphContext(graph), widened(self.sizes, classes), dict(self.arrays)
        room = max(_ENTRIES, _ENTRIES_A_CLASS * classes)
        most = {name: room if name == TEXT else room // (5 * len(self.columns)) for name in tables}
        for part in chunks(max(1, len(rows.nodes)), _ROWS):
            nodes, labels = rows.nodes[part], rows.labels[part]
            sizes = sizes + sign * np.bincount(labels, minlength=classes)
            for name, frame in self.frames.items():
                has = self.has(context, name, nodes)
                points = frame.points(graph.modalities[name], nodes[has])
                moments[name] = moments[name].counting(points, labels[has], classes, sign)
            for name, table in tables.items():
                table = table.cut(2 * most[name], sizes)
                tables[name] = table.counting(self.keys(context, name, nodes), labels, sign)
            for name, filled in self.filled(context, nodes).items():
                arrays[f"filled.{name}"] = arrays.get(f"filled.{name}", 0) + sign * filled.sum(keepdims=True)
        for name, one in moments.items():
            arrays |= one.arrays(name)
        for name, table in tables.items():
            arrays |= table.cut(most[name], sizes).arrays(name)
        return ClassStatistics(arrays | {"sizes": sizes}, self.spec)

    @cached_property
    def _gaussians(self) -> dict[str, Gaussians]:
        return {name: discriminants([self.moments(name)])[0] for name in self.frames}

    @cached_property
    def _bayes(self) -> dict[str, Bayes]:
        return {name: Bayes([table], [len(self.sizes)]) for name, table in self.tables.items()}


def _sharpness(log_distances: np.ndarray) -> float:
    """What to multiply the Gaussians' log-likelihoods by, since real features are no Gaussians.

    Were they, a squared distance would have a variance of twice its mean. The more it has, the less it says.
    """
    if np.isnan(log_distances).all():
        return 0.0
    distances = without_tails(np.expm1(log_distances))
    return float(min(1, _SHARPENING * (distances.mean() + 1e-9) / (distances.var() + 1e-9)))
