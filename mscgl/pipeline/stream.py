"""Learn tasks one after another (Cai et al., WWW 2022, Algorithm 1): search, retrain, commit."""

import math
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.task_search import Observer, Share, TaskSearch
from mscgl.search.nas.jobs import Store
from mscgl.search.nas.journal import Journal
from mscgl.search.schedule import Failure, Job
from mscgl.search.settings import LearnerSettings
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

    @property
    def finished(self) -> bool:
        return not self._assignments

    def next_job(self) -> Job | None:
        while not self.finished:
            if (job := self._search().next_job()) is not None or not self._commit_if_ready():
                return job
        return None

    def on_report(self, job: Any, report: Any) -> bool:
        goes_on = self._search().on_report(job, report)
        self._commit_if_ready()
        return goes_on

    def on_failure(self, job: Any, failure: Failure) -> None:
        self._search().on_failure(job, failure)
        self._commit_if_ready()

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
