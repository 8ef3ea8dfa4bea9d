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
from mscgl.graphs.data.task import Labelled, TrainingTask
from mscgl.pipeline.assignment import Assignment
from mscgl.search.nas.jobs import Store
from mscgl.search.settings import STEERING, LearnerSettings
from mscgl.trainers.members.member import Fit, Member, SourceModel
from mscgl.trainers.members.registry import NETWORK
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
        yield self.member.fit(task, source_models, task.train + task.val if self.refit else task.train)


@dataclass(frozen=True)
class Searched:
    """A network that the search has trained."""

    weights: Weights
    validation: np.ndarray
    """Its logits, from before any refit, for `Assembly.validation`'s rows."""
    unaided: np.ndarray | None
    """The same with no label shown, if it reads labels."""
    architecture: str
    dense_parameters: int


class Assembly:
    """The cheap members are fitted first. A searched network is then worth what it adds to their blend."""

    def __init__(self, assignment: Assignment, settings: LearnerSettings, store: Store) -> None:
        task, self._assignment, self._settings, self._store = assignment.task, assignment, settings, store
        self._rows = Rows.of_task(task, assignment.own_ids, store.manifest().salt, settings.training.refit)
        self.manifest, seen = store.inheritance(task.name, self._rows)
        """Only what this task may start from."""
        members = {
            name: member
            for name, member in settings.wanted_members().items()
            if isinstance(task.target, member.targets) and member.reads(task.graph)
        }
        if not any(member.needs == Needs.ROW or member.searched for member in members.values()):
            wanted = ", ".join(settings.wanted_members())
            raise InputError(f"{task.name}: of the members {wanted}, none can answer its rows alone")
        self.searches = any(member.searched for member in members.values())
        self._cheap = {name: member for name, member in members.items() if not member.searched}
        self.fits: dict[str, Fit] = {}

        names = set(map(plain, task.classes))
        earlier = [] if settings.store.sharing == "none" or not self._cheap else self.manifest.tasks[::-1]
        self._teachers = sorted(earlier, key=lambda one: names.isdisjoint(map(plain, one.card.classes)))[
            :_TEACHERS
        ]
        nodes = np.sort(np.concatenate([task.train.nodes, task.val.nodes, task.tested]))
        self.task = replace(task, seen=nodes[seen]) if self._teachers else task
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

        def teachers(name: str) -> dict[str, tuple[str, ...]]:
            return {one.card.name: one.card.output_names for one in self._teachers if name in one.members}

        refit = self._settings.training.refit
        return [
            MemberJob(name, one, data, self._store, teachers(name), refit)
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

    def joined(self, *networks: Searched) -> OutOfFold:
        """`validation` with some networks."""
        out_of_fold, needs = self.validation, Needs.LINKS if self.task.graph.linked else Needs.ROW
        for place, one in enumerate(networks):
            out_of_fold = out_of_fold.joined(_network(place), needs, one.validation, one.unaided)
        return out_of_fold

    def trained(self, networks: list[Searched], trials: int) -> Trained:
        """The task, with any number of networks."""
        task, graph, classes = self.task, self.task.graph, len(self.task.classes)
        final = self.joined(*networks)
        blend = final.blend() if networks else self.out_of_fold.blend()
        growing = {name for name, member in self._cheap.items() if member.grows()}
        if networks or growing != self._cheap.keys():
            blend = replace(blend, spare=self._among(growing).weights, settled=classes)
        members = {name: self.fits[name].weights for name in self._cheap}
        numbers = sum(array.size for weights in members.values() for array in weights.arrays.values())
        numbers += sum(array.size for array in blend.arrays().values())
        dense = sum(network.dense_parameters for network in networks)
        card = TaskCard(
            name=task.name,
            fingerprint=self._assignment.fingerprint,
            classes=task.classes,
            outputs=tuple(range(classes)),
            sizes=np.bincount((task.train + task.val).labels, minlength=classes).tolist(),
            cells_by_value=True,
            inputs=self.inputs,
            columns=tuple(fit_columns(graph.columns)),
            linked=graph.linked,
            kinds=graph.kinds,
            steering=self._steering,
            search=self.search,
            trials=trials,
            architecture=" | ".join(network.architecture for network in networks) or "none",
            validation_accuracy=final.accuracy(blend.offsets),
            dense_parameters=numbers + dense,
            dense_network=dense,
            contributions=self._contributions(networks, final),
            **self._assignment.origin,
        )
        members |= {_network(place): network.weights for place, network in enumerate(networks)}
        teachers = tuple(one.card.name for one in self._teachers)
        return Trained(card, members, blend.arrays(), self._rows, teachers)

    def _blended(self, rows: Labelled, has: np.ndarray, names: Iterable[str]) -> OutOfFold:
        held_out = {name: (self._cheap[name].needs, self.fits[name].held_out) for name in names}
        return OutOfFold.of(rows, has, self.task.target, held_out, self.task.train + self.task.val)

    def _among(self, names: Iterable[str]) -> OutOfFold:
        return self._blended(self.out_of_fold.rows, self.out_of_fold.has, names)

    def _contributions(self, networks: list[Searched], final: OutOfFold) -> dict[str, Contribution]:
        whole, found = self.out_of_fold, {}

        def accuracy(names: set[str]) -> float:
            return self._among(names).accuracy()

        for name in self._cheap:
            found[name] = Contribution(
                alone=accuracy({name}), gain=whole.accuracy() - accuracy(self._cheap.keys() - {name})
            )
        stages = [*(self.joined(*networks[:count]) for count in range(len(networks))), final]
        for place, network in enumerate(networks):
            before, after = stages[place].accuracy(), stages[place + 1].accuracy()
            alone = 100 * np.mean(network.validation.argmax(axis=1) == final.rows.labels)
            found[_network(place)] = Contribution(alone=alone, gain=after - before)
        return found


def _network(place: int) -> str:
    return f"{NETWORK}.{place + 1}" if place else NETWORK
