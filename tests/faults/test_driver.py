"""The driver dies at each stage in turn, and the same command goes on each time."""

import pytest

import mscgl
from tests.faults.commands import TASKS, TRIALS, Learn, all_that_was_learned, trials
from tests.faults.traps import Traps

pytestmark = pytest.mark.ray

STRIKES = [
    ("encode", 3, Learn.kill, "none"),
    ("trial", TRIALS + 3, Learn.terminate, "local"),
    ("retrain", 1, Learn.press_ctrl_c, "local"),
    ("rename", 1, Learn.kill, "local"),  # just before the manifest is renamed
    ("committed", 1, Learn.press_ctrl_c, "none"),  # just after
    (None, None, None, "none"),
]
"""Ray is started only where its processes are there to be struck."""


@pytest.fixture(scope="module")
def broken(setting, tmp_path_factory):
    """The run, and for each start: the tasks and trials on disk after it, and the work that it began."""
    folder = tmp_path_factory.mktemp("broken")
    run, stages = folder / "run", []
    for point, number, strike, address in STRIKES:
        traps = Traps(folder / "traps", **({point: [number]} if point else {}))
        with Learn(setting, run, traps, "--address", address, cache=folder / "cache") as learn:
            if point:
                learn.reaches(point, number)
                strike(learn)
            else:
                learn.ends_with(0)
        kept = len(trials(run)) if (run / "trials.jsonl").exists() else 0
        begun = [len(traps.callers(name)) for name in ("encode", "trial", "retrain")]
        stages.append((mscgl.load(run).tasks, kept, begun))
    return run, stages


def test_no_finished_work_is_lost_or_done_again(broken, unbroken):
    assert broken[1] == [
        ([], 0, [3, 0, 0]),
        (TASKS[:1], TRIALS + 2, [unbroken.batches - 2, TRIALS + 3, 1]),
        (TASKS[:1], 2 * TRIALS, [0, TRIALS - 2, 1]),
        (TASKS[:1], 2 * TRIALS, [0, 0, 1]),
        (TASKS[:2], 2 * TRIALS, [0, 0, 1]),
        (TASKS, 3 * TRIALS, [0, TRIALS, 1]),
    ]


def test_the_result_is_that_of_an_unbroken_run(setting, broken, unbroken):
    assert all_that_was_learned(setting, broken[0]) == unbroken.learned
