"""Run a fixed list of independent jobs, such as folds or seeds, as parallel Tune trials."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch

from mscgl.base.errors import MscglError
from mscgl.cluster.trials import run_on_tune
from mscgl.search.resources import ResourceSettings
from mscgl.search.schedule import Failure

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


def run_jobs(
    work: Mapping[Key, Callable[[torch.device], Result]],
    settings: ResourceSettings,
    on_result: Callable[[Key, Result], None],
) -> None:
    """Call each piece of work on a worker, and `on_result` on the driver as each one ends.

    Work must be picklable; give it large data through `cluster.sharing.share`. A failure does not stop the
    others, and is raised at the end.
    """
    batch = _Batch([_Call(key, function) for key, function in work.items()], on_result)
    run_on_tune(batch, settings)
    if batch.failures:
        raise MscglError("\n".join(batch.failures))


@dataclass(frozen=True)
class _Call:
    key: Any
    function: Callable[[torch.device], Any]

    def __call__(self, device: torch.device) -> Iterator[Any]:
        yield self.function(device)


class _Batch(Generic[Key, Result]):
    def __init__(self, calls: list[_Call], on_result: Callable[[Key, Result], None]) -> None:
        self._waiting = iter(calls)
        self._left = len(calls)
        self._on_result = on_result
        self.failures: list[str] = []

    @property
    def finished(self) -> bool:
        return not self._left

    def next_job(self) -> _Call | None:
        return next(self._waiting, None)

    def on_report(self, job: _Call, report: Result) -> bool:
        self._on_result(job.key, report)
        self._left -= 1
        return False

    def on_failure(self, job: _Call, failure: Failure) -> None:
        self.failures.append(f"{job.key}: {failure}")
        self._left -= 1
