"""In a process of its own, since one that has started Ray must not fork."""

import subprocess
import sys

from tests.manual import ROOT, shown


def test_a_kill_at_a_random_moment_loses_nothing():
    command = [sys.executable, *shown("docs/reference/recovery.md", ".venv/bin/python")[1:], "--kills", "30"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.startswith("30 kills lost nothing")
