"""The contract between the code that decides what to train and the code that runs it.

A schedule is a plain object. `cluster.trials.run_on_tune` runs one in parallel, and `run_inline` in this
process; with one worker both give the same result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import torch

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
