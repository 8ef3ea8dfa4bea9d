"""What a study maximises. Workers import this module, so it loads neither Optuna nor Ray."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    import optuna


@dataclass(frozen=True)
class Outcome:
    """The end of a trial."""

    score: float
    details: dict[str, Any] = field(default_factory=dict)
    """Anything that JSON can hold, to be kept with the trial."""


Space = Callable[["optuna.Trial"], dict[str, Any] | None]
"""Calls `trial.suggest_*`. A trial's parameters are those values, and the constants that it returns."""

Objective = Callable[[dict[str, Any], torch.device], Iterator[float | Outcome]]
"""Picklable. Yields a score at each point where the trial may be stopped, then an Outcome.

The n-th scores of two trials must be comparable. Higher is better, and NaN means that the trial diverged.
"""


@dataclass(frozen=True)
class TrialJob:
    """One trial, as a job whose reports are numbered."""

    number: int
    parameters: dict[str, Any]
    objective: Objective

    def __call__(self, device: torch.device) -> Iterator[tuple[int, float | Outcome]]:
        return enumerate(self.objective(self.parameters, device), start=1)
