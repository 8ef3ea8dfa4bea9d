"""`learn`: from a stream to a run folder that answers each of its tasks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.problems import count
from mscgl.base.terminal import Terminal, percent
from mscgl.commands.run import Run
from mscgl.graphs.encoders.features import Mapper, encode_graph, encode_task, release_encoders
from mscgl.graphs.raw import RawTask
from mscgl.graphs.task import Task
from mscgl.reporting import report
from mscgl.runs.folder import CONFIG_FILE, locked, require_empty, require_same, write_settings
from mscgl.runs.planning import Plan
from mscgl.runs.results import Ledger, Results
from mscgl.runs.settings import FREE_SETTINGS, RunSettings, run_settings
from mscgl.runs.sources import StreamSource, read_tasks
from mscgl.search.nas.journal import Journal
from mscgl.trainers.footprint import machine_memory
from mscgl.trainers.metrics import latest
from mscgl.trainers.store import ParameterStore


def learn(
    stream: StreamSource,
    out: str | Path,
    *,
    preset: str = "default",
    config: str | Path | None = None,
    settings: Overrides = (),
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    relearn: str | Sequence[str] = (),
    quiet: bool = False,
) -> Run:
    """Learn the tasks of `stream` that the run folder `out` does not have yet, and those in `relearn`.

    `stream` is a folder of task folders, one task's folder, or a list of PyG `Data`. So one call starts a
    run, resumes it after a crash, or adds a task. `settings` holds values by dotted key.
    """
    resolved, folder = run_settings(preset, config, settings, seed, workers), Path(out).expanduser()
    tasks = read_tasks(stream, resolved)
    again = {relearn} if isinstance(relearn, str) else set(relearn)
    if absent := again - {task.name for task in tasks}:
        raise InputError(f"--relearn {min(absent)}: the stream has no such task")
    with locked(folder), Terminal(quiet) as terminal:
        _Learning(folder, tasks, again, resolved, terminal).run(address)
        run = Run(folder)
        show_results(run.results, terminal)
        terminal.say(f"Report: {report(folder)}")
    return run


def show_results(results: Results, terminal: Terminal) -> None:
    """The closing table."""
    balanced = [one.balanced_accuracy if one else None for one in results.measurements]
    columns: dict[str, Iterable[object]] = {
        "Task": results.tasks,
        "Validation": map(percent, results.validation_accuracy),
        "Test": map(percent, latest(results.accuracy)),
        "Balanced": map(percent, balanced),
        "Trials": results.trials,
        "Store size": map("{:,}".format, results.stored_parameters),
    }
    terminal.table(list(columns), zip(*columns.values(), strict=True))
    terminal.say(
        f"Average performance (AP) {percent(results.ap)}, average forgetting (AF) {percent(results.af)}"
    )


class _Learning:
    """One `learn`, in a folder that it holds the lock of."""

    def __init__(
        self,
        folder: Path,
        tasks: Sequence[RawTask],
        again: set[str],
        settings: RunSettings,
        terminal: Terminal,
    ) -> None:
        self.folder, self.settings, self.terminal = folder, settings, terminal
        self.store, self.journal = ParameterStore(folder / "store"), Journal(folder)
        self.store.verify()
        cards = {record.card.name: record.card for record in self.store.manifest().tasks}
        self.plan = Plan.of(
            [task for task in tasks if task.name not in cards or task.name in again], settings
        )
        if not self.store.exists:
            require_empty(folder)
            self.store.create()
        values = settings.model_dump(mode="json")
        # Until something is learned there is nothing to protect, and a mistaken setting can be put right.
        if (cards or self.journal.has_scores) and (folder / CONFIG_FILE).exists():
            recorded = run_settings(config=folder / CONFIG_FILE)  # with defaults for any newer setting
            require_same(folder, recorded.model_dump(mode="json"), values, FREE_SETTINGS)
        write_settings(folder, values)
        self.unchanged = [
            task for task in tasks if task.name in cards and task.fingerprint == cards[task.name].fingerprint
        ]
        for task in tasks:
            if task.name in cards.keys() - again and task.fingerprint != cards[task.name].fingerprint:
                terminal.warn(
                    f"{task.name} has changed since it was learned. It still answers as before; "
                    f"`--relearn {task.name}` learns it again."
                )

    def run(self, address: str | None) -> None:
        manifest, ledger = self.store.manifest(), Ledger(self.folder)
        if ledger.is_behind(manifest):
            ledger.measure(self.store, self._earlier(map), machine_memory(self.settings.scale))
        ledger.publish(manifest)
        if self.plan.tasks:
            self._learn_on_ray(address)
        else:
            self.terminal.say(
                f"Nothing new to learn: {self.folder} has {count(len(manifest.tasks), 'task')}."
            )

    def _learn_on_ray(self, address: str | None) -> None:
        # Imported here so that bad input is answered before torch and Ray load.
        from mscgl.cluster.encoding import encoding_mapper
        from mscgl.cluster.resources import describe, request_for
        from mscgl.cluster.runtime import is_local, ray_session
        from mscgl.cluster.sharing import share
        from mscgl.cluster.store_actor import store_actor
        from mscgl.cluster.trials import run_on_tune
        from mscgl.runs.monitor import Monitor
        from mscgl.search.stream import StreamSearch

        settings, plan = self.settings, self.plan
        with ray_session(address), store_actor(self.store.folder) as store:
            request = request_for(settings.resources)
            resources = plan.resources(request.capacity()) if is_local() else settings.resources
            self.terminal.say("\n".join(plan.lines(describe(resources, request))))
            mapper = encoding_mapper(resources)
            new = {
                raw.name: encode_task(raw, settings.encoders, mapper, self.terminal.progress)
                for raw in plan.tasks
            }
            memory = machine_memory(settings.scale)
            monitor = Monitor(self.folder, self.store, self._earlier(mapper), new, memory, self.terminal)
            release_encoders()
            assignments = [plan.assignment(raw, new[raw.name].training) for raw in plan.tasks]
            search = StreamSearch(assignments, settings, store, self.journal, monitor, share)
            run_on_tune(search, resources)

    def _earlier(self, mapper: Mapper) -> dict[str, Task]:
        """The learned tasks whose data is at hand, encoded as they were then."""
        tasks = {}
        for raw in self.unchanged:
            sources = {
                name: record.source
                for name, record in self.store.manifest().task(raw.name).card.inputs.items()
            }
            graph = encode_graph(raw, sources, self.settings.encoders, mapper, self.terminal.progress)
            tasks[raw.name] = raw.split.task(raw.name, graph)
        return tasks
