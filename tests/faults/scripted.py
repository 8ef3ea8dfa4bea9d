"""Jobs that say where they ran, and a schedule of them. Workers import this."""

import gc
import importlib
import os
import signal
from collections import deque

import torch

from mscgl.base.errors import InputError
from mscgl.cluster.worker import Worker
from tests.faults.traps import wait_for


def meet(folder, name, others, device):
    """Ends only once that many other jobs have come to the folder, which shows them to run side by side."""
    folder.mkdir(exist_ok=True)
    (folder / str(name)).touch()
    wait_for(lambda: len(list(folder.iterdir())) > others, "the other jobs")
    yield os.getpid()


def die(log, device):
    with log.open("a") as file:
        file.write("attempt\n")
    os.kill(os.getpid(), signal.SIGKILL)


def spoil_the_gpu(log, device):
    """Leaves its process as a device-side assertion does, where every later CUDA call fails."""

    def fail():
        raise RuntimeError("CUDA error: device-side assert triggered")

    with log.open("a") as file:
        file.write(f"{os.getpid()}\n")
    worker = next(one for one in gc.get_objects() if issubclass(type(one), Worker))
    worker._device, torch.cuda.synchronize = torch.device("cuda"), fail
    fail()


def die_once(folder, item):
    """Item 3 kills its process the first time, and item 50 is refused."""
    if item == 3 and not (folder / "died").exists():
        (folder / "died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if item == 50:
        raise InputError("item 50 is bad")
    return item * item


class NotInstalled:
    """A job from a module that the workers lack."""

    def __reduce__(self):
        return importlib.import_module, ("only_on_the_driver",)


class Rounds:
    """Each round starts when the one before has ended, as tasks do. `between` gets the reports so far."""

    def __init__(self, rounds, between=lambda reports: None):
        self.reports = []
        self._rounds, self._between = deque(rounds), between
        self._waiting, self._left = deque(), 0

    @property
    def finished(self):
        return not self._rounds and not self._left

    def next_job(self):
        if not self._left and self._rounds:
            self._between(self.reports)
            self._waiting = deque(self._rounds.popleft())
            self._left = len(self._waiting)
            self.reports.append([])
        return self._waiting.popleft() if self._waiting else None

    def on_report(self, job, report):
        self.reports[-1].append(report)
        self._left -= 1
        return False

    on_failure = on_report
