"""What a trial asks of the cluster, and how many trials fit."""

from dataclasses import dataclass

import ray
import yaml

from mscgl.base.devices import gpu_memory
from mscgl.base.errors import InputError, MscglError
from mscgl.base.problems import count
from mscgl.cluster.runtime import is_local, launcher_file
from mscgl.search.resources import ResourceSettings

CAPACITY_SECONDS = 2
"""How long a count of the workers is taken to hold."""
_GPU_SHARES = (0.25, 0.5, 1)
"""A trial's kernels are small, so by default several trials share a GPU."""
_ASKING_SECONDS = 60


@dataclass(frozen=True)
class ResourceRequest:
    """One trial's share of a machine."""

    cpus: int
    gpus: float
    memory: int = 0
    """Bytes."""

    def __str__(self) -> str:
        memory = f", with {self.memory / 2**30:.1f} GiB" * bool(self.memory)
        return f"{self.cpus} CPU" + f" and {self.gpus:g} GPU" * bool(self.gpus) + memory

    def capacity(self) -> int:
        """How many such trials the machines that are up now can run at once."""
        return sum(map(self._fits, _machines()))

    def _fits(self, machine: dict[str, float]) -> int:
        by_cpu = machine.get("CPU", 0) // self.cpus
        by_cpu = min(by_cpu, machine.get("memory", 0) // self.memory) if self.memory else by_cpu
        if not self.gpus:
            return int(by_cpu)
        gpus = machine.get("GPU", 0)
        return int(min(by_cpu, gpus * int(1 / self.gpus) if self.gpus < 1 else gpus // self.gpus))


def request_for(settings: ResourceSettings) -> ResourceRequest:
    """The request that the settings make of this cluster. One that a private Ray cannot meet is refused."""
    gpus = settings.gpus_per_trial
    if gpus is None:
        gpus = _GPU_SHARES[0] if any(machine.get("GPU") for machine in [*_machines(), *_launchable()]) else 0
    request = ResourceRequest(
        settings.cpus_per_trial, gpus, int((settings.memory_gib_per_trial or 0) * 2**30)
    )
    if is_local() and not request.capacity():
        raise InputError(_unmet(request))
    return request


def fitted_to_gpus(settings: ResourceSettings, need: float) -> ResourceSettings:
    """Unless the user chose, the least share of a GPU that holds `need` bytes, and none if no GPU can."""
    if settings.gpus_per_trial is not None or not any(machine.get("GPU") for machine in _machines()):
        return settings
    cards = gpu_memory() if is_local() else _ask_a_worker()
    if cards is None:
        return settings
    share = next((share for share in _GPU_SHARES if share * min(cards, default=0) >= need), 0)
    return settings.model_copy(update={"gpus_per_trial": share})


def fitted_to_memory(settings: ResourceSettings, need: float) -> ResourceSettings:
    """Unless the user chose, a trial asks for `need` bytes, or for all that the largest machine offers."""
    most = max(machine.get("memory", 0) for machine in _machines())
    fitted = settings.model_copy(update={"memory_gib_per_trial": min(need, most) / 2**30})
    return fitted if settings.memory_gib_per_trial is None else settings


def _ask_a_worker() -> list[int] | None:
    """The GPUs that torch can use there, or None if no worker answers."""
    answer = ray.remote(num_cpus=0, num_gpus=_GPU_SHARES[0])(gpu_memory).remote()
    try:
        return ray.get(answer, timeout=_ASKING_SECONDS)
    except ray.exceptions.RayError:
        ray.cancel(answer)
        return None


def concurrency(settings: ResourceSettings, request: ResourceRequest) -> int:
    """How many trials to have under way. On a cluster one more waits, which tells an autoscaler to grow."""
    capacity = request.capacity()
    if is_local():
        return min(settings.workers or capacity, capacity)
    return settings.workers or capacity + 1


def describe(settings: ResourceSettings) -> str:
    """Where trials will run, in words."""
    request = request_for(settings)
    where = "this machine" if is_local() else f"a cluster of {count(len(_machines()), 'machine')} so far"
    workers = min(settings.workers or request.capacity(), request.capacity())
    return f"{where}: {count(workers, 'worker')}, with {request} each"


def waited_in_vain(settings: ResourceSettings, request: ResourceRequest) -> MscglError:
    """The error for work that has not started within the time allowed."""
    busy = f"no worker with {request} has come free; is another job using the cluster?"
    cause = busy if request.capacity() else _unmet(request)
    return MscglError(f"after {settings.wait_seconds:g} s (resources.wait_seconds), {cause}")


def _unmet(request: ResourceRequest) -> str:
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
