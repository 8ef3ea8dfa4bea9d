"""A study for each model of a run, all on the same workers."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from mscgl.base.errors import InputError
from mscgl.base.files import write_atomically
from mscgl.base.terminal import Terminal
from mscgl.cluster.study import Study, TrialRecord
from mscgl.cluster.trials import run_on_tune
from mscgl.graphs.tables import write_table
from mscgl.multitask.settings import MultitaskSettings
from mscgl.search.objectives.multitask_jobs import TUNING_PARTS, Part, Trial
from mscgl.search.objectives.multitask_space import MultitaskSpace, with_parameters
from mscgl.search.schedule import Together


def tune(
    parts: Mapping[str, Part],
    settings: MultitaskSettings,
    fixed: Collection[str],
    folder: Path,
    terminal: Terminal,
) -> dict[str, dict[str, Any]]:
    """The best parameters for each part, whose study is in `folder/NAME`. Needs a Ray session."""
    studies: dict[str, Study] = {}

    def heard(name: str, record: TrialRecord) -> None:
        score = "" if record.score is None else f", validation accuracy {record.score:.2f}"
        cause = f": {record.details['cause']}" if "cause" in record.details else ""
        terminal.say(f"{name}, trial {record.number}: {record.status}{score}{cause}")
        ended = sum(len(study.records) for study in studies.values())
        terminal.progress("Trials", ended, settings.trials * len(studies))
        _write_trials(studies[name], folder / name / "trials.csv")

    for name, part in parts.items():
        if (graphs := len(part.training())) < TUNING_PARTS:
            raise InputError(f"tuning needs {TUNING_PARTS} training graphs or more, and {name} has {graphs}")
        space = MultitaskSpace(settings, part.classes, fixed, graphs)
        studies[name] = Study(
            folder / name,
            space,
            Trial(part, with_parameters(settings, {})),
            settings.trials,
            seed=settings.seed * 1000 + (part.fold or 0),
            first=space.first,
            on_trial=partial(heard, name),
        )
    if ended := sum(len(study.records) for study in studies.values()):
        terminal.say(f"Trials that have ended already: {ended}")
    run_on_tune(Together(list(studies.values())), settings.resources)
    for name, study in studies.items():
        _write_trials(study, folder / name / "trials.csv")
        best = with_parameters(settings, study.best.parameters).model_dump(mode="json")
        write_atomically(folder / name / "best.yaml", yaml.safe_dump(best, sort_keys=False).encode())
    return {name: study.best.parameters for name, study in studies.items()}


def _write_trials(study: Study, path: Path) -> None:
    rows = [
        {"trial": record.number, "status": record.status, "score": record.score}
        | record.parameters
        | record.details
        for record in study.records
    ]
    write_table(pd.DataFrame(rows), path)
