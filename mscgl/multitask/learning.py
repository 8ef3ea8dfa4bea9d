"""Cross-validate the multi-task model, or fit it to all the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mscgl.base.configuration import Overrides, as_mapping
from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically, write_json
from mscgl.base.problems import count
from mscgl.base.terminal import Terminal, percent
from mscgl.graphs.collections.reading import Graphs, read_dataset
from mscgl.graphs.values.numbers import Mark
from mscgl.multitask.records import MODEL_FILE, RESULTS_FILE, measure, read_record
from mscgl.multitask.run import MultitaskRun
from mscgl.multitask.settings import settings_for
from mscgl.reporting import report
from mscgl.runs.comparison import Spread, shown
from mscgl.search.tuning.multitask_jobs import TrainedModel, TrainingGraphs

_STEPS_FOR_NUMBERS = 3000
"""A regression goes on improving long after a classifier has begun to overfit."""


@dataclass(frozen=True)
class CrossValidation:
    """Test accuracy or R² in percent, for each fold. None where a fold has no such labels or head."""

    node_accuracy: list[float | None]
    graph_accuracy: list[float | None]


def cv(
    data: Graphs,
    out: str | Path,
    *,
    folds: int | None = None,
    trials: int | None = None,
    preset: str = "default",
    config: str | Path | None = None,
    settings: Overrides = (),
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    decimal: Mark | None = None,
    quiet: bool = False,
) -> CrossValidation:
    """Test on each fold a model that was tuned and trained on the others. Called again, it resumes.

    Graphs that are marked `test` are the one fold.
    """
    options = {"folds": folds, "trials": trials, "seed": seed, "resources.workers": workers}
    run = _prepare(data, out, preset, config, settings, options, address, decimal, quiet)
    total, graphs = run.settings.folds, len(run.dataset.graphs)
    if run.dataset.graphs.tested is not None:
        total = 1
    elif total > graphs:
        raise InputError(
            f"{run.data}: has {count(graphs, 'graph')}, too few for {total} folds; lower --folds"
        )
    wanted = range(1, total + 1)[: run.settings.first_folds]
    numbers = {f"fold-{fold:0{len(str(total))}}": fold for fold in wanted}
    paths = {name: run.out / "folds" / f"{name}.json" for name in numbers}

    def is_done(name: str, parameters: dict[str, Any]) -> bool:
        return read_record(paths[name]).get("parameters") == parameters

    def on_trained(
        name: str, part: TrainingGraphs, parameters: dict[str, Any], trained: TrainedModel
    ) -> None:
        record: dict[str, Any] = {"fold": part.fold} | measure(part.test(), trained.predictions, part.classes)
        without = measure(part.test(), trained.without_kernel, part.classes)
        record["graph_accuracy_without_kernel"] = without["graph_accuracy"]
        write_json(paths[name], record | _history(parameters, trained))
        scores = (f"{head}s {percent(record[f'{head}_accuracy'])}" for head in part.classes)
        run.terminal.say(f"{name}: {', '.join(scores)}")
        for head in part.classes:
            run.terminal.figures(f"  {head}s", record.get(f"{head}_figures", {}))

    with run.terminal, run.opened("cv"):
        run.train(numbers, is_done, on_trained)
        records = [read_record(path) for path in paths.values()]
        results = {key: [record[key] for record in records] for key in ("node_accuracy", "graph_accuracy")}
        more = {
            key: [record[key] for record in records] for key in ("graph_accuracy_without_kernel", "seconds")
        }
        more |= {key: [record[key] for record in records] for key in records[0] if key.endswith("_figures")}
        write_json(run.out / RESULTS_FILE, results | more | {"classes": run.classes})
    rows = [
        (f"{head}s" + " (R²)" * (len(names) == 1), shown(Spread.of(results[f"{head}_accuracy"])))
        for head, names in run.classes.items()
    ]
    run.terminal.table(("Labels of", f"Test accuracy over {count(len(wanted), 'fold')}, %"), rows)
    run.terminal.say(f"Wrote {report(run.out)}, with {RESULTS_FILE} beside it")
    return CrossValidation(**results)


def fit(
    data: Graphs,
    out: str | Path,
    *,
    trials: int | None = None,
    preset: str = "default",
    config: str | Path | None = None,
    settings: Overrides = (),
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    decimal: Mark | None = None,
    quiet: bool = False,
) -> Path:
    """Train a model on all but the graphs marked `test`, and return its folder. Called again, it resumes."""
    options = {"trials": trials, "seed": seed, "resources.workers": workers}
    run = _prepare(data, out, preset, config, settings, options, address, decimal, quiet)
    model, results = run.out / MODEL_FILE, run.out / RESULTS_FILE

    def is_done(name: str, parameters: dict[str, Any]) -> bool:
        return model.exists() and read_record(results).get("parameters") == parameters

    def on_trained(
        name: str, part: TrainingGraphs, parameters: dict[str, Any], trained: TrainedModel
    ) -> None:
        results.unlink(missing_ok=True)  # it vouches for the model file
        write_atomically(model, trained.file)
        write_json(results, {"classes": run.classes} | _history(parameters, trained))

    with run.terminal, run.opened("fit"):
        run.train({"model": None}, is_done, on_trained)
    run.terminal.say(f"Wrote {model} and {report(run.out)}")
    return run.out


def _history(parameters: dict[str, Any], trained: TrainedModel) -> dict[str, Any]:
    curves = [
        {name: value for name, value in epoch.items() if name != "progress"} for epoch in trained.curves
    ]
    return {"parameters": parameters, "seconds": trained.seconds, "curves": curves}


def _prepare(
    data: Graphs,
    out: str | Path,
    preset: str,
    config: str | Path | None,
    overrides: Overrides,
    options: Mapping[str, int | None],
    address: str | None,
    decimal: Mark | None,
    quiet: bool,
) -> MultitaskRun:
    given = {key: value for key, value in options.items() if value is not None}
    fixed = as_mapping(overrides)
    settings = settings_for(preset, config, fixed | given)
    dataset, where = read_dataset(data, None, decimal), data if isinstance(data, str | Path) else "the graphs"
    if dataset.graphs.numbers and settings.training.steps == settings_for("default").training.steps:
        settings = settings_for(preset, config, {"training.steps": _STEPS_FOR_NUMBERS} | fixed | given)
    if dataset.graphs.tested is not None and dataset.graphs.tested.all():
        raise InputError(f"{where}: every graph is marked test, so none is left to learn from")
    return MultitaskRun(
        str(where), dataset, settings, fixed, Path(out).expanduser(), address, Terminal(quiet)
    )
