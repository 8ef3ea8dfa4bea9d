"""Start or join Ray. This is the only place that calls `ray.init`."""

import contextlib
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray._common.utils import get_default_system_temp_dir
from ray._private import node, ray_constants, utils, worker
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

from mscgl.base.devices import gpu_memory
from mscgl.base.errors import InputError, MscglError
from mscgl.cluster.addresses import launcher_file

# Even with usage statistics off, a new Ray head asks three cloud metadata addresses which cloud it is on.
# A proxy with no host makes those requests fail before a socket opens, provided that `no_proxy` exempts none.
_SEALED = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # every port on loopback, on Linux too
    "http_proxy": "http://",
    "grpc_proxy": "",
    "no_proxy": "",
    "NO_PROXY": None,
}
# Ray would start a process for each core in advance, and gather figures that nothing here reads.
_LEAN = {
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
_UNNEEDED: dict[str, Any] = dict.fromkeys(
    ("start_api_server", "start_monitor", "start_log_monitor"), lambda *_, **__: None
)
"""The dashboard's, the autoscaler's and the log's processes, which `ray.init` has no option to leave out."""
_NICENESS = "RAY_worker_niceness"
"""At Ray's default of 15, a search nearly stops beside any busy program."""
_LONGEST_TEMP = 30
"""Ray's sockets lie 70 bytes below the temporary folder, and a socket's path may have about 100."""
# Otherwise glibc hands each step's tensors back to the system, and the next step faults them in again.
_WORKER_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_KEEPALIVE = {"RAY_grpc_client_keepalive_time_ms": "65000", "RAY_grpc_client_keepalive_timeout_ms": "45000"}
"""Else a call to a machine that lost power waits seven minutes. Ray's servers allow a ping each minute."""
_QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
_own_ray = False


@contextlib.contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Ray for the length of the block.

    A Ray that this process has already is used, and left running. Otherwise the address decides: `local`
    starts a private Ray on loopback, and any other is joined. With no address, it is `$RAY_ADDRESS`, or
    this machine's cluster if `ray up` made it a head that is still up, or else `local`.
    """
    global _own_ray
    if ray.is_initialized():
        yield
        return
    head = utils.read_ray_address() if launcher_file().exists() else None
    address = address or os.environ.get("RAY_ADDRESS") or head or "local"
    with contextlib.ExitStack() as stack:
        # `log_to_driver` leaves the raylet's reports of dead workers on.
        stack.enter_context(patch.object(worker, "_worker_logs_enabled", False))
        _own_ray = address == "local"
        try:
            with _keeping_to_itself():
                if _own_ray:
                    _start(stack.enter_context(_short_temp()))
                else:
                    _join(address)
            yield
        finally:
            workers, _own_ray = _workers() if _own_ray else [], False
            ray.shutdown(wait_for_processes=True)
            for process in workers:  # one can hang as it exits, when no raylet is left to end it
                with contextlib.suppress(psutil.Error):
                    process.kill()


def _workers() -> list[psutil.Process]:
    """All that the private Ray's raylet has started."""
    started: dict[str, Any] = getattr(worker._global_node, "all_processes", {})
    with contextlib.suppress(KeyError, psutil.Error):
        return psutil.Process(started["raylet"][0].process.pid).children(recursive=True)
    return []


def is_local() -> bool:
    """Whether Ray is the private one that `ray_session` started, which no machine can join."""
    return _own_ray


@contextlib.contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables, or unset those given as None, for the length of the block."""

    def apply(changes: Mapping[str, str | None]) -> None:
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)


@contextlib.contextmanager
def _keeping_to_itself() -> Iterator[None]:
    """Ray would take SIGTERM for a crash and dump the stack, and under `uv run` upload the working folder."""
    with (
        patch.object(utils, "set_sigterm_handler"),
        patch.multiple(
            ray_constants, RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        ),
        environment({"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}),
    ):
        yield


@contextlib.contextmanager
def _short_temp() -> Iterator[str]:
    """The user's temporary folder, by way of a link if its path is too long."""
    folder = Path(get_default_system_temp_dir() or "/tmp").absolute()
    if sys.platform == "win32" or len(bytes(folder)) <= _LONGEST_TEMP:
        yield str(folder)
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        Path(short, "t").symlink_to(folder)
        yield f"{short}/t"


def _start(temp: str) -> None:
    with _no_stderr():  # on first use Ray makes a token, and logs that from C++
        ensure_token_if_auth_enabled()
    own = {"RAY_TMPDIR": temp, _NICENESS: os.environ.get(_NICENESS, "0")}
    with (
        environment(_SEALED | _LEAN | _WORKER_HEAP | own),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # Ray read the variable on import
        patch.multiple(node.Node, **_UNNEEDED),
        patch.object(utils, "get_dashboard_dependency_error", ImportError),  # as in Ray's minimal install
    ):
        # Ray would also count GPUs that torch cannot use.
        ray.init("local", num_gpus=len(gpu_memory()), include_dashboard=False, **_QUIET)


@contextlib.contextmanager
def _no_stderr() -> Iterator[None]:
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _join(address: str) -> None:
    if "://" in address:  # through Ray Client, the store would be written on the head's disk
        raise InputError(
            f"address {address}: run mscgl on one of the cluster's machines, as `ray submit` does"
        )
    try:
        with environment({name: os.environ.get(name, value) for name, value in _KEEPALIVE.items()}):
            ray.init(address, runtime_env={"env_vars": _WORKER_HEAP}, **_QUIET)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise MscglError(
            f"cannot join the Ray cluster at {address}: {error}\n"
            "It must be up, and this must be one of its machines. `--address local` runs on this one alone."
        ) from None
