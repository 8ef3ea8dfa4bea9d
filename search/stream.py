"""Learn tasks one after another (Cai et al., WWW 2022, Algorithm 1): search, retrain, commit."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any

from mscgl.search.assignment import Assignment
from mscgl.search.jobs import Store
from mscgl.search.nas.controller import Controller
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.schedule import Failure, Job
from mscgl.search.searchers import RandomSearch, Searcher
from mscgl.search.settings import LearnerSettings
from mscgl.search.task_search import Share, TaskSearch
from mscgl.trainers.store.manifest import Change


class Observer:
    """Hears how a stream's learning goes. This one ignores it all."""

    def on_search(self, search: SearchId, done: int, budget: int) -> None:
        """A task's search starts, or goes on with `done` trials from the journal."""

    def on_trial(self, trial: TrialRecord, figures: dict[str, float]) -> None:
        """A trial has ended. The figures are the searcher's."""

    def on_commit(self, name: str) -> None:
        """The store holds a new task."""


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
    ) -> None:
        """`deadline` is the `time.monotonic()` by which every task should be stored."""
        self._change, self._deadline = change or Change(what="learn"), deadline
        self._assignments = deque(assignments)
        self._settings, self._store, self._journal = settings, store, journal
        self._observer, self._share = observer, share
        self._current: tuple[TaskSearch, Searcher] | None = None

    @property
    def finished(self) -> bool:
        return not self._assignments

    def next_job(self) -> Job | None:
        return None if self.finished else self._search().next_job()

    def on_report(self, job: Any, report: Any) -> bool:
        goes_on = self._search().on_report(job, report)
        self._commit_if_ready()
        return goes_on

    def on_failure(self, job: Any, failure: Failure) -> None:
        self._search().on_failure(job, failure)
        self._commit_if_ready()

    def _search(self) -> TaskSearch:
        if self._current is None:
            searcher = self._searcher()
            search = TaskSearch(
                self._assignments[0],
                self._settings,
                self._store,
                searcher,
                self._journal,
                self._share,
                self._observer.on_trial,
            )
            self._current = search, searcher
            self._observer.on_search(search.id, len(search.trials.ended), search.trials.budget)
        return self._current[0]

    def _searcher(self) -> Searcher:
        """Always from the journal, so that a new process goes on exactly as this one would."""
        search = self._settings.search
        if search.method == "random":
            return RandomSearch()
        controller = Controller(search.controller, self._settings.seed)
        if search.carry and (state := self._journal.state(self._store.manifest().generation + 1)):
            controller.restore(state)
        return controller

    def _commit_if_ready(self) -> None:
        if self._current is None or not self._current[0].finished:
            return
        search, searcher = self._current
        trained = search.result()
        self._journal.keep_state(search.id.generation, searcher.state())
        self._store.commit(trained, self._settings.store.retention, search.id.generation, self._change)
        self._assignments.popleft()
        self._current = None
        self._observer.on_commit(search.id.task)
