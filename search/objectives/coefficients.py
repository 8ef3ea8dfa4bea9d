"""What `tune` may change, and what it maximises. A parameter's name is its setting's dotted key."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from mscgl.base.settings import Settings
from mscgl.search.objective import Outcome
from mscgl.search.objectives.method_runs import MSCGL
from mscgl.search.objectives.methods import MethodJob

if TYPE_CHECKING:
    import optuna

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
    **{method: {"baselines.learning_rate": 10} for method in ("finetune", "joint", "independent")},
}
"""For each method, the factor by which a setting may rise or fall."""
_MOST_DROPOUT = 0.9
_UNIT_SIZE = 100_000


class ContinualSpace:
    """Log-uniform around the given settings, which are its `first` point. One that is 0 stays turned off."""

    def __init__(self, method: str, settings: Settings, fixed: Collection[str]) -> None:
        def value(key: str) -> Any:
            return reduce(getattr, key.split("."), settings)

        unread = ("store.rows", "store.first_rows") if value("store.retention") == "overwrite" else ()
        self._spans = {
            key: span
            for key, span in SPANS.get(method, {}).items()
            if value(key) and key not in {*fixed, *unread}
        }
        self.first = {key: value(key) for key in self._spans}
        self._ceilings = dict.fromkeys(("store.rows", "store.first_rows"), value("model.width"))
        self._ceilings["training.dropout"] = _MOST_DROPOUT

    def __call__(self, trial: "optuna.Trial") -> None:
        for key, span in self._spans.items():
            given = self.first[key]
            low, high = given / span, max(given, min(given * span, self._ceilings.get(key, math.inf)))
            if isinstance(given, int):
                trial.suggest_int(key, math.ceil(low), int(high), log=True)
            else:
                trial.suggest_float(key, low, high, log=True)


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

    def __call__(self, parameters: dict[str, Any], device: torch.device) -> Iterator[float | Outcome]:
        own = {key.removeprefix("baselines."): value for key, value in parameters.items()}
        if self.job.method == MSCGL:
            job = replace(self.job, settings=with_values(self.job.settings, own | {"training.refit": False}))
        else:
            job = replace(self.job, baselines=with_values(self.job.baselines, own))
        try:
            for run in job.stages(device):
                figures = run.figures()
                details = {
                    key: figures[key] for key in ("validation_ap", "validation_af", "stored_parameters")
                }
                doublings = math.log2((figures["stored_parameters"] or 1) / _UNIT_SIZE)
                score = (figures["validation_ap"] or 0) - self.size_cost * doublings
                if len(run.validation) < len(job.data()[job.settings.seed]):
                    yield score
            yield Outcome(score, details)
        except FloatingPointError:
            yield math.nan
