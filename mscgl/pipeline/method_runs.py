"""The methods that can be run on a stream, and the record of one run. Importing this needs no torch."""

from itertools import pairwise
from statistics import fmean

from mscgl.base.settings import Settings
from mscgl.trainers.baselines.settings import BASELINES
from mscgl.trainers.metrics import average_forgetting, average_performance

MSCGL = "mscgl"
METHODS = (MSCGL, *BASELINES.own)


class MethodRun(Settings):
    """One method, from one seed. Every list has an entry for each task, and rates are in percent."""

    seed: int
    accuracy: list[list[float | None]]
    """Row i: test accuracy on tasks 0..i after learning task i, or None where it was not measured."""
    validation: list[list[float | None]]
    """The same on validation nodes. A method that refits on them has the diagonal, from before it did."""
    stored_parameters: list[int | None]
    """All the numbers that the method keeps after each task."""
    cpu_seconds: float
    """Spent learning. Encoding and measuring do not count."""
    network_parameters: tuple[int, ...] = ()
    """The searched networks' part of the store after each task. MSCGL's alone, as is the next."""
    dense_networks: tuple[int, ...] = ()
    in_effect: tuple[str, ...] = ()
    """Those of the settings that `tune` may change which shaped a stored network."""
    dense_parameters: list[int]
    """This and the next two are MSCGL's alone."""
    architectures: list[str]
    trials: list[list[float | None]]
    """Each trial's validation accuracy, in the order proposed."""

    def figures(self) -> dict[str, float | None]:
        """What runs are compared by."""
        return {
            "ap": average_performance(self.accuracy),
            "af": average_forgetting(self.accuracy),
            "validation_ap": average_performance(self.validation),
            "validation_af": average_forgetting(self.validation),
            "stored_parameters": self.stored_parameters[-1],
            "cpu_seconds": self.cpu_seconds,
            "later_task_cost": self._later_task_cost(),
        }

    def _later_task_cost(self) -> float | None:
        """What a later task's network adds to MSCGL's store, in percent of that network as a dense one."""
        later = zip(pairwise(self.network_parameters), self.dense_networks[1:], strict=True)
        shares = [100 * (after - before) / dense for (before, after), dense in later if dense]
        return fmean(shares) if shares else None


def method_named(text: str) -> str:
    """A method's name, however it was typed."""
    name = text.strip().lower()
    return usual if (usual := name.replace("_", "-")) in METHODS else BASELINES.checked(name)
