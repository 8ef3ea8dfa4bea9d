"""Real `ray up` and `ray submit`. The tests are one story: the worker joins late, and machines die."""

import contextlib
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import mscgl
from mscgl import demo_data
from mscgl.graphs.encoders.features import EncoderSettings, encode_graph
from mscgl.graphs.folders.reading import read_task
from mscgl.graphs.folders.settings import DataSettings
from mscgl.trainers.store import ParameterStore
from tests.cluster.hosts import ADDRESSES, PROGRAMS, Site
from tests.faults.commands import RAYS_LOG, trials
from tests.faults.traps import wait_for
from tests.learning import TINY_ARGUMENTS
from tests.multitask.proteins import SMALL, write_tu
from tests.streams import write_hub_cache, write_stream

pytestmark = pytest.mark.cluster

BRIEFLY = """
from mscgl.runs.settings import PRESETS
PRESETS["search"] = {"search": {"required": True, "most_trials": 3, "finalists": 1}, "training.stretch": 1}
"""
"""A smaller budget for a command that takes no arguments."""

SEARCH = "scripts/continual_search.py"
HUB = ".cache/huggingface/hub"
SHOP_TRIALS = 5
TINY = [argument.replace(" ", "") for argument in TINY_ARGUMENTS]


def from_the_head(output):
    """What the script printed, without the launcher's own lines."""
    return output[output.index("Learning ") :].partition("Shared connection")[0]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A cluster that is up, but whose worker cannot be reached yet."""
    assert os.geteuid() == 0, "sshd and the hosts' namespaces need root"
    assert [program for program in PROGRAMS if not shutil.which(program)] == []
    with contextlib.ExitStack() as stack:
        site = Site(tmp_path_factory.mktemp("site"), stack)
        write_stream(site.checkout / "DATA/shop", [{"nodes": 3000, "widths": {"text": 768}}, {}], signal=3)
        site.follow("cp").ends_with(0)
        write_stream(site.checkout / "data/small", 2)
        write_tu(site.checkout / "data/PROTEINS")
        write_hub_cache(site.head.home / HUB, demo_data.ENCODERS)
        site.head.start_sshd()
        site.ray("up", "--yes").ends_with(0)
        yield site


@pytest.fixture(scope="module")
def shop(site):
    """The head's first trial lasts until the worker has joined, and has taken the rest of that task's."""
    site.head.set_traps(trial=[1])
    arguments = [*TINY, f"--set=search.trials={SHOP_TRIALS}", "--set=search.components=768"]
    submit = site.follow(f"ray submit cluster.yaml {SEARCH} --", *arguments)
    site.head.traps.wait("trial", 1, submit.alive)
    site.worker.start_sshd()
    site.worker.traps.wait("trial", SHOP_TRIALS - 1, submit.alive)
    site.received = site.worker.bytes_received()
    site.head.traps.release("trial", 1)
    site.output = submit.ends_with(0)
    site.ray("rsync-down", "mscgl-runs/shop/", "fetched/").ends_with(0)
    return site.checkout / "fetched"


def test_a_request_that_no_machine_can_meet_ends_after_the_stated_wait(site):
    settings = ["--set=resources.gpus_per_trial=1", "--set=resources.wait_seconds=3"]
    output = site.ray("submit", SEARCH, "--", "mscgl-data/small", "--out", "unmet", *settings).ends_with(1)
    assert (
        "after 3 s (resources.wait_seconds), no machine has room for a trial that needs 1 CPU and 1 GPU"
        in output
    )


def test_a_worker_that_joins_late_gets_trials_while_the_head_is_busy_with_a_slow_one(shop):
    hosts = [trial["host"] for trial in trials(shop)[:SHOP_TRIALS]]
    assert sorted(hosts) == ["head"] + ["worker"] * (SHOP_TRIALS - 1)


def test_the_fetched_run_predicts(site, shop):
    run = mscgl.load(shop)
    assert run.tasks == ["1-task", "2-task"]
    for task in run.tasks:
        folder = site.checkout / "data/shop" / task
        assert (run.predict(folder).prediction == pd.read_csv(folder / "nodes.csv").label).mean() > 0.9


def test_a_tasks_data_reaches_the_worker_once(site, shop):
    size = (site.checkout / "data/shop/1-task/text.npy").stat().st_size
    assert size < site.received < 2 * size
    assert list((site.worker.home / "mscgl-data").iterdir()) == []


def test_the_terminal_shows_the_results_and_not_rays_log(site, shop):
    ours = from_the_head(site.output)
    assert "on a cluster" in ours and "Average performance" in ours and not RAYS_LOG.search(ours)


def test_the_cluster_is_guarded(site, shop):
    assert [address for address, port in site.head.listening() if port == "8265"] == ["127.0.0.1"]
    tokens = {(host.home / ".ray/auth_token").read_text() for host in (site.launcher, site.head, site.worker)}
    assert len(tokens) == 1
    status = f"ray status --address {ADDRESSES['head']}:6379"
    output = site.ray("exec", f"{status} && RAY_AUTH_TOKEN=outdated {status}").ends_with(1)
    assert "Autoscaler status" in output and "AuthenticationError" in output
    assert "Usage reporting is disabled" in site.head.shell("cat /tmp/ray/session_latest/logs/dashboard.log")


OTHER_COMMANDS = {
    "compare": ["ray exec cluster.yaml 'mscgl compare", "--methods=mscgl", "--seeds=2", *TINY],
    "proteins": [
        *("ray submit --tmux cluster.yaml scripts/multitask_search.py", "--folds=2"),
        *(f"--set={key}={value}" for key, value in SMALL.items()),
    ],
}
SMALL_STREAM = {"data/shop": "data/small"}


@pytest.mark.parametrize("name", OTHER_COMMANDS)
def test_the_other_commands_use_both_hosts(site, shop, name):
    hosts = site.head, site.worker
    for host in hosts:
        host.set_traps(job=[2])  # a worker's first job only says that it is ready
    command = site.follow(*OTHER_COMMANDS[name], **SMALL_STREAM)
    if detached := "--tmux" in OTHER_COMMANDS[name][0]:
        command.ends_with(0)
    for host in hosts:
        host.traps.wait("job", 2, *([] if detached else [command.alive]))
    for host in hosts:
        host.traps.release("job", 2)
    command.ends_with(0)
    wait_for((site.head.home / "mscgl-runs" / name / "results.json").exists, "the results")


def test_tune_runs_there_too(site, shop):
    site.follow("ray exec cluster.yaml 'mscgl tune", "--trials=1", *TINY, **SMALL_STREAM).ends_with(0)
    assert (site.head.home / "mscgl-runs/tune/best.yaml").exists()


@pytest.fixture(scope="module")
def outage(site, shop):
    """With no arguments it learns the demo. The worker dies as it encodes, and the head after one task."""
    site.head.set_traps(settings=[1], encode=[1], search=[2])
    site.head.traps.release("settings", 1, BRIEFLY)
    site.worker.set_traps(encode=[2])
    submit = site.ray("submit", SEARCH)
    site.worker.traps.wait("encode", 2, submit.alive)  # it has no copy of the encoder but the head's
    site.worker.lose_power()
    site.head.traps.release("encode", 1)
    site.head.traps.wait("search", 2, submit.alive)
    site.head.lose_power()
    run = site.head.home / "mscgl-runs/demo"
    return SimpleNamespace(run=run, output=submit.output, stored=ParameterStore(run / "store").manifest())


def test_the_death_of_a_worker_that_encodes_loses_no_row(site, outage, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(site.head.home / HUB))
    cache, [task] = site.head.home / ".cache/mscgl", outage.stored.tasks
    raw = read_task(next(cache.glob(f"demo*/{task.card.name}")), DataSettings(), 0)
    here = encode_graph(raw, task.card.sources, EncoderSettings(), cache=False)
    monkeypatch.setattr("mscgl.graphs.encoders.networks.encode", None)
    there = encode_graph(raw, task.card.sources, EncoderSettings(cache=str(cache)))
    for name, modality in here.modalities.items():
        assert np.array_equal(modality.features, there.modalities[name].features)
    assert not RAYS_LOG.search(from_the_head(outage.output))


@pytest.fixture(scope="module")
def resumed(site, outage):
    site.head.set_traps(settings=[1], job=[2])
    site.head.traps.release("settings", 1, BRIEFLY)
    site.worker.set_traps(job=[2])
    site.reboot(site.head)
    site.reboot(site.worker)
    site.ray("up", "--yes").ends_with(0)
    submit = site.ray("submit", SEARCH)
    site.worker.traps.wait("job", 2, submit.alive)
    site.worker.lose_power()
    site.head.traps.release("job", 2)
    return submit.ends_with(0)


def test_after_the_heads_death_the_same_commands_go_on_though_a_worker_dies(site, outage, resumed):
    tasks = ParameterStore(outage.run / "store").manifest().tasks
    assert len(tasks) == 3 and tasks[0].members == outage.stored.tasks[0].members
    assert {trial["status"] for trial in trials(outage.run)} <= {"finished", "stopped"}
    assert "Learning 2 tasks" in resumed and not site.head.traps.callers("encode")
    assert not RAYS_LOG.search(from_the_head(resumed))


def test_a_job_that_loses_its_head_with_its_disk_resumes_from_its_uri(site, resumed):
    (uri, there), data = site.serve_s3(), "/srv/home/mscgl-data/small"
    site.head.set_traps(search=[2])
    with site.dashboard(), site.job(data, uri, *TINY) as job:
        site.head.traps.wait("search", 2, job.alive)
    site.head.lose_power()
    (first,) = ParameterStore(there / "store").manifest().tasks
    shutil.rmtree(site.head.home / ".cache/mscgl")
    site.head.set_traps()
    site.reboot(site.head)
    site.ray("up", "--yes").ends_with(0)
    site.dashboard()
    assert "Learning 1 task on a cluster" in site.job(data, uri, *TINY).ends_with(0)
    tasks = ParameterStore(there / "store").manifest().tasks
    assert len(tasks) == 2 and tasks[0] == first
    site.job(f"{data}/1-task", "from-a-job", *TINY, "--set=members=[linear]").ends_with(0)
    assert (site.head.home / "from-a-job/results.json").exists()


def test_ray_down_stops_the_head(site):
    assert "6379" in [port for _, port in site.head.listening()]
    site.ray("down", "--yes").ends_with(0)
    wait_for(lambda: "6379" not in [port for _, port in site.head.listening()], "the head to stop")
