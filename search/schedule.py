"""The contract between the code that decides what to train and the code that runs it.

A schedule is a plain object. `cluster.trials.run_on_tune` runs one in parallel, and `run_inline` in this
process; with one worker both give the same result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol

import torch

from mscgl.base.errors import MscglError

Job = Callable[[torch.device], Iterator[Any]]
"""A picklable piece of work. It yields reports, and may be stopped after any of them."""


@dataclass(frozen=True)
class Failure:
    """Why a job ended before it was told to."""

    kind: Literal["out of memory", "crashed"]
    cause: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.cause}"

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """Torch reports a failed allocation on the CPU as a plain RuntimeError."""
        memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate" in str(error)
        return cls("out of memory" if memory else "crashed", f"{type(error).__name__}: {error}")


class Schedule(Protocol):
    """Hands out jobs and hears their reports."""

    @property
    def finished(self) -> bool:
        """Whether every job has been handed out and has ended."""

    def next_job(self) -> Job | None:
        """More work, or None while it depends on jobs that are still running."""

    def on_report(self, job: Any, report: Any) -> bool:
        """Whether the job should go on. It must be False for a job's last report."""

    def on_failure(self, job: Any, failure: Failure) -> None:
        """The job will report no more."""


def advance(reports: Iterator[Any]) -> Any:
    """A job's next report, or its Failure."""
    try:
        return next(reports)
    except Exception as error:
        return Failure.of(error)


def deliver(schedule: Schedule, job: Job, report: Any) -> bool:
    """Hand on what `advance` gave, and say whether the job goes on."""
    if isinstance(report, Failure):
        schedule.on_failure(job, report)
        return False
    return schedule.on_report(job, report)


def run_inline(schedule: Schedule, device: torch.device) -> None:
    """Run the jobs one after another, without Ray."""
    while (job := schedule.next_job()) is not None:
        reports = job(device)
        while deliver(schedule, job, advance(reports)):
            pass


def once(function: Callable[[torch.device], Any]) -> Job:
    """A function as a job, whose one report is its result."""
    return partial(_yield_result, function)


def _yield_result(function: Callable[[torch.device], Any], device: torch.device) -> Iterator[Any]:
    yield function(device)


class Queue:
    """A fixed list of independent jobs, such as folds or seeds. One's failure stops no other.

    `heard` gets a job's key and each of its reports, and says whether the job goes on.
    """

    def __init__(self, jobs: Mapping[Any, Job], heard: Callable[[Any, Any], bool | None]) -> None:
        self._keys = {id(job): key for key, job in jobs.items()}
        self._waiting, self._heard = iter(jobs.values()), heard
        self._failures: list[str] = []

    @property
    def finished(self) -> bool:
        return not self._keys

    def next_job(self) -> Job | None:
        return next(self._waiting, None)

    def on_report(self, job: Any, report: Any) -> bool:
        if not (goes_on := bool(self._heard(self._keys[id(job)], report))):
            del self._keys[id(job)]
        return goes_on

    def on_failure(self, job: Any, failure: Failure) -> None:
        self._failures.append(f"{self._keys.pop(id(job))}: {failure}")

    def raise_failures(self) -> None:
        """For the end, once the other jobs' results are safe."""
        if self._failures:
            raise MscglError("\n".join(self._failures))


class Together:
    """Takes each job from the schedule that has the fewest running, since a search learns from ended ones."""

    def __init__(self, schedules: Sequence[Schedule]) -> None:
        self._schedules = schedules
        self._owners: dict[int, Schedule] = {}

    @property
    def finished(self) -> bool:
        return all(schedule.finished for schedule in self._schedules)

    def next_job(self) -> Job | None:
        running = list(self._owners.values())
        for schedule in sorted(self._schedules, key=running.count):
            if (job := schedule.next_job()) is not None:
                self._owners[id(job)] = schedule
                return job
        return None

    def on_report(self, job: Any, report: Any) -> bool:
        if not (goes_on := self._owners[id(job)].on_report(job, report)):
            del self._owners[id(job)]
        return goes_on

    def on_failure(self, job: Any, failure: Failure) -> None:
        self._owners.pop(id(job)).on_failure(job, failure)
