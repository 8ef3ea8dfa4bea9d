"""Choose among tasks by their summaries, which are comparable where their confidences are not.

Each space that tasks share (an encoder's features, the text's n-grams, a column) gives logits for the classes
of all those tasks. Those of one input are averaged, and those of different inputs added. A task's share is
the sum of its classes' probabilities.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from scipy import sparse

from mscgl.graphs.data.arrays import batches
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.task import Source
from mscgl.models.linear.logistic import log_softmax
from mscgl.models.statistics.classes import TEXT, ClassStatistics
from mscgl.models.statistics.counts import Bayes
from mscgl.models.statistics.moments import discriminants
from mscgl.trainers.constants import (
    COLUMN_WEIGHT,
    FAR_WEIGHT,
    NEAR_WEIGHT,
    NOVELTY_WEIGHT,
    OWN_WEIGHT,
    SIZE_IN_WORDS,
    SIZE_WEIGHT,
)
from mscgl.trainers.inference.predictor import Predictor

_STRAY, _NEVER = 0.01, np.float32(-1e30)

TaskLogits = dict[str, tuple[np.ndarray, np.ndarray]]
"""By task: whether each row has the input, and [rows, classes] logits."""


class _Features:
    """One modality, of the tasks that encode it alike."""

    voice = 1
    """Its weight in the average of an input's spaces."""

    def __init__(self, name: str, by_task: Mapping[str, ClassStatistics]) -> None:
        self.name, self.by_task = name, by_task
        found = discriminants([one.moments(name) for one in by_task.values()])
        self._gaussians = dict(zip(by_task, found, strict=True))
        sharpness = [one.spec["sharpness"][name] for one in by_task.values()]
        self._sharpness = float(np.average(sharpness, 0, [one.sizes.sum() + 1 for one in by_task.values()]))

    def task_logits(self, contexts: Mapping[str, GraphContext], rows: np.ndarray) -> TaskLogits:
        found = {}
        for task in (task for task in self.by_task if task in contexts):
            statistics, context, gaussians = self.by_task[task], contexts[task], self._gaussians[task]
            points = statistics.frames[self.name].points(
                context.graph.modalities[self.name], rows, tamed=False
            )
            logs = -gaussians.distances(points) / 2 - gaussians.log_volume
            found[task] = statistics.has(context, self.name, rows), self._sharpness * logs
        return found


class _Keys:
    """The text's n-grams, or one column."""

    voice = 2

    def __init__(self, name: str, by_task: Mapping[str, ClassStatistics]) -> None:
        self.name, self.by_task = name, by_task
        classes = [len(one.sizes) for one in by_task.values()]
        self._bayes = Bayes([one.tables[name] for one in by_task.values()], classes)
        self._ends = np.cumsum(classes)

    def task_logits(self, contexts: Mapping[str, GraphContext], rows: np.ndarray) -> TaskLogits:
        """Tasks may read a row's text from different columns, but mostly do not."""
        found, read = {}, {}
        for (task, statistics), end in zip(self.by_task.items(), self._ends, strict=True):
            if task in contexts:
                if (content := statistics.content(contexts[task], self.name, rows)) not in read:
                    keys = statistics.keys(contexts[task], self.name, rows)
                    has = np.bincount(keys.rows, minlength=len(rows)) > 0
                    read[content] = has, self._bayes.logits(keys, len(rows))
                has, logits = read[content]
                own, sizes = logits[:, end - len(statistics.sizes) : end], np.log(statistics.sizes + 0.5)
                found[task] = has, own - SIZE_IN_WORDS * sizes if self.name == TEXT else COLUMN_WEIGHT * own
        return found


class Router:
    """Built once for all the tasks of a commit. Threads may share it."""

    def __init__(self, tasks: Mapping[str, Predictor]) -> None:
        self.tasks = tasks
        self._statistics = {
            name: task.statistics for name, task in tasks.items() if task.statistics and task.target.single
        }
        self.unable = {
            name: "it has no summary, as with --preset paper; --relearn gives it one"
            for name in tasks
            if name not in self._statistics
        } | {name: "it predicts no classes" for name, one in tasks.items() if not one.target.single}
        """The tasks that cannot take part, and why."""
        features: dict[tuple[str, Source, int], dict[str, ClassStatistics]] = defaultdict(dict)
        keys: dict[str, dict[str, ClassStatistics]] = defaultdict(dict)
        for task, statistics in self._statistics.items():
            for name in statistics.frames:
                source, width = tasks[task].card.sources[name], tasks[task].card.inputs[name].width
                features[name, source.model_copy(update={"max_tokens": None}), width][task] = statistics
            for name in statistics.tables:
                keys[name][task] = statistics
        spaces: list[_Features | _Keys] = [_Features(name, some) for (name, *_), some in features.items()]
        spaces += [_Keys(name, some) for name, some in keys.items()]
        self._spaces = sorted(spaces, key=lambda space: -len(space.by_task))

    def shares(self, contexts: Mapping[str, GraphContext], rows: np.ndarray) -> np.ndarray:
        """[rows, contexts]: the probability that each row belongs to each task, from itself and its links.

        Each task has its own context of the same rows, which old rows of that task may follow. A task gets 0
        for a row that has none of its inputs, unless the row has no task's.
        """
        if len(contexts) == 1:
            return np.ones((len(rows), 1))
        if not any(context.graph.linked for context in contexts.values()):
            return np.exp(self._own(contexts, rows))
        around = next(iter(contexts.values())).memoised((self, *contexts), lambda: _Surroundings(contexts))
        if len(unheard := around.unheard(rows)):
            around.logs[unheard] = self._own(contexts, unheard)
        return np.exp(log_softmax(around.logits(rows)))

    def _own(self, contexts: Mapping[str, GraphContext], rows: np.ndarray) -> np.ndarray:
        """The logarithms of the shares, from the rows' own inputs."""
        classes = sum(len(self._statistics[task].sizes) for task in contexts)
        parts = (self._part(contexts, part) for part in batches(rows, classes))
        return np.vstack([np.empty((0, len(contexts))), *parts])

    def _part(self, contexts: Mapping[str, GraphContext], rows: np.ndarray) -> np.ndarray:
        """A space that only some tasks have divides among those what the wider spaces leave them.

        Where no space is shared by all, it also counts against a task that it finds the row unfamiliar.
        """
        sizes = [self._statistics[task].sizes for task in contexts]
        owners = np.repeat(np.arange(len(contexts)), list(map(len, sizes)))
        found = [
            (space, *_side_by_side(space.task_logits(contexts, rows), contexts, owners, len(rows)))
            for space in self._spaces
        ]
        offered = np.any([has for _, has, _ in found], axis=0)
        offered |= (blank := ~offered.any(axis=1))[:, None]
        total = np.where(offered[:, owners], SIZE_WEIGHT * np.log(np.concatenate(sizes) + 0.5), _NEVER)
        shared = np.any([(has == offered).all(axis=1) for _, has, _ in found], axis=0)
        if len(some := np.flatnonzero(~shared & ~blank)):
            odd = [self._statistics[task].novelty(context, rows[some]) for task, context in contexts.items()]
            total[some] -= NOVELTY_WEIGHT * np.transpose(odd).clip(max=3)[:, owners]
        for space, has, logits in found:
            rivals = (
                other.voice * (one.sum(axis=1) > 1) for other, one, _ in found if other.name == space.name
            )
            logits *= space.voice / np.maximum(sum(rivals), space.voice)[:, None]
            inside = has[:, owners]
            before, after = (_log_sum(np.where(inside, one, _NEVER)) for one in (total, total + logits))
            total += np.where(inside, logits - after + before, 0)
        return log_softmax(
            np.logaddexp.reduceat(total, np.searchsorted(owners, range(len(contexts))), axis=1)
        )


def _side_by_side(
    task_logits: TaskLogits, tasks: Collection[str], owners: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """[rows, tasks] and [rows, classes], with zeros for the tasks that give no logits."""
    has, logits = np.zeros((rows, len(tasks)), bool), np.zeros((rows, len(owners)))
    for place, task in enumerate(tasks):
        if task in task_logits:
            has[:, place], logits[:, owners == place] = task_logits[task]
    return has, logits


def _log_sum(logits: np.ndarray) -> np.ndarray:
    highest = logits.max(axis=1, keepdims=True)
    return highest + np.log(np.exp(logits - highest).sum(axis=1, keepdims=True))


class _Surroundings:
    """The links of the rows that all the contexts begin with, and what each of those rows says of itself."""

    def __init__(self, contexts: Mapping[str, GraphContext]) -> None:
        ids = [context.graph.ids for context in contexts.values()]
        differing = (row for row, names in enumerate(zip(*ids, strict=False)) if len(set(names)) > 1)
        common = next(differing, min(map(len, ids)))
        self._links = sparse.csr_array((common, common), dtype=np.float32)
        self._old, self._known = np.zeros((2, common, len(contexts)), np.float32)
        for place, context in enumerate(contexts.values()):
            own = context.adjacency()[:common]
            self._links = self._links.maximum(own[:, :common])
            self._old[:, place] = own[:, common:].sum(axis=1)
            self._known[context.known.nodes[context.known.nodes < common], place] = 1
        self._degrees = np.diff(self._links.indptr)[:, None] + self._old.sum(axis=1, keepdims=True)
        self.logs = np.full((common, len(contexts)), np.nan, np.float32)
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
        others = NEAR_WEIGHT * self._mean(rows, told) + FAR_WEIGHT / np.sqrt(degrees.clip(1)) * self._mean(
            rows, far
        )
        return np.where(degrees, OWN_WEIGHT, 1) * self.logs[rows] + others

    def _mean(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Over the neighbours. An old row of a task speaks for that task."""
        return (self._links[rows] @ values + self._old[rows] * _word(1.0)) / self._degrees[rows].clip(1)


def _word(shares: np.ndarray | float) -> np.ndarray:
    """What a neighbour with those shares says for each task. Links stray, so it rules none out."""
    return np.log1p(shares / _STRAY)
