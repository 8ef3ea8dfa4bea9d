"""Start or join Ray. This is the only place that calls `ray.init`."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, utils, worker
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

from mscgl.base.errors import InputError, MscglError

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
# Ray would start a process for each core in advance, of no use to workers with an environment of their own.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
# Otherwise glibc hands each step's tensors back to the system, and the next step faults them in again.
_WORKER_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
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
    printing = worker._worker_logs_enabled
    try:
        worker._worker_logs_enabled = False  # `log_to_driver` leaves the raylet's reports of dead workers on
        _own_ray = address == "local"
        if _own_ray:
            _start()
        else:
            _join(address)
        yield
    finally:
        _own_ray = False
        ray.shutdown(wait_for_processes=True)
        worker._worker_logs_enabled = printing


def launcher_file() -> Path:
    """Where `ray up` leaves the cluster's configuration on a head."""
    return Path.home() / "ray_bootstrap_config.yaml"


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


def _start() -> None:
    # Workers inherit the sealed environment, and need the user's proxy back to reach the model hub.
    proxies = {
        name: os.environ.get(name, os.environ.get(name.swapcase(), ""))
        for name in ("http_proxy", "no_proxy", "NO_PROXY")
    }
    with _no_stderr():  # on first use Ray makes a token, and logs that from C++
        ensure_token_if_auth_enabled()
    clusters_allowed = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable once, when it was imported
    try:
        with environment(_SEALED | _NO_SPARE_WORKERS):
            ray.init(
                "local", include_dashboard=False, runtime_env={"env_vars": proxies | _WORKER_HEAP}, **_QUIET
            )
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = clusters_allowed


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
        ray.init(address, runtime_env={"env_vars": _WORKER_HEAP}, **_QUIET)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise MscglError(
            f"cannot join the Ray cluster at {address}: {error}\n"
            "It must be up, and this must be one of its machines. `--address local` runs on this one alone."
        ) from None
