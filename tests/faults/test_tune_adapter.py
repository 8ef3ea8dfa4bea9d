"""How jobs are put on workers. Machines that join and leave are in tests/cluster."""

import itertools
import shutil
import time
from functools import partial

import psutil
import pytest
import ray

from mscgl.base.errors import InputError, MscglError
from mscgl.cluster import encoding
from mscgl.cluster.tasks import spread
from mscgl.cluster.trials import run_on_tune
from mscgl.graphs.encoders.features import EncoderSettings, Parcel, encode_parcel, source_for
from mscgl.search.resources import ResourceSettings
from mscgl.search.schedule import Queue, once
from tests.faults.scripted import NotInstalled, Rounds, die, die_once, meet, spoil_the_gpu
from tests.faults.traps import wait_for
from tests.streams import write_text_encoder

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("local_ray")]
ON_CPUS = {"gpus_per_trial": 0}


def run_jobs(work, resources):
    run_on_tune(queue := Queue({key: once(function) for key, function in work.items()}, print), resources)
    queue.raise_failures()


@pytest.fixture(scope="module")
def rounds(local_ray, tmp_path_factory):
    """The process of each job in three rounds. Before the last, both idle workers are killed."""
    if ray.cluster_resources()["CPU"] < 2:
        pytest.skip("needs two cores")

    def pair():
        folder = tmp_path_factory.mktemp("round")
        return [partial(meet, folder, name, 1) for name in range(2)]

    def kill_before_the_last(reports):
        if len(reports) == 2:
            for pid in set(reports[1]):
                psutil.Process(pid).kill()
                wait_for(lambda pid=pid: not psutil.pid_exists(pid), "the worker to die")

    folder = tmp_path_factory.mktemp("round")
    slow_and_quick = [
        partial(meet, folder, "slow", 4),
        *(partial(meet, folder, name, 1) for name in range(4)),
    ]
    schedule = Rounds([pair(), slow_and_quick, pair()], kill_before_the_last)
    run_on_tune(schedule, ResourceSettings(workers=2, retries=0, **ON_CPUS))
    return schedule.reports


def test_actors_are_reused_across_the_barrier_between_tasks(rounds):
    assert len(set(rounds[0])) == 2
    assert set(rounds[1]) == set(rounds[0])


def test_one_slow_job_does_not_hold_up_the_other_worker(rounds):
    assert sorted(rounds[1].count(pid) for pid in set(rounds[1])) == [1, 4]


def test_idle_actors_that_die_cost_no_job_a_retry(rounds):
    assert [type(report) for report in rounds[2]] == [int, int]
    assert set(rounds[2]).isdisjoint(rounds[0])


def test_a_job_that_keeps_killing_its_process_is_given_up_with_the_cause(tmp_path):
    with pytest.raises(MscglError, match=r"^fold 1: crashed: .*process.* \(tried 2 times\)$"):
        run_jobs({"fold 1": partial(die, tmp_path / "log")}, ResourceSettings(retries=1, **ON_CPUS))
    assert (tmp_path / "log").read_text().split() == ["attempt"] * 2


def test_a_process_whose_gpu_is_spoilt_gets_no_further_job(tmp_path):
    schedule = Rounds([[partial(spoil_the_gpu, tmp_path / "log")], [partial(meet, tmp_path, "next", 0)], []])
    run_on_tune(schedule, ResourceSettings(workers=1, retries=0, **ON_CPUS))
    [failure], [process], _ = schedule.reports  # the last round ends the schedule inside `next_job`
    assert "device-side assert" in failure.cause
    assert process != int((tmp_path / "log").read_text())


def test_a_schedule_with_no_job_starts_no_worker(monkeypatch):
    monkeypatch.setattr("ray.tune.Tuner", None)
    run_on_tune(schedule := Rounds([[]]), ResourceSettings(**ON_CPUS))
    assert schedule.finished


def test_spread_keeps_the_order_takes_few_items_ahead_and_outlives_a_death(tmp_path):
    items = itertools.count()
    results = spread(partial(die_once, tmp_path), items, ResourceSettings(workers=2, **ON_CPUS))
    assert list(itertools.islice(results, 50)) == [item * item for item in range(50)]
    assert (tmp_path / "died").exists() and next(items) == 51
    with pytest.raises(InputError, match=r"^item 50 is bad$"):
        next(results)


def test_workers_encode_with_the_copy_that_they_are_sent(tmp_path, monkeypatch):
    settings = EncoderSettings(text=str(write_text_encoder(tmp_path / "bert")), gpu=False)
    parcels = [Parcel("text", source_for("text", settings), [text]) for text in ("apple", "old saw")]
    expected = [encode_parcel(parcel).features.tobytes() for parcel in parcels]
    monkeypatch.setattr(encoding, "is_local", lambda: False)
    results = encoding.encoding_mapper(ResourceSettings(workers=1, **ON_CPUS))(encode_parcel, parcels)
    shutil.rmtree(settings.text)
    assert [result.features.tobytes() for result in results] == expected


def test_a_job_that_no_worker_can_load_ends_in_an_error_with_the_cause():
    with pytest.raises(MscglError, match=r"no worker could start a trial: .*only_on_the_driver"):
        run_jobs({"job": NotInstalled()}, ResourceSettings(retries=0, **ON_CPUS))


def test_a_request_that_this_machine_cannot_meet_is_refused_at_once():
    with pytest.raises(InputError, match="no machine has room for a trial that needs 1 CPU and 99 GPU"):
        run_jobs({"job": str}, ResourceSettings(gpus_per_trial=99))


def test_workers_that_never_come_free_end_in_an_error_after_the_stated_wait(capfd):
    other_job = ray.util.placement_group([{"CPU": ray.cluster_resources()["CPU"]}])
    try:
        ray.get(other_job.ready())
        started = time.monotonic()
        with pytest.raises(
            MscglError, match=r"after 2 s \(resources.wait_seconds\), no worker .* has come free"
        ):
            run_jobs({"job": str}, ResourceSettings(wait_seconds=2, **ON_CPUS))
        assert time.monotonic() - started >= 2
        assert capfd.readouterr().out == ""
    finally:
        ray.util.remove_placement_group(other_job)
