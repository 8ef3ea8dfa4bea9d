"""The worker's side of a Tune trial."""

import itertools
from collections.abc import Iterator
from typing import Any

import ray
import torch
from ray import tune

from mscgl.search.schedule import advance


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
        torch.set_num_threads(new_config["threads"])
        device = torch.device("cuda" if ray.get_gpu_ids() else "cpu")
        # Called lazily, so that an error in starting the job is a report like any other.
        self._reports = itertools.chain.from_iterable(map(new_config["job"].take(), [device]))
        return True

    def step(self) -> dict[str, Any]:
        return {"report": Envelope(advance(self._reports))}
