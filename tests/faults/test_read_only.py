"""As in a locked-down container: a user with no name and no home, who can write only the output."""

import os
import subprocess
import sys

import pandas as pd

import mscgl
from tests.faults.namespaces import UNSHARE, skip_without_namespaces
from tests.manual import ROOT

LOCK_DOWN = """
ip link set lo up
findmnt -rno TARGET | grep -v '^/proc' | xargs -n1 mount -o remount,bind,ro || true
mount --bind "$1" "$1"
mount -o remount,bind,rw "$1"
shift
exec unshare --map-user=54321 --map-group=54321 "$@"
"""
PREDICT_AND_SERVE = """
import os, sys, threading, httpx, mscgl.cli

run, rows, stream, out = sys.argv[1:]
assert os.getuid() and not any(os.access(place, os.W_OK) for place in (".", "/tmp", run, *mscgl.__path__))
mscgl.predict(run, rows, known=stream, out=out, explain=True)
threading.Thread(target=mscgl.cli.main, args=(["serve", run],), daemon=True).start()
client = httpx.Client(transport=httpx.HTTPTransport(retries=8))
print(client.post("http://127.0.0.1:8000/predict", json={"rows": [{"title": "hammer saw"}]}).text)
sys.stdout.flush()
os._exit(0)
"""


def test_a_run_predicts_and_is_served(pictured_shop, tmp_path):
    skip_without_namespaces()
    run, rows, stream = pictured_shop.run, pictured_shop.folder / "export.csv", pictured_shop.stream
    python = [sys.executable, "-c", PREDICT_AND_SERVE, run, rows, stream, tmp_path / "a.csv"]
    done = subprocess.run(
        [*UNSHARE, "bash", "-ec", LOCK_DOWN, "bash", tmp_path, *python],
        cwd="/",
        env={"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert '"prediction":"=tools"' in done.stdout and done.stderr.count("feature cache") == 1
    expected = mscgl.predict(run, rows, known=stream)
    pd.testing.assert_series_equal(pd.read_csv(tmp_path / "a.csv").confidence, expected.confidence, atol=1e-3)
