"""A machine runs short of memory, and later of disk. Both are mounts in a namespace, so nothing else does."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.faults.commands import TRIALS, Learn, predictions, trials
from tests.faults.namespaces import Namespace, skip_without_namespaces
from tests.faults.traps import Traps, wait_for

pytestmark = pytest.mark.ray

MEMORY = psutil.virtual_memory().total // 2


def report_memory_use(cgroup, used):
    """In the files that Ray's memory monitor reads."""
    stat = f"anon {used}\nshmem 0\nactive_file 0\ninactive_file 0"
    for name, value in {"max": MEMORY, "current": used, "stat": stat}.items():
        (cgroup / "partial").write_text(f"{value}\n")
        (cgroup / "partial").replace(cgroup / f"memory.{name}")


@pytest.fixture(scope="module")
def starved(setting, unbroken, tmp_path_factory):
    skip_without_namespaces()
    folder = tmp_path_factory.mktemp("starved")
    cgroup, disk = folder / "cgroup", folder / "disk"
    cgroup.mkdir()
    disk.mkdir()
    report_memory_use(cgroup, MEMORY // 10)
    traps = Traps(folder / "traps", trial=[2, TRIALS + 1], rename=[3])  # the first is the empty store's
    with Namespace() as machine:
        machine.shell('mount --bind "$1" /sys/fs/cgroup; mount -t tmpfs -o size=4m disk "$2"', cgroup, disk)
        run = Path(f"/proc/{machine.pid}/root{disk}/run")  # as it is seen from here
        with Learn(
            setting, disk / "run", traps, "--set", "resources.retries=0", enter=machine.enter
        ) as learn:
            worker = learn.reaches("trial", 2)
            report_memory_use(cgroup, MEMORY)
            wait_for(lambda: not Path(f"/proc/{machine.pid}/root/proc/{worker}").exists(), "Ray to end it")
            report_memory_use(cgroup, MEMORY // 10)

            learn.reaches("trial", TRIALS + 1)
            shutil.copytree(run, folder / "before")
            traps.release("trial", TRIALS + 1)
            learn.reaches("rename", 3)
            machine.shell('! cat /dev/zero > "$1/filler"', disk)
            traps.release("rename", 3)
            output = learn.ends_with(1)
        shutil.copytree(run, folder / "after")
    return SimpleNamespace(
        output=output, store=disk / "run/store", before=folder / "before", after=folder / "after"
    )


def test_a_trial_that_rays_memory_monitor_ends_is_recorded_so_and_the_search_goes_on(starved):
    statuses = [trial["status"] for trial in trials(starved.after)]
    assert len(statuses) == 2 * TRIALS
    assert [number for number, status in enumerate(statuses) if status == "out of memory"] == [1]
    assert "1-task: trial 1 out of memory: its machine ran short of memory" in starved.output


def test_a_full_disk_gives_a_clear_error(starved):
    cause, consequence = starved.output.splitlines()[-2:]
    assert str(starved.store) in cause and "No space left on device" in cause
    assert consequence == "The change was not stored. Every earlier task is intact."


def test_a_full_disk_leaves_the_store_as_it_was(setting, starved):
    before, after = (predictions(setting, run) for run in (starved.before, starved.after))
    assert list(after) == ["1-task"] and after == before
    before, after = (
        {path.name for path in (run / "store").iterdir()} for run in (starved.before, starved.after)
    )
    assert after == before
