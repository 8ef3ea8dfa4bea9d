"""All the work for one task, in order: the linear path and the trials, then the finalists."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from mscgl.base.errors import MscglError
from mscgl.graphs.task import TrainingTask
from mscgl.models.architecture import Architecture
from mscgl.search.assignment import Assignment
from mscgl.search.jobs import Context, Finalist, FinalistJob, LinearJob, Store, TrialJob, random_for
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.nas.ranking import leaders
from mscgl.search.nas.trials import Trials
from mscgl.search.schedule import Failure, Job
from mscgl.search.searchers import Searcher
from mscgl.search.settings import LearnerSettings
from mscgl.search.space import SearchSpace, parse_cell
from mscgl.search.winner import choose_winner
from mscgl.trainers.footprint import subgraph, thin
from mscgl.trainers.growth import dense_size
from mscgl.trainers.linear import Lesson, LinearFit
from mscgl.trainers.store.manifest import InputRecord, TaskCard
from mscgl.trainers.store.parameter_store import without
from mscgl.trainers.store.sharing import block_keys, find_reference
from mscgl.trainers.store.weights import Delta, Trained

Share = Callable[[TrainingTask], Callable[[], TrainingTask]]
"""Makes a task reachable from the workers."""

_PLAIN_CELL = parse_cell("const/mean/elu+self")
_WINNERS_TRIED = 2
_LESSONS = 6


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
        task, sampled, manifest = assignment.task, assignment.sampled, store.manifest()
        self.id = SearchId(
            task=task.name, fingerprint=assignment.fingerprint, generation=manifest.generation + 1
        )
        self._settings, self._store = settings, store
        self._manifest = without(
            manifest, task.name
        )  # a task that is learned again does not start from itself
        self._inputs = {
            name: InputRecord(source=modality.source, width=modality.features.shape[1])
            for name, modality in task.graph.modalities.items()
        }
        random = random_for(settings, task.name, "sample")
        self._task = (
            replace(task, val=thin(task.val, settings.scale.labels // 5, random)) if sampled else task
        )
        self._final = self._trial = Context(
            share(self._task), store, settings, not self._manifest.tasks, sampled
        )
        if sampled:
            sample = share(subgraph(self._task, settings.scale.search_nodes, random))
            self._trial = replace(self._final, data=sample, sampled=False)

        space = SearchSpace(list(self._inputs), settings.search.space, settings.model.literal)
        winners = [record.card.architecture for record in self._manifest.tasks[::-1][:_WINNERS_TRIED]]
        favourites = [*winners, space.uniform(_PLAIN_CELL)] if settings.search.carry else []
        self.trials = Trials(self.id, space, searcher, favourites, settings, journal, on_trial)
        self._waiting: deque[Job] = deque()
        if settings.model.linear_path:
            self._waiting.append(LinearJob(self._final, tuple(self._lessons())))
        self._linear: LinearFit | None = None
        self._finalists: dict[FinalistJob, Finalist | Failure | None] = {}

    @property
    def finished(self) -> bool:
        has_linear = self._linear is not None or not self._settings.model.linear_path
        return has_linear and bool(self._finalists) and all(self._finalists.values())

    def next_job(self) -> Job | None:
        if self.trials.finished and not self._finalists:
            self._call_finalists()
        if self._waiting:
            return self._waiting.popleft()
        if proposal := self.trials.propose():
            number, architecture = proposal
            return TrialJob(self._trial, number, architecture, self._references(architecture))
        return None

    def on_report(self, job: Any, report: Any) -> bool:
        if isinstance(job, TrialJob):
            return self.trials.report(job.number, report)
        if isinstance(job, FinalistJob):
            self._finalists[job] = report
        else:
            self._linear = report
        return False

    def on_failure(self, job: Any, failure: Failure) -> None:
        if isinstance(job, TrialJob):
            self.trials.end(job.number, failure.kind, failure.cause)
        elif isinstance(job, FinalistJob):
            self._finalists[job] = failure
        else:
            raise MscglError(f"{self.id.task}: the linear path failed: {failure}")

    def result(self) -> Trained:
        """The winner, once the schedule has finished."""
        done = {job: result for job, result in self._finalists.items() if isinstance(result, Finalist)}
        if not done:
            raise MscglError(f"{self.id.task}: retraining failed: {next(iter(self._finalists.values()))}")
        winner = choose_winner(self._task, list(done.values()), self._linear)
        job, finalist = list(done.items())[winner.place]
        model, classes = self._settings.model, self._task.classes
        widths = {name: record.width for name, record in self._inputs.items()}
        linear = sum(array.size for array in self._linear.arrays.values()) if self._linear else 0
        card = TaskCard(
            name=self.id.task,
            fingerprint=self.id.fingerprint,
            classes=classes,
            inputs=self._inputs,
            architecture=job.architecture,
            model=model,
            trials=len(self.trials.ended),
            validation_accuracy=winner.accuracy,
            dense_parameters=dense_size(job.architecture, widths, len(classes), model) + linear,
        )
        keys = block_keys(job.architecture, self._inputs, model)
        return Trained(card, winner.own, tuple(map(Delta, keys, job.references, finalist.deltas)))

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

    def _lessons(self) -> Iterator[Lesson]:
        """From the latest tasks with the same inputs, those that have class names in common first."""
        if self._settings.store.sharing == "none":
            return

        def common(card: TaskCard) -> list[str]:
            return [name for name, record in card.inputs.items() if self._inputs.get(name) == record]

        cards = [record.card for record in reversed(self._manifest.tasks)]
        cards = [card for card in cards if card.model.linear_path and common(card)]
        for card in sorted(cards, key=lambda card: set(card.classes).isdisjoint(self._task.classes))[
            :_LESSONS
        ]:
            own = self._store.own(card.name)
            yield Lesson(card.classes, {name: own[f"linear.weights.{name}"] for name in common(card)})
