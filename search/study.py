"""The one way to run a study: what to try next, which trials to stop, and what the searcher is told."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from mscgl.search.ranking import Reward, goes_on, rewards
from mscgl.search.schedule import Failure
from mscgl.search.searchers import RandomSearch, Searcher
from mscgl.search.trial import PROBE, Point, Report, Status, Trial, TrialJob, Work

_DRAWS = 32
"""Of the searcher's, before random ones are tried."""
_RANDOM_DRAWS = 1000
"""If none of that many is new, the space is used up."""

Record = TypeVar("Record", bound=Trial, covariant=True)


class Log(Protocol[Record]):
    """Where a study's trials outlast the process."""

    def trials(self) -> Sequence[Record]:
        """In the order that they ended."""

    def add(self, trial: Trial, product: Any) -> Record:
        """Durably, with its last report's product. Gives it back as it was kept."""


class Study(Generic[Record]):
    """A schedule that maximises a score until the log holds `budget` trials.

    Proposals are made one at a time, as workers fall free, so none waits for a slow trial. Each depends on
    its number and on the trials that have ended, which the log holds. So a study that was cut off goes on,
    with one worker, exactly as it would have.

    The points in `first` come before those of the searcher, whose `name` is their origin. Once `unstopped`
    trials have run to their end, a trial goes on from a report only if it is in the best share, `keep`.
    """

    def __init__(
        self,
        searcher: Searcher,
        work: Callable[[Point], Work],
        log: Log[Record],
        budget: int,
        seed: int,
        *,
        name: str = "searcher",
        first: Sequence[Point] = (),
        keep: float = 0.5,
        unstopped: int = 3,
        on_trial: Callable[[Record, dict[str, float]], None] = lambda trial, figures: None,
    ) -> None:
        self.budget, self._name = budget, name
        self.ended: list[Record] = []
        self._searcher, self.work, self._log, self._seed = searcher, work, log, seed
        self._first, self._keep, self._unstopped, self._on_trial = first, keep, unstopped, on_trial
        self._running: dict[int, tuple[Point, list[float], str]] = {}
        self._used_up = False
        earlier = log.trials()
        if any(trial.scored for trial in earlier):  # if all failed, the cause may have been mended since
            for trial in earlier:
                self.ended.append(trial)
                self._tell()

    def admit(self, point: Point) -> Point | None:
        """The one point that stands for all that mean the same, or None for one that is not to be tried."""
        return point

    def wants_more(self, started: int) -> bool:
        """Whether to start a trial now, when that many have been started."""
        return started < self.budget and not self._used_up

    def too_early(self, report: Report) -> bool:
        """Whether a trial that reports this must not be stopped yet."""
        return sum(trial.status == "finished" for trial in self.ended) < self._unstopped

    def rewards(self) -> list[Reward]:
        """What the searcher is told, once after each trial."""
        return rewards(self.ended)

    @property
    def finished(self) -> bool:
        return not self._running and not self.wants_more(len(self.ended))

    def next_job(self) -> TrialJob | None:
        taken = {trial.number: trial.point for trial in self.ended}
        taken |= {number: point for number, (point, *_) in self._running.items()}
        if not self.wants_more(len(taken)):
            return None
        number = next(number for number in itertools.count() if number not in taken)
        random = np.random.default_rng([self._seed, number])
        draws = {
            PROBE: iter(self._first),
            self._name: itertools.islice(self._searcher.ask(random), _DRAWS),
        }
        spare = "random", itertools.islice(RandomSearch(self._searcher.space).ask(random), _RANDOM_DRAWS)
        for origin, point in (
            (name, self.admit(one)) for name, some in (*draws.items(), spare) for one in some
        ):
            if point is not None and point not in taken.values():
                self._running[number] = point, [], origin
                return TrialJob(number, point, self.work(point))
        self._used_up = True
        return None

    def on_report(self, job: TrialJob, report: Report) -> bool:
        if not math.isfinite(report.score):
            return self._end(job, "diverged", report, report.divergence)
        standings = self._running[job.number][1]
        standings[report.rung :] = [report.score]  # a trial whose worker died starts from rung 0
        if report.last:
            return self._end(job, "finished", report)
        others: list[Sequence[float]] = [trial.standings for trial in self.ended]
        others += [theirs for number, (_, theirs, _) in self._running.items() if number != job.number]
        return (
            self.too_early(report)
            or goes_on(standings, others, self._keep)
            or self._end(job, "stopped", report)
        )

    def on_failure(self, job: TrialJob, failure: Failure) -> None:
        self._end(job, failure.kind, Report(math.nan), failure.cause)

    def _end(self, job: TrialJob, status: Status, report: Report, cause: str | None = None) -> bool:
        point, standings, origin = self._running.pop(job.number)
        trial = Trial(
            number=job.number,
            status=status,
            origin=origin,
            point=point,
            cause=cause,
            standings=tuple(standings) if math.isfinite(report.score) else (),
            details=report.details,
            seconds=report.seconds,
            host=report.host,
        )
        self.ended.append(record := self._log.add(trial, report.product))
        self._on_trial(record, self._tell())
        return False

    def _tell(self) -> dict[str, float]:
        trial = self.ended[-1]
        return self._searcher.tell(self.rewards()) if trial.scored or trial.status == "diverged" else {}
