"""A study for each model of a run, all on the same workers."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.terminal import Terminal
from mscgl.graphs.tables import write_table
from mscgl.multitask.settings import MultitaskSettings
from mscgl.runs.events import log_trial
from mscgl.search.schedule import Schedule, Together
from mscgl.search.trial import Trial
from mscgl.search.tuning import multitask_jobs
from mscgl.search.tuning.multitask_jobs import TUNING_PARTS, TrainingGraphs, with_parameters
from mscgl.search.tuning.multitask_space import multitask_space
from mscgl.search.tuning.study import Tuning, outcome, values_of


def tune(
    parts: Mapping[str, TrainingGraphs],
    settings: MultitaskSettings,
    fixed: Collection[str],
    folder: Path,
    terminal: Terminal,
    execute: Callable[[Schedule], None],
) -> dict[str, dict[str, Any]]:
    """The best parameters for each part, whose study is in `folder/NAME`."""
    studies: dict[str, Tuning] = {}

    def ended() -> int:
        return sum(len(study.ended) for study in studies.values())

    def heard(name: str, trial: Trial) -> None:
        score = f", validation accuracy {trial.standings[-1]:.2f}" if trial.scored else ""
        terminal.say(f"{name}, trial {trial.number}: {outcome(trial)}{score}")
        log_trial(folder.parent / "tensorboard" / f"{name} study", trial, {"study": name})
        terminal.progress("Trials", ended(), settings.trials * len(studies))
        write_table(studies[name].table(), folder / name / "trials.csv")

    for name, part in parts.items():
        if (graphs := len(part.training())) < TUNING_PARTS:
            raise InputError(f"tuning needs {TUNING_PARTS} training graphs or more, and {name} has {graphs}")
        space, training = multitask_space(settings, part.classes, fixed), settings.training
        # Every trial gets the same number of epochs, so that scores at the same epoch can be compared.
        epochs = {"training.epochs": training.epochs_for(round(graphs * (1 - training.validation)))}
        studies[name] = Tuning(
            folder / name,
            space,
            values_of(settings, space) | epochs,
            multitask_jobs.Objective(part, with_parameters(settings, {})),
            settings.trials,
            settings.search,
            settings.seed * 1000 + (part.fold or 0),
            partial(heard, name),
        )
    if ended():
        terminal.say(f"Trials that have ended already: {ended()}")
    execute(Together(list(studies.values())))
    for name, study in studies.items():
        write_table(study.table(), folder / name / "trials.csv")
        best = with_parameters(settings, study.best.point).model_dump(mode="json")
        write_atomically(folder / name / "best.yaml", yaml.safe_dump(best, sort_keys=False).encode())
    return {name: study.best.point for name, study in studies.items()}
