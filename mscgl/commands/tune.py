"""`tune`: a study of MSCGL's settings, or of a baseline's coefficients, on validation nodes."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from mscgl.base.configuration import Overrides, as_mapping, flatten, nest
from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.problems import count
from mscgl.base.terminal import Terminal
from mscgl.graphs.tables import write_table
from mscgl.pipeline.method_runs import MSCGL, method_named
from mscgl.runs.experiments import Experiment, Splits, Variant
from mscgl.runs.settings import RunSettings, run_settings, typed_keys
from mscgl.runs.sources import StreamSource
from mscgl.search.trial import Trial


def tune(
    stream: StreamSource,
    out: str | Path,
    *,
    method: str = MSCGL,
    trials: int = 12,
    size_cost: float = 0.25,
    preset: str = "default",
    config: str | Path | None = None,
    settings: Overrides = (),
    seed: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Path:
    """Run trials until `out` holds that many, and give the path of best.yaml, a file for `config`.

    Each trial learns the whole stream, and the first has the given settings. Those in `settings` are held
    fixed. `size_cost` is the points of validation AP that a doubling of the stored parameters must earn.
    """
    resolved, method = run_settings(preset, config, settings, seed, workers), method_named(method)
    if trials < 1:
        raise InputError(f"--trials must be 1 or more, not {trials}")
    if not 0 <= size_cost < math.inf:
        raise InputError(f"--size-cost must be a number of points, 0 or more, not {size_cost}")
    experiment = Experiment(stream, out, resolved, [resolved.seed], typed_keys(preset, config, settings))
    sampled = experiment.sampled(resolved)

    # Imported here so that bad input is answered before torch and Ray load.
    from mscgl.pipeline.coefficients import (
        SPANS,
        StreamObjective,
        StreamTuning,
        as_settings,
        coefficient_space,
    )
    from mscgl.pipeline.methods import MethodJob
    from mscgl.runs.events import log_trial
    from mscgl.search.tuning.study import STUDY_FILE, outcome, values_of

    if not (space := coefficient_space(method, resolved, as_mapping(settings))):
        cause = (
            f"{', '.join(SPANS[method])}: 0, or fixed by --set" if method in SPANS else "it chooses its own C"
        )
        raise InputError(f"{method} has nothing to tune ({cause})")
    given, path = values_of(resolved, space), experiment.folder / "best.yaml"

    def opened(data: Callable[[], Splits]) -> StreamTuning:
        objective = StreamObjective(MethodJob(method, resolved, resolved.baselines, data, sampled), size_cost)
        return StreamTuning(folder, space, given, objective, trials, resolved.search, resolved.seed, heard)

    def line(trial: Trial) -> str:
        if trial.status != "finished":
            return f"trial {trial.number}: {outcome(trial)}"
        ap, size = trial.details["validation_ap"], trial.details["stored_parameters"]
        return (
            f"trial {trial.number}: score {trial.standings[-1]:.2f}, from validation AP {ap:.2f} "
            f"and {size:,} stored parameters"
        )

    def publish() -> None:
        write_table(study.table(), experiment.folder / "trials.csv")
        if any(trial.status == "finished" for trial in study.ended):
            write_config(path, resolved, as_settings(resolved, study.recommended.point))

    def heard(trial: Trial) -> None:
        publish()  # so that a study that is cut off leaves its best so far
        log_trial(experiment.folder / "tensorboard", trial, {"method": method})
        terminal.say(line(trial))
        terminal.progress("Trials", len(study.ended), trials)

    with experiment.claimed(), Terminal(quiet) as terminal:
        terms = {"seed": resolved.seed, "size_cost": size_cost, "tuned": list(space)}
        folder = experiment.pinned("study", Variant(method, resolved), **terms)
        terminal.say(f"Tuning {method} in {count(trials, 'trial')}: {', '.join(space)}.")
        # A study that has all its trials needs neither the data nor Ray.
        if not (folder / STUDY_FILE).exists() or not (study := opened(dict)).finished:
            with experiment.workers(address, terminal, test=False) as (data, execute):
                study = opened(data)
                terminal.progress("Trials", len(study.ended), trials)
                execute(study)
        publish()
        best, chosen = study.best, study.recommended
        if not study.varied:
            terminal.say("No network was stored, so no setting has an effect, and the trials end here.")
        elif idle := [key for key in given if key not in study.varied]:
            terminal.say(f"Left as given, since they shaped no stored network: {', '.join(idle)}")
        if study.varied:
            rows = ([key, f"{given[key]:.3g}", f"{best.point[key]:.3g}"] for key in study.varied)
            terminal.table(["Setting", "Given", "Best"], rows)
            terminal.say(f"The best is {line(best)}")
        if chosen is not study.given:
            terminal.say(f"Use it with --config {path}")
        elif study.varied:
            noise = chosen.details.get("standard_error", 0)
            terminal.say(
                f"No trial leads by more than noise (±{noise:.2f}), so {path} keeps the given settings."
            )
    return path


def write_config(path: Path, settings: RunSettings, values: Mapping[str, Any]) -> None:
    """A file for `--config`: the values, and what else is not the default, but for seed and resources."""
    given = flatten(settings.model_dump(mode="json", exclude={"seed", "resources"}))
    defaults = flatten(RunSettings().model_dump(mode="json"))
    changed = {key: value for key, value in given.items() if value != defaults.get(key)}
    write_atomically(path, yaml.safe_dump(nest(changed | dict(values)), sort_keys=False).encode())
