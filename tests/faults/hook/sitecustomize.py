"""Loaded by every Python process that has this folder on its path: the process's side of `traps.Traps`."""

import functools
import importlib.machinery
import json
import os
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["TRAPS"])
PLAN = json.loads((FOLDER / "plan.json").read_text())


def trapped(function, name, held):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        line = b"%9d\n" % os.getpid()
        with (FOLDER / f"{name}.calls").open("ab", buffering=0) as calls:
            calls.write(line)
            number = calls.tell() // len(line)
        if number in held:
            while not (release := FOLDER / f"{name}.{number}.release").exists():
                time.sleep(0.05)
            exec(release.read_text(), {"args": args})
        return function(*args, **kwargs)

    return wrapper


class Finder:
    @staticmethod
    def find_spec(module_name, path, target=None):
        traps = {name: trap for name, trap in PLAN.items() if trap["module"] == module_name}
        if not traps:
            return None
        spec = importlib.machinery.PathFinder.find_spec(module_name, path)
        execute = spec.loader.exec_module

        def execute_and_trap(module):
            execute(module)
            for name, trap in traps.items():
                *owners, attribute = trap["function"].split(".")
                owner = functools.reduce(getattr, owners, module)
                setattr(owner, attribute, trapped(getattr(owner, attribute), name, trap["held"]))

        spec.loader.exec_module = execute_and_trap
        return spec


def record_contact(event, args):
    if event == "socket.getaddrinfo":
        address = args[:2]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        address = args[1][:2]
    else:
        return
    with (FOLDER / "contacts").open("a") as contacts:
        contacts.write(f"{address[0]} {address[1]}\n")


sys.meta_path.insert(0, Finder)
if (FOLDER / "contacts").exists():
    sys.addaudithook(record_contact)
