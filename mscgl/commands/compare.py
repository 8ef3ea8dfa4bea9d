"""`compare`: MSCGL and the baselines on one stream, each from several seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError
from mscgl.base.files import write_json
from mscgl.base.problems import count
from mscgl.base.terminal import Terminal, percent
from mscgl.pipeline.method_runs import METHODS, MSCGL, MethodRun, method_named
from mscgl.runs.comparison import Comparison
from mscgl.runs.experiments import Experiment, Variant
from mscgl.runs.settings import run_settings, typed_keys
from mscgl.runs.sources import StreamSource
from mscgl.trainers.baselines.settings import ENCODER_FINETUNE


def compare(
    stream: StreamSource,
    out: str | Path,
    *,
    methods: str | Sequence[str] = "all",
    seeds: int = 3,
    any_task: bool = False,
    preset: str = "default",
    config: str | Path | None = None,
    settings: Overrides = (),
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Comparison:
    """Run each method from `seeds` seeds, counting up from `seed`, and write results.json and results.md.

    Runs that `out` holds already are not repeated, so one call starts, resumes or extends a comparison.
    With `any_task`, no task is named at the tests. `address="none"` needs no Ray.
    """
    resolved = run_settings(preset, config, settings, seed, workers)
    names = methods.replace(",", " ").split() if isinstance(methods, str) else methods
    every = list(names) == ["all"]
    wanted = (
        [name for name in METHODS if name != ENCODER_FINETUNE] if every else list(map(method_named, names))
    )
    if not wanted:
        raise InputError(f"--methods is empty: choose from {', '.join(METHODS)}")
    if seeds < 1:
        raise InputError(f"--seeds must be 1 or more, not {seeds}")
    typed = typed_keys(preset, config, settings)
    experiment = Experiment(stream, out, resolved, range(resolved.seed, resolved.seed + seeds), typed)
    lacks = {name: lack for name in wanted if (lack := experiment.lack(name))}
    if any_task:
        experiment.require_same_inputs()
        if MSCGL in wanted and not any(one.routes for one in resolved.wanted_members().values()):
            lacks[MSCGL] = "these settings give a task no summary, by which to choose it"
    refusals = [f"{name} cannot run: {lack}" for name, lack in lacks.items()]
    if lacks and not (every and len(lacks) < len(wanted)):
        raise InputError("\n".join(refusals))
    variants = {name: Variant(name, resolved, any_task) for name in wanted if name not in lacks}
    with Terminal(quiet) as terminal:
        for refusal in refusals:
            terminal.say(refusal)
        comparison = run_variants(experiment, variants, "results", address, terminal)
        comparison.show(terminal)
        from mscgl.reporting import report  # matplotlib is slow to import

        terminal.say(f"Wrote {report(experiment.folder)}, with results.md and results.json beside it")
    return comparison


class _Key(NamedTuple):
    name: str
    seed: int

    def __str__(self) -> str:
        return f"{self.name}, seed {self.seed}"


def run_variants(
    experiment: Experiment,
    variants: Mapping[str, Variant],
    title: str,
    address: str | None,
    terminal: Terminal,
    test: bool = True,
) -> Comparison:
    """Each variant from each seed, in parallel on Ray. TITLE.json and TITLE.md follow every run.

    Without `test`, for choosing among the variants, the trials are sent no test nodes.
    """
    sampled = {name: experiment.sampled(variant.settings) for name, variant in variants.items()}
    any_task = any(variant.any_task for variant in variants.values())
    refit = any(variant.settings.training.refit for variant in variants.values())
    with experiment.claimed():
        folders = {
            name: experiment.pinned(name + "-any-task" * variant.any_task, variant)
            for name, variant in variants.items()
        }
        paths = {
            _Key(name, seed): folders[name] / f"seed-{seed}.json"
            for seed in experiment.seeds
            for name in variants
        }
        done = {key: _read(path) for key, path in paths.items() if path.exists()}

        def publish() -> Comparison:
            runs = {
                name: [done[key] for key in paths if key.name == name and key in done] for name in variants
            }
            comparison = Comparison.of(
                [task.name for task in experiment.tasks], experiment.seeds, runs, any_task, refit
            )
            comparison.write(experiment.folder, title)
            return comparison

        def heard(key: _Key, run: MethodRun) -> None:
            write_json(paths[key], run.model_dump(mode="json"))
            done[key] = run
            publish()
            label, figure = ("AP", "ap") if test else ("validation AP", "validation_ap")
            terminal.say(
                f"{key}: {label} {percent(run.figures()[figure])}, {run.cpu_seconds:,.0f} CPU seconds"
            )
            terminal.progress("Runs", len(done), len(paths))

        terminal.say(
            f"{count(len(variants), 'method')} × {count(len(experiment.seeds), 'seed')} on "
            f"{count(len(experiment.tasks), 'task')}: {count(len(paths) - len(done), 'run')} to do."
        )
        if len(done) < len(paths):
            from mscgl.pipeline.methods import MethodJob
            from mscgl.search.schedule import Queue, once

            with experiment.workers(address, terminal, test) as (data, execute):
                terminal.progress("Runs", len(done), len(paths))
                work = {}
                for key in (key for key in paths if key not in done):
                    variant = variants[key.name]
                    settings = variant.settings.model_copy(update={"seed": key.seed})
                    work[key] = MethodJob(
                        variant.method,
                        settings,
                        settings.baselines,
                        data,
                        sampled[key.name],
                        variant.any_task,
                    )
                execute(queue := Queue({key: once(job) for key, job in work.items()}, heard))
            queue.raise_failures()
        return publish()


def _read(path: Path) -> MethodRun:
    try:
        return MethodRun.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is damaged. Delete it, and that run is done again.") from None
