"""What a private Ray promises. That it leaves no process and shows no log is checked at every run's end."""

import ipaddress
import os

import pytest
import ray
from ray._private.runtime_env import uv_runtime_env_hook
from ray._private.worker import _maybe_modify_runtime_env

from mscgl.base.errors import InputError
from mscgl.cluster import runtime
from tests.faults.namespaces import skip_without_namespaces

pytestmark = pytest.mark.ray


def is_loopback(host):
    if host == "localhost":
        return True
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_a_second_learn_is_refused(unbroken):
    assert unbroken.second_learn.returncode == 2
    assert f"{unbroken.run} is in use" in unbroken.second_learn.stderr


def test_predict_works_during_a_learn(unbroken):
    assert unbroken.predictions == {"1-task": unbroken.learned["predictions"]["1-task"]}


def test_one_worker_process_serves_the_whole_stream(unbroken):
    assert len(set(unbroken.traps.callers("trial") + unbroken.traps.callers("retrain"))) == 1


def test_every_port_is_on_loopback(unbroken):
    skip_without_namespaces()
    assert len(unbroken.ports) > 3
    assert [port for port in unbroken.ports if not is_loopback(port[0])] == []


def test_no_metadata_address_is_asked_directly_or_through_the_proxy(unbroken):
    skip_without_namespaces()
    contacts = {tuple(line.split()) for line in (unbroken.traps.folder / "contacts").read_text().splitlines()}
    assert contacts
    assert [
        (host, port) for host, port in contacts if not is_loopback(host) or port in ("3128", "3129")
    ] == []


def test_workers_are_no_nicer_than_the_command(unbroken):
    assert int((unbroken.folder / "niceness").read_text()) == os.nice(0)


def test_ray_keeps_its_files_in_a_long_temporary_folder(unbroken):
    assert list(unbroken.temporary.glob("ray/session_*/logs/raylet.out"))


@pytest.fixture
def inits(monkeypatch, tmp_path):
    """The address and the environment of each `ray.init`, which starts nothing."""
    calls = []
    monkeypatch.setattr(ray, "init", lambda address, **options: calls.append((address, dict(os.environ))))
    monkeypatch.setattr(ray, "shutdown", lambda **options: None)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(runtime, "ensure_token_if_auth_enabled", lambda: None)
    monkeypatch.setattr(runtime, "_own_ray", runtime.is_local())
    monkeypatch.setattr(runtime, "_workers", list)  # they are of the real Ray that other tests use
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return calls


def test_the_driver_gets_its_environment_back(inits, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", "*")
    before = dict(os.environ)
    with runtime.ray_session():
        assert os.environ == before
    assert inits[0][1] != before


@pytest.mark.parametrize(
    ("launched", "running", "address"),
    [(True, True, "head:6379"), (True, False, "local"), (False, True, "local")],
)
def test_only_a_running_head_of_ray_up_is_joined_unasked(inits, tmp_path, launched, running, address):
    if launched:
        runtime.launcher_file().touch()
    if running:
        (tmp_path / "ray").mkdir()
        (tmp_path / "ray" / "ray_current_cluster").write_text("head:6379")
    with runtime.ray_session():
        assert [call[0] for call in inits] == [address]


def test_under_uv_run_the_working_folder_is_not_uploaded(inits, monkeypatch):
    monkeypatch.setattr(uv_runtime_env_hook, "_get_uv_run_cmdline", lambda: ["uv", "run", "mscgl", "learn"])
    monkeypatch.setattr(uv_runtime_env_hook, "hook", lambda _: {"working_dir": "."})
    found = []
    monkeypatch.setattr(ray, "init", lambda *_, **__: found.append(_maybe_modify_runtime_env({}, False)))
    ray.init()
    for address in ("local", "head:6379"):
        with runtime.ray_session(address):
            pass
    assert found == [{"working_dir": "."}, {}, {}]


def test_ray_client_is_refused(inits):
    with (
        pytest.raises(InputError, match="one of the cluster's machines"),
        runtime.ray_session("ray://head:10001"),
    ):
        pass
    assert not inits
