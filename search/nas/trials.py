"""One task's trials: what to try next, which to stop, and what the searcher is told."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mscgl.models.architecture import Architecture
from mscgl.search.jobs import Progress, random_for
from mscgl.search.nas.journal import Journal, SearchId, Status, TrialRecord
from mscgl.search.nas.ranking import goes_on, rewards
from mscgl.search.searchers import Searcher, ask_for_new
from mscgl.search.settings import LearnerSettings
from mscgl.search.space import SearchSpace


@dataclass
class _Running:
    architecture: Architecture
    standings: list[float] = field(default_factory=list)


class Trials:
    """Proposals are made one at a time, as workers fall free, so none waits for a slow trial.

    A proposal depends on its number and on the trials that have ended, which the journal holds. So a search
    that was cut off goes on, with one worker, exactly as it would have.
    """

    def __init__(
        self,
        search: SearchId,
        space: SearchSpace,
        searcher: Searcher,
        favourites: Sequence[Architecture],
        settings: LearnerSettings,
        journal: Journal,
        on_trial: Callable[[TrialRecord, dict[str, float]], None],
    ) -> None:
        self.budget = min(settings.search.trials, space.size)
        self.ended: list[TrialRecord] = []
        self._search, self._space, self._searcher, self._settings = search, space, searcher, settings
        self._favourites = [architecture for architecture in favourites if architecture in space]
        self._journal, self._on_trial = journal, on_trial
        self._running: dict[int, _Running] = {}
        earlier = journal.trials(search)
        if any(trial.scored for trial in earlier):  # if all failed, the cause may have been mended since
            for trial in earlier:
                self._learn_from(trial)

    @property
    def finished(self) -> bool:
        return len(self.ended) >= self.budget

    def propose(self) -> tuple[int, Architecture] | None:
        """The next trial's number and architecture, or None once the budget is handed out."""
        taken = {trial.number: trial.architecture for trial in self.ended}
        taken |= {number: trial.architecture for number, trial in self._running.items()}
        number = next((number for number in range(self.budget) if number not in taken), None)
        if number is None:
            return None
        seen, random = set(taken.values()), random_for(self._settings, self._search.task, number)
        favourite = next(
            (architecture for architecture in self._favourites if architecture not in seen), None
        )
        architecture = favourite or ask_for_new(self._searcher, self._space, seen, random)
        self._running[number] = _Running(architecture)
        return number, architecture

    def report(self, number: int, progress: Progress) -> bool:
        """Whether the trial goes on."""
        if progress.divergence or progress.best is None:
            self.end(number, "diverged", progress.divergence, progress)
            return False
        standings = self._running[number].standings
        standings[progress.rung :] = [progress.best.merit]  # a trial whose worker died starts from rung 0
        others = [trial.standings for trial in self.ended]
        others += [tuple(trial.standings) for other, trial in self._running.items() if other != number]
        if not progress.last and goes_on(standings, others, self._settings.search.keep):
            return True
        self.end(number, "finished" if progress.last else "stopped", None, progress)
        return False

    def end(self, number: int, status: Status, cause: str | None, progress: Progress | None = None) -> None:
        """Record a trial."""
        running = self._running.pop(number)
        trial = TrialRecord(
            search=self._search,
            number=number,
            architecture=running.architecture,
            status=status,
            cause=cause,
            curve=progress.curve if progress else (),
            standings=() if cause else tuple(running.standings),
            accuracy=progress.best.accuracy if progress and progress.best and not cause else None,
            seconds=progress.seconds if progress else 0.0,
            host=progress.host if progress else None,
        )
        self._journal.add(trial)
        self._on_trial(trial, self._learn_from(trial))

    def _learn_from(self, trial: TrialRecord) -> dict[str, float]:
        self.ended.append(trial)
        if trial.scored or trial.status == "diverged":
            return self._searcher.tell(self._space, rewards(self.ended))
        return {}
