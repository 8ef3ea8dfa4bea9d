"""What a trial asks of the cluster, and how many trials fit."""

from dataclasses import dataclass

import ray
import yaml

from mscgl.base.errors import InputError, MscglError
from mscgl.base.problems import count
from mscgl.cluster.runtime import is_local, launcher_file
from mscgl.search.resources import ResourceSettings


@dataclass(frozen=True)
class Request:
    """One trial's share of a machine."""

    cpus: int
    gpus: float

    def __str__(self) -> str:
        return f"{self.cpus} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")

    def capacity(self) -> int:
        """How many such trials the machines that are up now can run at once."""
        return sum(map(self._fits, _machines()))

    def _fits(self, machine: dict[str, float]) -> int:
        by_cpu = machine.get("CPU", 0) // self.cpus
        if not self.gpus:
            return int(by_cpu)
        gpus = machine.get("GPU", 0)
        return int(min(by_cpu, gpus * int(1 / self.gpus) if self.gpus < 1 else gpus // self.gpus))


def request_for(settings: ResourceSettings) -> Request:
    """The request that the settings make of this cluster. One that a private Ray cannot meet is refused."""
    gpus = settings.gpus_per_trial
    if gpus is None:
        gpus = 1 if any(machine.get("GPU") for machine in [*_machines(), *_launchable()]) else 0
    request = Request(settings.cpus_per_trial, gpus)
    if is_local() and not request.capacity():
        raise InputError(_unmet(request))
    return request


def concurrency(settings: ResourceSettings, request: Request) -> int:
    """How many trials to have under way. On a cluster one more waits, which tells an autoscaler to grow."""
    capacity = request.capacity()
    if is_local():
        return min(settings.workers or capacity, capacity)
    return settings.workers or capacity + 1


def describe(settings: ResourceSettings, request: Request) -> str:
    """Where trials will run, in words."""
    where = "this machine" if is_local() else f"a cluster of {count(len(_machines()), 'machine')} so far"
    workers = min(settings.workers or request.capacity(), request.capacity())
    return f"{where}: {count(workers, 'worker')}, with {request} each"


def waited_in_vain(settings: ResourceSettings, request: Request) -> MscglError:
    """The error for work that has not started within the time allowed."""
    busy = f"no worker with {request} has come free; is another job using the cluster?"
    cause = busy if request.capacity() else _unmet(request)
    return MscglError(f"after {settings.wait_seconds:g} s (resources.wait_seconds), {cause}")


def _unmet(request: Request) -> str:
    total = ray.cluster_resources()
    return (
        f"no machine has room for a trial that needs {request}; Ray has {total.get('CPU', 0):g} CPU and "
        f"{total.get('GPU', 0):g} GPU in all. See resources.cpus_per_trial and resources.gpus_per_trial."
    )


def _machines() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _launchable() -> list[dict[str, float]]:
    """The kinds of machine that this head's autoscaler may start, which it does only if asked for them."""
    if is_local() or not launcher_file().exists():
        return []
    kinds = yaml.safe_load(launcher_file().read_bytes()).get("available_node_types", {}).values()
    return [kind.get("resources", {}) for kind in kinds if kind.get("max_workers")]
