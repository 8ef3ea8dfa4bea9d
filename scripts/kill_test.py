"""Kill `mscgl learn` at random moments, and check after each kill that no committed task is lost or changed.

    python scripts/kill_test.py [--kills 50] [--seed 0]

It learns the demo stream once unbroken. Then it starts the same command again and again, and in a new folder
whenever a run gets to its end. Each kill is a SIGKILL, of the driver alone or of all its processes at once.
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil

import mscgl
from mscgl import demo_data
from mscgl.trainers.store import ParameterStore

MOMENTS = {"starting": 2, "training": 5, "committing": 3}
"""Their weights. Left to chance, most kills would strike imports, and none the milliseconds of a commit."""
COMMIT_SECONDS = 0.05


class Learning:
    """One start of the command."""

    def __init__(self, stream: Path, run: Path) -> None:
        self.run, self.log = run, run.with_suffix(".log")
        command = [sys.executable, "-m", "mscgl", "learn", str(stream), "--out", str(run)]
        command += ["--preset=quick", "--workers=1", "--address=local"]
        command += [f"--set=encoders.{kind}={name}" for kind, name in demo_data.ENCODERS.items()]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def wait_for(self, condition: Callable[[], bool]) -> None:
        """Or for the command to end."""
        while self.process.poll() is None and not condition():
            time.sleep(0.01)

    def wait_for_change(self, *names: str, at_most: float = float("inf")) -> None:
        """Of a file in the run, or of the entries of a folder in it."""

        def stamps() -> list[int]:
            return [path.stat().st_mtime_ns for name in names if (path := self.run / name).exists()]

        before, deadline = stamps(), time.monotonic() + at_most
        self.wait_for(lambda: stamps() != before or time.monotonic() > deadline)

    def wait_seconds(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)

    def kill(self, everything: bool) -> None:
        """Returns once every process has gone, which those that are not killed must do by themselves."""
        self.process.kill()
        deadline = time.monotonic() + 120
        while left := self._processes():
            require(time.monotonic() < deadline, f"processes were left behind: {left}")
            for process in left if everything else []:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(0.1)
        require(self.process.wait() in (0, -9), f"learn failed:\n{self.log.read_text()}")

    def _processes(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == self.process.pid and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found


def require(condition: bool, failure: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {failure}")


def committed(run: Path) -> list[str]:
    return ParameterStore(run / "store").manifest().names


def predictions(stream: Path, run: Path) -> dict[str, str]:
    """Reading a task also checks its files against their checksums."""
    return {task: mscgl.predict(run, stream / task, probabilities=True).to_csv() for task in committed(run)}


def kill_often(folder: Path, kills: int, chance: random.Random) -> None:
    stream = demo_data.unpack(folder / "stream")
    unbroken, started = Learning(stream, folder / "unbroken"), time.monotonic()
    unbroken.wait_for_change("trials.jsonl")
    startup = time.monotonic() - started
    require(unbroken.process.wait() == 0, unbroken.log.read_text())
    task_seconds = (time.monotonic() - started - startup) / 3
    expected = predictions(stream, unbroken.run)

    struck, finished = Counter[str](), 0
    while struck.total() < kills or (folder / f"run-{finished}").exists():
        learning = Learning(stream, folder / f"run-{finished}")
        [moment] = chance.choices(list(MOMENTS), list(MOMENTS.values()))
        if moment != "starting":
            learning.wait_for((learning.run / "trials.jsonl").exists)
        if struck.total() == kills:
            learning.process.wait()
        elif moment == "starting":
            learning.wait_for_change("trials.jsonl", at_most=chance.uniform(0, startup))
        elif moment == "training":
            learning.wait_for_change("trials.jsonl", "store")
            learning.wait_seconds(chance.uniform(0, task_seconds / 4))
        else:
            learning.wait_for_change("store")
            learning.wait_seconds(chance.uniform(0, COMMIT_SECONDS))
        before, everything = committed(learning.run), chance.random() < 0.5
        learning.kill(everything)

        found = predictions(stream, learning.run)
        require(list(found)[: len(before)] == before, f"{learning.run} had {before}, and has {list(found)}")
        require(found.items() <= expected.items(), f"{learning.run} does not predict as the unbroken run")
        if learning.process.returncode == 0:
            results = mscgl.load(learning.run).results
            require(results == mscgl.load(unbroken.run).results, f"{learning.run} has other results")
            finished += 1
        else:
            struck[moment] += 1
            victim = "every process" if everything else "the driver"
            print(f"{struck.total()}. {victim}, while {moment}: {len(found)} tasks intact", flush=True)
    print(f"{struck.total()} kills lost nothing: {dict(struck)}. {finished} runs ended as the unbroken one.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kept = Path(tempfile.mkdtemp(prefix="mscgl-kills-"))
    print(f"Runs and logs are in {kept}", flush=True)
    kill_often(kept, options.kills, random.Random(options.seed))
