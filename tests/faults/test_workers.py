"""Trials and the store actor die or fail, while the driver lives."""

import os
import signal

import pytest

import mscgl
from tests.faults.commands import TRIALS, Learn, all_that_was_learned, trials
from tests.faults.traps import Traps

pytestmark = pytest.mark.ray

ALLOCATE_TOO_MUCH = "import torch; torch.empty(2**60, dtype=torch.uint8)"
SPOIL_THE_WEIGHTS = "for weight in args[0].learner.parameters(): weight.data.fill_(float('nan'))"


def test_the_deaths_of_a_trial_and_of_the_store_actor_change_nothing(setting, unbroken, tmp_path):
    # Halfway through the first trial; before the first task's manifest is in place; after the second's is.
    deaths = {"stretch": 2, "rename": 2, "committed": 3}
    traps = Traps(tmp_path / "traps", **{point: [number] for point, number in deaths.items()})
    with Learn(setting, tmp_path / "run", traps) as learn:
        for point, number in deaths.items():
            os.kill(learn.reaches(point, number), signal.SIGKILL)
        learn.ends_with(0)
    assert len(traps.callers("trial")) == 3 * TRIALS + 1
    assert len(set(traps.callers("write"))) == 4  # the driver, the store actor, and its two successors
    assert all_that_was_learned(setting, tmp_path / "run") == unbroken.learned


def test_failed_trials_are_recorded_and_if_all_fail_the_error_gives_the_cause(setting, unbroken, tmp_path):
    starved = [1, *range(TRIALS + 1, 2 * TRIALS + 1)]  # the first task's first trial, and all of the second's
    traps = Traps(tmp_path / "traps", trial=starved, stretch=[1])
    traps.release("stretch", 1, SPOIL_THE_WEIGHTS)
    for number in starved:
        traps.release("trial", number, ALLOCATE_TOO_MUCH)
    with Learn(setting, tmp_path / "run", traps, "--address", "none") as learn:
        output = learn.ends_with(1)
    statuses = [trial["status"] for trial in trials(tmp_path / "run")]
    assert statuses[:3] == ["out of memory", "diverged", "finished"]
    assert statuses[TRIALS:] == ["out of memory"] * TRIALS
    assert mscgl.load(tmp_path / "run").tasks == ["1-task"]
    assert f"2-task: every trial failed\n{TRIALS} × out of memory" in output
    assert "can't allocate memory" in output.splitlines()[-1]
