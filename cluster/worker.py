"""The worker's side of a Tune trial."""

import itertools
from collections.abc import Iterator
from typing import Any

import ray
import torch
from ray import tune

from mscgl.base.devices import usable_device
from mscgl.base.registry import REGISTERED
from mscgl.search.schedule import Failure, advance
from mscgl.trainers.threads import pin_threads


class Envelope:
    """Carries a job or a report through Tune, which would otherwise copy it and keep it for ever."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __deepcopy__(self, memo: dict[int, Any]) -> "Envelope":
        return self

    def take(self) -> Any:
        """The content, which the envelope then forgets."""
        content, self.content = self.content, None
        return content


def ready(device: torch.device) -> Iterator[None]:
    """The job that a new worker starts with."""
    yield None


class Worker(tune.Trainable):
    """Runs one job after another on a reused actor. A step lasts until the job's next report."""

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        pin_threads(new_config["threads"])
        REGISTERED.update(new_config["plug-ins"].content)
        self._device = torch.device(usable_device(bool(ray.get_gpu_ids())))
        # Called lazily, so that an error in starting the job is a report like any other.
        self._reports = itertools.chain.from_iterable(map(new_config["job"].take(), [self._device]))
        torch.cuda.empty_cache()  # what the last job held, for the other trials on this GPU
        return True

    def step(self) -> dict[str, Any]:
        report = advance(self._reports)
        if isinstance(report, Failure) and self._device.type == "cuda":
            # After some errors every later CUDA call fails. Then so does this, and Tune replaces the process.
            torch.cuda.synchronize()
        return {"report": Envelope(report)}
