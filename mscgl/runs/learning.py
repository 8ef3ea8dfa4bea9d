"""One `learn`, in a run folder whose lock it holds: what is left to do, and where that runs."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mscgl.base.problems import count
from mscgl.base.terminal import Terminal
from mscgl.cluster.addresses import has_cluster
from mscgl.cluster.workers import NO_RAY, Workers, workers
from mscgl.graphs.data.raw import RawTask
from mscgl.graphs.data.task import Task
from mscgl.graphs.encoders.features import Mapper, encode_graph, encode_names, encode_task, release_encoders
from mscgl.graphs.encoders.settings import NO_ENCODER, EncoderSettings
from mscgl.graphs.folders.recipe import Recipe, task_recipe
from mscgl.runs.encoder_choice import EncoderChoice
from mscgl.runs.folder import CONFIG_FILE, require_empty, require_same, write_settings
from mscgl.runs.planning import Plan
from mscgl.runs.recorded import Recorded, is_unchanged
from mscgl.runs.relearning import again, refuse_loss
from mscgl.runs.results import Ledger
from mscgl.runs.settings import RUN_WIDE, RunSettings, run_settings
from mscgl.runs.sources import imported_encoders
from mscgl.search.nas.journal import Journal
from mscgl.trainers.gnn.footprint import machine_memory
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.manifest import Change, Manifest

if TYPE_CHECKING:
    from mscgl.pipeline.stream import StreamSearch
    from mscgl.search.nas.jobs import Store


@dataclass(frozen=True)
class Request:
    """What `learn` was asked for."""

    tasks: Sequence[RawTask]
    from_folders: bool
    again: set[str]
    shrink: bool
    settings: RunSettings
    typed: Collection[str]
    """The keys of the settings that the command itself gave."""
    deadline: float


class Learning:
    """Creating one checks the request."""

    def __init__(self, folder: Path, request: Request, terminal: Terminal) -> None:
        self.folder, self.request, self.settings, self.terminal = folder, request, request.settings, terminal
        self.store = ParameterStore(folder / "store")
        self.journal = Journal(folder)
        self.ledger = Ledger(folder)
        self.store.verify()
        manifest = self.store.manifest()
        records = {record.card.name: record for record in manifest.tasks}
        self.unchanged = {
            raw.name: raw
            for raw in request.tasks
            if raw.name in records and is_unchanged(raw, records[raw.name])
        }
        names = [raw.name for raw in request.tasks if raw.name not in records or raw.name in request.again]
        self.change, done = _change(manifest, names, self.unchanged)
        self._renamed: dict[str, dict[str, str]] = {}
        self.plan = Plan.of(
            [self._prepared(raw) for raw in request.tasks if raw.name in set(names) - done], self.settings
        )

        if self.plan.tasks:
            self.settings.check_plug_ins()
        if not self.store.exists:
            require_empty(folder)
        if is_started(folder) and (folder / CONFIG_FILE).exists():
            both = run_settings(config=folder / CONFIG_FILE), self.settings
            require_same(folder, *(settings.model_dump(mode="json", include=RUN_WIDE) for settings in both))
        self.store.prepare()
        if not (folder / CONFIG_FILE).exists():
            write_settings(folder, self.settings.model_dump(mode="json"))
        for name in sorted({raw.name for raw in request.tasks} - {*names, *self.unchanged}):
            terminal.warn(
                f"{name} has changed since it was learned. It still answers as before; `mscgl update` "
                f"takes in its new labels, and `--relearn {name}` learns it again."
            )

    def run(self, address: str | None) -> None:
        manifest = self.store.manifest()
        if self.ledger.is_behind(manifest):
            self.ledger.measure(self.store, self._earlier(map), machine_memory(self.settings.scale))
        self.ledger.publish(manifest)
        if not self.plan.tasks:
            self.terminal.say(
                f"Nothing new to learn: {self.folder} has {count(len(manifest.tasks), 'task')}."
            )
            return
        if not (address or has_cluster() or self.plan.needs_ray):
            address = NO_RAY
        with (
            workers(address, self.settings.resources, self.plan.resources) as on,
            on.hold(self.store) as store,
        ):
            on.run(self._search(on, store))

    def _prepared(self, raw: RawTask) -> RawTask:
        manifest = self.store.manifest()
        if raw.name not in manifest.names:
            return raw
        recorded = Recorded.of(self.store, raw.name)
        if not self.request.shrink:
            measured = self.ledger.results(manifest).measurements[manifest.names.index(raw.name)]
            refuse_loss(raw, recorded, measured)
        raw, self._renamed[raw.name] = again(raw, recorded, self.settings.seed)
        return raw

    def _search(self, on: Workers, store: "Store") -> "StreamSearch":
        # Imported here, so that bad input is answered before torch loads.
        from mscgl.pipeline.stream import StreamSearch
        from mscgl.runs.finishing import NewTask, all_classes
        from mscgl.runs.monitor import Monitor

        settings, plan, terminal, assignments, new = self.settings, self.plan, self.terminal, [], {}
        terminal.say("\n".join(plan.lines(on.description)))
        earlier = [task.card for task in self.store.manifest().tasks]
        choice = EncoderChoice(self.request.typed, settings.search.effort, on.mapper, terminal.say, earlier)
        for raw in plan.tasks:
            recipe = task_recipe(raw.folder) if self.request.from_folders else None
            encoders, names = self._encoders(recipe), None
            task = encode_task(raw, encoders, on.mapper, terminal.progress, choice.sources(raw, encoders))
            if task.training.names and not raw.split.given:
                source = task.training.names.modalities["text"].source
                names = encode_names(all_classes(raw), source, settings.encoders, on.mapper)
            new[raw.name] = NewTask(raw, task, names)
            origin = {
                "reading": settings.data.model_dump(mode="json"),
                "recipe": recipe and recipe.model_dump(mode="json"),
                "renamed": self._renamed.get(raw.name, {}),
            }
            assignments.append(plan.assignment(raw, task.training, origin))
        release_encoders()
        write_settings(
            self.folder, settings.model_dump(mode="json")
        )  # only now, so a mistyped encoder is not kept
        monitor = Monitor(self.folder, self.store, self._earlier(on.mapper), new, settings, terminal)
        return StreamSearch(
            assignments,
            settings,
            store,
            self.journal,
            monitor,
            share=on.share,
            change=self.change,
            deadline=self.request.deadline,
            workers=on.size,
        )

    def _encoders(self, recipe: Recipe | None) -> EncoderSettings:
        given = imported_encoders(recipe, self.request.typed)
        if not any(member.encoded for member in self.settings.wanted_members().values()):
            given |= {"text": NO_ENCODER, "image": NO_ENCODER}
        return self.settings.encoders.model_copy(update=given)

    def _earlier(self, mapper: Mapper) -> dict[str, Callable[[], Task]]:
        """The learned tasks whose data is at hand, to be split and encoded as before if needed."""

        @functools.cache
        def task(name: str) -> Task:
            raw = Recorded.of(self.store, name).split(self.unchanged[name], self.settings.seed, exactly=True)
            sources = self.store.manifest().task(name).card.sources
            return raw.split.task(
                name, encode_graph(raw, sources, self.settings.encoders, mapper, self.terminal.progress)
            )

        manifest = self.store.manifest()
        return {
            name: functools.partial(task, name)
            for name, raw in self.unchanged.items()
            if raw.split.given or manifest.task(name).rows  # with neither, its test rows are unknown
        }


def is_started(folder: Path) -> bool:
    """Until something is learned there is nothing to protect, and a mistaken setting can be put right."""
    store = ParameterStore(folder / "store")
    return store.exists and (bool(store.manifest().tasks) or Journal(folder).has_scores)


def _change(manifest: Manifest, names: list[str], unchanged: Collection[str]) -> tuple[Change, set[str]]:
    """The change, and its tasks that are done. A command that resumes another is the same change."""
    last = manifest.last
    start = next((one.generation for one in manifest.history if one.number == manifest.parent), 0)
    done = {task.card.name for task in manifest.tasks if task.generation > start}
    if last and (left := set(last.tasks) - done) and left <= set(names):
        return last, done & set(unchanged)
    return Change(what="learn", tasks=tuple(names)), set()
