"""Run a schedule on Ray Tune: its jobs come from a Tune searcher, and a Tune scheduler stops them."""

import inspect
import sysconfig
import tempfile
import textwrap
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray import cloudpickle, tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from mscgl.base.registry import REGISTERED
from mscgl.cluster.pool import Pool
from mscgl.cluster.runtime import environment
from mscgl.cluster.worker import Envelope, Worker
from mscgl.search.resources import ResourceSettings
from mscgl.search.schedule import Failure, Schedule
from mscgl.trainers.threads import all_threads

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C makes `fit` return as if the search were complete
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # runs resume from their own journal, not from Tune's pickles
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the searcher sets the limit
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_NO_MEMORY = "its machine ran short of memory, and Ray ended its process"
_CAUSE_LENGTH = 300
_INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def run_on_tune(schedule: Schedule, settings: ResourceSettings) -> None:
    """Run every job of the schedule as a Tune trial. An error raised by the schedule ends the run."""
    if schedule.finished:
        return
    pool = Pool(schedule, settings)
    for module in filter(None, map(inspect.getmodule, REGISTERED.values())):
        if not getattr(module, "__file__", _INSTALLED[0]).startswith(_INSTALLED):
            cloudpickle.register_pickle_by_value(module)  # a user's script, which no worker can import
    with all_threads(1):  # the cores are the workers'
        pool.take_jobs()  # a schedule may finish without any
        if not pool.over:
            _tune(pool)
    if pool.error:
        raise pool.error


def _tune(pool: Pool) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        environment(TUNE_ENVIRONMENT),
        warnings.catch_warnings(),
        _surviving_any_death(),
        # At the end Tune would write every trial as JSON, which takes a quarter of the driver's time.
        patch.object(TuneController, "_get_trial_checkpoints", lambda _: {}),
    ):
        warnings.filterwarnings("ignore", module="ray")
        tune.Tuner(
            tune.with_resources(
                Worker, {"cpu": pool.request.cpus, "gpu": pool.request.gpus, "memory": pool.request.memory}
            ),
            tune_config=tune.TuneConfig(
                search_alg=ScheduleSearcher(pool),
                scheduler=ScheduleStopper(pool),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(name="mscgl", storage_path=scratch, verbose=0, callbacks=[_Silence()]),
        ).fit()


class ScheduleSearcher(Searcher):
    """Suggests the schedule's next job whenever a worker is free."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool

    def suggest(self, trial_id: str) -> Any:
        pool = self._pool
        if not pool.over and (envelope := pool.new_trial(trial_id)):
            return {"job": envelope, "threads": pool.request.cpus, "plug-ins": Envelope(REGISTERED)}
        return Searcher.FINISHED if pool.over else None

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """The scheduler has told the schedule already."""


class ScheduleStopper(FIFOScheduler):
    """Passes each report to the schedule, stops the jobs that it drops, and hands their actors on."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        return self.CONTINUE if self._pool.on_report(trial, result["report"].take()) else self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        text = Path(trial.error_file).read_text()  # the one place where Tune leaves the cause
        cause = textwrap.shorten(text.strip().splitlines()[-1], _CAUSE_LENGTH)
        self._pool.on_death(
            trial.trial_id, Failure("out of memory" if cause == _NO_MEMORY else "crashed", cause)
        )

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        pool, heir = self._pool, None
        trials = [trial for trial in tune_controller.get_live_trials() if not trial.is_finished()]
        for trial in trials:
            if trial.status == Trial.RUNNING:
                pool.on_running(trial.trial_id)
            elif trial.trial_id == pool.heir:
                heir = trial
        pool.heir = None
        pool.check_wait()
        if pool.over:
            for trial in trials:
                tune_controller.stop_trial(trial)
            return None
        if heir:  # Tune keeps the stopped trial's actor, and gives it to the trial that is returned
            tune_controller.stop_trial(pool.idle.popleft())
        return heir


class _Silence(TrialProgressCallback):
    """Takes the place of Tune's own, which at any verbosity prints a line for a trial that never started."""

    def on_trial_complete(self, *arguments: Any, **details: Any) -> None:
        pass


def _surviving_any_death() -> AbstractContextManager:
    """Make each error that Tune does not expect the death of one actor, and not the end of the experiment.

    Ray's memory monitor gives such an error when it kills an actor.
    """
    original = RayActorManager._actor_task_failed

    def task_failed(self: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            cause = _NO_MEMORY if isinstance(exception, OutOfMemoryError) else str(exception)
            exception = RayActorError(error_msg=cause)
        original(self, tracked_actor_task, exception)

    return patch.object(RayActorManager, "_actor_task_failed", task_failed)
