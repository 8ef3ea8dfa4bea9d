"""What `compare` and `tune` share: a stream as each seed splits it, and a folder of records about it."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from mscgl.base.configuration import flatten, read_yaml
from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.problems import listed
from mscgl.base.terminal import Terminal
from mscgl.cluster.workers import workers
from mscgl.graphs.data.raw import RawTask
from mscgl.graphs.data.task import Graph, Task
from mscgl.graphs.encoders.features import Mapper, encode_names, encode_task, release_encoders
from mscgl.graphs.encoders.settings import NO_ENCODER, EncoderSettings
from mscgl.graphs.folders.recipe import task_recipe
from mscgl.graphs.folders.streams import visible
from mscgl.pipeline.method_runs import METHODS, MSCGL
from mscgl.runs.encoder_choice import EncoderChoice
from mscgl.runs.folder import CONFIG_FILE, locked, pin_settings
from mscgl.runs.planning import Plan
from mscgl.runs.settings import RunSettings
from mscgl.runs.sources import StreamSource, imported_encoders, read_tasks
from mscgl.trainers.baselines.settings import ENCODER_FINETUNE, NETWORKS, TFIDF, BaselineSettings
from mscgl.trainers.settings import TrainingSettings
from mscgl.trainers.store import migrations

if TYPE_CHECKING:
    from mscgl.search.schedule import Schedule

Splits = Mapping[int, Sequence[Task]]
_FREE_SETTINGS = (
    "resources",
    "data",
    "encoders.cache",
    "encoders.batch_size",
    "encoders.choose",
    "scale.memory_gib",
)


@dataclass(frozen=True)
class Variant:
    """A method under some settings."""

    method: str
    settings: RunSettings
    any_task: bool = False

    def read_settings(self) -> dict[str, Any]:
        """The settings that this method reads, but for the seed. A change to any other keeps its records."""
        if self.method == MSCGL or self.method not in METHODS:
            return self.settings.model_dump(mode="json", exclude={"seed", "baselines"})
        read: dict[str, Any] = {"encoders": True, "scale": True}
        if self.method == TFIDF:
            read = {"training": {"refit"}}
        elif self.method == ENCODER_FINETUNE:
            read = {"encoders": True, "baselines": {"encoder"}, "training": True}
        elif self.method in NETWORKS:
            own = BaselineSettings.model_fields.keys() - {*NETWORKS, "encoder"}
            read |= {
                "baselines": {*own, self.method},
                "training": TrainingSettings.model_fields.keys() - own,
                "model": {"literal"},
                "search": {"space": {"self_path"}},
            }
        return self.settings.model_dump(mode="json", include=read)


class Experiment:
    """Reading checks the stream, so bad input is answered before anything is written, or Ray starts."""

    def __init__(
        self,
        stream: StreamSource,
        out: str | Path,
        settings: RunSettings,
        seeds: Iterable[int],
        typed: Collection[str] = (),
    ) -> None:
        """`typed` are the keys of the settings that the command itself gave."""
        from_folders = isinstance(stream, str | os.PathLike)
        if not isinstance(stream, str | os.PathLike) and not hasattr(stream, "to_dict"):
            stream = list(stream)  # it is read once for each seed
        self.folder, self.settings = Path(out).expanduser(), settings
        self._raw = {seed: read_tasks(stream, settings.model_copy(update={"seed": seed})) for seed in seeds}
        self.seeds, self.tasks = list(self._raw), next(iter(self._raw.values()))
        self.records, self._typed = self.folder / "records", typed
        self._imported = {
            task.name: imported_encoders(task_recipe(task.folder) if from_folders else None, typed)
            for task in self.tasks
        }

    def sampled(self, settings: RunSettings) -> Collection[str]:
        """The tasks that are too large to train on whole. Refuses those that cannot fit at all."""
        return {name for name, each in Plan.of(self.tasks, settings).footprints.items() if each.sampled}

    def lack(self, method: str) -> str | None:
        """What a task lacks for that method to learn it, if anything."""
        for task in self.tasks:
            encoded = [kind for kind in task.to_encode if getattr(self._encoders(task), kind) != NO_ENCODER]
            if method != MSCGL and not task.kind.type.single:
                return f"{task.name} has no classes, which are all that the baselines predict"
            if method == TFIDF and "text" not in task.to_encode:
                return f"{task.name} has no text"
            if method == ENCODER_FINETUNE and "text" not in encoded:
                return f"{task.name} has no text and encoder"
            if method in {*METHODS} - {MSCGL, TFIDF} and not (encoded or task.ready.keys()):
                return f"{task.name} has no features"
        return None

    def require_same_inputs(self) -> None:
        """With no task named, any task's row is put to every task."""
        first, *others = ({name: one.width for name, one in task.modalities.items()} for task in self.tasks)
        for task, inputs in zip(self.tasks[1:], others, strict=True):
            if inputs != first:
                raise InputError(
                    f"--any-task: {task.name} has other modalities or widths than {self.tasks[0].name}"
                )

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder, which must be empty or hold records of this very stream."""
        path, now = self.records / "tasks.yaml", {task.name: task.fingerprint for task in self.tasks}
        now |= {
            name: f"{now[name]} {sorted(given.items())}" for name, given in self._imported.items() if given
        }
        with locked(self.folder):
            if not path.exists():
                others = [each for each in visible(self.folder) if each != self.records or visible(each)]
                if others:
                    raise InputError(
                        f"{self.folder} holds other files ({others[0].name}); choose an empty folder"
                    )
            elif any(map(_holds_work, self.records.glob("*/"))):
                before = read_yaml(path)
                if list(before.items()) != list(now.items()):
                    changed = [name for name in {**before, **now} if before.get(name) != now.get(name)]
                    raise InputError(
                        f"{self.folder} holds results for another stream, which differs in "
                        f"{listed(changed) or 'its order'}. Give another --out folder."
                    )
            write_atomically(path, yaml.safe_dump(now, sort_keys=False, allow_unicode=True).encode())
            yield

    def pinned(self, name: str, variant: Variant, **further: Any) -> Path:
        """The folder of records of that name. Once it holds any, they can only be added to like for like."""
        folder, values = self.records / name, {"method": variant.method, **further, **variant.read_settings()}
        folder.mkdir(exist_ok=True)
        if not _holds_work(folder):
            (folder / CONFIG_FILE).unlink(missing_ok=True)
        now, usual = flatten(values), flatten(Variant(variant.method, RunSettings()).read_settings())
        recorded = flatten(read_yaml(folder / CONFIG_FILE)) if (folder / CONFIG_FILE).exists() else now
        pin_settings(folder, values, [*_FREE_SETTINGS, *migrations.changed_defaults(recorded, now, usual)])
        return folder

    def encoded(self, mapper: Mapper, terminal: Terminal, test: bool) -> Splits:
        """Every seed's tasks, on the same graphs. Unless `test`, they have no test nodes."""
        for raw in self.tasks:
            for note in raw.notes:
                terminal.say(f"  {raw.name}: {note}")
        choice, graphs = EncoderChoice(self._typed, self.settings.search.effort, mapper, terminal.say), []
        for raw in self.tasks:
            encoders = self._encoders(raw)
            chosen = choice.sources(raw, encoders)
            graphs.append(encode_task(raw, encoders, mapper, terminal.progress, chosen).training.graph)

        def task(raw: RawTask, graph: Graph) -> Task:
            whole = raw.split.task(raw.name, graph)
            training = whole.training
            if graph.texts is not None and raw.kind.column != "number":
                names = encode_names(
                    training.classes, graph.modalities["text"].source, self._encoders(raw), mapper
                )
                training = replace(training, names=names)
            return replace(whole, training=training) if test else Task(training, whole.test_nodes[:0], ())

        splits = {seed: list(map(task, raws, graphs)) for seed, raws in self._raw.items()}
        release_encoders()
        return splits

    @contextlib.contextmanager
    def workers(
        self, address: str | None, terminal: Terminal, test: bool
    ) -> Iterator[tuple[Callable[[], Splits], Callable[["Schedule"], None]]]:
        """How a job fetches the tasks, and how a schedule is run."""
        with workers(
            address, self.settings.resources, lambda: Plan.of(self.tasks, self.settings).resources()
        ) as on:
            terminal.say(f"Running on {on.description}.")
            yield on.share(self.encoded(on.mapper, terminal, test)), on.run

    def _encoders(self, task: RawTask) -> EncoderSettings:
        return self.settings.encoders.model_copy(update=self._imported[task.name])


def _holds_work(folder: Path) -> bool:
    return any(each.name != CONFIG_FILE for each in visible(folder))
