"""The one choice between Ray and this process. Importing this loads neither Ray nor torch."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from mscgl.base.devices import usable_device
from mscgl.graphs.encoders.features import Mapper
from mscgl.search.resources import ResourceSettings

if TYPE_CHECKING:
    from mscgl.search.schedule import Schedule

NO_RAY = "none"


class Workers(NamedTuple):
    description: str
    mapper: Mapper
    """For encoding."""
    share: Callable[[Any], Callable[[], Any]]
    """Gives a function by which a job fetches that value."""
    hold: Callable[[Any], contextlib.AbstractContextManager]
    """Gives a stand-in for a parameter store, which jobs can reach."""
    run: Callable[["Schedule"], None]
    size: int = 1


@contextlib.contextmanager
def workers(
    address: str | None, resources: ResourceSettings, fitted: Callable[[], ResourceSettings] | None = None
) -> Iterator[Workers]:
    """`fitted` gives the resources once Ray is up."""
    if address == NO_RAY:
        yield Workers(
            "this process",
            map,
            lambda value: lambda: value,
            contextlib.nullcontext,
            partial(_inline, resources),
        )
        return
    from mscgl.cluster.encoding import encoding_mapper
    from mscgl.cluster.resources import describe, request_for
    from mscgl.cluster.runtime import ray_session
    from mscgl.cluster.sharing import share
    from mscgl.cluster.store_actor import store_actor
    from mscgl.cluster.trials import run_on_tune

    with ray_session(address):
        resources = fitted() if fitted else resources
        run = partial(run_on_tune, settings=resources)
        yield Workers(
            describe(resources),
            encoding_mapper(resources),
            share,
            lambda store: store_actor(store.folder),
            run,
            resources.workers or max(1, request_for(resources).capacity()),
        )


def _inline(resources: ResourceSettings, schedule: "Schedule") -> None:
    import torch

    from mscgl.search.schedule import run_inline
    from mscgl.trainers.threads import all_threads

    with all_threads(resources.cpus_per_trial):
        run_inline(schedule, torch.device(usable_device(resources.gpus_per_trial != 0)))
