import contextlib
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.faults.commands import TRIALS, Learn, all_that_was_learned, predictions
from tests.faults.namespaces import Namespace, can_make_namespaces
from tests.faults.traps import Traps
from tests.streams import write_stream, write_text_encoder

PROXIES = {
    "http_proxy": "http://127.0.0.1:3128",
    "HTTPS_PROXY": "http://127.0.0.1:3129",
    "no_proxy": "169.254.169.254,.internal",
    "NO_PROXY": "169.254.169.254,.internal",
}
"""As they are commonly set on a cloud machine. Used only inside a namespace."""
OFFICE_NETWORK = """
ip link add name eth0 type veth peer name nowhere
ip address add 192.0.2.1/24 dev eth0
ip link set eth0 up
ip link set nowhere up
hostname 192.0.2.1
"""
"""An address besides loopback, which Ray would choose by the host's name. Its cable leads nowhere."""


@pytest.fixture(scope="session", autouse=True)
def interruptible_children():
    """A shell's background job ignores Ctrl-C, and so would every process that it starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def setting(tmp_path_factory):
    """A stream of raw text and ready picture features, its encoder, a home folder and a feature cache."""
    folder = tmp_path_factory.mktemp("faults")
    (folder / "home").mkdir()
    return SimpleNamespace(
        stream=write_stream(folder / "stream", raw=["text"], widths={"image": 8}, signal=1.0, nodes=64),
        encoder=write_text_encoder(folder / "encoder"),
        home=folder / "home",
        cache=folder / "cache",
    )


@pytest.fixture(scope="session")
def unbroken(setting, tmp_path_factory):
    """A run that nothing disturbs, and what could be seen from outside while it searched its second task.

    Where namespaces can be made it runs in one, behind a proxy.
    """
    folder = tmp_path_factory.mktemp("unbroken")
    seen = SimpleNamespace(run=folder / "run", folder=folder, temporary=folder / ("long" * 20))
    seen.temporary.mkdir()
    traps = Traps(folder / "traps", trial=[TRIALS + 1], retrain=[1])
    (traps.folder / "contacts").touch()
    traps.release("retrain", 1, f"import os; print(os.nice(0), file=open({str(folder / 'niceness')!r}, 'w'))")
    environment = {"TMPDIR": str(seen.temporary)}
    with contextlib.ExitStack() as stack:
        machine = stack.enter_context(Namespace()) if can_make_namespaces() else None
        options = {"environment": environment}
        if machine:
            machine.shell(OFFICE_NETWORK)
            options = {"enter": machine.enter, "environment": environment | PROXIES}
        learn = stack.enter_context(Learn(setting, seen.run, traps, **options))
        learn.reaches("trial", TRIALS + 1)
        seen.ports = machine.listening() if machine else None
        seen.predictions = predictions(setting, seen.run)
        second = [sys.executable, "-m", "mscgl", "learn", setting.stream, "--out", seen.run]
        seen.second_learn = subprocess.run(second, capture_output=True, text=True)
        traps.release("trial", TRIALS + 1)
        learn.ends_with(0)
    seen.traps, seen.batches = traps, len(traps.callers("encode"))
    seen.learned = all_that_was_learned(setting, seen.run)
    return seen
