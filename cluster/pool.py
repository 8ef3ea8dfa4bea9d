"""Which job goes to which worker, and what follows when a worker dies."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ray.tune.experiment import Trial

from mscgl.base.errors import MscglError
from mscgl.base.problems import count
from mscgl.cluster.resources import CAPACITY_SECONDS, concurrency, request_for, waited_in_vain
from mscgl.cluster.worker import Envelope, ready
from mscgl.search.resources import ResourceSettings
from mscgl.search.schedule import Failure, Job, Schedule, deliver


@dataclass
class _Attempt:
    job: Job
    deaths: int = 0
    begun: bool = False


class Pool:
    """What Tune's searcher and scheduler both know.

    A new actor spends seconds on imports, and a new machine minutes. So no job is tied to one that is not
    up: a worker starts with a trial that only reports that it is ready. And as Tune drops an actor that has
    no trial, one that has reported for the last time stays `idle`, holding its actor, until an `heir` with
    the next job takes it over.
    """

    def __init__(self, schedule: Schedule, settings: ResourceSettings) -> None:
        self.schedule, self.settings, self.request = schedule, settings, request_for(settings)
        self.idle: deque[Trial] = deque()
        self.heir: str | None = None
        self.error: Exception | None = None
        self._waiting: deque[_Attempt] = deque()
        self._active: dict[str, tuple[_Attempt, Envelope]] = {}
        self._starting: set[str] = set()
        self._failed_starts = self._most_workers = 0
        self._last_work = time.monotonic()
        self._limit, self._limit_time = 0, -float("inf")

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for `Tuner.restore`, which is not used."""
        return {}

    @property
    def over(self) -> bool:
        return self.error is not None or self.schedule.finished

    def take_jobs(self) -> int:
        """Ask the schedule for as many as there is room for, and say how many that is."""
        room, asked = self._concurrency() - len(self._active), time.monotonic()
        with self._catching():
            while len(self._waiting) < room and (job := self.schedule.next_job()) is not None:
                self._waiting.append(_Attempt(job))
                self._last_work = asked
        self._last_work += time.monotonic() - asked  # the schedule's own work is no waiting
        return room

    def new_trial(self, trial_id: str) -> Envelope | None:
        """A job for an idle worker, or the start of one more worker if jobs are waiting, or nothing."""
        if self.heir is not None:
            return None
        room = self.take_jobs()
        if self._waiting and self.idle and self.error is None:
            attempt, self.heir = self._waiting.popleft(), trial_id
            self._active[trial_id] = attempt, Envelope(attempt.job)
            return self._active[trial_id][1]
        if len(self._starting) < min(len(self._waiting), room):
            self._starting.add(trial_id)
            self._most_workers = max(self._most_workers, len(self._starting) + len(self._active))
            return Envelope(ready)
        return None

    def on_running(self, trial_id: str) -> None:
        """The trial's worker has taken it."""
        if trial_id in self._active:
            self._active[trial_id][0].begun = True
            self._failed_starts, self._last_work = 0, time.monotonic()

    def on_report(self, trial: Trial, report: Any) -> bool:
        """Whether the trial goes on. If not, its worker is idle."""
        if trial.trial_id in self._starting:
            self._starting.remove(trial.trial_id)
        else:
            with self._catching():
                job = self._active[trial.trial_id][0].job
                if self.error is None and deliver(self.schedule, job, report):
                    return True
            self._end(trial.trial_id)
        self._last_work = time.monotonic()  # the schedule may have taken long
        self.idle.append(trial)
        return False

    def on_death(self, trial_id: str, failure: Failure) -> None:
        """Run the trial's job again. A worker that died before it took the job does not count against it."""
        self._starting.discard(trial_id)
        attempt = self._end(trial_id) if trial_id in self._active else None
        if attempt and attempt.begun:
            attempt = _Attempt(attempt.job, attempt.deaths + 1)
        else:
            self._failed_starts += 1
        if self._failed_starts > self._most_workers * (1 + self.settings.retries) and not self._active:
            self.error = self.error or MscglError(f"no worker could start a trial: {failure}")
        if attempt and attempt.deaths <= self.settings.retries:
            self._waiting.appendleft(attempt)
        elif attempt:
            cause = f"{failure.cause} (tried {count(attempt.deaths, 'time')})"
            with self._catching():
                self.schedule.on_failure(attempt.job, Failure(failure.kind, cause))

    def check_wait(self) -> None:
        """Give up if no job has run for the time that the settings allow."""
        if time.monotonic() - self._last_work > self.settings.wait_seconds:
            self.error = self.error or waited_in_vain(self.settings, self.request)

    def _end(self, trial_id: str) -> _Attempt:
        attempt, envelope = self._active.pop(trial_id)
        envelope.take()
        return attempt

    def _concurrency(self) -> int:
        if time.monotonic() - self._limit_time > CAPACITY_SECONDS:
            self._limit, self._limit_time = concurrency(self.settings, self.request), time.monotonic()
        return self._limit

    @contextlib.contextmanager
    def _catching(self) -> Iterator[None]:
        """Keep an error for the caller, since Tune would bury it in one of its own."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error
