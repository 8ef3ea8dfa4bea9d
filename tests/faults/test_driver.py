"""The driver dies at each stage in turn, and the same command goes on each time."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import mscgl
from tests.faults.commands import TASKS, TRIALS, Learn, all_that_was_learned, trials
from tests.faults.traps import Traps

pytestmark = pytest.mark.ray

# One strikes just before the manifest is renamed, and the other just after, before the driver has heard.
STRIKES = {"kill -9": (Learn.kill, "rename"), "Ctrl-C": (Learn.press_ctrl_c, "committed")}


def break_at_every_stage(setting, folder, strike, in_commit):
    """For each start: the tasks and trials on disk after it, and the work that it began."""
    run, stages = folder / "run", []
    for point, number in [("encode", 3), ("trial", TRIALS + 4), ("retrain", 1), (in_commit, 1), (None, None)]:
        traps = Traps(folder / "traps", **({point: [number]} if point else {}))
        with Learn(setting, run, traps, cache=folder / "cache") as learn:
            if point:
                learn.reaches(point, number)
                strike(learn)
            else:
                learn.ends_with(0)
        kept = len(trials(run)) if (run / "trials.jsonl").exists() else 0
        begun = [len(traps.callers(name)) for name in ("encode", "trial", "retrain")]
        stages.append((mscgl.load(run).tasks, kept, begun))
    return run, stages


@pytest.fixture(scope="module")
def broken(setting, unbroken, tmp_path_factory):
    """Both kinds at once, since a start is mostly imports on one core."""
    with ThreadPoolExecutor() as threads:
        return {
            name: threads.submit(break_at_every_stage, setting, tmp_path_factory.mktemp("broken"), *strike)
            for name, strike in STRIKES.items()
        }


@pytest.mark.parametrize("strike", STRIKES)
def test_no_finished_work_is_lost_or_done_again(broken, unbroken, strike):
    stored = strike == "Ctrl-C"
    assert broken[strike].result()[1] == [
        ([], 0, [3, 0, 0]),
        (TASKS[:1], TRIALS + 3, [unbroken.batches - 2, TRIALS + 4, 1]),
        (TASKS[:1], 2 * TRIALS, [0, TRIALS - 3, 1]),
        (TASKS[: 2 if stored else 1], 2 * TRIALS, [0, 0, 1]),
        (TASKS, 3 * TRIALS, [0, TRIALS, 1 if stored else 2]),
    ]


@pytest.mark.parametrize("strike", STRIKES)
def test_the_result_is_that_of_an_unbroken_run(setting, broken, unbroken, strike):
    assert all_that_was_learned(setting, broken[strike].result()[0]) == unbroken.learned
