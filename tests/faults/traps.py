"""Hold whichever process makes the n-th call of a function, so that a fault strikes at an exact moment."""

import json
import time
from pathlib import Path

HOOK = Path(__file__).parent / "hook"
PATIENCE = 900
"""Seconds. Only a failing test waits this long."""
POINTS = {
    "settings": "mscgl.runs.settings:run_settings",
    "encode": "mscgl.graphs.encoders.networks:encode",
    "job": "mscgl.cluster.worker:Worker.reset_config",
    "search": "mscgl.pipeline.task_search:TaskSearch.__init__",
    "trial": "mscgl.search.nas.jobs:ArchitectureJob.__call__",
    "stretch": "mscgl.trainers.gnn.loop:Training.run",
    "retrain": "mscgl.search.nas.jobs:FinalistJob.__call__",
    "write": "mscgl.trainers.store.files:Files.write",
    "rename": "mscgl.trainers.store.parameter_store:write_manifest",
    "committed": "mscgl.trainers.store.parameter_store:ParameterStore._tidy",
}


def wait_for(condition, what, alive=lambda: None):
    """The condition's first true value. `alive` raises if there is no point in waiting any longer."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        alive()
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class Traps:
    """`Traps(folder, trial=[2])` holds the second call at the point "trial". All calls are counted."""

    def __init__(self, folder, **held):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        for old in [*folder.glob("*.calls"), *folder.glob("*.release")]:
            old.unlink()
        plan = {
            name: dict(zip(("module", "function"), point.split(":"), strict=True), held=held.pop(name, []))
            for name, point in POINTS.items()
        }
        assert not held
        self._write("plan.json", json.dumps(plan))
        self.environment = {"TRAPS": str(folder), "PYTHONPATH": f"{HOOK}:{HOOK.parents[2]}"}

    def callers(self, point):
        """The process id of each call so far."""
        path = self.folder / f"{point}.calls"
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    def wait(self, point, number, alive=lambda: None):
        """The id of the process that makes that call, once it has."""
        return wait_for(lambda: self.callers(point)[number - 1 :], f"call {number} at {point}", alive)[0]

    def release(self, point, number, code=""):
        """Let the call go on, now or when it comes, after running `code` with its arguments as `args`."""
        self._write(f"{point}.{number}.release", code)

    def _write(self, name, text):
        (self.folder / "partial").write_text(text)
        (self.folder / "partial").replace(self.folder / name)
