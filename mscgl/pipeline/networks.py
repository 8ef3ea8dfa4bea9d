"""A task's networks and the store: the stem that they read, what each starts from, and which are kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mscgl.base.hashing import plain
from mscgl.graphs.data.task import TrainingTask
from mscgl.models.gnn.architecture import Architecture
from mscgl.models.gnn.choices import CellChoice
from mscgl.pipeline.assembly import Searched
from mscgl.search.nas.jobs import Origin, Store
from mscgl.search.nas.outcome import Outcome
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.constants import WORTH_GROWING
from mscgl.trainers.gnn.growth import dense_size
from mscgl.trainers.gnn.judging import gain
from mscgl.trainers.gnn.stem import Stem
from mscgl.trainers.members.registry import NETWORK
from mscgl.trainers.stacking.selection import Selection
from mscgl.trainers.store.card import InputRecord
from mscgl.trainers.store.manifest import BlockKey, Manifest, TaskRecord
from mscgl.trainers.store.networks import EnsembleSpec, NetworkRecord, filed
from mscgl.trainers.store.sharing import block_keys, find_reference
from mscgl.trainers.store.weights import Block, Delta, Weights

_STEM = -1


@dataclass(frozen=True)
class Candidate:
    """A trial or a finalist."""

    architecture: Architecture
    trial: int
    finalist: bool
    outcome: Outcome


@dataclass(frozen=True)
class Ensemble:
    """The chosen networks, the largest share first."""

    networks: list[Candidate]
    factors: list[float]
    validation: np.ndarray
    """Its logits, each from a choice that had not seen the row where rows are few."""


class TaskNetworks:
    """`manifest` has only what the task may inherit."""

    def __init__(
        self, task: TrainingTask, settings: LearnerSettings, manifest: Manifest, store: Store
    ) -> None:
        self._settings, self._manifest, self._store = settings, manifest, store
        self._sources = {name: one.source for name, one in task.graph.modalities.items()}
        self.stem = Stem.fit(
            task.graph, settings.search.components, lambda name: [*self._stems(name).values()]
        )
        self.task = replace(task, graph=self.stem.read(task.graph), names=None)
        self._inputs = {
            name: InputRecord(source=one.source, width=one.features.shape[1])
            for name, one in self.task.graph.modalities.items()
        }
        self._elders = [task for task in manifest.tasks if self._builds_on(task)]
        self.first = not any(
            one.key.layer != _STEM and one.key.stem == self.stem.identity for one in manifest.blocks.values()
        )
        """Whether there is no block to start from."""

    def winners(self) -> list[Architecture]:
        """The leading network of the latest task that has any."""
        others = [
            one for one in self._store.manifest().without(self.task.name).tasks if NETWORK in one.members
        ]
        return [_spec(one).networks[0].architecture for one in (self._elders or others)[-1:]]

    def origin(self, architecture: Architecture) -> Origin:
        """An earlier network of that very shape, or else for each cell the newest block that fits."""
        manifest, store = self._manifest, self._settings.store
        keys, choices = self._keys(architecture), [slot.choice for slot in architecture.slots()]
        for task in self._elders[::-1] if store.retention == "exact" else ():
            spec, names = _spec(task), [plain(name) for name in task.card.output_names]
            for place, blocks in enumerate(spec.cells(task.members[NETWORK].blocks)):
                cells = [manifest.blocks[name] for name in blocks]
                same = [(one.key, one.choice) for one in cells] == list(zip(keys, choices, strict=True))
                if same and all(len(manifest.lineage(name)) <= store.depth for name in blocks):
                    known = {name: at for at, name in enumerate(names[: spec.classes])}
                    outputs = tuple(known.get(plain(name), -1) for name in self.task.classes)
                    return Origin(tuple(blocks), task.card.name, place, outputs)
        return Origin(
            tuple(find_reference(manifest, *cell, store) for cell in zip(keys, choices, strict=True))
        )

    def chosen(self, candidates: Sequence[Candidate], selection: Selection) -> Ensemble:
        """Within the budget of a task that builds on others, unless more is clearly better."""
        factors = np.array([selection.temperature(one.outcome.validation) for one in candidates], np.float32)
        logits = factors[:, None, None] * np.array([one.outcome.validation for one in candidates])
        most = self._settings.search.ensemble
        shares, held_out = selection.chosen(logits, most)
        sizes = [one.outcome.size for one in candidates]
        if np.dot(sizes, shares > 0) > (budget := self._budget()):
            fewer = selection.chosen(logits, most, sizes, budget)
            lost = gain(selection.loss(fewer[1]), selection.loss(held_out), len(held_out))
            shares, held_out = fewer if fewer[0].any() and lost < WORTH_GROWING else (shares, held_out)
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return Ensemble([candidates[at] for at in order], (shares * factors)[order].tolist(), held_out)

    def searched(self, ensemble: Ensemble, y: np.ndarray) -> Searched:
        """As a member. `y` is that of the validation rows."""
        task, settings, stem = self.task, self._settings, self.stem
        arrays = {
            key: array for name, one in stem.scalings.items() for key, array in one.arrays(name).items()
        }
        deltas, records, unaided = list[Delta](), [], ensemble.validation.copy()
        for place, (one, factor) in enumerate(zip(ensemble.networks, ensemble.factors, strict=True)):
            architecture, outcome = one.architecture, one.outcome
            arrays |= filed(place, outcome.own)
            choices, references = (
                [slot.choice for slot in architecture.slots()],
                self.origin(architecture).references,
            )
            deltas += map(Delta, self._keys(architecture), choices, references, outcome.deltas)
            unaided += factor * (outcome.unaided - outcome.validation)
            accuracy = task.target.score(outcome.validation, y, np.zeros(len(y), bool))
            figures = {"share": factor, "accuracy": accuracy, "epochs": outcome.epochs}
            records.append(
                NetworkRecord(architecture=architecture, trial=one.trial, finalist=one.finalist, **figures)
            )
        spec = EnsembleSpec(
            networks=records,
            model=settings.model,
            classes=len(task.classes),
            kind=task.kind,
            stems=tuple(stem.bases),
            table=stem.table and stem.table.model_dump(mode="json"),
            linked=task.graph.linked,
            rows=len(task.train.nodes) + settings.training.refit * len(task.val.nodes),
            settings=settings.model_dump(mode="json", include={"training", "store"}),
        )
        weights = Weights(
            arrays, spec.model_dump(mode="json"), deltas=(*deltas, *map(self._stem_delta, stem.bases))
        )
        widths = {name: one.width for name, one in self._inputs.items()}
        dense = sum(dense_size(one.architecture, widths, spec.classes, settings.model) for one in records)
        dense += sum(basis.size for basis in stem.bases.values())
        return Searched(
            weights, ensemble.validation, unaided, " | ".join(str(one.architecture) for one in records), dense
        )

    def _keys(self, architecture: Architecture) -> list[BlockKey]:
        return block_keys(architecture, self._inputs, self._settings.model, self.stem.identity)

    def _builds_on(self, task: TaskRecord) -> bool:
        """Whether its networks read what these do, and may all be inherited."""
        blocks = (
            [self._manifest.blocks.get(name) for name in task.members[NETWORK].blocks]
            if NETWORK in task.members
            else []
        )
        firsts = {
            one.key.modality: (one.key.source, one.key.shape[1])
            for one in blocks
            if one and not one.key.layer
        }
        same = firsts == {name: (one.source, one.width) for name, one in self._inputs.items()}
        clean = all(one and (one.key.layer == _STEM or one.key.stem == self.stem.identity) for one in blocks)
        return same and clean and self._settings.store.sharing != "none"

    def _budget(self) -> float:
        """The numbers that the networks may add."""
        if not self._elders:
            return math.inf
        member = self._elders[0].members[NETWORK]
        first = member.file.numbers + sum(
            self._manifest.blocks[name].file.numbers for name in set(member.blocks)
        )
        return self._settings.store.later_share * first - sum(
            2 * len(one.mean) for one in self.stem.scalings.values()
        )

    def _stems(self, modality: str) -> dict[str, np.ndarray]:
        """The store's latest, by the names of their blocks."""
        wanted = modality, self._sources.get(modality), _STEM
        names = [
            name
            for name, one in self._manifest.blocks.items()
            if (one.key.modality, one.key.source, one.key.layer) == wanted
        ]
        shared = self._settings.store.sharing != "none"
        return {name: self._store.block(name).matrix[0] for name in names[-4:] if shared}

    def _stem_delta(self, modality: str) -> Delta:
        basis = self.stem.bases[modality]
        reference = next(
            (name for name, one in self._stems(modality).items() if np.array_equal(one, basis)), None
        )
        rows = 0 if reference else len(basis)
        key = BlockKey(
            modality=modality, source=self._inputs[modality].source, layer=_STEM, shape=basis.shape
        )
        return Delta(
            key,
            CellChoice.dense("identity"),
            reference,
            Block(np.arange(rows, dtype=np.int32), basis[None, :rows]),
        )


def _spec(task: TaskRecord) -> EnsembleSpec:
    return EnsembleSpec.model_validate(task.members[NETWORK].spec)
