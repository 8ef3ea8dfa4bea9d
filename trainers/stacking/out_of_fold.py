"""Fit a task's blend on its members' held-out logits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mscgl.graphs.data.context import Needs
from mscgl.graphs.data.targets import Classes, Tags, Target
from mscgl.graphs.data.task import Labelled, TrainingTask
from mscgl.models.linear.logistic import PRIOR, centred_logits, weigh
from mscgl.trainers.metrics import macro_f1
from mscgl.trainers.stacking.acceptance import Record
from mscgl.trainers.stacking.blend import Blend, by_member

_FEWEST_ROWS = 20
"""A blend needs this many rows that meet its needs, or else the one below it serves."""
_DOMINANT_SHARE = 0.8
_STACKING_CELLS, _FEWEST_STACKED, _MOST_STACKED = 2_000_000, 2_000, 20_000


@dataclass(frozen=True)
class OutOfFold:
    """The members' held-out logits for some labelled rows, and their blend."""

    target: Target
    rows: Labelled
    has: np.ndarray
    """[rows]: the most `Needs` that each meets."""
    logits: np.ndarray
    """[needs, rows, classes]: blended as if each row met just those."""
    weights: Mapping[str, np.ndarray]
    curvature: np.ndarray
    lone: np.ndarray
    """[rows] bool: those of a class that the task would not have without them. They stand for unseen ones."""

    @classmethod
    def of(
        cls,
        rows: Labelled,
        has: np.ndarray,
        target: Target,
        held_out: Mapping[str, tuple[Needs | None, np.ndarray]],
        lone: np.ndarray | None = None,
        complete: Collection[str] = (),
    ) -> "OutOfFold":
        """Fit each blend on the rows that meet its needs, from the members that need no more.

        A member whose needs are None has a set of logits for each blend. `lone` is needed if `rows` are only
        some of the labelled ones. The `complete` members stand alone unless the others add more than chance.
        """
        lone = rows.lone() if lone is None else lone
        parts = {name: centred_logits(logits) for name, (_, logits) in sorted(held_out.items())}
        stack = np.concatenate([np.empty((0, len(has), target.width), np.float32), *parts.values()])
        own = [(held_out[name][0], at) for name, part in parts.items() for at in range(len(part))]
        needs = np.array([at if least is None else least for least, at in own])
        only = np.array([least is None for least, _ in own], bool)
        leads = np.array([name in complete for name, part in parts.items() for _ in part], bool)
        flat = np.zeros((len(Needs), len(stack)), np.float32)
        curvature = np.zeros((len(Needs), *[len(stack)] * 2))
        for level in Needs:
            used, meets = np.where(only, needs == level, needs <= level), _telling(has >= level, lone)
            if level and (meets.sum() < _FEWEST_ROWS or level not in needs):
                flat[level], curvature[level] = flat[level - 1], curvature[level - 1]
            elif used.any():
                used = _needed(stack[:, meets], rows.y[meets], used, used & leads)
                flat[level, used], curvature[level][np.ix_(used, used)] = weigh(
                    stack[used][:, meets], rows.y[meets]
                )
        weights = by_member(flat, {name: part.transpose(1, 0, 2) for name, part in parts.items()})
        return cls(target, rows, has, np.tensordot(flat, stack, 1), weights, curvature, lone)

    @property
    def blended(self) -> np.ndarray:
        """[rows, classes]: each row by its own blend."""
        return self.logits[self.has, np.arange(len(self.has))]

    def on(self, nodes: np.ndarray) -> "OutOfFold":
        """For those of its rows that are among the nodes."""
        kept = np.isin(self.rows.nodes, nodes)
        rows, logits = self.rows.of(kept), self.logits[:, kept]
        return replace(self, rows=rows, has=self.has[kept], logits=logits, lone=self.lone[kept])

    def joined(
        self, name: str, needs: Needs, held_out: np.ndarray, unaided: np.ndarray | None = None
    ) -> "OutOfFold":
        """With a member that could hold out only these rows. They weigh it against the others as a whole.

        If it reads labels, `unaided` are its logits when it is shown none.
        """
        own = centred_logits(held_out)
        factors, logits = np.zeros((len(Needs), 1 + len(own)), np.float32), self.logits.copy()
        factors[:, 0] = 1
        for level in range(needs if self.weights else Needs.ROW, len(Needs)):
            own = centred_logits(held_out if unaided is None or level == Needs.LABELS else unaided)
            meets = self.has >= level
            meets = _telling(meets if meets.sum() >= _FEWEST_ROWS else np.ones_like(meets), self.lone)
            both = np.concatenate([self.logits[level][None], own])
            pull = PRIOR * np.diag([8, *np.square(own).mean(axis=(1, 2)) + 1e-9])
            factors[level] = weigh(both[:, meets], self.rows.y[meets], (factors[level], pull))[0]
            if not self.weights:  # alone, it keeps its order of the classes whatever a few rows say
                factors[level, 1:] = factors[level, 1:].clip(0.01)
            logits[level] = np.tensordot(factors[level], both, 1)
        weights = {other: part * factors[:, :1] for other, part in self.weights.items()} | {
            name: factors[:, 1:]
        }
        before = sum(part.shape[1] for other, part in self.weights.items() if other < name)
        curvature = self.curvature
        for axis in (1, 2):
            curvature = np.insert(curvature, [before] * len(own), 0, axis)
        return replace(self, logits=logits, weights=dict(sorted(weights.items())), curvature=curvature)

    def blend(self) -> Blend:
        """As it is stored."""
        target, parts = self.target, []
        offsets, cut = (
            _decision_offsets(self.blended, self.rows.labels),
            target.cut(self.blended, self.rows.y),
        )
        offsets = offsets if target.single else 0 * offsets
        for level in Needs:
            rows = self.has >= level
            if not level or rows.sum() >= _FEWEST_ROWS:
                held, lone, logits = self.rows.of(rows), self.lone[rows], self.logits[level, rows]
                logits[lone, held.labels[lone]] = -np.inf
                predicted, chances = target.decide(logits + offsets), target.link(logits)
                confidence, true = chances[np.arange(len(lone)), predicted], np.where(lone, -1, held.labels)
                if isinstance(target, Tags):  # the first output stands for the right tags, whichever they are
                    said = target.columns(chances, cut)
                    right = (target.encode(said["prediction"].tolist())[1] == held.y).all(axis=1)
                    confidence, predicted, true = said["confidence"], 0 * predicted, right - 1
                found = np.full(len(lone), level), confidence, true, predicted, held.groups
                parts.append(Record.of(*(one[target.judged(predicted, true)] for one in found)))
        return Blend(self.weights, offsets, self.curvature, sum(parts[1:], parts[0]), cut=cut)

    def accuracy(self, offsets: np.ndarray | float = 0) -> float:
        """The target's score."""
        return self.target.score(self.blended + offsets, self.rows.y, self.lone)


def _needed(stack: np.ndarray, labels: np.ndarray, every: np.ndarray, few: np.ndarray) -> np.ndarray:
    """Which sets to weigh, by Akaike's criterion."""

    def cost(used: np.ndarray) -> float:
        weights = weigh(stack[used], labels)[0]
        return len(labels) * Classes.loss(np.tensordot(weights, stack[used], 1), labels) + used.sum()

    return min(few, every, key=cost) if few.any() else every


def _telling(rows: np.ndarray, lone: np.ndarray) -> np.ndarray:
    """A lone row is found by its class's name or not at all, which says nothing of the members' worth."""
    return rows & ~lone if (rows & ~lone).sum() >= _FEWEST_ROWS else rows


def _decision_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Zeros, unless one class dominates.

    Then the likeliest class is nearly always that one, which is accurate and useless. So the offsets are
    −τ·log(count) (Menon et al., 2021), for the τ between 0 and 1 with the best macro-F1.
    """
    classes = logits.shape[1]
    counts = np.bincount(labels, minlength=classes)
    if counts.max() < _DOMINANT_SHARE * counts.sum():
        return np.zeros(classes, np.float32)
    rarity = -np.log(counts.clip(1) / counts.max(), dtype=np.float32)
    candidates = [tau * rarity for tau in np.linspace(0, 1, 11, dtype=np.float32)]
    return max(candidates, key=lambda offsets: macro_f1(labels, (logits + offsets).argmax(axis=1)))


def stacking_rows(task: TrainingTask) -> Labelled:
    """The rows that the blend is fitted on: all training and validation rows, or a sample of a large task.

    Rows that earlier tasks have seen are left out. Where rows have times, only the validation rows are
    later than all that a member was fitted on.
    """
    timed = task.graph.times is not None
    total, random = len(task.train.nodes) * (not timed) + len(task.val.nodes), np.random.default_rng(0)
    share = np.clip(_STACKING_CELLS // len(task.classes), _FEWEST_STACKED, _MOST_STACKED) / total
    train, val = (
        part.of(np.sort(random.permutation(len(part.nodes))[: max(1, int(share * len(part.nodes)))]))
        for part in (task.train, task.val)
    )
    return val if timed else train.of(~np.isin(train.nodes, task.seen)) + val


def lone_rows(task: TrainingTask, rows: Labelled) -> np.ndarray:
    """As `OutOfFold.lone`."""
    if not task.target.single:
        return np.zeros(len(rows.nodes), bool)
    if task.graph.times is not None:
        return ~np.isin(rows.labels, task.train.labels)
    both = task.train + task.val
    return np.isin(rows.nodes, both.nodes[both.lone()])
