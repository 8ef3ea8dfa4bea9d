"""How busy the workers of a default search are, and how much a second worker gains.

    python benchmarks/workers.py STREAM

It learns STREAM with one worker and then with two, so it needs an idle machine. A worker's time runs from the
start of the first job to the last commit; starting Ray and the actors is reported beside it. The last line is
one worker's time over two workers'.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mscgl.base.terminal import Terminal
from mscgl.cluster.runtime import ray_session
from mscgl.cluster.sharing import share
from mscgl.cluster.store_actor import store_actor
from mscgl.cluster.trials import run_on_tune
from mscgl.graphs.encoders.features import encode_task
from mscgl.runs.monitor import Monitor
from mscgl.runs.settings import run_settings
from mscgl.runs.sources import read_tasks
from mscgl.search.assignment import Assignment
from mscgl.search.nas.journal import Journal
from mscgl.search.schedule import Failure, Job, Schedule
from mscgl.search.stream import StreamSearch
from mscgl.trainers.footprint import machine_memory
from mscgl.trainers.store import ParameterStore


@dataclass
class TimedJob:
    """Reports when each stretch of the job began and ended on the worker."""

    job: Job

    def __call__(self, device: torch.device) -> Iterator[tuple[Any, float, float]]:
        started = time.time()
        for report in self.job(device):
            yield report, started, time.time()
            started = time.time()


class TimedSchedule:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.stretches: list[tuple[float, float]] = []
        self.ended = 0.0

    @property
    def finished(self) -> bool:
        return self.schedule.finished

    def next_job(self) -> Job | None:
        job = self.schedule.next_job()
        return None if job is None else TimedJob(job)

    def on_report(self, job: TimedJob, report: tuple[Any, float, float]) -> bool:
        self.stretches.append(report[1:])
        goes_on = self.schedule.on_report(job.job, report[0])
        self.ended = time.time()
        return goes_on

    def on_failure(self, job: TimedJob, failure: Failure) -> None:
        self.schedule.on_failure(job.job, failure)


def learn(stream: Path, workers: int, run: Path) -> tuple[float, float]:
    """The search's seconds, and the seconds that jobs ran in it."""
    settings, launched = run_settings(workers=workers), time.time()
    tasks = {raw.name: encode_task(raw, settings.encoders) for raw in read_tasks(stream, settings)}
    monitor = Monitor(
        run, ParameterStore(run / "store"), {}, tasks, machine_memory(settings.scale), Terminal(True)
    )
    assignments = [Assignment(task.training, "") for task in tasks.values()]
    with ray_session("local"), store_actor(run / "store") as store:
        timed = TimedSchedule(StreamSearch(assignments, settings, store, Journal(run), monitor, share))
        run_on_tune(timed, settings.resources)
    first, busy = min(timed.stretches)[0], sum(end - start for start, end in timed.stretches)
    seconds = timed.ended - first
    start, share_busy = first - launched, busy / workers / seconds
    print(f"{workers} at once: {start:.0f} s to start, {seconds:.0f} s to search, {share_busy:.0%} busy")
    return seconds, busy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stream", type=Path)
    stream = parser.parse_args().stream
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        (one, work_of_one), (two, work_of_two) = learn(stream, 1, Path(first)), learn(stream, 2, Path(second))
    print(f"the two searches drew different trials: {work_of_one:.0f} s and {work_of_two:.0f} s of jobs")
    print(f"{one / two:.2f}")


if __name__ == "__main__":
    main()
