"""Run the real command as a user would, on a tiny stream."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys

import psutil

import mscgl
from mscgl.trainers.store import ParameterStore
from tests.faults.traps import wait_for
from tests.learning import TINY_ARGUMENTS

TASKS = ["1-task", "2-task", "3-task"]
TRIALS = 5
RAYS_LOG = re.compile(r"Traceback|raylet|Trial Worker|\bpid=|\b(INFO|WARNING|ERROR)\b|Warning:|\.cc:\d+")


class Command:
    """A process in a session of its own, whose stdout and stderr go to one file."""

    def __init__(self, arguments, log, environment=None, cwd=None):
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                list(map(str, arguments)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=cwd,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def alive(self):
        assert self.process.poll() is None, f"it ended with status {self.process.returncode}:\n{self.output}"

    def ends_with(self, status):
        """Wait for the end, and give the output."""
        wait_for(lambda: self.process.poll() is not None, f"the end of {self.process.args}")
        assert self.process.returncode == status, self.output
        return self.output

    def processes(self):
        """All that it started and that still run, even if their parent has died."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == self.process.pid and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found


class Learn(Command):
    """`mscgl learn --workers 1`, with traps set."""

    def __init__(self, setting, run, traps, *more, cache=None, environment=None, enter=()):
        self.traps = traps
        arguments = ["learn", setting.stream, "--out", run, "--workers", 1, *TINY_ARGUMENTS]
        for value in (
            f"search.trials={TRIALS}",
            f"encoders.text={setting.encoder}",
            "encoders.batch_size=16",
        ):
            arguments += ["--set", value]
        places = {"MSCGL_CACHE": str(cache or setting.cache), "HOME": str(setting.home), "RAY_ADDRESS": ""}
        variables = os.environ | places | traps.environment | (environment or {})
        variables.pop("RAY_worker_niceness", None)
        command = [*enter, sys.executable, "-m", "mscgl", *arguments, *more]
        super().__init__(command, traps.folder / "output", variables)

    def reaches(self, point, number):
        """The id of the process that is held there."""
        return self.traps.wait(point, number, self.alive)

    def ends_with(self, status):
        """However it ends, it leaves no process behind, and has shown nothing of Ray's log."""
        super().ends_with(status)
        wait_for(lambda: not self.processes(), "Ray's processes to end")
        assert not RAYS_LOG.search(self.output), self.output
        return self.output

    def kill(self):
        """Ray's agent for runtime environments would sit out its web server's minute of grace."""
        agents = [one for one in self.processes() if "RuntimeEnv" in one.name()]
        for process in (self.process, *agents):
            process.kill()
        self.ends_with(-signal.SIGKILL)

    def terminate(self):
        os.killpg(self.process.pid, signal.SIGTERM)  # as systemd and `timeout` do
        assert "SIGTERM" not in self.ends_with(128 + signal.SIGTERM)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)  # a terminal signals the whole foreground group
        self.ends_with(130)


def predictions(setting, run):
    """Every probability of every task that the run has."""
    opened, settings = mscgl.load(run), {"encoders.cache": str(setting.cache)}
    return {
        task: opened.predict(setting.stream / task, probabilities=True, settings=settings).to_csv()
        for task in opened.tasks
    }


def trials(run):
    return [json.loads(line) for line in (run / "trials.jsonl").read_text().splitlines()]


def all_that_was_learned(setting, run):
    """Predictions, results, weights and the trials. The rest of a store depends on its random salt."""
    manifest = ParameterStore(run / "store").manifest()
    return {
        "results": (run / "results.json").read_bytes(),
        "weights": [(task.members, task.blend) for task in manifest.tasks],
        "blocks": {name: block.file for name, block in manifest.blocks.items()},
        "predictions": predictions(setting, run),
        "trials": [trial | {"seconds": None, "host": None} for trial in trials(run)],
    }
