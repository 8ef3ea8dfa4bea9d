"""All the work for one task, in order: the cheap members, the trials, then the finalists."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mscgl.base.errors import MscglError
from mscgl.graphs.task import TrainingTask
from mscgl.models.architecture import Architecture
from mscgl.search.assembly import Assembly, MemberJob, Searched
from mscgl.search.assignment import Assignment
from mscgl.search.jobs import Context, Finalist, FinalistJob, Store, TrialJob, random_for
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.nas.ranking import leaders
from mscgl.search.nas.trials import Trials
from mscgl.search.schedule import Failure, Job
from mscgl.search.searchers import Searcher
from mscgl.search.settings import LearnerSettings
from mscgl.search.space import SearchSpace, parse_cell
from mscgl.trainers.blend import loss
from mscgl.trainers.footprint import subgraph
from mscgl.trainers.growth import dense_size
from mscgl.trainers.members.member import dense_modalities
from mscgl.trainers.store.sharing import block_keys, find_reference
from mscgl.trainers.store.weights import Delta, Trained, Weights

Share = Callable[[TrainingTask], Callable[[], TrainingTask]]
"""Makes a task reachable from the workers."""

_PLAIN_CELL = parse_cell("const/mean/elu+self")
_WINNERS_TRIED = 2


class TaskSearch:
    """A schedule whose result is a task that is ready to commit."""

    def __init__(
        self,
        assignment: Assignment,
        settings: LearnerSettings,
        store: Store,
        searcher: Searcher,
        journal: Journal,
        share: Share,
        on_trial: Callable[[TrialRecord, dict[str, float]], None],
    ) -> None:
        self._assembly = assembly = Assembly(assignment, settings, store)
        task, self._manifest = assembly.task, assembly.manifest
        self.id = SearchId(
            task=task.name, fingerprint=assembly.search, generation=store.manifest().generation + 1
        )
        self._settings = settings
        self._inputs = {name: assembly.inputs[name] for name in dense_modalities(task.graph)}
        self._final = self._trial = Context(
            share(task), store, settings, not self._manifest.blocks, assignment.sampled
        )
        if assignment.sampled and assembly.searches:
            sample = subgraph(task, settings.scale.search_nodes, random_for(settings, task.name, "sample"))
            self._trial = replace(self._final, data=share(sample), sampled=False)

        space = SearchSpace(list(self._inputs), settings.search.space, settings.model.literal)
        winners = [
            Architecture.model_validate(record.members["network"].spec["architecture"])
            for record in store.manifest().without(task.name).tasks[::-1]
            if "network" in record.members
        ]
        favourites = [*winners[:_WINNERS_TRIED], space.uniform(_PLAIN_CELL)] if settings.search.carry else []
        self.trials = Trials(self.id, space, searcher, favourites, settings, journal, on_trial)
        self._waiting: deque[Job] = deque(assembly.jobs(self._final.data))
        self._finalists: dict[FinalistJob, Finalist | Failure | None] = {}

    @property
    def finished(self) -> bool:
        retrained = bool(self._finalists) and all(self._finalists.values())
        return self._assembly.fitted and (retrained or not self._assembly.searches)

    def next_job(self) -> Job | None:
        if self._assembly.searches and self.trials.finished and not self._finalists:
            self._call_finalists()
        if self._waiting:
            return self._waiting.popleft()
        if self._assembly.searches and (proposal := self.trials.propose()):
            number, architecture = proposal
            return TrialJob(self._trial, number, architecture, self._references(architecture))
        return None

    def on_report(self, job: Any, report: Any) -> bool:
        if isinstance(job, TrialJob):
            return self.trials.report(job.number, report)
        if isinstance(job, MemberJob):
            self._assembly.fits[job.name] = report
        else:
            self._finalists[job] = report
        return False

    def on_failure(self, job: Any, failure: Failure) -> None:
        if isinstance(job, TrialJob):
            self.trials.end(job.number, failure.kind, failure.cause)
        elif isinstance(job, MemberJob):
            raise MscglError(f"{self.id.task}: the member {job.name} failed: {failure}")
        else:
            self._finalists[job] = failure

    def result(self) -> Trained:
        """With the finalist whose blend has the lowest validation loss, once the schedule has finished."""
        assembly = self._assembly
        if not assembly.searches:
            return assembly.trained([], 0)
        done = {job: result for job, result in self._finalists.items() if isinstance(result, Finalist)}
        if not done:
            raise MscglError(f"{self.id.task}: retraining failed: {next(iter(self._finalists.values()))}")
        rows = assembly.validation.rows
        networks = [self._searched(job, finalist) for job, finalist in done.items()]
        winner = min(networks, key=lambda one: loss(assembly.joined(one.validation).blended, rows.labels))
        return assembly.trained([winner], len(self.trials.ended))

    def _searched(self, job: FinalistJob, finalist: Finalist) -> Searched:
        task, model, architecture = self._assembly.task, self._settings.model, job.architecture
        keys, choices = (
            block_keys(architecture, self._inputs, model),
            [one for *_, one in architecture.slots()],
        )
        spec = {
            "architecture": architecture.model_dump(mode="json"),
            "model": model.model_dump(mode="json"),
            "classes": len(task.classes),
        }
        widths = {name: record.width for name, record in self._inputs.items()}
        return Searched(
            Weights(
                finalist.own, spec, deltas=tuple(map(Delta, keys, choices, job.references, finalist.deltas))
            ),
            finalist.validation,
            str(architecture),
            dense_size(architecture, widths, len(task.classes), model),
        )

    def _call_finalists(self) -> None:
        best = leaders(self.trials.ended)[: self._settings.search.finalists]
        if not best:
            causes = Counter(f"{trial.status}: {trial.cause}" for trial in self.trials.ended)
            lines = [f"{count} × {cause}" for cause, count in causes.most_common(3)]
            raise MscglError("\n".join([f"{self.id.task}: every trial failed", *lines]))
        for trial in best:
            job = FinalistJob(
                self._final, trial.number, trial.architecture, self._references(trial.architecture)
            )
            self._finalists[job] = None
            self._waiting.append(job)

    def _references(self, architecture: Architecture) -> tuple[str | None, ...]:
        keys = block_keys(architecture, self._inputs, self._settings.model)
        return tuple(
            find_reference(self._manifest, key, choice, self._settings.store)
            for key, (*_, choice) in zip(keys, architecture.slots(), strict=True)
        )
