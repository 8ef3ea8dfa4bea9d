"""Learn tasks one after another (Cai et al., WWW 2022, Algorithm 1): search, retrain, commit."""

import math
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from mscgl.base.errors import InputError
from mscgl.pipeline.assembly import Assembly
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.head_start import HeadStart
from mscgl.pipeline.task_search import Observer, Share, TaskSearch
from mscgl.search.nas.jobs import Store
from mscgl.search.nas.journal import Journal
from mscgl.search.schedule import Failure, Job
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.members.member import Fit
from mscgl.trainers.store.manifest import Change

__all__ = ["Observer", "StreamSearch"]

_EDGES_A_NODE = 10
"""About how many edges cost as much as a node."""


class StreamSearch:
    """One schedule for all the tasks, so that the same workers serve them all."""

    def __init__(
        self,
        assignments: Iterable[Assignment],
        settings: LearnerSettings,
        store: Store,
        journal: Journal,
        observer: Observer,
        share: Share = lambda task: lambda: task,
        change: Change | None = None,
        deadline: float = math.inf,
        workers: int = 1,
    ) -> None:
        """`deadline` is the `time.monotonic()` by which every task should be stored."""
        self._change, self._deadline = change or Change(what="learn"), deadline
        self._assignments = deque(assignments)
        self._settings, self._store, self._journal = settings, store, journal
        self._observer, self._share, self._workers = observer, share, workers
        self._current: TaskSearch | None = None
        self._ahead: HeadStart | None = None
        self._early: list[Job] = []
        """The running jobs that are not the current task's."""
        self._guessing = True

    @property
    def finished(self) -> bool:
        return not self._assignments

    def next_job(self) -> Job | None:
        while not self.finished:
            if (job := self._search().next_job()) is not None or not self._commit_if_ready():
                return job or self._early_job()
        return None

    def on_report(self, job: Any, report: Any) -> bool:
        if self._ends_early(job, report):
            return False
        goes_on = self._search().on_report(job, report)
        self._commit_if_ready()
        return goes_on

    def on_failure(self, job: Any, failure: Failure) -> None:
        if not self._ends_early(job, None):
            self._search().on_failure(job, failure)
            self._commit_if_ready()

    def _early_job(self) -> Job | None:
        if not self._guessing or len(self._assignments) < 2 or self._assignments[1].sampled:
            return None
        if self._ahead is None:
            try:
                assembly = Assembly(self._assignments[1], self._settings, self._store)
            except InputError:  # it is raised in its turn, once this task is safe
                self._guessing = False
                return None
            self._ahead = HeadStart(assembly, self._share(assembly.task))
        if job := self._ahead.next_job():
            self._early.append(job)
        return job

    def _ends_early(self, job: Job, fit: Fit | None) -> bool:
        """Whether it was an early job. One that failed is run again in its turn."""
        if job not in self._early:
            return False
        self._early.remove(job)
        if self._ahead:
            self._ahead.ended(job, fit)
        return True

    def _search(self) -> TaskSearch:
        if self._current is None:
            self._current = TaskSearch(
                self._observer.before_search(self._assignments[0]),
                self._settings,
                self._store,
                self._journal,
                self._observer,
                self._share,
                self._share_of_time(),
                self._workers,
            )
            if self._ahead:
                running, self._ahead = self._current.take_over(self._ahead), None
                self._guessing = running is not None  # tasks that share rows once will do so again
                self._early = [job for job in self._early if job not in (running or ())]
        return self._current

    def _share_of_time(self) -> float:
        """The next task's deadline. The tasks share what is left by their sizes."""
        graphs, now = [each.task.graph for each in self._assignments], time.monotonic()
        sizes = [len(graph.ids) + len(graph.links) / _EDGES_A_NODE for graph in graphs]
        return now + (self._deadline - now) * sizes[0] / sum(sizes)

    def _commit_if_ready(self) -> bool:
        if (search := self._current) is None or not search.finished:
            return False
        trained = self._observer.before_commit(search.result())
        self._store.commit(trained, self._settings.store.retention, search.id.generation, self._change)
        self._assignments.popleft()
        self._journal.release()
        self._current = None
        self._observer.on_commit(search.id.task)
        return True
