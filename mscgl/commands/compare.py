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
from mscgl.runs.comparison import Comparison
from mscgl.runs.experiments import Experiment, Variant
from mscgl.runs.settings import run_settings
from mscgl.runs.sources import StreamSource
from mscgl.search.objectives.method_runs import METHODS, MethodRun, method_named


def compare(
    stream: StreamSource,
    out: str | Path,
    *,
    methods: str | Sequence[str] = "all",
    seeds: int = 3,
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
    """
    resolved = run_settings(preset, config, settings, seed, workers)
    names = methods.replace(",", " ").split() if isinstance(methods, str) else methods
    variants = {
        name: Variant(name, resolved) for name in (METHODS if names == ["all"] else map(method_named, names))
    }
    if not variants:
        raise InputError(f"--methods is empty: choose from {', '.join(METHODS)}")
    if seeds < 1:
        raise InputError(f"--seeds must be 1 or more, not {seeds}")
    experiment = Experiment(stream, out, resolved, range(resolved.seed, resolved.seed + seeds))
    with Terminal(quiet) as terminal:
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
    """Each variant from each seed, as parallel Tune trials. TITLE.json and TITLE.md follow every run.

    Without `test`, for choosing among the variants, the trials are sent no test nodes.
    """
    sampled = {name: experiment.sampled(variant.settings) for name, variant in variants.items()}
    with experiment.claimed():
        folders = {name: experiment.pinned(name, variant) for name, variant in variants.items()}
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
            comparison = Comparison.of([task.name for task in experiment.tasks], experiment.seeds, runs)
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
            # Imported here so that bad input is answered before torch and Ray load.
            from mscgl.cluster.jobs import run_jobs
            from mscgl.search.objectives.methods import MethodJob

            with experiment.on_ray(address, terminal, test) as (data, resources):
                work = {}
                for key in (key for key in paths if key not in done):
                    variant = variants[key.name]
                    settings = variant.settings.model_copy(update={"seed": key.seed})
                    work[key] = MethodJob(
                        variant.method, settings, settings.baselines, data, sampled[key.name]
                    )
                terminal.progress("Runs", len(done), len(paths))
                run_jobs(work, resources, heard)
        return publish()


def _read(path: Path) -> MethodRun:
    try:
        return MethodRun.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is damaged. Delete it, and that run is done again.") from None
