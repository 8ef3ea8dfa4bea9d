"""Run a schedule on Ray Tune: its jobs come from a Tune searcher, and a Tune scheduler stops them."""

import contextlib
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from mscgl.cluster.resources import concurrency, request_for, unmet
from mscgl.cluster.runtime import environment
from mscgl.cluster.worker import Parcel, Worker
from mscgl.graphs.errors import MscglError
from mscgl.search.resources import ResourceSettings
from mscgl.search.schedule import Failure, Job, Schedule, deliver
from mscgl.trainers.threads import threads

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
_CAPACITY_REFRESH_SECONDS = 2


def run_on_tune(schedule: Schedule, settings: ResourceSettings) -> None:
    """Run every job of the schedule as a Tune trial. An error raised by the schedule ends the run."""
    if schedule.finished:
        return
    pool = _Pool(schedule, settings)
    with (
        tempfile.TemporaryDirectory() as scratch,
        environment(TUNE_ENVIRONMENT),
        threads(1),  # the cores are the workers'
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", module="ray")
        tune.Tuner(
            tune.with_resources(Worker, {"cpu": pool.request.cpus, "gpu": pool.request.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=ScheduleSearcher(pool),
                scheduler=ScheduleStopper(pool),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(name="mscgl", storage_path=scratch, verbose=0),
        ).fit()
    if pool.error:
        raise pool.error


@dataclass
class _Attempt:
    job: Job
    parcel: Parcel
    deaths: int


class _Pool:
    """What the searcher and the scheduler both know.

    Tune drops an actor that has no trial waiting for it, and a new one spends seconds on imports. So a
    trial whose job has ended stays `idle`, holding its actor, until the next job is there to take it over.
    """

    def __init__(self, schedule: Schedule, settings: ResourceSettings) -> None:
        self.schedule = schedule
        self.settings = settings
        self.request = request_for(settings)
        self.active: dict[str, _Attempt] = {}
        self.again: deque[tuple[Job, int]] = deque()
        self.idle: deque[Trial] = deque()
        self.heir: str | None = None
        self.error: Exception | None = None
        self._limit, self._limit_time = 0, -float("inf")

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for `Tuner.restore`, which is not used."""
        return {}

    @property
    def over(self) -> bool:
        return self.error is not None or self.schedule.finished

    @property
    def has_room(self) -> bool:
        if time.monotonic() - self._limit_time > _CAPACITY_REFRESH_SECONDS:
            self._limit, self._limit_time = concurrency(self.settings, self.request), time.monotonic()
        return len(self.active) < self._limit and self.heir is None

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        """Keep an error for the caller, since Tune would bury it in one of its own."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error


class ScheduleSearcher(Searcher):
    """Suggests the schedule's next job whenever a worker is free."""

    def __init__(self, pool: _Pool) -> None:
        super().__init__()
        self._pool = pool

    def suggest(self, trial_id: str) -> Any:
        pool = self._pool
        if not pool.over and pool.has_room:
            with pool.catching():
                job, deaths = pool.again.popleft() if pool.again else (pool.schedule.next_job(), 0)
                if job is not None:
                    pool.active[trial_id] = _Attempt(job, Parcel(job), deaths)
                    pool.heir = trial_id if pool.idle else None
                    return {"job": pool.active[trial_id].parcel, "threads": pool.request.cpus}
        return Searcher.FINISHED if pool.over else None

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """The scheduler has told the schedule already."""


class ScheduleStopper(FIFOScheduler):
    """Passes each report to the schedule, stops the jobs that it drops, and reruns those that died."""

    def __init__(self, pool: _Pool) -> None:
        super().__init__()
        self._pool = pool
        self._last_running = time.monotonic()

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        pool, report = self._pool, result["report"].take()
        with pool.catching():
            if pool.error is None and deliver(pool.schedule, pool.active[trial.trial_id].job, report):
                return self.CONTINUE
        pool.active.pop(trial.trial_id).parcel.take()
        pool.idle.append(trial)
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        pool = self._pool
        if (attempt := pool.active.pop(trial.trial_id, None)) is None:
            return
        attempt.parcel.take()
        error = trial.get_pickled_error()
        killed_for_memory = isinstance(error, ray.exceptions.OutOfMemoryError)
        if attempt.deaths < pool.settings.retries:
            pool.again.append((attempt.job, attempt.deaths + 1))
            return
        cause = f"its process died {attempt.deaths + 1} times: {error}"
        with pool.catching():
            failure = Failure("out of memory" if killed_for_memory else "crashed", cause)
            pool.schedule.on_failure(attempt.job, failure)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        pool = self._pool
        trials = [trial for trial in tune_controller.get_live_trials() if not trial.is_finished()]
        waiting = [trial for trial in trials if trial.status == Trial.PENDING]
        if len(waiting) < len(trials) or not waiting:
            self._last_running = time.monotonic()
        elif time.monotonic() - self._last_running > pool.settings.wait_seconds:
            pool.error = MscglError(f"after {pool.settings.wait_seconds:g} s, {unmet(pool.request)}")
        if pool.over:
            for trial in trials:
                tune_controller.stop_trial(trial)
            return None
        # The newest trial comes first: an older one may have an actor starting, which Tune would throw away.
        homeless = (trial for trial in waiting if trial.temporary_state.ray_actor is None)
        chosen = max(homeless, key=lambda trial: trial.trial_id == pool.heir, default=None)
        pool.heir = None
        if chosen and pool.idle:
            tune_controller.stop_trial(pool.idle.popleft())
        return chosen
