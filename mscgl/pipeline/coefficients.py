"""What `tune` may change, and what it maximises. A parameter's name is its setting's dotted key."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import torch
from optuna.distributions import FloatDistribution, IntDistribution

from mscgl.base.settings import Settings
from mscgl.pipeline.method_runs import MSCGL
from mscgl.pipeline.methods import MethodJob
from mscgl.search.settings import LearnerSettings
from mscgl.search.space import Space
from mscgl.search.trial import Point, Report, Trial
from mscgl.search.tuning.study import Tuning, values_of

Group = TypeVar("Group", bound=Settings)

SPANS: dict[str, dict[str, float]] = {
    MSCGL: {
        "store.lambda_b": 30,
        "store.lambda_o": 30,
        "store.rows": 3,
        "store.first_rows": 3,
        "training.learning_rate": 5,
        "training.weight_decay": 30,
        "training.dropout": 1.5,
    },
    "lwf": {"baselines.lwf.weight": 30, "baselines.lwf.temperature": 4},
    "ewc": {"baselines.ewc.weight": 1000},
    "mas": {"baselines.mas.weight": 1000},
    "gem": {"baselines.gem.margin": 10},
    "twp": {"baselines.twp.weight": 1000, "baselines.twp.topology": 1000, "baselines.twp.beta": 100},
    "encoder-finetune": {"baselines.encoder.learning_rate": 5},
    **{method: {"baselines.learning_rate": 10} for method in ("finetune", "joint", "independent")},
}
"""For each method, the factor by which a setting may rise or fall."""
_MOST_DROPOUT = 0.9
_UNIT_SIZE = 100_000


def coefficient_space(method: str, settings: Settings, fixed: Collection[str]) -> Space:
    """Log-uniform around the given settings. One that is 0 stays turned off."""
    spans = SPANS.get(method, {})
    given = values_of(settings, [*spans, "store.retention", "model.width", "search.space.growth"])
    rows = ("store.rows", "store.first_rows")
    searched = len(given["search.space.growth"]) > 1
    unread = rows if given["store.retention"] == "overwrite" or searched else ()
    ceilings = dict.fromkeys(rows, float(given["model.width"])) | {"training.dropout": _MOST_DROPOUT}

    def around(key: str, value: float) -> FloatDistribution | IntDistribution:
        low, high = value / spans[key], max(value, min(value * spans[key], ceilings.get(key, math.inf)))
        if isinstance(value, int):
            return IntDistribution(math.ceil(low), int(high), log=True)
        return FloatDistribution(low, high, log=True)

    return {key: around(key, given[key]) for key in spans if given[key] and key not in {*fixed, *unread}}


def as_settings(settings: LearnerSettings, point: Point) -> dict[str, Any]:
    """What to set for a point. Where the search chooses too, a value replaces only its `null`."""
    given, values = values_of(settings, point), {}
    for key in (key for key in point if point[key] != given[key]):
        options = getattr(settings.search.space, key.removeprefix("training."), ())
        if len(options) > 1:
            values[key.replace("training", "search.space")] = [
                point[key] if one is None else one for one in options
            ]
        else:
            values[key] = point[key]
    return values


def with_values(settings: Group, values: Mapping[str, Any]) -> Group:
    """The settings with those values, by dotted key, in place."""
    nested = settings.model_dump()
    for key, value in values.items():
        *groups, name = key.split(".")
        reduce(dict.__getitem__, groups, nested)[name] = value
    return settings.model_validate(nested)


@dataclass(frozen=True)
class StreamObjective:
    """score = validation AP − size_cost · log₂(stored parameters / 100,000), after each task.

    So a store of twice the size must be `size_cost` points more accurate. A refit would train on the
    validation nodes, so it is turned off.
    """

    job: MethodJob
    size_cost: float

    def __call__(self, parameters: Point, device: torch.device) -> Iterator[Report]:
        own = {key.removeprefix("baselines."): value for key, value in parameters.items()}
        if self.job.method == MSCGL:
            job = replace(
                self.job,
                settings=with_values(
                    self.job.settings, as_settings(self.job.settings, own) | {"training.refit": False}
                ),
            )
        else:
            settings = with_values(self.job.settings, {"training.refit": False})
            job = replace(self.job, settings=settings, baselines=with_values(self.job.baselines, own))
        for run in job.stages(device):
            figures = run.figures()
            details: dict[str, Any] = {
                key: figures[key] for key in ("validation_ap", "validation_af", "stored_parameters")
            }
            doublings = math.log2((figures["stored_parameters"] or 1) / _UNIT_SIZE)
            score = (figures["validation_ap"] or 0) - self.size_cost * doublings
            tasks = job.data()[job.settings.seed]
            if last := len(run.validation) == len(tasks):
                share, sizes = (
                    (figures["validation_ap"] or 0) / 100,
                    [len(one.training.val.nodes) for one in tasks],
                )
                details["standard_error"] = (
                    100
                    * math.sqrt(sum(max(1 / size, share * (1 - share)) / size for size in sizes))
                    / len(sizes)
                )
                details |= {"in_effect": " ".join(run.in_effect)} if job.method == MSCGL else {}
            yield Report(score, details if last else {}, last)


class StreamTuning(Tuning):
    """Trial 0 runs alone, and shows which settings have an effect. The others stay as they were given."""

    @property
    def given(self) -> Trial | None:
        return next((trial for trial in self.ended if trial.number == 0 and trial.status == "finished"), None)

    @property
    def varied(self) -> list[str]:
        names = self.given.details.get("in_effect") if self.given else None
        return [key for key in self._searcher.space if names is None or key in names.split()]

    def admit(self, point: Point) -> Point:
        return super().admit({key: point[key] for key in self.varied if key in point})

    def wants_more(self, started: int) -> bool:
        return super().wants_more(started) and (not started or bool(self.ended and self.varied))

    @property
    def recommended(self) -> Trial:
        """The best of many is partly luck, so it must lead the given settings by a standard error."""
        best, given = self.best, self.given
        noise = given.details.get("standard_error", 0) if given else 0
        return given if given and best.standings[-1] - given.standings[-1] <= noise else best
