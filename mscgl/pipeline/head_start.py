"""Work on the next task, for the workers that the last jobs of this one leave idle."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from mscgl.graphs.data.task import TrainingTask
from mscgl.pipeline.assembly import Assembly, MemberJob
from mscgl.trainers.members.member import Fit


class HeadStart:
    """The members that borrow nothing, on the guess that this task will leave the next one's rows alone."""

    def __init__(self, assembly: Assembly, data: Callable[[], TrainingTask]) -> None:
        self._task = assembly.task
        self._waiting = deque(job for job in assembly.jobs(data) if not job.member.borrows)
        self.started: dict[MemberJob, Fit | None] = {}

    def next_job(self) -> MemberJob | None:
        if not self._waiting:
            return None
        self.started[job := self._waiting.popleft()] = None
        return job

    def ended(self, job: Any, fit: Fit | None) -> None:
        """With no fit, it counts as never started."""
        del self.started[job]
        if fit:
            self.started[job] = fit

    def holds_for(self, task: TrainingTask) -> bool:
        """Whether the guess was right."""
        rows = ((one.train.nodes, one.val.nodes, one.seen) for one in (self._task, task))
        return all(map(np.array_equal, *rows))
