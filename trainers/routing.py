"""Choose among tasks by their summaries, which are comparable where their confidences are not.

Each space that tasks share (an encoder's features, the text's n-grams, a column) gives logits for the classes
of all those tasks. Those of one input are averaged, and those of different inputs added. A task's share is
the sum of its classes' probabilities.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from scipy import sparse

from mscgl.graphs.task import Source
from mscgl.trainers.blend import log_softmax
from mscgl.trainers.members.member import Scene
from mscgl.trainers.members.summary import TEXT, Summary
from mscgl.trainers.moments import discriminants
from mscgl.trainers.predictor import Predictor
from mscgl.trainers.tallies import Bayes

_ROWS, _CELLS = 2048, 2**22
_SIZE_WEIGHT, _SIZE_IN_WORDS = 0.3, 0.3
"""Of the logarithm of a class's size, of which the counts of words hold enough already."""
_COLUMN_WEIGHT, _STRANGENESS_WEIGHT = 0.4, 2.0
_OWN, _NEAR, _FAR, _STRAY = 0.48, 0.33, 0.8, 0.01
"""The weights of a linked row, of its neighbours and of theirs, fitted on citations and co-purchases."""
_NEVER = np.float32(-1e30)

Opinions = dict[str, tuple[np.ndarray, np.ndarray]]
"""By task: whether each row has the input, and [rows, classes] logits."""


class _Features:
    """One modality, of the tasks that encode it alike."""

    voice = 1
    """Its weight in the average of an input's spaces."""

    def __init__(self, name: str, summaries: Mapping[str, Summary]) -> None:
        self.name, self.summaries = name, summaries
        found = discriminants([one.moments(name) for one in summaries.values()])
        self._gaussians = dict(zip(summaries, found, strict=True))
        sharpness = [one.weights.spec["sharpness"][name] for one in summaries.values()]
        self._sharpness = float(np.average(sharpness, 0, [one.sizes.sum() + 1 for one in summaries.values()]))

    def opinions(self, scenes: Mapping[str, Scene], rows: np.ndarray) -> Opinions:
        found = {}
        for task in (task for task in self.summaries if task in scenes):
            summary, scene, gaussians = self.summaries[task], scenes[task], self._gaussians[task]
            points = summary.frames[self.name].points(scene.graph.modalities[self.name], rows, tamed=False)
            logs = -gaussians.distances(points) / 2 - gaussians.log_volume
            found[task] = summary.has(scene, self.name, rows), self._sharpness * logs
        return found


class _Keys:
    """The text's n-grams, or one column."""

    voice = 2

    def __init__(self, name: str, summaries: Mapping[str, Summary]) -> None:
        self.name, self.summaries = name, summaries
        classes = [len(one.sizes) for one in summaries.values()]
        self._bayes = Bayes([one.tallies[name] for one in summaries.values()], classes)
        self._ends = np.cumsum(classes)

    def opinions(self, scenes: Mapping[str, Scene], rows: np.ndarray) -> Opinions:
        """Tasks may read a row's text from different columns, but mostly do not."""
        found, read = {}, {}
        for (task, summary), end in zip(self.summaries.items(), self._ends, strict=True):
            if task in scenes:
                if (content := summary.content(scenes[task], self.name, rows)) not in read:
                    keys = summary.keys(scenes[task], self.name, rows)
                    has = np.bincount(keys.rows, minlength=len(rows)) > 0
                    read[content] = has, self._bayes.logits(keys, len(rows))
                has, logits = read[content]
                own, sizes = logits[:, end - len(summary.sizes) : end], np.log(summary.sizes + 0.5)
                found[task] = has, own - _SIZE_IN_WORDS * sizes if self.name == TEXT else _COLUMN_WEIGHT * own
        return found


class Router:
    """Built once for all the tasks of a commit. Threads may share it."""

    def __init__(self, tasks: Mapping[str, Predictor]) -> None:
        self.tasks = tasks
        self._summaries = {name: task.summary for name, task in tasks.items() if task.summary}
        self.unable = {
            name: "it has no summary, as with release 0.1 or --preset paper; --relearn gives it one"
            for name in tasks
            if name not in self._summaries
        }
        """The tasks that cannot take part, and why."""
        features: dict[tuple[str, Source, int], dict[str, Summary]] = defaultdict(dict)
        keys: dict[str, dict[str, Summary]] = defaultdict(dict)
        for task, summary in self._summaries.items():
            for name in summary.frames:
                source, width = tasks[task].card.sources[name], tasks[task].card.inputs[name].width
                features[name, source.model_copy(update={"max_tokens": None}), width][task] = summary
            for name in summary.tallies:
                keys[name][task] = summary
        spaces: list[_Features | _Keys] = [_Features(name, some) for (name, *_), some in features.items()]
        spaces += [_Keys(name, some) for name, some in keys.items()]
        self._spaces = sorted(spaces, key=lambda space: -len(space.summaries))

    def shares(self, scenes: Mapping[str, Scene], rows: np.ndarray) -> np.ndarray:
        """[rows, scenes]: the probability that each row belongs to each task, from itself and its links.

        Each task has its own scene of the same rows, which old rows of that task may follow. A task gets 0
        for a row that has none of its inputs, unless the row has no task's.
        """
        if len(scenes) == 1:
            return np.ones((len(rows), 1))
        if not any(scene.graph.edges.size for scene in scenes.values()):
            return np.exp(self._own(scenes, rows))
        around = next(iter(scenes.values())).memoised((self, *scenes), lambda: _Surroundings(scenes))
        if len(unheard := around.unheard(rows)):
            around.logs[unheard] = self._own(scenes, unheard)
        return np.exp(log_softmax(around.logits(rows)))

    def _own(self, scenes: Mapping[str, Scene], rows: np.ndarray) -> np.ndarray:
        """The logarithms of the shares, from the rows' own inputs."""
        step = max(1, min(_ROWS, _CELLS // sum(len(self._summaries[task].sizes) for task in scenes)))
        parts = (self._part(scenes, rows[start : start + step]) for start in range(0, len(rows), step))
        return np.vstack([np.empty((0, len(scenes))), *parts])

    def _part(self, scenes: Mapping[str, Scene], rows: np.ndarray) -> np.ndarray:
        """A space that only some tasks have divides among those what the wider spaces leave them.

        Where no space is shared by all, it also counts against a task that it finds the row unfamiliar.
        """
        sizes = [self._summaries[task].sizes for task in scenes]
        owners = np.repeat(np.arange(len(scenes)), list(map(len, sizes)))
        found = [
            (space, *_side_by_side(space.opinions(scenes, rows), scenes, owners, len(rows)))
            for space in self._spaces
        ]
        offered = np.any([has for _, has, _ in found], axis=0)
        offered |= (blank := ~offered.any(axis=1))[:, None]
        total = np.where(offered[:, owners], _SIZE_WEIGHT * np.log(np.concatenate(sizes) + 0.5), _NEVER)
        shared = np.any([(has == offered).all(axis=1) for _, has, _ in found], axis=0)
        if len(some := np.flatnonzero(~shared & ~blank)):
            odd = [self._summaries[task].strangeness(scene, rows[some]) for task, scene in scenes.items()]
            total[some] -= _STRANGENESS_WEIGHT * np.transpose(odd).clip(max=3)[:, owners]
        for space, has, logits in found:
            rivals = (
                other.voice * (one.sum(axis=1) > 1) for other, one, _ in found if other.name == space.name
            )
            logits *= space.voice / np.maximum(sum(rivals), space.voice)[:, None]
            inside = has[:, owners]
            before, after = (_log_sum(np.where(inside, one, _NEVER)) for one in (total, total + logits))
            total += np.where(inside, logits - after + before, 0)
        return log_softmax(np.logaddexp.reduceat(total, np.searchsorted(owners, range(len(scenes))), axis=1))


def _side_by_side(
    opinions: Opinions, tasks: Collection[str], owners: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """[rows, tasks] and [rows, classes], with zeros for the tasks that have no opinion."""
    has, logits = np.zeros((rows, len(tasks)), bool), np.zeros((rows, len(owners)))
    for place, task in enumerate(tasks):
        if task in opinions:
            has[:, place], logits[:, owners == place] = opinions[task]
    return has, logits


def _log_sum(logits: np.ndarray) -> np.ndarray:
    highest = logits.max(axis=1, keepdims=True)
    return highest + np.log(np.exp(logits - highest).sum(axis=1, keepdims=True))


class _Surroundings:
    """The links of the rows that all the scenes begin with, and what each of those rows says of itself."""

    def __init__(self, scenes: Mapping[str, Scene]) -> None:
        ids = [scene.graph.ids for scene in scenes.values()]
        differing = (row for row, names in enumerate(zip(*ids, strict=False)) if len(set(names)) > 1)
        common = next(differing, min(map(len, ids)))
        self._links = sparse.csr_array((common, common), dtype=np.float32)
        self._old, self._known = np.zeros((2, common, len(scenes)), np.float32)
        for place, scene in enumerate(scenes.values()):
            own = scene.adjacency()[:common]
            self._links = self._links.maximum(own[:, :common])
            self._old[:, place] = own[:, common:].sum(axis=1)
            self._known[scene.known.nodes[scene.known.nodes < common], place] = 1
        self._degrees = np.diff(self._links.indptr)[:, None] + self._old.sum(axis=1, keepdims=True)
        self.logs = np.full((common, len(scenes)), np.nan, np.float32)
        """The logarithms of each row's own shares, once they were needed."""

    def unheard(self, rows: np.ndarray) -> np.ndarray:
        """Those within two links of the rows that have no `logs` yet."""
        for _ in range(2):
            rows = np.union1d(rows, self._links[rows].indices)
        return rows[np.isnan(self.logs[rows, 0])]

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """A row, its neighbours and theirs. Labels count from neighbours only: two steps may lead back."""
        labelled, near = self._known.sum(axis=1, keepdims=True), np.unique(self._links[rows].indices)
        said, far = _word(np.exp(np.nan_to_num(self.logs))), np.zeros_like(self.logs)
        far[near] = self._mean(near, said)
        told = np.where(labelled, _word(self._known / labelled.clip(1)), said)
        degrees = self._degrees[rows]
        others = _NEAR * self._mean(rows, told) + _FAR / np.sqrt(degrees.clip(1)) * self._mean(rows, far)
        return np.where(degrees, _OWN, 1) * self.logs[rows] + others

    def _mean(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Over the neighbours. An old row of a task speaks for that task."""
        return (self._links[rows] @ values + self._old[rows] * _word(1.0)) / self._degrees[rows].clip(1)


def _word(shares: np.ndarray | float) -> np.ndarray:
    """What a neighbour with those shares says for each task. Links stray, so it rules none out."""
    return np.log1p(shares / _STRAY)
