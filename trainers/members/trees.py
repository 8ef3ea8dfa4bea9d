"""Boosted trees on a row's columns and narrow features, its links, and its neighbours' known labels.

Trees cannot be changed, so each lot of labelled rows gets its own: a task's, an update's, an earlier task's.
The answer is the mean of their log-probabilities, by the lots' sizes, in which older ones fade.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mscgl.base.hashing import plain
from mscgl.base.settings import Settings
from mscgl.graphs.data.arrays import Arrays
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.targets import Numbers, Target
from mscgl.graphs.data.task import Graph, Labelled, TrainingTask, UpdateBatch, dense_modalities
from mscgl.models.linear.logistic import centred_logits, tempered_loss
from mscgl.models.linear.votes import mean_votes, unaided_votes, votes
from mscgl.models.tabular.table import GraphTable, narrow_modalities
from mscgl.trainers.constants import TREES_FADING
from mscgl.trainers.gnn.footprint import thin
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from mscgl.trainers.store.weights import Weights

_MOST_CLASSES, _MOST_ROWS, _MOST_LOTS, _FEWEST_ROWS = 12, 40_000, 12, 20
_UNSEEN = -8.0
"""The logit of a class that no lot had."""
_TRUST, _CHANCE = (1, 0.3, 0), 6
"""Earlier tasks' lots count in full, unless less is better by so many nats over the held-out rows."""


class _Lot(Settings):
    table: GraphTable
    outputs: tuple[int, ...]
    """The task's output for each of its classes, or −1 for one that the task lacks."""
    voters: tuple[int, ...]
    """The same for the classes whose votes it reads."""
    weight: float
    places: tuple[float, ...] = ()
    """For numbers, as `Numbers.places`. Its trees then estimate one."""

    def logs(self, said: np.ndarray) -> np.ndarray:
        """From what its trees give."""
        return -np.square(said - np.array(self.places, np.float32)) if self.places else said


@dataclass(frozen=True)
class _Grove:
    """A lot, and its stored trees for each of the `Needs`."""

    lot: _Lot
    stored: Sequence[np.ndarray]

    @classmethod
    def fit(
        cls,
        context: GraphContext,
        table: GraphTable,
        rows: Labelled,
        voted: np.ndarray | None,
        classes: int,
        places: Sequence[float],
    ) -> tuple["_Grove", np.ndarray]:
        """With the rows' held-out log-probabilities."""
        from mscgl.models.tabular.boosting import fit  # LightGBM is slow to import

        lot = _Lot(
            table=table,
            outputs=range(classes) if places else np.unique(rows.labels).tolist(),
            places=places,
            voters=range(classes),
            weight=len(rows.nodes),
        )
        stored, held_out = [], []
        rows = replace(rows, values=np.take(places, rows.labels)[:, None]) if places else rows
        for x in _tables(context, lot, rows.nodes, voted):
            trees, logs = fit(x, rows)
            stored.append(trees)
            held_out.append(lot.logs(logs))
        return cls(lot, stored), np.array(held_out)

    def __call__(self, context: GraphContext, rows: np.ndarray, voted: np.ndarray | None) -> np.ndarray:
        tables = _tables(context, self.lot, rows, voted)
        return np.array([self.lot.logs(forest(x)) for forest, x in zip(self._forests, tables, strict=False)])

    def weighing(self, factor: float) -> "_Grove":
        return replace(self, lot=self.lot.model_copy(update={"weight": factor * self.lot.weight}))

    @cached_property
    def _forests(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        from mscgl.models.tabular.boosting import Forest

        return [Forest(one) for one in self.stored]


class Trees(Member):
    """It has a set of logits for each of the `Needs`, or one where the task has no links."""

    follows_links, lags = True, True

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._classes, self._sets = weights.spec["classes"], weights.spec["sets"]
        self._groves = [
            _Grove(_Lot(**lot), [self.arrays[key] for key in sorted(self.arrays) if key.startswith(f"{at}.")])
            for at, lot in enumerate(weights.spec["lots"])
        ]

    @property
    def reach(self) -> int:
        return 2 if self._sets > 1 else 0

    @classmethod
    def reads(cls, graph: Graph) -> bool:
        return graph.linked or bool(graph.columns or narrow_modalities(graph))

    @classmethod
    def weighed(cls, logits: np.ndarray, target: Target) -> np.ndarray:
        return centred_logits(logits)

    @classmethod
    def suits(cls, task: TrainingTask) -> bool:
        """Each class needs trees of its own, and they find little in plain links."""
        graph, links = task.graph, task.graph.links
        if not dense_modalities(graph) and graph.texts is None and graph.linked:
            return True
        detailed = links.directed or links.weight is not None or links.time is not None
        return (len(task.classes) <= _MOST_CLASSES or isinstance(task.target, Numbers)) and (
            detailed or bool(graph.columns or narrow_modalities(graph))
        )

    @classmethod
    def fit(cls, task: TrainingTask, source_models: Sequence[SourceModel], trained: Labelled) -> Fit:
        held, classes, table = stacking_rows(task), len(task.classes), GraphTable.of(task.graph)
        context, rows = GraphContext(task.graph), thin(trained, _MOST_ROWS, np.random.default_rng(0))
        rows = trained.of(np.isin(trained.groups, trained.groups[np.isin(trained.nodes, rows.nodes)]))

        def voted(table: GraphTable, nodes: np.ndarray) -> np.ndarray | None:
            return unaided_votes(task, table.heard)(nodes) if table.summed else None

        places = task.target.places.tolist() if isinstance(task.target, Numbers) else []
        own, left_out = _Grove.fit(context, table, rows, voted(table, rows.nodes), classes, places)
        inside, logs = np.isin(held.nodes, rows.nodes), own(context, held.nodes, voted(table, held.nodes))
        logs[:, inside] = left_out[:, np.searchsorted(rows.nodes, held.nodes[inside])]
        earlier = next(filter(None, (_inherited(one, table, task.classes) for one in source_models)), [])
        said = [*(one(context, held.nodes, voted(one.lot.table, held.nodes)) for one in earlier), logs]

        def trusting(trust: float) -> tuple[float, list[_Grove], np.ndarray]:
            groves = _followed([one.weighing(trust) for one in earlier], own)
            logits = _mean(groves, said, len(logs), classes)
            loss = len(held.nodes) * tempered_loss(logits[:2][-1], held.labels) - _CHANCE * trust
            return loss, [one for one in groves if one.lot.weight], logits

        _, groves, logits = min(map(trusting, _TRUST if earlier else [0]), key=lambda tried: tried[0])
        complete = (
            task.graph.texts is None
            and task.graph.users is None
            and table.widths.keys() == task.graph.modalities.keys()
        )
        return Fit(_weights(groves, len(logs), classes), logits, len(logs) > 1, complete, len(groves) > 1)

    def decision_function(self, context: GraphContext, rows: np.ndarray) -> np.ndarray:
        said = [
            one(context, rows, _voted(context, one.lot.table, rows, self._classes)) for one in self._groves
        ]
        return _mean(self._groves, said, self._sets, self._classes)

    def partial_fit(self, batch: UpdateBatch) -> Weights:
        """A few rows teach no trees, unless they bring a class."""
        context, classes, groves = GraphContext(batch.graph, batch.known), len(batch.classes), self._groves
        rows, tables = batch.added + batch.reminders, [one.lot.table for one in groves]
        table = max(tables[::-1], key=lambda one: bool(one.summed))
        table = table if batch.graph.linked else table.model_copy(update={"summed": (), "heard": ()})
        if (len(rows.nodes) >= _FEWEST_ROWS and not (groves[-1].lot.places and np.ptp(rows.labels) == 0)) or (
            rows.labels >= self._classes
        ).any():
            rows = thin(rows, _MOST_ROWS, np.random.default_rng(0))
            voted, places = _voted(context, table, rows.nodes, classes), groves[-1].lot.places
            new = _Grove.fit(context, table, rows, voted, classes, places)[0]
            groves = _followed(_without(groves, len(batch.reminders.nodes)), new)
        return _weights(groves, self._sets, classes)


def _voted(context: GraphContext, table: GraphTable, rows: np.ndarray, classes: int) -> np.ndarray | None:
    return votes(context, rows, classes, table.heard) if table.summed else None


def _tables(context: GraphContext, lot: _Lot, rows: np.ndarray, voted: np.ndarray | None) -> list[np.ndarray]:
    """The rows as the trees for each of the `Needs` read them."""
    own = lot.table.own(context.graph, rows)
    if voted is None:
        return [own]
    around = context.memoised(lot.table.model_dump_json(), lambda: lot.table.around(context))[rows]
    voted = voted[:, :, list(lot.voters)] * (np.array(lot.voters) >= 0)
    voted = mean_votes(voted, np.array(lot.places, np.float32)) if lot.places else voted
    return [own, np.hstack([own, around]), np.hstack([own, around, *voted], dtype=np.float32)]


def _mean(groves: Sequence[_Grove], said: Sequence[np.ndarray], sets: int, classes: int) -> np.ndarray:
    """[sets, rows, classes]. A class that only some lots have is as much rarer."""
    totals, weights = np.zeros((sets, said[0].shape[1], classes)), np.zeros(classes)
    for grove, logs in zip(groves, said, strict=True):
        outputs, first = np.unique(grove.lot.outputs, return_index=True)
        first, outputs = first[outputs >= 0], outputs[outputs >= 0]
        totals[:, :, outputs] += grove.lot.weight * logs[:sets, :, first]
        weights[outputs] += grove.lot.weight
    shares = (weights / weights.max()).clip(np.exp(_UNSEEN))
    return (totals / weights.clip(1e-12) + np.log(shares)).astype(np.float32)


def _followed(groves: Sequence[_Grove], new: _Grove) -> list[_Grove]:
    largest = max((one.lot.weight for one in groves), default=0)
    fading = 1 - TREES_FADING * min(1, new.lot.weight / max(largest, 1e-9))
    return [*(one.weighing(fading) for one in groves), new]


def _without(groves: Sequence[_Grove], rows: float) -> list[_Grove]:
    """So many rows are learned again, and no longer count for the latest lots."""
    later = np.cumsum([one.lot.weight for one in groves][::-1])[::-1]
    return [
        one.weighing(np.clip((total - rows) / one.lot.weight, 1e-3, 1))
        for one, total in zip(groves, later, strict=True)
    ]


def _inherited(source: SourceModel, table: GraphTable, classes: Sequence[str]) -> list[_Grove]:
    """Those of an earlier task's lots that read what this one has, and know two of its classes by name."""
    positions = {plain(name): place for place, name in enumerate(classes)}
    moved = np.array([*(positions.get(plain(name), -1) for name in source.classes), -1])
    groves = []
    for grove in Trees(source.weights)._groves:
        outputs = {key: tuple(moved[list(getattr(grove.lot, key))].tolist()) for key in ("outputs", "voters")}
        if grove.lot.table.fits(table) and not grove.lot.places and len({*outputs["outputs"]} - {-1}) > 1:
            groves.append(replace(grove, lot=grove.lot.model_copy(update=outputs)))
    return groves


def _weights(groves: Sequence[_Grove], sets: int, classes: int) -> Weights:
    """Of too many lots the lightest go, but never the only one that has some class."""
    kept = list(groves)
    for grove in sorted(groves[:-1], key=lambda one: one.lot.weight):
        others = [one for one in kept if one is not grove]
        covered = {*grove.lot.outputs} <= {-1, *(output for one in others for output in one.lot.outputs)}
        kept = (
            others
            if covered and (len(kept) > _MOST_LOTS or grove.lot.weight < 0.002 * groves[-1].lot.weight)
            else kept
        )
    arrays: Arrays = {
        f"{at}.{level}": one for at, grove in enumerate(kept) for level, one in enumerate(grove.stored)
    }
    return Weights(
        arrays, {"classes": classes, "sets": sets, "lots": [one.lot.model_dump(mode="json") for one in kept]}
    )
