"""All the work for one task, in order: the cheap members, the trials, then the finalists."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mscgl.base.errors import MscglError
from mscgl.graphs.data.task import TrainingTask
from mscgl.models.gnn.architecture import Architecture
from mscgl.pipeline.assembly import Assembly, MemberJob, Searched
from mscgl.pipeline.assignment import Assignment
from mscgl.search.nas.jobs import ArchitectureJob, Finalist, FinalistJob, JobContext, Store, random_for
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.nas.statistics import statistics
from mscgl.search.nas.study import TRIALS_SHARE, ArchitectureStudy
from mscgl.search.schedule import Failure, Job
from mscgl.search.settings import LearnerSettings
from mscgl.trainers.constants import WORTH_KEEPING
from mscgl.trainers.gnn.footprint import thin
from mscgl.trainers.gnn.growth import dense_size
from mscgl.trainers.gnn.judging import METRICS, Judge, gain
from mscgl.trainers.gnn.regions import sample
from mscgl.trainers.members.registry import NETWORK
from mscgl.trainers.store.sharing import block_keys, find_reference
from mscgl.trainers.store.weights import Delta, Trained, Weights

Share = Callable[[TrainingTask], Callable[[], TrainingTask]]
"""Makes a task reachable from the workers."""

_WINNERS_TRIED = 2
_RETRAINING_SHARE = 0.75
"""Of the time that is left when the trials end. The rest is for storing and measuring."""


class Observer:
    """Hears how a stream's learning goes. This one ignores it all."""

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
    ) -> None:
        self._assembly = assembly = Assembly(assignment, settings, store)
        self._settings, self._store, self._journal, self._observer = settings, store, journal, observer
        self._share, self._deadline, self._sampled = share, deadline, assignment.sampled
        self.id = SearchId(
            task=assembly.task.name, fingerprint=assembly.search, generation=store.manifest().generation + 1
        )
        self._data = share(assembly.task)
        self._waiting: deque[Job] = deque(assembly.jobs(self._data))
        self._alone = not self._waiting
        self._required = self._alone or bool(settings.search.trials) or settings.search.space.fixes_cells
        self._finalists: dict[FinalistJob, Finalist | Failure | None] | None = (
            None if assembly.searches else {}
        )

    @property
    def finished(self) -> bool:
        return self._assembly.fitted and self._finalists is not None and all(self._finalists.values())

    def next_job(self) -> Job | None:
        if self._finalists is None and self._assembly.fitted:
            if (job := self._study.next_job()) is not None or not self._study.finished:
                return job
            self._finalists = dict.fromkeys(self._finalist_jobs())
            self._waiting.extend(self._finalists)
        return self._waiting.popleft() if self._waiting else None

    def on_report(self, job: Any, report: Any) -> bool:
        if isinstance(job, MemberJob):
            self._assembly.fits[job.name] = report
        elif self._finalists is None:
            return self._study.on_report(job, report)
        else:
            self._finalists[job] = report
        return False

    def on_failure(self, job: Any, failure: Failure) -> None:
        if isinstance(job, MemberJob):
            raise MscglError(f"{self.id.task}: the member {job.name} failed: {failure}")
        if self._finalists is None:
            self._study.on_failure(job, failure)
        else:
            self._finalists[job] = failure

    def result(self) -> Trained:
        """The best finalist joins the blend, and then each of the others, if it adds something."""
        assembly, ends = self._assembly, self._finalists or {}
        networks = [self._searched(job, end) for job, end in ends.items() if isinstance(end, Finalist)]
        if ends and not networks:
            raise MscglError(f"{self.id.task}: retraining failed: {next(iter(ends.values()))}")
        labels, loss = assembly.validation.rows.labels, assembly.task.target.loss
        kept: list[Searched] = []

        def blended(*some: Searched) -> np.ndarray:
            return assembly.joined(*some).blended

        networks.sort(key=lambda one: -METRICS[self._judge.metric](blended(one), labels))
        for network in networks:
            gained = gain(loss(blended(*kept), labels), loss(blended(*kept, network), labels), len(labels))
            if self._required or gained > WORTH_KEEPING:
                kept.append(network)
                if self._required or self._settings.store.retention == "overwrite":
                    break
        return assembly.trained(kept, len(self._study.ended) if assembly.searches else 0)

    @cached_property
    def _judge(self) -> Judge:
        out_of_fold, settings = self._assembly.validation, self._settings
        metric, others = settings.search.metric or settings.training.choose_by, out_of_fold.blended
        return Judge(
            metric, None if self._alone else others, out_of_fold.target.loss(others, out_of_fold.rows.labels)
        )

    @cached_property
    def _whole(self) -> JobContext:
        first, rows = not self._assembly.manifest.blocks, self._assembly.validation.rows
        return JobContext(self._data, self._store, self._settings, first, False, rows, self._judge)

    def _for_trials(self) -> JobContext:
        """A region has few rows that the other members have held out, so there a network is judged alone."""
        if not self._sampled or len(self._assembly.task.graph.ids) <= self._settings.scale.search_nodes:
            return self._whole
        held, random = self._whole.val, random_for(self._settings, self.id.task, "sample")
        task, rows = sample(self._assembly.task, held, self._settings.scale.search_nodes, random)
        inside, others = np.isin(held.nodes, rows[task.val.nodes]), self._judge.others
        judge = replace(self._judge, others=None)
        if others is not None and inside.sum() == len(task.val.nodes):
            judge = Judge(judge.metric, others[inside], task.target.loss(others[inside], task.val.labels))
        return replace(self._whole, data=self._share(task), val=task.val, judge=judge)

    @cached_property
    def _study(self) -> ArchitectureStudy:
        assembly, context, now = self._assembly, self._for_trials(), time.monotonic()
        winners = [
            Architecture.model_validate(record.members[NETWORK].spec["architecture"])
            for record in self._store.manifest().without(self.id.task).tasks[::-1]
            if NETWORK in record.members
        ]
        study = ArchitectureStudy(
            self.id,
            context.data().graph if self._sampled else assembly.task.graph,
            statistics(assembly.task, assembly.validation.accuracy()),
            winners[:_WINNERS_TRIED],
            self._settings,
            self._journal,
            lambda architecture, *most: ArchitectureJob(
                context, architecture, self._references(architecture), *most
            ),
            self._observer.on_trial,
            first=context.first,
            required=self._required,
            deadline=now + TRIALS_SHARE * (self._deadline - now),
        )
        self._observer.on_search(self.id, len(study.ended), study.budget)
        return study

    def _finalist_jobs(self) -> list[FinalistJob]:
        study, context = self._study, self._whole
        if (study.ended or self._required) and not any(trial.scored for trial in study.ended):
            causes = Counter(f"{trial.status}: {trial.cause}" for trial in study.ended)
            lines = [f"{count} × {cause}" for cause, count in causes.most_common(3)]
            raise MscglError("\n".join([f"{self.id.task}: every trial failed", *lines]))
        best, seconds = study.finalists(), _RETRAINING_SHARE * (self._deadline - time.monotonic())
        if math.isfinite(seconds):
            best = best[: int(seconds > 0 or self._required)]
        if self._sampled:
            random = random_for(self._settings, self.id.task, "checks")
            val = thin(self._assembly.task.val, self._settings.scale.labels // 5, random)
            context = replace(context, sampled=True, val=val, judge=Judge(self._judge.metric))
        return [
            FinalistJob(
                context,
                one,
                self._references(one),
                study.final_epochs(one, self._sampled),
                seconds,
                self._whole.val.nodes,
            )
            for one in (trial.architecture for trial in best)
        ]

    def _references(self, architecture: Architecture) -> tuple[str | None, ...]:
        keys = block_keys(architecture, self._assembly.inputs, self._settings.model)
        return tuple(
            find_reference(self._assembly.manifest, key, slot.choice, self._settings.store)
            for key, slot in zip(keys, architecture.slots(), strict=True)
        )

    def _searched(self, job: FinalistJob, finalist: Finalist) -> Searched:
        inputs, model, architecture = self._assembly.inputs, self._settings.model, job.architecture
        classes, widths = len(self._assembly.task.classes), {name: one.width for name, one in inputs.items()}
        spec = {
            "architecture": architecture.model_dump(mode="json"),
            "model": model.model_dump(mode="json"),
            "classes": classes,
        }
        keys, choices = block_keys(architecture, inputs, model), [one.choice for one in architecture.slots()]
        deltas = tuple(map(Delta, keys, choices, job.references, finalist.deltas))
        weights = Weights(finalist.own, spec, deltas=deltas)
        size = dense_size(architecture, widths, classes, model)
        return Searched(weights, finalist.validation, finalist.unaided, str(architecture), size)
