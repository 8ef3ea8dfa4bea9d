"""An Optuna study on the driver's disk, whose trials run on Ray Tune, and which resumes where it stopped."""

import math
import sqlite3
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState
from ray.tune.search.optuna import OptunaSearch

from mscgl.base.errors import MscglError
from mscgl.search.objective import Objective, Outcome, Space, TrialJob
from mscgl.search.schedule import Failure

STUDY_FILE = "study.db"
_NAME = "mscgl"
_RANDOM_TRIALS = 6
"""Trials drawn at random before TPE takes over. Optuna's 10 would use up half of a usual budget."""
_UNSTOPPED_TRIALS = 3
"""Trials that must have run to their end before there is a median to stop others by."""

Status = Literal["complete", "stopped early", "diverged", "crashed", "out of memory"]


@dataclass(frozen=True)
class TrialRecord:
    """A trial that has ended."""

    number: int
    status: Status
    score: float | None
    """The outcome's score, or the last one of a trial stopped early."""
    parameters: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    """The outcome's details, or the `cause` of a crash."""


class Study:
    """A schedule, for `run_on_tune`, that maximises an objective until the folder holds `trials` trials.

    A trial that scores below the median of the complete ones at the same step is stopped. One that was
    running when the process ended runs again under its own number and parameters. Each number seeds its own
    draw, so with one worker an interrupted study ends just as an uninterrupted one does.
    """

    def __init__(
        self,
        folder: Path,
        space: Space,
        objective: Objective,
        trials: int,
        *,
        seed: int = 0,
        first: Mapping[str, Any] | None = None,
        on_trial: Callable[[TrialRecord], None] = lambda record: None,
    ) -> None:
        """`first` gives the values of trial 0. `on_trial` hears of each trial once it is on disk."""
        self._space, self._objective, self._seed, self._on_trial = space, objective, seed, on_trial
        self._running: dict[int, tuple[OptunaSearch, optuna.Trial]] = {}
        self._pruner = optuna.pruners.MedianPruner(n_startup_trials=_UNSTOPPED_TRIALS)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        folder.mkdir(parents=True, exist_ok=True)
        self._storage = optuna.storages.RDBStorage(  # no URL can spell every path, so `creator` opens it
            f"sqlite:///{STUDY_FILE}",
            engine_kwargs={"creator": lambda: sqlite3.connect(folder / STUDY_FILE, check_same_thread=False)},
        )
        self._study = optuna.create_study(
            storage=self._storage, study_name=_NAME, direction="maximize", load_if_exists=True
        )
        if first is not None and not self._study.trials:
            self._study.enqueue_trial(dict(first))
        study_id = self._storage.get_study_id_from_name(_NAME)
        for trial in self._study.get_trials(states=[TrialState.RUNNING]):
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
            self._storage.set_trial_state_values(trial_id, TrialState.WAITING)
        ended = {record.number for record in self.records}
        self._numbers = [number for number in range(trials) if number not in ended]

    @property
    def records(self) -> list[TrialRecord]:
        """The trials that have ended, by number."""
        return [_record(trial) for trial in self._study.trials if trial.state.is_finished()]

    @property
    def best(self) -> TrialRecord:
        """The complete trial with the highest score, and of equals the first."""
        records = self.records
        if complete := [record for record in records if record.status == "complete"]:
            return max(complete, key=lambda record: record.score or 0.0)
        lines = [f"trial {each.number}: {each.status} {each.details.get('cause', '')}" for each in records]
        raise MscglError("\n".join(["no trial ran to its end:", *lines]))

    @property
    def finished(self) -> bool:
        return not self._numbers and not self._running

    def next_job(self) -> TrialJob | None:
        if not self._numbers:
            return None
        number = self._numbers.pop(0)

        def space(trial: optuna.Trial) -> dict[str, Any] | None:
            self._running[number] = (search, trial)
            return self._space(trial)

        seed = int(np.random.SeedSequence([self._seed, number]).generate_state(1)[0])
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        search = OptunaSearch(
            space, metric="score", mode="max", sampler=sampler, study_name=_NAME, storage=self._storage
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Fixed parameter|Define-by-run")  # `first` may lie outside
            parameters = search.suggest(str(number)) or {}
        self._running[number][1].set_user_attr("parameters", parameters)
        return TrialJob(number, parameters, self._objective)

    def on_report(self, job: TrialJob, report: tuple[int, float | Outcome]) -> bool:
        step, value = report
        score = value.score if isinstance(value, Outcome) else value
        if not math.isfinite(score):
            return self._end(job, "diverged")
        if isinstance(value, Outcome):
            return self._end(job, "complete", score, value.details)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The reported value is ignored")  # a trial that runs again
            result = {"score": score, "training_iteration": step}
            self._running[job.number][0].on_trial_result(str(job.number), result)
        trial = self._study.trials[job.number]
        trial.intermediate_values = {step: score}
        return self._end(job, "stopped early", score) if self._pruner.prune(self._study, trial) else True

    def on_failure(self, job: TrialJob, failure: Failure) -> None:
        self._end(job, failure.kind, details={"cause": failure.cause})

    def _end(
        self, job: TrialJob, status: Status, score: float | None = None, details: Mapping[str, Any] = {}
    ) -> bool:
        search, trial = self._running.pop(job.number)
        trial.set_user_attr("end", {"status": status, "score": score, "details": dict(details)})
        result = {"score": score} if status == "complete" else None
        search.on_trial_complete(str(job.number), result, error=score is None)
        self._on_trial(_record(self._study.trials[job.number]))
        return False


def _record(trial: FrozenTrial) -> TrialRecord:
    return TrialRecord(trial.number, parameters=trial.user_attrs["parameters"], **trial.user_attrs["end"])
