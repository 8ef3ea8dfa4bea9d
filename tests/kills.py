"""Kill a command on a tiny run, and check that what was committed is whole."""

import contextlib
import itertools
import os
import shutil
import signal
import sys
import time
import traceback

import mscgl
from tests.shops import learn_shop, products

COLUMNS = {"id": "sku", "task": "department", "label": "kind", "text": "title"}
NEW = products(4, seed=1)
COMMANDS = {
    "import": lambda at: mscgl.import_table(products(9), at / "shop", overwrite=True, **COLUMNS),
    "learn": lambda at: mscgl.learn(at / "more", at / "run", address="none", quiet=True),
    "update": lambda at: mscgl.update(at / "run", NEW),
    "relabel": lambda at: mscgl.relabel(at / "run", "Kitchen", "Mugs", "Pans"),
    "forget": lambda at: mscgl.forget(at / "run", "Garden", erase=True),
    "undo": lambda at: mscgl.undo(at / "run"),
}
_WRITES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")


def prepare(folder):
    """A stream, its run with something to undo, and a stream of two more tasks."""
    learn_shop(folder, products(8, without=["Kettles"])).relabel("Garden", "Seeds", "Bulbs")
    more = products(8, seed=2).replace({"Kitchen": "Cooking", "Garden": "Yard"})
    mscgl.import_table(more, folder / "more", **COLUMNS)
    return folder


def state(folder):
    """Each task's answers, and each of the stream's tables."""
    run = mscgl.load(folder / "run")
    run.store.verify()
    answers = {task: run.predict(NEW, task, probabilities=True).to_csv() for task in run.tasks}
    tables = {path.parent.name: path.read_bytes() for path in folder.glob("shop/[!.]*/nodes.csv")}
    return answers, tables


class Trial:
    """One command, from copies of one starting point."""

    def __init__(self, start, name, scratch):
        self.start, self.name, self.folder = start, name, scratch / name
        self.before = state(start)
        began = time.monotonic()
        COMMANDS[name](self._fresh())
        self.seconds, self.after = time.monotonic() - began, state(self.folder)

    def kill(self, write=None, seconds=None):
        """Just before its nth write, or after that long. Returns whether it was still running."""
        folder = self._fresh()
        if not (child := os.fork()):
            self._doomed(write, seconds)
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL), f"{self.name} ended with {status}"
        found = state(folder)
        if self.name == "learn":  # each task is a commit of its own
            assert self.before[0].items() <= found[0].items() <= self.after[0].items()
        elif self.name == "import" and (folder / "shop/.arriving").exists():  # no command reads such a stream
            assert found[0] == self.before[0]
        else:
            assert found in (self.before, self.after)
        with contextlib.suppress(*[mscgl.InputError] * (self.name == "undo")):
            COMMANDS[self.name](folder)
        assert state(folder) == self.after
        return bool(status)

    def _doomed(self, write, seconds):
        writes = itertools.count()

        def listen(event, arguments):
            writing = event in _WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
            if writing and next(writes) == write:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(listen)
            if seconds:
                signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
                signal.setitimer(signal.ITIMER_REAL, seconds)
            COMMANDS[self.name](self.folder)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)

    def _fresh(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        return shutil.copytree(self.start, self.folder)
