"""Settle, before any work starts, how each task will be trained and on how many workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mscgl.base.errors import InputError
from mscgl.base.problems import Problems, count
from mscgl.graphs.data.arrays import in_half_precision
from mscgl.graphs.data.raw import RawTask
from mscgl.graphs.data.task import TrainingTask
from mscgl.pipeline.assignment import Assignment
from mscgl.runs.settings import RunSettings
from mscgl.search.resources import ResourceSettings
from mscgl.trainers.gnn.footprint import Footprint, footprint, machine_memory

_USUAL_WIDTH = 768
"""Stands in for the width of features that are not encoded yet."""
_METHODS = {"controller": "the controller", "random": "random search", "tpe": "TPE"}
_WORKERS_SHARE, _FEW_NODES = 0.85, 20_000


@dataclass(frozen=True)
class Plan:
    """The tasks to learn, each with its footprint."""

    tasks: Sequence[RawTask]
    footprints: dict[str, Footprint]
    settings: RunSettings

    @classmethod
    def of(cls, tasks: Sequence[RawTask], settings: RunSettings) -> "Plan":
        """Refuses at once the tasks that cannot fit, and fixed cells for a modality that none has."""
        store, width = settings.store, settings.model.width
        grown = store.first_rows + store.depth * store.rows + store.spare_rows
        units = width if store.retention == "overwrite" else min(width, grown)
        memory, footprints, problems = _WORKERS_SHARE * machine_memory(settings.scale), {}, Problems()
        for task in tasks:
            widths = {name: summary.width or _USUAL_WIDTH for name, summary in task.modalities.items()}
            with problems.collecting():
                size = len(task.ids), task.edges.shape[1]
                footprints[task.name] = footprint(task.name, *size, widths, units, settings.scale, memory)
        problems.raise_if_any()
        modalities = {name for task in tasks for name in task.modalities}
        if tasks and (unknown := settings.search.space.cells.keys() - modalities):
            raise InputError(f"setting search.space.cells: no task has the modality {min(unknown)!r}")
        return cls(tasks, footprints, settings)

    def assignment(self, raw: RawTask, task: TrainingTask, origin: dict[str, Any]) -> Assignment:
        """What the search is given. A sampled task's features go to the workers in half precision."""
        if sampled := self.footprints[raw.name].sampled:
            folder = self.settings.encoders.cache_folder
            modalities = {
                name: replace(modality, features=in_half_precision(modality.features, folder))
                for name, modality in task.graph.modalities.items()
            }
            task = replace(task, graph=replace(task.graph, modalities=modalities))
        return Assignment(task, raw.fingerprint, sampled, raw.own_ids, origin)

    @property
    def needs_ray(self) -> bool:
        """Small tasks that will have no trial are learned in less time than Ray takes to start."""
        searches = any(one.searched for one in self.settings.wanted_members().values())
        return bool(self.settings.resources.workers) or any(
            len(task.ids) > _FEW_NODES
            or (
                searches
                and self.settings.search.worth_probing("text" in task.to_encode, bool(len(task.links)))
            )
            for task in self.tasks
        )

    def resources(self) -> ResourceSettings:
        """For the Ray that is up: no more workers than a GPU's memory holds, or a machine's."""
        from mscgl.cluster.resources import fitted_to_gpus, fitted_to_memory, request_for
        from mscgl.cluster.runtime import is_local

        largest = max(footprint.bytes for footprint in self.footprints.values())
        resources = fitted_to_gpus(self.settings.resources, largest)
        if not is_local():
            return fitted_to_memory(resources, largest)
        capacity = request_for(resources).capacity()
        fitting = max(1, int(_WORKERS_SHARE * machine_memory(self.settings.scale) // largest))
        return resources.model_copy(update={"workers": min(resources.workers or capacity, capacity, fitting)})

    def lines(self, devices: str) -> list[str]:
        """The plan in words."""
        search, scale = self.settings.search, self.settings.scale
        method = _METHODS.get(search.method or "controller", search.method)
        tried = count(search.trials or search.most_trials, "architecture")
        tried += "" if search.trials else ", as long as they add something"
        lines = [
            f"Learning {count(len(self.tasks), 'task')} on {devices}.",
            f"For each, {method} tries up to {tried}.",
        ]
        for task in self.tasks:
            lines.append(
                f"  {task.name}: {count(len(task.ids), 'node')}, {count(task.edges.shape[1], 'edge')}, "
                f"{task.split.target}; {', '.join(task.modalities)}"
            )
            lines += [f"    {note}" for note in task.notes]
            if self.footprints[task.name].sampled:
                lines.append(
                    f"    sampled: searching on {scale.search_nodes:,} nodes, and retraining on batches"
                )
        return lines
