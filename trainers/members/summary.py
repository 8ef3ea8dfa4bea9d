"""Sums over a task's rows, in spaces that all tasks share. Rows come and go by addition.

They choose among tasks (`trainers/routing.py`), tell unfamiliar rows, and give opinions of their own.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from mscgl.graphs.columns import Column, fit_columns
from mscgl.graphs.task import Graph, Labelled, TrainingTask
from mscgl.models.ngrams import Counts
from mscgl.trainers import familiarity
from mscgl.trainers.familiarity import Gauge, Sign
from mscgl.trainers.members.member import Fit, Lesson, Member, News, Scene, dense_modalities, judged, widened
from mscgl.trainers.moments import Frame, Gaussians, Moments, discriminants
from mscgl.trainers.scaling import Scaling, stored_scalings
from mscgl.trainers.store.weights import Arrays, Weights
from mscgl.trainers.tallies import Bayes, Tally, cell_keys, text_keys

TEXT, COLUMN = "text", "column "
_FOLDS, _ROWS, _CELLS = 5, 4096, 2**23
_ENTRIES, _ENTRIES_A_CLASS = 350_000, 200
"""The most that the text's tally keeps, unless the classes are many. The columns' keep a fifth of that."""
_SHARPENING = 5.0


class Summary(Member):
    """Class sizes, the `Moments` of each modality, and a `Tally` of the text and of each column."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        spec, self.sizes = weights.spec, self.arrays["sizes"]
        self.frames = {name: Frame(scaling) for name, scaling in stored_scalings(self.arrays).items()}
        self.columns = {COLUMN + one["name"]: Column(**one) for one in spec["columns"]}
        self.tallies = {name: Tally.of(self.arrays, name) for name in [TEXT] * spec["text"] + [*self.columns]}
        self.gauges = [Gauge(**gauge) for gauge in spec["gauges"]]

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return bool(dense_modalities(graph) or graph.columns) or graph.texts is not None

    @classmethod
    def fit(cls, task: TrainingTask, lessons: Sequence[Lesson], trained: Labelled) -> Fit:
        graph, classes, held = task.graph, len(task.classes), judged(task)
        whole = cls._empty(graph)._counting(graph, trained, classes)
        held_out, signs = whole.held_out(graph, held, trained)
        spec = whole.weights.spec | {
            "gauges": [gauge.model_dump(mode="json") for gauge in familiarity.fit_gauges(signs)],
            "sharpness": {name: _sharpness(signs[f"distance {name}"].values) for name in whole.frames},
        }
        return Fit(Weights(whole.arrays, spec), held_out)

    def held_out(self, graph: Graph, rows: Labelled, counted: Labelled) -> tuple[np.ndarray, dict[str, Sign]]:
        """Each fold's answers and signs, by the sums without those `counted` rows that are in its groups."""
        scene, folds, answers, found = Scene(graph), rows.folds(_FOLDS), [], []
        for fold in (rows.of(folds == number) for number in np.unique(folds)):
            rest = self._counting(
                graph, counted.of(np.isin(counted.groups, fold.groups)), len(self.sizes), -1
            )
            answers.append(rest.answer(scene, fold.nodes))
            found.append(rest.signs(scene, fold.nodes))
        order = folds.argsort(kind="stable").argsort()
        return np.concatenate(answers, axis=1)[:, order], {
            name: sign._replace(values=np.concatenate([one[name].values for one in found])[order])
            for name, sign in found[0].items()
        }

    def unaided(self, graph: Graph, rows: Labelled) -> np.ndarray:
        """The likeliest output of each of some rows that are in the sums, as if it were not."""
        factors = [*(self.weights.spec["sharpness"][name] for name in self.frames), 1]
        step = max(_FOLDS, _CELLS // len(self.sizes))
        parts = (
            rows.of(np.arange(len(rows.nodes))[start : start + step])
            for start in range(0, len(rows.nodes), step)
        )
        return np.concatenate(
            [np.tensordot(factors, self.held_out(graph, one, one)[0], 1).argmax(1) for one in parts]
        )

    def answer(self, scene: Scene, rows: np.ndarray) -> np.ndarray:
        """An opinion for each modality, and one for the tallies with the classes' sizes."""
        found = np.zeros((len(self.frames) + 1, len(rows), len(self.sizes)), np.float32)
        for place, (name, frame) in enumerate(self.frames.items()):
            distances = self._gaussians[name].distances(frame.points(scene.graph.modalities[name], rows))
            found[place] = -distances / 2 * self.has(scene, name, rows)[:, None]
        found[-1] = np.log(self.sizes + 0.5) / 4
        for name, bayes in self._bayes.items():
            found[-1] += bayes.logits(self.keys(scene, name, rows), len(rows))
        return found

    def take_in(self, news: News) -> Weights:
        classes = len(news.classes)
        rest = self._counting(news.graph, news.removed, classes, sign=-1) if len(news.removed.nodes) else self
        whole = rest._counting(news.graph, news.added, classes)
        if len(news.sample.nodes) < familiarity.FEWEST_SAMPLED:
            return whole.weights
        signs = whole.held_out(news.graph, news.sample, news.added)[1]
        gauges = [gauge.following(signs).model_dump(mode="json") for gauge in self.gauges]
        return Weights(whole.arrays, whole.weights.spec | {"gauges": gauges})

    def moments(self, name: str) -> Moments:
        return Moments.of(self.arrays, name)

    def has(self, scene: Scene, name: str, rows: np.ndarray) -> np.ndarray:
        """[rows]: whether each has that modality."""
        missing = scene.graph.modalities[name].missing
        return np.ones(len(rows), bool) if missing is None else ~missing[rows]

    def content(self, scene: Scene, name: str, rows: np.ndarray) -> Hashable:
        """All that `keys` depends on."""
        if column := self.columns.get(name):
            return column, *column.cells(scene.graph, rows)
        return tuple(scene.graph.texts[row] for row in rows) if scene.graph.texts else ()

    def keys(self, scene: Scene, name: str, rows: np.ndarray) -> Counts:
        """What those rows hold for one of the tallies. The last rows' are kept for the next to ask."""
        last: dict[bytes, Counts] = scene.memoised((self.columns.get(name), "keys"), dict)
        if (wanted := rows.tobytes()) not in last:
            last.clear()
            column = self.columns.get(name)
            last[wanted] = cell_keys(column, scene.graph, rows) if column else text_keys(scene.graph, rows)
        return last[wanted]

    def filled(self, scene: Scene, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For each input, whether each row has it."""
        filled = {name: self.has(scene, name, rows) for name in self.frames}
        for name in self.tallies:
            filled[name] = np.bincount(self.keys(scene, name, rows).rows, minlength=len(rows)) > 0
        return filled

    def signs(self, scene: Scene, rows: np.ndarray) -> dict[str, Sign]:
        """Each row's distance and angle to the nearest class, and its share of new n-grams."""
        signs = {}
        for name, frame in self.frames.items():
            modality, gaussians = scene.graph.modalities[name], self._gaussians[name]
            points, ready = frame.points(modality, rows, tamed=False), modality.source.encoder is None
            absent, nearest = (
                np.where(self.has(scene, name, rows), 0, np.nan),
                gaussians.distances(points).min(1),
            )
            signs[f"distance {name}"] = Sign(name, absent + np.log1p(nearest), ready)
            if not ready:
                signs[f"angle {name}"] = Sign(name, absent - gaussians.cosines(points).max(axis=1))
        if TEXT in self.tallies:
            signs["n-grams"] = Sign(TEXT, self._bayes[TEXT].unknown(self.keys(scene, TEXT, rows), len(rows)))
        return signs

    def strangeness(self, scene: Scene, rows: np.ndarray) -> np.ndarray:
        """[rows], as `familiarity` has it. A row with no input and no link is unfamiliar."""
        signs, linked = self.signs(scene, rows), scene.memoised("has", scene.has)[rows] > 0
        parts = [gauge.strangeness(signs) for gauge in self.gauges]
        parts += [
            familiarity.out_of_range(one, scene.graph, rows) for one in self.columns.values() if one.knots
        ]
        return np.max([*parts, 2.0 * ~np.any([linked, *self.filled(scene, rows).values()], axis=0)], axis=0)

    @classmethod
    def _empty(cls, graph: Graph) -> "Summary":
        """With no rows, in the frames of that graph."""
        arrays: Arrays = {"sizes": np.zeros(0, np.int64)}
        columns, text = fit_columns(graph.columns), graph.texts is not None
        for name in dense_modalities(graph):
            scaling = Scaling.fit(graph.modalities[name])
            arrays |= scaling.arrays(name) | Moments.empty(Frame(scaling).unit).arrays(name)
        for name in [TEXT] * text + [COLUMN + column.name for column in columns]:
            arrays |= Tally.empty().arrays(name)
        spec = {"text": text, "columns": [column.model_dump(mode="json") for column in columns], "gauges": []}
        return cls(Weights(arrays, spec))

    def _counting(self, graph: Graph, rows: Labelled, classes: int, sign: int = 1) -> "Summary":
        """With those rows added, or taken away, a few thousand at a time."""
        moments, tallies = {name: self.moments(name) for name in self.frames}, dict(self.tallies)
        scene, sizes, arrays = Scene(graph), widened(self.sizes, classes), dict(self.arrays)
        room = max(_ENTRIES, _ENTRIES_A_CLASS * classes)
        most = {name: room if name == TEXT else room // (5 * len(self.columns)) for name in tallies}
        for start in range(0, max(1, len(rows.nodes)), _ROWS):
            nodes, labels = rows.nodes[start : start + _ROWS], rows.labels[start : start + _ROWS]
            sizes = sizes + sign * np.bincount(labels, minlength=classes)
            for name, frame in self.frames.items():
                has = self.has(scene, name, nodes)
                points = frame.points(graph.modalities[name], nodes[has])
                moments[name] = moments[name].counting(points, labels[has], classes, sign)
            for name, tally in tallies.items():
                tally = tally.cut(2 * most[name], sizes)
                tallies[name] = tally.counting(self.keys(scene, name, nodes), labels, sign)
            for name, filled in self.filled(scene, nodes).items():
                arrays[f"filled.{name}"] = arrays.get(f"filled.{name}", 0) + sign * filled.sum(keepdims=True)
        for name, one in moments.items():
            arrays |= one.arrays(name)
        for name, tally in tallies.items():
            arrays |= tally.cut(most[name], sizes).arrays(name)
        return Summary(Weights(arrays | {"sizes": sizes}, self.weights.spec))

    @cached_property
    def _gaussians(self) -> dict[str, Gaussians]:
        return {name: discriminants([self.moments(name)])[0] for name in self.frames}

    @cached_property
    def _bayes(self) -> dict[str, Bayes]:
        return {name: Bayes([tally], [len(self.sizes)]) for name, tally in self.tallies.items()}


def _sharpness(log_distances: np.ndarray) -> float:
    """What to multiply the Gaussians' log-likelihoods by, since real features are no Gaussians.

    Were they, a squared distance would have a variance of twice its mean. The more it has, the less it says.
    """
    if np.isnan(log_distances).all():
        return 0.0
    distances = familiarity.without_tails(np.expm1(log_distances))
    return float(min(1, _SHARPENING * (distances.mean() + 1e-9) / (distances.var() + 1e-9)))
