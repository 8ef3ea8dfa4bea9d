"""A machine of the test's own: network, mount, PID and host-name namespaces, with no route out."""

import functools
import os
import subprocess

import psutil
import pytest

KINDS = ["--net", "--mount", "--pid", "--uts"]
AS_ROOT = os.geteuid() == 0
UNSHARE = ["unshare", *([] if AS_ROOT else ["--map-root-user"]), *KINDS, "--kill-child", "--mount-proc"]


@functools.cache
def can_make_namespaces():
    try:
        return (
            subprocess.run([*UNSHARE, "ip", "link", "set", "lo", "up"], capture_output=True).returncode == 0
        )
    except FileNotFoundError:
        return False


def skip_without_namespaces():
    if not can_make_namespaces():
        pytest.skip("needs iproute2, and root or unprivileged user namespaces")


class Namespace:
    """Its first process lives as long as the pipe from this one, and takes all the others with it."""

    def __init__(self):
        script = "ip link set lo up && echo up && read _"
        self._holder = subprocess.Popen(
            [*UNSHARE, "bash", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout.readline() == b"up\n"
        [self._first] = psutil.Process(self._holder.pid).children()
        self.pid = self._first.pid
        user = [] if AS_ROOT else ["--user", "--preserve-credentials"]
        self.enter = ["nsenter", f"--target={self.pid}", *user, *KINDS]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.power_off()

    def shell(self, script, *arguments):
        """The output of a script that must succeed."""
        command = [*self.enter, "bash", "-ec", script, "bash", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def listening(self):
        """The address and port of each open TCP or UDP port."""
        return [tuple(line.split()[4].rsplit(":", 1)) for line in self.shell("ss -Hlntu").splitlines()]

    def power_off(self):
        """The kernel kills every process in it."""
        if self._holder.returncode is None:
            self._holder.communicate()
