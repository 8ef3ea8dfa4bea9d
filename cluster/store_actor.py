"""The parameter store in a Ray actor: its one writer, which trials on any machine read blocks from."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mscgl.base.errors import MscglError
from mscgl.trainers.store import ParameterStore
from mscgl.trainers.store.inheritance import Inheritance
from mscgl.trainers.store.manifest import Change, Manifest
from mscgl.trainers.store.rows import Rows
from mscgl.trainers.store.sharing import Retention
from mscgl.trainers.store.weights import Block, Trained, Weights


class RemoteStore:
    """A picklable stand-in for the ParameterStore that the actor holds."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def manifest(self) -> Manifest:
        return self._call("manifest")

    def block(self, name: str) -> Block:
        return self._call("block", name)

    def member(self, task: str, name: str) -> Weights:
        return self._call("member", task, name)

    def inheritance(self, name: str, rows: Rows) -> Inheritance:
        return self._call("inheritance", name, rows)

    def commit(self, trained: Trained, retention: Retention, generation: int, change: Change) -> None:
        self._call("commit", trained, retention, generation, change)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, MscglError):
                raise error.cause from None
            raise


@contextlib.contextmanager
def store_actor(folder: Path) -> Iterator[RemoteStore]:
    """The actor sits beside the driver, so that a cluster needs no shared disk.

    All its state is on that disk, so if it dies Ray starts another and repeats the call, which is safe even
    for a commit.
    """
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 10, "scheduling_strategy": here}
    actor: Any = ray.remote(ParameterStore).options(**options).remote(folder.absolute())
    try:
        yield RemoteStore(actor)
    finally:
        ray.kill(actor)
