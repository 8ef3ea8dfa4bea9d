"""Call independent functions as parallel Tune trials."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from mscgl.cluster.trials import run_on_tune
from mscgl.search.resources import ResourceSettings
from mscgl.search.schedule import Queue

Work = Callable[[torch.device], Any]


def run_jobs(
    work: Mapping[Any, Work], settings: ResourceSettings, on_result: Callable[[Any, Any], None]
) -> None:
    """Call each picklable piece of work on a worker, and `on_result` on the driver as each one ends."""
    queue = Queue({key: partial(_once, function) for key, function in work.items()}, on_result)
    run_on_tune(queue, settings)
    queue.raise_failures()


def _once(function: Work, device: torch.device) -> Iterator[Any]:
    yield function(device)
