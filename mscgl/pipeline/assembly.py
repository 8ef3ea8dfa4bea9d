"""One task's members, from what it may inherit to what is committed."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from mscgl.base.errors import InputError
from mscgl.base.hashing import plain
from mscgl.graphs.data.columns import fit_columns
from mscgl.graphs.data.context import GraphContext, Needs
from mscgl.graphs.data.splits import TRAIN
from mscgl.graphs.data.task import Labelled, TrainingTask
from mscgl.pipeline.assignment import Assignment
from mscgl.search.nas.jobs import Store
from mscgl.search.nas.statistics import statistics
from mscgl.search.settings import STEERING, LearnerSettings
from mscgl.trainers.members.member import Fit, Member, SourceModel, blended
from mscgl.trainers.members.registry import NETWORK, PRIOR, member_named
from mscgl.trainers.stacking.out_of_fold import OutOfFold, stacking_rows
from mscgl.trainers.store.card import Contribution, InputRecord, TaskCard
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.weights import Trained, Weights

_TEACHERS = 4


@dataclass(frozen=True, eq=False)
class MemberJob:
    """Fit one member that needs no search."""

    name: str
    member: type[Member]
    data: Callable[[], TrainingTask]
    store: Store
    teachers: Mapping[str, tuple[str, ...]]
    """The earlier tasks that have this member, each with the names of its outputs."""
    refit: bool

    def __call__(self, device: torch.device) -> Iterator[Fit]:
        task = self.data()
        source_models = [
            SourceModel(names, self.store.member(one, self.name)) for one, names in self.teachers.items()
        ]
        fit = self.member.fit(task, source_models, task.train + task.val if self.refit else task.train)
        if self.refit and task.graph.times is not None:  # no row may be judged by a fit on later ones
            fit = replace(self.member.fit(task, source_models, task.train), weights=fit.weights)
        yield fit


@dataclass(frozen=True)
class Searched:
    """The networks that the search has trained, as one member."""

    weights: Weights
    validation: np.ndarray
    """Its logits, from before any refit, for `Assembly.validation`'s rows."""
    unaided: np.ndarray
    """The same with no label shown."""
    architecture: str
    dense_parameters: int


class Assembly:
    """The cheap members are fitted first. A searched network is then worth what it adds to their blend."""

    def __init__(self, assignment: Assignment, settings: LearnerSettings, store: Store) -> None:
        task, self._assignment, self._settings, self._store = assignment.task, assignment, settings, store
        rows = Rows.of_task(task, assignment.own_ids, store.manifest().salt, settings.training.refit)
        self.manifest, seen, self._declined = store.inheritance(task.name, rows)
        """Only what this task may start from."""
        if settings.store.sharing == "none":
            seen, self._declined = np.zeros_like(seen), ()
        self._rows = replace(
            rows, parts=np.where(seen, TRAIN, rows.parts).astype(np.int8), counted=rows.counted | seen
        )
        nodes = np.sort(np.concatenate([task.train.nodes, task.val.nodes, task.tested]))[seen]
        moved = np.isin(task.val.nodes, nodes)
        self.task = task = replace(
            task, train=task.train + task.val.of(moved), val=task.val.of(~moved), seen=nodes
        )
        members = {
            name: member
            for name, member in settings.wanted_members().items()
            if isinstance(task.target, member.targets) and member.reads(task.graph)
            if settings.members or member.suits(task)
        }
        members = {name: member for name, member in members.items() if not member.intercepts}
        if not any(member.needs == Needs.ROW or member.searched for member in members.values()):
            wanted = ", ".join(settings.wanted_members())
            raise InputError(f"{task.name}: of the members {wanted}, none can answer its rows alone")
        self.searches = any(member.searched for member in members.values())
        self._cheap = {name: member for name, member in members.items() if not member.searched}
        self.alone = not self._cheap
        """Whether the networks are."""
        if not self.alone and isinstance(task.target, (prior := member_named(PRIOR)).targets):
            self._cheap[PRIOR] = prior
        self.fits: dict[str, Fit] = {}

        names = set(map(plain, task.classes))
        borrows = settings.store.sharing != "none" and self._cheap and task.target.single
        earlier = self.manifest.tasks[::-1] if borrows else []
        self._teachers = sorted(earlier, key=lambda one: names.isdisjoint(map(plain, one.card.classes)))[
            :_TEACHERS
        ]
        self.inputs = {
            name: InputRecord(source=modality.source, width=modality.features.shape[1])
            for name, modality in task.graph.modalities.items()
        }
        self._steering = settings.model_dump(
            mode="json", include=set(STEERING), exclude={"scale": {"memory_gib"}}
        )
        digest = hashlib.sha256(json.dumps(self._steering).encode()).hexdigest()[:8]
        self.search = f"{assignment.fingerprint}.{digest}"
        """A search that was cut off goes on only with the same data and the same settings."""

    def jobs(self, data: Callable[[], TrainingTask]) -> list[MemberJob]:
        """`data` gives `self.task` on a worker. Each job's report belongs in `fits`."""
        refit = self._settings.training.refit
        return [
            MemberJob(name, one, data, self._store, self._teaching(name), refit)
            for name, one in self._cheap.items()
        ]

    @property
    def fitted(self) -> bool:
        return len(self.fits) == len(self._cheap)

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """The cheap members' blend, once they are `fitted`."""
        rows = stacking_rows(self.task)
        has = GraphContext(self.task.graph, self.task.train).has()[rows.nodes]
        return self._blended(rows, has, self.fits)

    @cached_property
    def validation(self) -> OutOfFold:
        """The same on validation rows alone, which are all that a network can hold out."""
        return self.out_of_fold.on(self.task.val.nodes)

    def trained(self, networks: Searched | None, trials: int) -> Trained:
        """The task, with or without networks."""
        task, graph, classes, final = self.task, self.task.graph, len(self.task.classes), self.validation
        members, blend = {name: self.fits[name].weights for name in self._cheap}, self.out_of_fold.blend()
        if networks:
            needs = Needs.LINKS if graph.linked else Needs.ROW
            final = final.joined(NETWORK, needs, networks.validation, networks.unaided)
            blend = final.blend()
        growing = {name for name, member in self._cheap.items() if member.grows()}
        quick = {name for name in growing if not self._cheap[name].lags}
        if any(self._cheap[name].needs == Needs.ROW for name in quick - {PRIOR}):
            growing = quick
        if growing != self._cheap.keys() or (networks and growing == quick):
            blend = replace(blend, spare=self._among(growing).weights, settled=classes)
        numbers = sum(array.size for weights in members.values() for array in weights.arrays.values())
        numbers += sum(array.size for array in blend.arrays().values())
        dense, teachers = (
            networks.dense_parameters if networks else 0,
            tuple(one.card.name for one in self._teachers),
        )
        card = TaskCard(
            name=task.name,
            fingerprint=self._assignment.fingerprint,
            kind=task.kind,
            classes=task.classes,
            outputs=tuple(range(classes)),
            sizes=(task.train + task.val).sizes(classes).tolist(),
            cells_by_value=True,
            inputs=self.inputs,
            columns=tuple(fit_columns(graph.columns)),
            linked=graph.linked,
            kinds=graph.links.kinds,
            links=graph.links.reading,
            timed=graph.times is not None,
            users=graph.users is not None,
            structure=statistics(task, final.accuracy()),
            borrowed={name: tuple(self._teaching(name)) for name in self._cheap if self.fits[name].borrowed},
            declined=self._declined,
            steering=self._steering,
            search=self.search,
            trials=trials,
            architecture=networks.architecture if networks else "none",
            validation_accuracy=final.accuracy(blend.offsets),
            dense_parameters=numbers + dense,
            dense_network=dense,
            contributions=self._contributions(networks, final),
            **self._assignment.origin,
        )
        members |= {NETWORK: networks.weights} if networks else {}
        return Trained(card, members, blend.arrays(), self._rows, teachers)

    def _teaching(self, member: str) -> dict[str, tuple[str, ...]]:
        teachers = self._teachers if self._cheap[member].borrows else []
        return {one.card.name: one.card.output_names for one in teachers if member in one.members}

    def _blended(self, rows: Labelled, has: np.ndarray, names: Iterable[str]) -> OutOfFold:
        return blended(self.task, rows, has, {name: (self._cheap[name], self.fits[name]) for name in names})

    def _among(self, names: Iterable[str]) -> OutOfFold:
        return self._blended(self.out_of_fold.rows, self.out_of_fold.has, names)

    def _contributions(self, networks: Searched | None, final: OutOfFold) -> dict[str, Contribution]:
        whole, found, prior = self.out_of_fold, {}, self._cheap.keys() & {PRIOR}

        def accuracy(names: set[str]) -> float:
            return self._among(names | prior).accuracy()

        for name in (name for name in self._cheap if name not in prior):
            found[name] = Contribution(
                alone=accuracy({name}), gain=whole.accuracy() - accuracy(self._cheap.keys() - {name})
            )
        if networks:
            alone = final.target.score(networks.validation, final.rows.y, np.zeros_like(final.lone))
            found[NETWORK] = Contribution(alone=alone, gain=final.accuracy() - self.validation.accuracy())
        return found
