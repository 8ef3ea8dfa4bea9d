"""One task's study of architectures: where it starts, what it can afford, and when it has found enough."""

import math
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mscgl.graphs.data.task import Graph, dense_modalities
from mscgl.models.gnn.architecture import LAYERS, Architecture
from mscgl.search.controller import PriorStudy
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.nas.space import ArchitectureSpace
from mscgl.search.nas.statistics import likeness
from mscgl.search.ranking import rewards
from mscgl.search.searchers import searcher_for
from mscgl.search.settings import LearnerSettings
from mscgl.search.study import Study
from mscgl.search.trial import Point, Report, Trial, Work
from mscgl.trainers.constants import TEXT_PROMISE, WORTH_KEEPING, WORTH_SEARCHING
from mscgl.trainers.gnn.footprint import epoch_cost, machine_memory, room, row_budget

_PLAIN = {"depth": 2, "correlation": "const", "aggregation": "mean", "activation": "elu", "labels": True}
_DEEP = _PLAIN | {
    "depth": 8,
    "fusion": "early",
    "width": 32,
    "growth": 8,
    "residual": True,
    "norm": "batch",
    "degree": True,
    "activation": "relu",
    "dropout": 0.2,
    "learning_rate": 0.01,
    "weight_decay": 0.7,
}
PROBES: list[Point] = [_PLAIN, _DEEP]
"""If neither adds anything to the other members, nothing more is tried."""
_UNLINKED_PROBES: list[Point] = [
    _PLAIN | {"depth": 0, "width": 128, "activation": "leaky_relu", "learning_rate": 0.01}
]
_USUAL: list[Point] = [
    _DEEP | {"depth": 4, "width": 64, "correlation": "gat"},
    _DEEP | {"depth": 12},
    _DEEP | {"depth": 6, "width": 64, "correlation": "cos"},
    _DEEP | {"depth": 4, "width": 128},
    _DEEP | {"depth": 12, "width": 64},
]
_EARLIER_TASKS = 8
TRIALS_SHARE, _TRIAL_SHARE, _FINALIST_SHARE = 0.45, 0.12, 0.3
"""Of the effort: for all the trials, for one, and for a finalist before its refit."""
_USUAL_NODES = 10_000
"""Beyond so many, the effort grows with the square root of the nodes."""
_GRACE = 1 / 8
_FINALIST_STRETCH, _FULL_DEPTH = 4, 8
"""A finalist may run this many times as long as a trial of that depth or more."""


@dataclass(frozen=True)
class _Section:
    """The journal's lines for one search."""

    journal: Journal
    search: SearchId
    space: ArchitectureSpace
    statistics: Mapping[str, float]

    def trials(self) -> list[TrialRecord]:
        return self.with_points(self.journal.trials(self.search))

    def with_points(self, trials: Sequence[TrialRecord]) -> list[TrialRecord]:
        return [each.model_copy(update={"point": self.space.encode(each.architecture)}) for each in trials]

    def add(self, trial: Trial) -> TrialRecord:
        own = {
            "search": self.search,
            "architecture": self.space.decode(trial.point),
            "statistics": self.statistics,
        }
        self.journal.add(record := TrialRecord.model_validate(vars(trial) | trial.details | own))
        return record


class ArchitectureStudy(Study[TrialRecord]):
    """With `required`, the task is to have a network, however little it adds.

    `work` gets an architecture, and the most epochs and seconds for it. No trial starts after the
    `deadline`, by `time.monotonic`, unless one is required and there is none.
    """

    def __init__(
        self,
        search: SearchId,
        graph: Graph,
        statistics: Mapping[str, float],
        winners: Sequence[Architecture],
        settings: LearnerSettings,
        journal: Journal,
        work: Callable[[Architecture, int, float], Work],
        on_trial: Callable[[TrialRecord, dict[str, float]], None],
        *,
        first: bool,
        required: bool,
        deadline: float = math.inf,
    ) -> None:
        self._graph, self._settings, self._required, self._deadline = graph, settings, required, deadline
        self._is_first, self._space = first, ArchitectureSpace(dense_modalities(graph), settings, first)
        options, seed = settings.search, settings.seed << 32 | zlib.crc32(search.task.encode())
        section = _Section(journal, search, self._space, statistics)
        self._effort = options.effort * max(1, len(graph.ids) / _USUAL_NODES) ** 0.5
        affordable = (
            math.inf if options.trials else _TRIAL_SHARE * self._effort / (2 * settings.training.epochs)
        )
        plain, deep = (self.cost(self._space.decode(probe)) for probe in PROBES)
        self._limits = max(affordable, plain[0], deep[0]), max(room(machine_memory(settings.scale)), plain[1])

        self._doubtful = graph.texts is not None and options.promise is None and not required
        self._promise = TEXT_PROMISE if self._doubtful else options.promise or WORTH_SEARCHING
        prior, linked = [], graph.linked
        probes = (
            [*map(self._space.encode, winners), *PROBES]
            if linked
            else _UNLINKED_PROBES * (not self._doubtful)
        )
        if options.carry:
            prior = [
                PriorStudy(likeness(statistics, trials[0].statistics), rewards(section.with_points(trials)))
                for trials in journal.before(search, _EARLIER_TASKS)
            ]
        self._probes = len({str(point) for point in map(self.admit, probes) if point})
        super().__init__(
            searcher_for(self._space.distributions, options, "controller", settings.seed, prior),
            lambda point: work(each := self._space.decode(point), *self._allowance(each)),
            section,
            min(options.trials or options.most_trials, self._space.at_most),
            seed,
            first=probes + _USUAL * linked if options.carry else (),
            keep=options.keep,
            unstopped=self._probes,
            on_trial=on_trial,
        )

    def cost(self, architecture: Architecture) -> tuple[float, float]:
        """An epoch's seconds and bytes."""
        graph, settings = self._graph, self._settings
        rows = row_budget(architecture, settings.model, settings.store, self._is_first)
        inherited = settings.store.spare_rows if self._is_first else settings.store.first_rows
        units = architecture.width or min(settings.model.width, rows + inherited)
        widths = {name: each.features.shape[1] for name, each in graph.modalities.items()}
        return epoch_cost(architecture, units, widths, len(graph.ids), len(graph.relation()))

    def admit(self, point: Point) -> Point | None:
        architecture = self._space.decode(point)
        fits = all(cost <= limit for cost, limit in zip(self.cost(architecture), self._limits, strict=True))
        return self._space.encode(architecture) if fits else None

    def wants_more(self, started: int) -> bool:
        options, scored = self._settings.search, any(trial.scored for trial in self.ended)
        late = time.monotonic() > self._deadline
        if not super().wants_more(started) or (late and (scored or self._running or not self._required)):
            return False
        if options.trials or started < self._probes or (self._required and not scored):
            return True
        best, found, spent = 0.0, 0, 0.0
        for count, trial in enumerate(self.ended, start=1):
            spent += self.cost(trial.architecture)[0] * (trial.curve[-1].epoch if trial.curve else 0)
            if trial.gain > best + WORTH_SEARCHING:
                best, found = trial.gain, count
        hopeful = bool(self._promising) and started - max(found, self._probes) < options.patience
        return hopeful and spent < TRIALS_SHARE * self._effort

    @property
    def _promising(self) -> list[TrialRecord]:
        return [trial for trial in self.ended if trial.scored and trial.gain >= self._promise]

    def too_early(self, report: Report) -> bool:
        """Where trials run long, the first epochs say little: deep networks start slowly."""
        longest = max((trial.curve[-1].epoch for trial in self.ended if trial.curve), default=0)
        epoch, stretched = report.details["curve"][-1].epoch, longest > self._settings.training.epochs
        return super().too_early(report) or (stretched and epoch < _GRACE * longest)

    def finalists(self) -> list[TrialRecord]:
        """The best trials that are worth a place in the blend. If none is promising, that is one at most."""
        least = (
            0 if self._required else self._promise if self._doubtful else min(self._promise, WORTH_KEEPING)
        )
        fit = [trial for trial in self.ended if trial.scored and trial.gain >= least]
        fit.sort(key=lambda trial: (-trial.standings[-1], trial.number))
        return fit[: self._settings.search.finalists if self._required or self._promising else 1]

    def final_epochs(self, architecture: Architecture, sampled: bool) -> int:
        """The most for a finalist. Sampled epochs cost the same on any graph, so no effort limits them."""
        training, effort = self._settings.training, _FINALIST_SHARE * self._effort
        most = training.epochs * training.stretch
        return most if sampled else min(most, int(effort / self.cost(architecture)[0]))

    def _allowance(self, architecture: Architecture) -> tuple[int, float]:
        """A trial's most epochs and seconds. A shallow network shows its worth sooner than a deep one."""
        training = self._settings.training
        stretch = training.stretch / _FINALIST_STRETCH * min(1, max(LAYERS, architecture.depth) / _FULL_DEPTH)
        share = 0 if self._doubtful and not self._promising else training.epochs * stretch
        affordable = _TRIAL_SHARE * self._effort / self.cost(architecture)[0]
        return int(min(share, affordable)), (self._deadline - time.monotonic()) / 2
