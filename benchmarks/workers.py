"""How busy the workers of a default search are, and how much a second worker gains.

    python benchmarks/workers.py STREAM

It learns STREAM with one worker and then with two, so it needs an idle machine. A worker's time runs from the
start of the first job to the last commit; starting Ray and the actors is reported beside it. The last line is
one worker's time over two workers'.

    python benchmarks/workers.py STREAM --feed 100 [--workers 8]

How many trials a second the driver can feed: its CPU time for a job that does nothing, and for a trial of a
real search of that many on the first task. Larger clusters are then simulated from that search's trial times.
"""

import argparse
import heapq
import math
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import mscgl
from mscgl.cluster.runtime import ray_session
from mscgl.cluster.trials import run_on_tune
from mscgl.search.resources import ResourceSettings
from mscgl.search.schedule import Failure, Job, Queue, Schedule
from mscgl.search.trial import TrialJob


@dataclass
class TimedJob:
    """Reports when each stretch of the job began and ended on the worker, and its CPU time."""

    job: Job

    def __call__(self, device: torch.device) -> Iterator[tuple[Any, float, float, float]]:
        started, cpu = time.time(), time.process_time()
        for report in self.job(device):
            yield report, started, time.time(), time.process_time() - cpu
            started, cpu = time.time(), time.process_time()


class TimedSchedule:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.stretches: list[tuple[float, float]] = []
        self.ended = 0.0
        self.trials: dict[int, float] = {}
        """Each trial's CPU seconds on its worker."""
        self.first_trial = math.inf
        self.driver: list[float] = []
        """This process's CPU time at the end of each trial."""

    @property
    def finished(self) -> bool:
        return self.schedule.finished

    def next_job(self) -> Job | None:
        job = self.schedule.next_job()
        return None if job is None else TimedJob(job)

    def on_report(self, job: TimedJob, report: tuple[Any, float, float, float]) -> bool:
        self.stretches.append(report[1:3])
        goes_on = self.schedule.on_report(job.job, report[0])
        self.ended = time.time()
        if isinstance(job.job, TrialJob):
            self.first_trial = self.first_trial if goes_on else min(self.first_trial, self.ended)
            self.trials[job.job.number] = self.trials.get(job.job.number, 0) + report[3]
            self.driver += [] if goes_on else [time.process_time()]
        return goes_on

    def on_failure(self, job: TimedJob, failure: Failure) -> None:
        self.schedule.on_failure(job.job, failure)


def search(stream: Path, run: Path, workers: int, **settings: Any) -> TimedSchedule:
    timed = []

    def timing(schedule: Schedule, settings: ResourceSettings) -> None:
        timed.append(TimedSchedule(schedule))
        run_on_tune(timed[0], settings)

    with patch("mscgl.cluster.trials.run_on_tune", timing):
        mscgl.learn(stream, run, workers=workers, settings=settings, quiet=True)
    return timed[0]


def learn(stream: Path, workers: int, run: Path) -> tuple[float, float]:
    """The search's seconds, and the seconds that jobs ran in it."""
    launched = time.time()
    timed = search(stream, run, workers)
    first, busy = min(timed.stretches)[0], sum(end - start for start, end in timed.stretches)
    seconds = timed.ended - first
    start, share_busy = first - launched, busy / workers / seconds
    print(f"{workers} at once: {start:.0f} s to start, {seconds:.0f} s to search, {share_busy:.0%} busy")
    print(f"  the first trial ended after {timed.first_trial - launched:.0f} s")
    return seconds, busy


def nothing(device: torch.device) -> Iterator[None]:
    yield None


def simulate(seconds: list[float], driver: float, workers: int, trials: int = 100_000) -> tuple[float, float]:
    """Trials a second, and the workers' busy share, where each waits its turn at the one driver."""
    lengths = np.random.default_rng(0).choice(seconds, trials)
    free, now = [0.0] * workers, 0.0
    for length in lengths:
        now = max(now, free[0]) + driver
        heapq.heapreplace(free, now + length)
    return trials / max(free), lengths.sum() / workers / max(free)


def feed(stream: Path, trials: int, workers: int) -> None:
    with ray_session("local"), tempfile.TemporaryDirectory() as run:
        ends: list[float] = []
        jobs = {number: partial(nothing) for number in range(10 * trials)}
        queue = Queue(jobs, lambda *_: ends.append(time.process_time()))
        run_on_tune(queue, ResourceSettings(workers=workers))
        timed = search(
            min(filter(Path.is_dir, stream.iterdir())), Path(run), workers, search={"trials": trials}
        )
    empty, real = (np.diff(times[len(times) // 2 :]).mean() for times in (ends, timed.driver))  # once warm
    seconds = list(timed.trials.values())
    print(f"the driver's CPU time: {1e3 * empty:.1f} ms for an empty job, {1e3 * real:.1f} ms for a trial")
    print(f"a trial's: {np.mean(seconds):.2f} s on average, {min(seconds):.2f} to {max(seconds):.2f}")
    for scale in (1, 10):
        for size in (10, 100, 1000):
            rate, busy = simulate([scale * one for one in seconds], real, size)
            print(f"{size} workers, trials {scale} times as long: {rate:.1f} a second, {busy:.0%} busy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stream", type=Path)
    parser.add_argument("--feed", type=int, metavar="TRIALS")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    stream = options.stream
    if options.feed:
        feed(stream, options.feed, options.workers)
        return
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        (one, work_of_one), (two, work_of_two) = learn(stream, 1, Path(first)), learn(stream, 2, Path(second))
    print(f"the two searches drew different trials: {work_of_one:.0f} s and {work_of_two:.0f} s of jobs")
    print(f"{one / two:.2f}")


if __name__ == "__main__":
    main()
