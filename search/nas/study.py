"""One task's study of architectures: where it starts, what it can afford, and when it has found enough."""

import math
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mscgl.models.gnn.architecture import LAYERS, Architecture
from mscgl.search.controller import PriorStudy
from mscgl.search.nas.ensemble import RunningEnsemble
from mscgl.search.nas.jobs import JobContext
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.nas.outcome import Outcome
from mscgl.search.nas.prior import starting_logits
from mscgl.search.nas.space import ArchitectureSpace
from mscgl.search.nas.statistics import likeness
from mscgl.search.ranking import Reward, rewards
from mscgl.search.searchers import searcher_for
from mscgl.search.study import Study
from mscgl.search.trial import Point, Report, Trial, Work
from mscgl.trainers.constants import TEXT_PROMISE, WORTH_KEEPING, WORTH_SEARCHING
from mscgl.trainers.gnn.footprint import epoch_cost, machine_memory, room, row_budget

_DEEP = {
    "depth": 8,
    "fusion": "early",
    "width": 32,
    "growth": 8,
    "correlation": "const",
    "aggregation": "mean",
    "activation": "relu",
    "residual": True,
    "norm": "batch",
    "degree": True,
    "labels": True,
    "dropout": 0.2,
    "learning_rate": 0.01,
    "weight_decay": 0.7,
}
_PLAIN = _DEEP | {
    "depth": 3,
    "growth": 1,
    "correlation": "gat",
    "norm": "layer",
    "labels": False,
    "input_dropout": 0.2,
}
PROBES: list[Point] = [_PLAIN, _DEEP]
"""If neither adds anything to the other members, nothing more is tried."""
_UNLINKED_PROBES: list[Point] = [
    {"depth": 0, "width": 128, "activation": "leaky_relu", "learning_rate": 0.01}
]
_EARLIER_TASKS = 8
_MOST_SCALE = 16
_KEPT = 4
"""Trials keep their weights while they are among the best so many for each place in the ensemble."""
_PROGRESS = 0.002
"""The share of the blend's loss that a trial must take away to count as adding something."""
TRIALS_SHARE, _TRIAL_SHARE, _FINALIST_SHARE = 0.45, 0.12, 0.3
"""Of the effort: for all the trials, for one, and for a finalist before its refit."""
_USUAL_NODES = 10_000
"""Beyond so many, the effort grows with the square root of the nodes."""
_GRACE = 0.3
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

    def add(self, trial: Trial, product: Outcome | None) -> TrialRecord:
        if product:
            self.journal.keep(self.search, trial.number, product)
        own = {
            "search": self.search,
            "architecture": self.space.decode(trial.point),
            "statistics": self.statistics,
        }
        self.journal.add(record := TrialRecord.model_validate(vars(trial) | trial.details | own))
        return record


class ArchitectureStudy(Study[TrialRecord]):
    """With `required`, the task is to have a network, however little it adds. `worded` says that it has text.

    `work` gets an architecture, and the most epochs and seconds for it. No trial starts after the
    `deadline`, by `time.monotonic`, unless one is required and there is none.
    """

    def __init__(
        self,
        search: SearchId,
        context: JobContext,
        statistics: Mapping[str, float],
        winners: Sequence[Architecture],
        journal: Journal,
        work: Callable[[Architecture, int, float], Work],
        on_trial: Callable[[TrialRecord, dict[str, float]], None],
        *,
        required: bool,
        worded: bool,
        workers: int = 1,
        deadline: float = math.inf,
    ) -> None:
        graph, settings, options = context.data().graph, context.settings, context.settings.search
        self._graph, self._settings, self._required, self._deadline = graph, settings, required, deadline
        self._is_first, self.space = context.first, ArchitectureSpace(graph, settings, context.first)
        self.statistics = statistics
        self._section = section = _Section(journal, search, self.space, statistics)
        scale = min(max(1, workers / (options.workers or math.inf)), _MOST_SCALE)
        self._effort = options.effort * max(1, len(graph.ids) / _USUAL_NODES) ** 0.5
        self._total_effort, self._patience = scale * self._effort, scale * options.patience
        affordable = (
            math.inf if options.trials else _TRIAL_SHARE * self._effort / (3 * settings.training.epochs)
        )
        plain, deep = (self.cost(self.space.decode(probe)) for probe in PROBES)
        self._limits = max(affordable, plain[0], deep[0]), max(room(machine_memory(settings.scale)), plain[1])
        others = context.judge.others
        others = (
            np.zeros((len(context.val.nodes), len(context.data().classes)), np.float32)
            if others is None
            else others
        )
        self.ensemble = RunningEnsemble(context.val, others, options.ensemble)
        self._weighty: list[TrialRecord] = []
        self._progress = 0, math.inf

        self._doubtful = worded and options.promise is None and not required
        self._promise = TEXT_PROMISE if self._doubtful else options.promise or WORTH_SEARCHING
        probes = [*map(self.space.encode, winners)]
        if not required:
            probes = [*probes, *PROBES[len(probes) :]] if graph.linked else _UNLINKED_PROBES
        knowledge: dict[str, Any] = {}
        if options.carry:
            knowledge["start"] = starting_logits(statistics)
            knowledge["prior"] = [
                PriorStudy(likeness(statistics, trials[0].statistics), rewards(section.with_points(trials)))
                for trials in journal.before(search, _EARLIER_TASKS)
            ]
        self._probes = len({str(point) for point in map(self.admit, probes) if point})
        super().__init__(
            searcher_for(self.space.distributions, options, "controller", settings.seed, **knowledge),
            lambda point: work(each := self.space.decode(point), *self._allowance(each)),
            section,
            min(options.trials or round(scale * options.most_trials), self.space.at_most),
            settings.seed << 32 | zlib.crc32(search.task.encode()),
            name=options.method or "controller",
            first=probes if options.carry else (),
            keep=options.keep,
            unstopped=max(self._probes, min(2, options.ensemble)),
            on_trial=on_trial,
        )

    def rewards(self) -> list[Reward]:
        """Of a trial that ran to its end, half is for what it adds to the ensemble."""
        latest, found = self.ended[-1], super().rewards()
        if outcome := self.outcome(latest):
            self.ensemble.add(latest.number, outcome.validation)
            if self.ensemble.loss < (1 - _PROGRESS) * self._progress[1]:
                self._progress = len(self.ended), self.ensemble.loss
            self._let_go(latest)
        if self._settings.search.ensemble == 1 or not self.ensemble.shares:
            return found
        worth, told = (
            self.ensemble.worth,
            [one for one in self.ended if one.scored or one.status == "diverged"],
        )
        ranks = dict(
            zip(sorted(worth, key=worth.__getitem__), np.linspace(1, 0.5, len(worth))[::-1], strict=True)
        )
        return [
            Reward(point, (value + ranks.get(trial.number, value)) / 2)
            for trial, (point, value) in zip(told, found, strict=True)
        ]

    def outcome(self, trial: TrialRecord) -> Outcome | None:
        section = self._section
        return section.journal.kept(section.search, trial.number) if trial.status == "finished" else None

    def _let_go(self, latest: TrialRecord) -> None:
        self._weighty.append(latest)
        self._weighty.sort(key=lambda one: (one.number not in self.ensemble.shares, -one.standings[-1]))
        if len(self._weighty) > _KEPT * self._settings.search.ensemble and (
            outcome := self.outcome(worst := self._weighty.pop())
        ):
            self._section.journal.keep(
                self._section.search, worst.number, replace(outcome, own={}, deltas=[])
            )

    def cost(self, architecture: Architecture) -> tuple[float, float]:
        """An epoch's seconds and bytes."""
        graph, settings = self._graph, self._settings
        rows = row_budget(architecture, settings.model, settings.store, self._is_first)
        inherited = settings.store.spare_rows if self._is_first else settings.store.first_rows
        units = architecture.width or min(settings.model.width, rows + inherited)
        widths = {name: each.features.shape[1] for name, each in graph.modalities.items()}
        return epoch_cost(architecture, units, widths, len(graph.ids), graph.edges.shape[1])

    def admit(self, point: Point) -> Point | None:
        architecture = self.space.decode(point)
        fits = all(cost <= limit for cost, limit in zip(self.cost(architecture), self._limits, strict=True))
        return self.space.encode(architecture) if fits else None

    def wants_more(self, started: int) -> bool:
        options, scored = self._settings.search, any(trial.scored for trial in self.ended)
        late = time.monotonic() > self._deadline
        if not super().wants_more(started) or (late and (scored or self._running or not self._required)):
            return False
        if options.trials or started < self._probes or (self._required and not scored):
            return True
        spent = sum(self.cost(one.architecture)[0] * one.curve[-1].epoch for one in self.ended if one.curve)
        hopeful = self._required or bool(self._promising)
        patient = started - max(self._progress[0], self._probes) < self._patience
        return hopeful and patient and spent < TRIALS_SHARE * self._total_effort

    @property
    def _promising(self) -> list[TrialRecord]:
        return [trial for trial in self.ended if trial.scored and trial.gain >= self._promise]

    def too_early(self, report: Report) -> bool:
        """Where trials run long, the first epochs say little: deep networks start slowly."""
        longest = max((trial.curve[-1].epoch for trial in self.ended if trial.curve), default=0)
        epoch, stretched = report.details["curve"][-1].epoch, longest > self._settings.training.epochs
        return super().too_early(report) or (stretched and epoch < _GRACE * longest)

    def worthy(self) -> list[TrialRecord]:
        """The trials that may have a place in the blend, the best first."""
        least = self._promise if self._doubtful else min(self._promise, WORTH_KEEPING)
        fit = [trial for trial in self.ended if trial.scored]
        if not self._required and all(trial.gain < least for trial in fit):
            return []
        return sorted(fit, key=lambda trial: (-trial.standings[-1], trial.number))

    def finalists(self) -> list[TrialRecord]:
        """If no trial is promising, that is one at most."""
        return self.worthy()[: self._settings.search.finalists if self._required or self._promising else 1]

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
