"""A trial, as a job and as a record. Importing this loads neither torch nor Optuna."""

import math
import platform
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from mscgl.base.settings import Settings

if TYPE_CHECKING:
    import torch

Point = dict[str, Any]
"""A value for each name in a space, but for those that its other values make meaningless."""
PROBE = "probe"
Status = Literal["finished", "stopped", "diverged", "out of memory", "crashed"]


@dataclass(frozen=True)
class Report:
    """How a trial stands at a point where it may be stopped, or at its end."""

    score: float
    """Higher is better, and NaN means that it diverged. The n-th scores of two trials are compared."""
    details: dict[str, Any] = field(default_factory=dict)
    """Anything that JSON can hold, to be kept with the trial."""
    last: bool = False
    product: Any = None
    """What a last report hands to the study beside its score."""
    rung: int = 0
    """This and the rest are filled in by the job."""
    seconds: float = 0.0
    host: str | None = None
    divergence: str | None = None


Work = Callable[["torch.device"], Iterator[Report]]
"""Picklable. It may raise FloatingPointError to say why it diverged."""


@dataclass(frozen=True)
class TrialJob:
    """One point's work, with its reports numbered and timed."""

    number: int
    point: Point
    work: Work

    def __call__(self, device: "torch.device") -> Iterator[Report]:
        seconds, started, host = 0.0, time.perf_counter(), platform.node()
        try:
            for rung, report in enumerate(self.work(device)):
                seconds += time.perf_counter() - started
                yield replace(report, rung=rung, seconds=seconds, host=host)
                started = time.perf_counter()
        except FloatingPointError as error:
            yield Report(math.nan, seconds=seconds, host=host, divergence=str(error))


class Trial(Settings):
    """A trial that has ended."""

    number: int
    status: Status
    origin: str | None = None
    """The name of the searcher that proposed it, or `probe` for one that was fixed beforehand."""
    point: Point = {}  # noqa: RUF012 (pydantic copies defaults)
    cause: str | None = None
    standings: tuple[float, ...] = ()
    """Its score at each report."""
    details: dict[str, Any] = {}  # noqa: RUF012
    seconds: float = 0.0
    """Spent on the worker."""
    host: str | None = None
    """The machine that it ran on."""

    @property
    def scored(self) -> bool:
        return self.status in ("finished", "stopped")
