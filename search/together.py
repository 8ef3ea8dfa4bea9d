"""Several schedules as one, so that they share the workers."""

from collections.abc import Sequence
from typing import Any

from mscgl.search.schedule import Failure, Job, Schedule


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
