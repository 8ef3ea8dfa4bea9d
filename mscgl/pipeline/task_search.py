"""All the work for one task, in order: the cheap members, the trials, the finalists, and their refits."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from mscgl.base.errors import MscglError
from mscgl.graphs.data.task import TrainingTask
from mscgl.pipeline.assembly import Assembly, MemberJob
from mscgl.pipeline.assignment import Assignment
from mscgl.pipeline.head_start import HeadStart
from mscgl.pipeline.networks import Candidate, Ensemble, TaskNetworks
from mscgl.search.nas.jobs import (
    ArchitectureJob,
    FinalistJob,
    JobContext,
    RefitJob,
    Store,
    random_for,
)
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.nas.outcome import Outcome
from mscgl.search.nas.statistics import statistics
from mscgl.search.nas.study import TRIALS_SHARE, ArchitectureStudy
from mscgl.search.schedule import Failure, Job
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.constants import WORTH_KEEPING
from mscgl.trainers.gnn.footprint import thin
from mscgl.trainers.gnn.judging import Judge, gain
from mscgl.trainers.gnn.regions import sample
from mscgl.trainers.stacking.selection import Selection
from mscgl.trainers.store.weights import Trained

Share = Callable[[TrainingTask], Callable[[], TrainingTask]]
"""Makes a task reachable from the workers."""

_TRIALS, _FINALISTS, _REFITS = range(3)
_RETRAINING_SHARE = 0.75
"""Of the time that is left when the trials end. The rest is for storing and measuring."""


class Observer:
    """Hears how a stream's learning goes. This one ignores it all."""

    def before_search(self, assignment: Assignment) -> Assignment:
        """The tasks before it are stored. What this returns is learned."""
        return assignment

    def on_search(self, search: SearchId, done: int, budget: int) -> None:
        """A task's search starts, or goes on with `done` trials from the journal."""

    def on_trial(self, trial: TrialRecord, figures: dict[str, float]) -> None:
        """A trial has ended. The figures are the searcher's."""

    def before_commit(self, trained: Trained) -> Trained:
        """A task is ready. What this returns is stored."""
        return trained

    def on_commit(self, name: str) -> None:
        """The store holds a new task."""


class TaskSearch:
    """A schedule whose result is a task that is ready to commit, by the `deadline` if it can be."""

    def __init__(
        self,
        assignment: Assignment,
        settings: LearnerSettings,
        store: Store,
        journal: Journal,
        observer: Observer,
        share: Share,
        deadline: float,
        workers: int = 1,
    ) -> None:
        self._assembly = assembly = Assembly(assignment, settings, store)
        self._settings, self._store, self._journal, self._observer = settings, store, journal, observer
        self._share, self._deadline, self._sampled, self._workers = (
            share,
            deadline,
            assignment.sampled,
            workers,
        )
        self.id = SearchId(
            task=assembly.task.name, fingerprint=assembly.search, generation=store.manifest().generation + 1
        )
        self._waiting: deque[Job] = deque(assembly.jobs(share(assembly.task)))
        self._alone, options = assembly.alone, settings.search
        self._required = self._alone or options.required or bool(options.trials) or options.space.fixes_cells
        self._stage = _TRIALS if assembly.searches else _REFITS
        self._ends: dict[Job, Outcome | Failure | None] = {}
        """Of the jobs of that stage."""
        self._finalists: list[TrialRecord] = []
        self._ensemble: Ensemble | None = None

    @property
    def fitted(self) -> bool:
        """Whether the cheap members are."""
        return self._assembly.fitted

    @property
    def finished(self) -> bool:
        return self.fitted and self._stage == _REFITS and all(self._ends.values())

    def take_over(self, head_start: HeadStart) -> list[MemberJob] | None:
        """Its jobs that are still running, which now report here. None if they are of no use."""
        if not head_start.holds_for(self._assembly.task):
            return None
        names = {job.name for job in head_start.started}
        self._waiting = deque(job for job in self._waiting if getattr(job, "name", None) not in names)
        self._assembly.fits |= {job.name: fit for job, fit in head_start.started.items() if fit}
        return [job for job, fit in head_start.started.items() if not fit]

    def next_job(self) -> Job | None:
        if self._stage == _TRIALS and self.fitted:
            if self._hopeless:
                self._start(_REFITS, [])
            elif (job := self.study.next_job()) is not None or not self.study.finished:
                return job
            else:
                self._start(_FINALISTS, self._finalist_jobs())
        if self._stage == _FINALISTS and all(self._ends.values()):
            self._ensemble = self._chosen()
            self._start(_REFITS, self._refit_jobs())
        return self._waiting.popleft() if self._waiting else None

    def on_report(self, job: Any, report: Any) -> bool:
        if isinstance(job, MemberJob):
            self._assembly.fits[job.name] = report
        elif self._stage == _TRIALS:
            return self.study.on_report(job, report)
        else:
            self._ends[job] = report
        return False

    def on_failure(self, job: Any, failure: Failure) -> None:
        if isinstance(job, MemberJob):
            raise MscglError(f"{self.id.task}: the member {job.name} failed: {failure}")
        if self._stage == _TRIALS:
            self.study.on_failure(job, failure)
        else:
            self._ends[job] = failure

    def result(self) -> Trained:
        """A network whose refit failed is stored as it was."""
        assembly, ensemble, searched = self._assembly, self._ensemble, None
        if ensemble:
            networks = [
                replace(one, outcome=end) if isinstance(end, Outcome) else one
                for one, end in zip_longest(ensemble.networks, self._ends.values())
            ]
            searched = self._networks.searched(
                replace(ensemble, networks=networks), assembly.validation.rows.y
            )
        return assembly.trained(searched, len(self.study.ended) if "study" in vars(self) else 0)

    def _start(self, stage: int, jobs: Sequence[Job]) -> None:
        self._stage, self._ends = stage, dict.fromkeys(jobs)
        self._waiting.extend(jobs)

    @property
    def _hopeless(self) -> bool:
        graph = self._assembly.task.graph
        return not (
            self._required or self._settings.search.worth_probing(graph.texts is not None, graph.linked)
        )

    @cached_property
    def _networks(self) -> TaskNetworks:
        return TaskNetworks(self._assembly.task, self._settings, self._assembly.manifest, self._store)

    @cached_property
    def whole(self) -> JobContext:
        held, settings, networks = self._assembly.validation, self._settings, self._networks
        metric, others = settings.search.metric or settings.training.choose_by, held.blended
        judge = Judge(
            metric, None if self._alone else others, held.target.loss(others, held.rows.y), held.target
        )
        data, scalings = self._share(networks.task), networks.stem.after
        return JobContext(
            data, scalings, self._store, settings, networks.first, False, held.rows, judge, held.rows.nodes
        )

    @cached_property
    def _for_trials(self) -> JobContext:
        """A region has few rows that the other members have held out, so there a network is judged alone."""
        whole, nodes = self.whole, self._settings.scale.search_nodes
        if not self._sampled or len(self._assembly.task.graph.ids) <= nodes:
            return whole
        task, rows = sample(
            self._networks.task, whole.val, nodes, random_for(self._settings, self.id.task, "sample")
        )
        inside, others = np.isin(whole.val.nodes, rows[task.val.nodes]), whole.judge.others
        judge = replace(whole.judge, others=None)
        if others is not None and inside.sum() == len(task.val.nodes):
            judge = replace(
                judge, others=others[inside], to_beat=task.target.loss(others[inside], task.val.y)
            )
        return replace(whole, data=self._share(task), val=task.val, judge=judge, rows=task.val.nodes)

    @cached_property
    def study(self) -> ArchitectureStudy:
        assembly, context, networks, now = self._assembly, self._for_trials, self._networks, time.monotonic()
        study = ArchitectureStudy(
            self.id,
            context,
            statistics(assembly.task, assembly.validation.accuracy()),
            networks.winners(),
            self._journal,
            lambda architecture, *most: ArchitectureJob(
                context, architecture, networks.origin(architecture), *most
            ),
            self._observer.on_trial,
            required=self._required,
            worded=assembly.task.graph.texts is not None,
            workers=self._workers,
            deadline=now + TRIALS_SHARE * (self._deadline - now),
        )
        self._observer.on_search(self.id, len(study.ended), study.budget)
        return study

    @cached_property
    def _final(self) -> JobContext:
        if not self._sampled:
            return self.whole
        random = random_for(self._settings, self.id.task, "checks")
        val = thin(self._assembly.task.val, self._settings.scale.labels // 5, random)
        return replace(
            self.whole, sampled=True, val=val, judge=replace(self.whole.judge, others=None, to_beat=0)
        )

    @property
    def _seconds_left(self) -> float:
        return _RETRAINING_SHARE * (self._deadline - time.monotonic())

    def _finalist_jobs(self) -> list[FinalistJob]:
        study = self.study
        if (study.ended or self._required) and not any(trial.scored for trial in study.ended):
            causes = Counter(f"{trial.status}: {trial.cause}" for trial in study.ended)
            lines = [f"{count} × {cause}" for cause, count in causes.most_common(3)]
            raise MscglError("\n".join([f"{self.id.task}: every trial failed", *lines]))
        self._finalists, seconds = study.finalists(), self._seconds_left / (1 + self._settings.training.refit)
        if math.isfinite(seconds):
            self._finalists = self._finalists[: int(seconds > 0 or (self._required and not self._trials))]
        return [
            FinalistJob(
                self._final, one, self._networks.origin(one), study.final_epochs(one, self._sampled), seconds
            )
            for one in (trial.architecture for trial in self._finalists)
        ]

    @cached_property
    def _trials(self) -> list[Candidate]:
        """Those that were trained on the whole graph."""
        trials = self.study.worthy() if self._for_trials is self.whole else []
        found = [(trial, self.study.outcome(trial)) for trial in trials]
        return [
            Candidate(trial.architecture, trial.number, False, one) for trial, one in found if one and one.own
        ]

    def _chosen(self) -> Ensemble | None:
        """A finalist stands beside its own trial, so one that came out worse gives way to that."""
        ends, held = list(self._ends.values()), self._assembly.validation
        candidates = self._trials + [
            Candidate(trial.architecture, trial.number, True, end)
            for trial, end in zip(self._finalists, ends, strict=True)
            if isinstance(end, Outcome)
        ]
        if not candidates:
            if ends:
                raise MscglError(f"{self.id.task}: retraining failed: {ends[0]}")
            return None
        selection, options = Selection(held.rows, held.blended), self._settings.search
        if options.ensemble == 1 or self._settings.store.retention == "overwrite":
            retrained = [
                one for one in candidates if one.trial in [trial.number for trial in self._finalists]
            ]
            judge, labels = self.whole.judge, held.rows.y
            candidates = [
                max(retrained or candidates, key=lambda one: judge(one.outcome.validation, labels)[2])
            ]
        ensemble = self._networks.chosen(candidates, selection)
        before = held.target.loss(held.blended, held.rows.y)
        gained = gain(before, selection.loss(ensemble.validation), len(held.blended))
        return ensemble if self._required or gained > WORTH_KEEPING else None

    def _refit_jobs(self) -> list[RefitJob]:
        if not self._ensemble or not self._settings.training.refit:
            return []
        networks = self._ensemble.networks
        seconds = self._seconds_left / math.ceil(len(networks) / self._workers)
        return [
            RefitJob(
                self._final,
                one.architecture,
                self._networks.origin(one.architecture),
                one.outcome.epochs,
                seconds,
                one.outcome,
            )
            for one in networks
        ]
